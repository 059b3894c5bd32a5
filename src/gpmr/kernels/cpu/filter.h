// The CPU's way to sift. Follows the generated Job.
#pragma once
#include "cpu/feed.h"
#include "map/filter.h"

namespace gpmr {

extern "C" int gpmr_map(const Sift* arguments, int words) {
  if (8 * words != sizeof(Sift)) return false;
  const Launch launch = arguments->launch;
  u64 stack[SCRATCH_WORDS];
  Run run(launch, stack, SCRATCH_WORDS);
  Feed<true> feed{launch};
  u64 records = 0;
  bool carry_on = true;
  for (Record record; carry_on && feed.next(record); ++records)
    carry_on = sift(run, *arguments->finds, record);
  launch.status->paused = !carry_on;
  launch.status->records += records;
  report(launch);
  return true;
}

}  // namespace gpmr
