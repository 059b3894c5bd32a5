// The draws of Dataset.sample(). model/sampling.py defines them.
#pragma once
#include "runtime/line_locations.h"
#include "runtime/numbers.h"

namespace gpmr {

// Returns what Chunk.place does. Only lines have a table of segments.
FN u64 place_of(const Launch& launch, i64 position) {
  if (!launch.locations.table) return (u64)launch.locations.first_line + position;
  Segment segment = segment_at(launch, position);
  return (u64)segment[Segment::OFFSET] + position - segment[Segment::START];
}

}  // namespace gpmr
