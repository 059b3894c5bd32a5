// What one thread carries from record to record.
#pragma once
#include "runtime/launch.h"

namespace gpmr {

struct Run {
  const Launch& launch;
  // Room for the strings and lists that a record builds. It starts on the thread's stack and moves
  // to ever larger blocks of the launch's pool.
  u8* scratch;
  i64 scratch_size;
  i64 scratch_used = 0;
  i64 given = 0;  // negative while the record repeats what an earlier attempt gave
  u64 pairs = 0;
  u32 ticks = 0;
  bool rehearsing = false;

  FN Run(const Launch& launch, u64* stack, int words)
      : launch(launch), scratch((u8*)stack), scratch_size(8 * words) {}

  FN u8* top() const { return scratch + scratch_used; }
  FN i64 room() const { return scratch_size - scratch_used - 16; }  // searches read past the end
  FN void keep(i64 bytes) { scratch_used += (bytes + 7) & ~7LL; }

  // Makes `bytes` writable at top().
  FN bool reserve(i64 bytes) {
    if (bytes <= room()) return true;
    i64 size = (bytes + 31) & ~7LL;
    if (size < 2 * scratch_size) size = 2 * scratch_size;
    u64 offset = fetch_add(&launch.status->pool_used, size);
    if (offset + size > launch.pool_size) return false;
    scratch = launch.pool + offset;
    scratch_size = size;
    scratch_used = 0;
    return true;
  }

  // Called by every loop, so that Ctrl-C also ends one that never would.
  FN bool cancelled() { return (++ticks & 0x3fff) == 0 && *launch.cancelled; }
};

FN const u8* side_entry(const Run& run, int index) {
  return run.launch.side + ((const u64*)run.launch.side)[index];
}

}  // namespace gpmr
