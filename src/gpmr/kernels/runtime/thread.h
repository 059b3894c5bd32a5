// The state that one thread keeps from record to record: its scratch space and its counts.
#pragma once
#include "runtime/launch.h"

namespace gpmr {

// A position in scratch space, back to which it can be released; see compiler/core/temporaries.py.
struct ScratchMark {
  const u8* block;
  i64 used;
};

struct ThreadState {
  const Launch& launch;
  // Scratch space, a bump allocator for the strings and lists that one record builds. It starts on
  // the thread's stack and moves to ever larger blocks of the launch's pool.
  u8* scratch;
  i64 scratch_size;
  i64 scratch_used = 0;
  i64 emitted = 0;  // negative while the record repeats what an earlier attempt emitted
  u64 pairs = 0;
  u32 ticks = 0;
  bool is_dry_run = false;

  FN ThreadState(const Launch& launch, u64* stack, int words)
      : launch(launch), scratch((u8*)stack), scratch_size(8 * words) {}

  FN u8* top() const { return scratch + scratch_used; }
  FN i64 free_space() const {
    return scratch_size - scratch_used - 16;
  }  // searches read past the end
  FN void keep(i64 bytes) { scratch_used += (bytes + 7) & ~7LL; }
  FN ScratchMark mark() const { return {scratch, scratch_used}; }
  FN void release(ScratchMark mark) { scratch_used = scratch == mark.block ? mark.used : 0; }

  // Makes `bytes` writable at top(). Returns false if the pool is exhausted.
  FN bool reserve(i64 bytes) {
    if (bytes <= free_space()) return true;
    i64 size = (bytes + 31) & ~7LL;
    if (size < 2 * scratch_size) size = 2 * scratch_size;
    u64 offset = fetch_add(&launch.status->pool_used, size);
    if (offset + size > launch.pool_size) return false;
    scratch = launch.pool + offset;
    scratch_size = size;
    scratch_used = 0;
    return true;
  }

  // Polls the host's cancel flag. Every compiled loop calls this, so that Ctrl-C also ends an
  // infinite one.
  FN bool cancelled() { return ++ticks % ROUNDS_PER_POLL == 0 && *launch.cancelled; }

  // Does the same for all the rounds of a loop at once.
  FN bool cancelled_before(u32 rounds) {
    constexpr u32 LAST = ROUNDS_PER_POLL - 1;
    ticks = ticks % ROUNDS_PER_POLL + rounds >= LAST ? LAST : ticks + rounds;
    return cancelled();
  }
};

FN const u8* side_entry(const ThreadState& thread, int index) {
  return thread.launch.side + ((const u64*)thread.launch.side)[index];
}

}  // namespace gpmr
