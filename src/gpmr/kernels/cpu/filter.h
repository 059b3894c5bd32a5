// The CPU's kernel for map/filter.h. Included after the generated Job.
#pragma once
#include "cpu/feed.h"
#include "map/filter.h"

namespace gpmr {

extern "C" int gpmr_map(const Filter* arguments, int words) {
  if (8 * words != sizeof(Filter)) return false;
  const Launch launch = arguments->launch;
  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  RecordFeed<true> feed{launch};
  u64 records = 0;
  bool carry_on = true;
  for (Record record; carry_on && feed.next(record); ++records)
    carry_on = filter_record(thread, *arguments->output, record);
  launch.status->paused = !carry_on;
  launch.status->records += records;
  report(launch);
  return true;
}

}  // namespace gpmr
