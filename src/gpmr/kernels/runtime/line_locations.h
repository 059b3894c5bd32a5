// Finds the file, byte offset and number of a line. io/text/located.py writes the table: a
// count, and then an entry for each segment of the chunk that comes from one file.
//
// Nothing here has a side effect, so the C++ compiler drops it for the records that do not use it.
#pragma once
#include "runtime/launch.h"
#include "runtime/utf8.h"

namespace gpmr {

struct Segment {
  enum Field { START, OFFSET, LINE, NAME, FIELDS };

  const u8* table;
  i64 index;

  FN i64 operator[](Field field) const { return load8(table + 8 * (1 + FIELDS * index + field)); }
};

FN Segment segment_at(const Launch& launch, i64 position) {
  Segment segment{launch.data + launch.locations.table, 0};
  for (i64 count = load8(segment.table); count > 1; count -= count / 2) {
    Segment middle{segment.table, segment.index + count / 2};
    if (middle[Segment::START] <= position) segment = middle;
  }
  return segment;
}

FN i64 lines_before(const Newlines& newlines, u64 position) {
  u64 tile = position / 64, earlier = (1ULL << position % 64) - 1;
  return newlines.before_group[tile / Newlines::TILES] + newlines.before_tile[tile] +
         popcount(newlines.bits[tile] & earlier);
}

// Returns a line's number in its file. Only the first segment can continue from an earlier chunk.
FN i64 line_number(const LineLocations& locations, Segment segment, i64 position) {
  i64 before = lines_before(locations.newlines, position);
  if (segment.index == 0) return locations.first_line + before;
  return segment[Segment::LINE] + before -
         lines_before(locations.newlines, segment[Segment::START]);
}

// Returns whether a whole file, or a record of several lines, must be left for a list.
FN bool is_too_long(const Launch& launch, u64 packed) {
  return text_at(packed, nullptr).size > LONGEST_LINE && launch.mode != LISTED;
}

// Unpacks a string and validates its UTF-8. The host has checked only whether it is ASCII.
FN bool checked_text(u64 packed, const u8* heap, Text& out) {
  out = text_at(packed, heap);
  return out.narrow || decode(out, out);
}

}  // namespace gpmr
