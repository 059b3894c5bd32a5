// The CPU's entry points. One call maps one chunk on one thread. Follows the generated Job.
#pragma once
#include "record.h"

namespace gpmr {

using JobSlot = Slot<Job::State>;

struct Sink {
  FN void fold(JobSlot* slot, const Job::State& state) { slot->state.merge(state, Combine()); }
};

// One bit for each newline in 64 bytes, and whether any of the bytes is outside ASCII.
FN u64 newlines_at(const u8* at, bool& wide) {
  u64 newlines = 0, high = 0;
#ifdef __SSE2__
  typedef char Bytes __attribute__((vector_size(16), aligned(1)));
  for (int i = 0; i < 64; i += 16) {
    Bytes bytes = *(const Bytes*)(at + i);
    newlines |= (u64)__builtin_ia32_pmovmskb128((Bytes)(bytes == '\n')) << i;
    high |= __builtin_ia32_pmovmskb128(bytes);
  }
#else
  for (int i = 0; i < 64; i += 8) {
    newlines |= (u64)one_bit_each(mask_equal(load8(at + i), '\n')) << i;
    high |= load8(at + i) & HIGH_BITS;
  }
#endif
  wide = high != 0;
  return newlines;
}

struct Feed {
  const Launch& launch;
  int cursor = launch.mode == RESUME ? *launch.cursors : 0;
  int scanned = cursor, wide_until = 0;
  u64 newlines = 0;  // those not yet used among the 64 bytes before `scanned`

  FN bool next(Record& record) {
    if (cursor >= launch.extent) return false;
    if (launch.mode == REDO) {
      record = record_of(launch.redo[cursor++]);
    } else if (!Job::READS_LINES) {
      record = {cursor++, 0, false, 0};
    } else {
      while (newlines == 0) {  // a chunk ends with a newline
        bool wide;
        newlines = newlines_at(launch.data + scanned, wide);
        scanned += 64;
        if (wide) wide_until = scanned;
      }
      int end = scanned - 64 + trailing_zeros(newlines);
      newlines &= newlines - 1;
      record = {end, end - cursor, wide_until <= cursor, 0};
      cursor = end + 1;
    }
    return true;
  }
};

extern "C" void gpmr_map(const Launch* arguments) {
  const Launch launch = *arguments;  // a copy that no store to the table can alias
  u64 stack[SCRATCH_WORDS];
  Run run(launch, stack, SCRATCH_WORDS);
  Sink sink;
  Feed feed{launch};
  u64 records = 0;
  for (Record record; feed.next(record);) {
    ++records;
    if (!attempt<Job>(run, sink, record)) {
      launch.status->paused = 1;
      break;
    }
  }
  if (launch.mode != REDO) {
    *launch.cursors = feed.cursor;
    launch.status->records += records;
  }
  launch.status->pairs += run.pairs;
}

extern "C" void gpmr_merge(const Merge* merge) {
  for (u64 i = 0; i >> merge->from.bits == 0; ++i) merge_slot<JobSlot>(*merge, i, Combine());
}

}  // namespace gpmr
