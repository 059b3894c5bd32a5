// The CPU's kernel for folding into a table. One call maps one chunk on one thread. Included after
// the generated Job.
#pragma once
#include "cpu/feeds/dense.h"
#include "cpu/feeds/sieve.h"
#include "map/slots.h"

namespace gpmr {

struct Sink {
  using Narrow = Job::Narrow;
  using State = Job::State;

  FN void fold(JobSlot* slot, const Narrow& state) { slot->state.Narrow::merge(state, Combine()); }
  FN void add(ExactSum& into, double x) { add_exactly(into, x); }
  FN Peers peers(JobSlot*) { return {}; }

  template <class Field>
  FN void add(Field& into, Field own, JobSlot*, Peers) {
    Combine()(into, own);
  }
};

template <class Feed>
FN void fold_records(const Launch& launch, Feed& feed) {
  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  Sink sink;
  u64 records = 0;
  for (Record record; feed.next(record);) {
    ++records;
    if (!attempt<Job>(thread, sink, record)) {
      launch.status->paused = 1;
      break;
    }
  }
  if (launch.mode != LISTED) {
    *launch.cursors = feed.cursor;
    launch.status->records += records + feed.passed;
  }
  launch.status->pairs += thread.pairs;
}

template <class Job>
FN void fold_chunk(const Launch& arguments) {
  const Launch launch = arguments;  // a copy that no store to the table can alias
  if constexpr (Job::FOLDS_DENSELY) {
    DenseStates dense;
    DenseFeed<Job, Sink> feed(launch, arguments, dense);
    fold_records(launch, feed);
    dense.flush();
  } else {
    auto feed = feed_for<Job>(launch);
    fold_records(launch, feed);
  }
  report(launch);
}

extern "C" int gpmr_map(const Launch* arguments, int words) {
  if (8 * words != sizeof(Launch)) return false;
  fold_chunk<Job>(*arguments);
  return true;
}

}  // namespace gpmr
