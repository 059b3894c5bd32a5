// The CPU's kernel for map/filter.h. Included after the generated Job.
#pragma once
#include "cpu/feeds/sieve.h"
#include "map/filter.h"

namespace gpmr {

extern "C" int gpmr_map(const Filter* arguments, int words) {
  if (8 * words != sizeof(Filter)) return false;
  const Launch launch = arguments->launch;
  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  auto feed = feed_for<Job>(launch);
  Status& status = *launch.status;
  u64 records = 0;
  for (Record record; feed.next(record); ++records) {
    u64 claimed = status.pairs, logged = status.fallbacks;
    if (filter_record(thread, *arguments->output, record)) continue;
    status.paused = 1;
    if (claimed) {  // so the pairs before this line stand, and another launch can start with it
      status.pairs = claimed, status.fallbacks = logged;
      status.taken = *launch.cursors = record.position - record.length;
    }
    break;
  }
  status.records += records + feed.passed;
  report(launch);
  return true;
}

}  // namespace gpmr
