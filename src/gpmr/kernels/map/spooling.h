// Runs each record of a list once, and writes its pairs and counts to a spool. Included after the
// generated Job; see devices/emit/spooling.py.
#pragma once
#include "map/record.h"
#include "map/spool.h"
#include "runtime/parallel.h"

namespace gpmr {

struct SpoolUsage {
  u64 words;   // more than the spool has, if it was too small
  u64 shapes;  // a bit for each type of key that was emitted
};

struct Spool {
  Launch launch;
  u64* words;
  u64 capacity;
  SpoolUsage* usage;
  SpooledRecord* records;  // zeros

  FN void operator()(GridStride) const;
};

// A sink that has each pair written twice: first to measure it, and then into the spool.
struct SpoolSink {
  static constexpr i64 SLAB_WORDS = 64;  // the least that a thread claims, so that few claims wait

  const Spool& spool;
  u64 free = 0, end = 0;  // of this thread's slab
  u64 shapes = 0;
  SpooledPair* open = nullptr;  // the pair that has been measured
  SpooledRecord* record;

  FN bool wants(bool) const { return true; }
  FN Writer key(i64 width) const { return {open ? (u64*)(open + 1) : nullptr, width}; }

  FN Writer value(i64 width) const {
    return {open ? (u64*)(open + 1) + open->key_words : nullptr, width};
  }

  FN bool commit(bool is_count, u32 shape, Writer key, Writer value) {
    if (open) return open = nullptr, true;
    PairChain& chain = is_count ? record->counts : record->pairs;
    chain.key_words += key.used, chain.value_words += value.used;
    bool is_first = chain.pairs++ == 0;
    u64 at = claim(SpooledPair::WORDS + key.used + value.used);
    if (free > spool.capacity) record->stop = TOO_MANY_PAIRS;
    if (record->stop) return true;  // the rest of the record is only measured
    open = (SpooledPair*)(spool.words + at);
    *open = {0, shape, (u32)key.used, (u32)value.used};
    (is_first ? chain.first : ((SpooledPair*)(spool.words + chain.last))->next) = at;
    chain.last = at;
    shapes |= (u64)!is_count << shape;
    return false;
  }

  FN u64 claim(i64 words) {
    if (free + words > end) {
      i64 size = words < SLAB_WORDS ? SLAB_WORDS : words;
      free = fetch_add(&spool.usage->words, size), end = free + size;
    }
    free += words;
    return free - words;
  }
};

FN void Spool::operator()(GridStride) const {
  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  SpoolSink sink{*this};
  if (!start_taking(launch)) return;
  for (i64 at; any_in_warp((at = take_listed(launch)) < launch.extent);) {
    int stop = FINISHED;
    if (at < launch.extent) {
      Record record = record_of(launch.listed[at]);
      sink.open = nullptr, sink.record = records + at;
      if ((stop = run_record<Job>(thread, sink, record))) sink.record->stop = stop;
    }
    // The warps that did get scratch space take the rest of the list.
    if (any_in_warp(stop == SCRATCH_FULL || stop == CANCELLED)) break;
  }
  stop_taking(launch);
  fetch_or(&usage->shapes, sink.shapes);
}
KERNEL(Spool)

}  // namespace gpmr
