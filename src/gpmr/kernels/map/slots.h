// Moving a table's slots to another table or out of it. Follows the generated Job.
#pragma once
#include "map/folds.h"
#include "runtime/parallel.h"
#include "map/table.h"

namespace gpmr {

using JobSlot = Slot<Job::State>;

// The host has made room.
struct MergeSlots {
  Table into, from;

  FN void operator()(Share share) const {
    for (i64 i : share) {
      const JobSlot& slot = ((const JobSlot*)from.slots)[i];
      Head head = slot.head;
      if (head.second == 0) continue;
      JobSlot* found;
      if (is_in_arena(head.second)) {
        Stored key{from.arena + (head.second & PLACE)};
        found = probe<JobSlot>(into, {head.first, head.second & ~PLACE}, key.words[0], key);
      } else {
        found = probe<JobSlot>(into, head, 0);
      }
      found->state.merge(slot.state, Combine());  // no other thread has this key
    }
  }
};
KERNEL(MergeSlots)

// `out` starts with a word for the count, and one of padding.
struct GatherSlots {
  Table table;
  u64* out;

  FN void operator()(Share share) const {
    for (i64 i : share) {
      const JobSlot& slot = ((const JobSlot*)table.slots)[i];
      if (slot.head.second) ((JobSlot*)(out + 2))[fetch_add(out, 1)] = slot;
    }
  }
};
KERNEL(GatherSlots)

}  // namespace gpmr
