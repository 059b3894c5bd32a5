// Kernels that move a table's slots to another table or out of it. Included after the generated
// Job.
#pragma once
#include "map/folds.h"
#include "map/table.h"
#include "runtime/parallel.h"

namespace gpmr {

using JobSlot = Slot<Job::State>;

// Folds each slot of `from` into `into`, which the host has made large enough.
struct MergeSlots {
  Table into, from;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      const JobSlot& slot = ((const JobSlot*)from.slots)[i];
      KeyHead head = slot.head;
      if (head.second == 0) continue;
      JobSlot* found;
      if (is_in_arena(head.second)) {
        ArenaKey key{from.arena + (head.second & PLACE)};
        found = probe<JobSlot>(into, {head.first, head.second & ~PLACE}, key.words[0], key);
      } else {
        found = probe<JobSlot>(into, head, 0);
      }
      found->state.merge(slot.state, Combine());  // no other thread has this key
    }
  }
};
KERNEL(MergeSlots)

// Copies the occupied slots to `out`, after a word for their count and one of padding.
struct GatherSlots {
  static constexpr int WORDS = sizeof(JobSlot) / 8;
  Table table;
  u64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      const JobSlot& slot = ((const JobSlot*)table.slots)[i];
      if (!slot.head.second) continue;
      u64* copy = out + 2 + WORDS * fetch_add(out, 1);
      for (int word = 0; word < WORDS; ++word) copy[word] = ((const u64*)&slot)[word];
    }
  }
};
KERNEL(GatherSlots)

}  // namespace gpmr
