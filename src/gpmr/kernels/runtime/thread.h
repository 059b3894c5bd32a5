// The state that one thread keeps from record to record: its scratch space and its counts.
#pragma once
#include "runtime/launch.h"

namespace gpmr {

// Returns a condition. In lockstep the C++ compiler cannot see what it is, and so must lead all the
// paths that compute it through here, where their threads rejoin; see compiler/core/lockstep.py.
//
// A loop with an atomic or a volatile load is taken for a wait, in which threads must give way to
// each other and so drift apart. In lockstep, scratch space and polling therefore use neither.
// __syncwarp() on an __activemask() would do no better, and hangs if two groups of threads merge.
FN bool together(bool holds) { return IN_LOCKSTEP ? opaque(holds) : holds; }

// A position in scratch space, back to which it can be released; see compiler/core/temporaries.py.
struct ScratchMark {
  const u8* block;
  i64 used;
};

struct ThreadState {
  const Launch& launch;
  // Scratch space, a bump allocator for the strings and lists that one record builds. It starts on
  // the thread's stack and moves to ever larger blocks of the launch's pool. In lockstep it does
  // not grow within a record.
  u8* scratch;
  i64 scratch_size;
  i64 scratch_used = 0;
  i64 peak = 0;  // in lockstep, the most that a record has wanted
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

  FN void release(ScratchMark mark) {
    want(0);
    scratch_used = IN_LOCKSTEP || scratch == mark.block ? mark.used : 0;
  }

  FN void want(i64 bytes) {
    if (IN_LOCKSTEP && scratch_used + bytes > peak) peak = scratch_used + bytes;
  }

  // Makes `bytes` writable at top(). Returns false if the pool is exhausted.
  FN bool reserve(i64 bytes) {
    want(bytes);
    if (bytes <= free_space()) return true;
    i64 size = (bytes + 31) & ~7LL;
    return !IN_LOCKSTEP && take_block(size < 2 * scratch_size ? 2 * scratch_size : size);
  }

  FN bool take_block(i64 size) {
    u64 offset = fetch_add(&launch.status->pool_used, size);
    if (offset + size > launch.pool_size) return false;
    scratch = launch.pool + offset;
    scratch_size = size;
    scratch_used = 0;
    return true;
  }

  // Polls the host's cancel flag. Every compiled loop calls this, so that Ctrl-C also ends an
  // infinite one.
  FN bool cancelled() { return ++ticks % ROUNDS_PER_POLL == 0 && must_stop(); }

  // Does the same for all the rounds of a loop at once.
  FN bool cancelled_before(u32 rounds) {
    ticks += rounds;
    return (ticks ^ (ticks - rounds)) >= ROUNDS_PER_POLL && must_stop();
  }

  FN bool is_too_slow() const { return ticks >= launch.max_rounds; }

  FN bool must_stop() const {
    if (IN_LOCKSTEP) return peek(launch.cancelled, &launch.status->cancelled);
    return is_too_slow() || *launch.cancelled;
  }
};

FN const u8* side_entry(const ThreadState& thread, int index) {
  return thread.launch.side + ((const u64*)thread.launch.side)[index];
}

}  // namespace gpmr
