// A block's caches in shared memory, which take the updates of hot keys in place of the table. The
// first keys that the block meets keep their place, and hot keys are likely to be among them.
#pragma once
#include "cuda/atomic_folds.h"
#include "map/table.h"

namespace gpmr {

// How a warp finds its places in a cache.
struct Placing {
  int copy_bits = 0;  // threads that differ in so many low bits get separate copies
  bool is_crowded = false;
};

// Says whose each place of a cache is, by a number that is not zero.
template <u32 Size>
struct Owners {
  static constexpr u32 PROBES = 4;
  u32 at[Size];

  FN void clear() {
    for (u32 i = threadIdx.x; i < Size; i += blockDim.x) at[i] = 0;
  }

  // Adapts to the number of owners. Threads that update one place are serialised, so few owners get
  // as many copies as fit, if `room` places are left for each copy.
  static FN Placing expect(u64 owners, u32 room) {
    u32 copies = owners > Size ? 0 : Size / (room * (u32)owners + 1);
    return {min(5, 31 - __clz(copies | 1)), owners > Size};
  }

  // Returns an owner's place, or -1 if there is no room for it.
  FN int place_of(u32 owner, Placing placing) {
    u32 bits = placing.copy_bits, step = 1 << bits, copy = threadIdx.x & (step - 1);
    u32 place = __umulhi(owner * 0x9E3779B9u, Size >> bits) << bits | copy;
    for (u32 i = 0; i < PROBES; ++i, place = place + step < Size ? place + step : copy) {
      if (i == PROBES / 2 && placing.is_crowded) break;  // then many look in vain
      u32 seen = *(volatile u32*)&at[place];
      if (seen == 0) seen = atomicCAS(&at[place], 0u, owner);
      if (seen == 0 || seen == owner) return place;
    }
    return -1;
  }
};

// Caches the leading fields of states. Each number is an array of its own, so that a warp's
// accesses use all the banks. An owner is a slot's index + 1.
template <class Cached, u32 Size>
struct StateCache {
  u64 columns[(Size * sizeof(Cached) + 7) / 8];
  Owners<Size> owners;

  // One place's fields, and the base of the visitors that a state's `merge` calls on each field.
  // NVRTC 13.0 takes no generic lambda.
  struct Cells {
    u64* columns;
    u32 place;
    const void* state;

    // Returns the cached field at `place` that corresponds to `field` in `state`.
    template <class Field>
    FN Field& of(const Field& field) const {
      return ((Field*)((u8*)columns + Size * ((const u8*)&field - (const u8*)state)))[place];
    }
  };

  struct IntoCells : Cells {
    template <class Field>
    FN void operator()(Field& own, Field) const {
      CombineInBlock()(this->of(own), own);
    }
  };

  struct FromCells : Cells {
    template <class Field>
    FN void operator()(Field& into, Field) const {
      CombineInTable()(into, this->of(into));
    }
  };

  FN void clear() {
    owners.clear();
    for (u32 i = threadIdx.x; i < sizeof(columns) / 8; i += blockDim.x) columns[i] = 0;
  }

  FN Cells cells(u32 place, const void* state) { return {columns, place, state}; }

  template <class Narrow>
  FN void fold(u32 place, Narrow state) {
    state.merge(state, IntoCells{cells(place, &state)});
  }

  template <class State>
  FN void flush(Slot<State>* slots) {
    for (u32 i = threadIdx.x; i < Size; i += blockDim.x) {
      if (!owners.at[i]) continue;
      Cached& state = slots[owners.at[i] - 1].state;
      state.merge(state, FromCells{cells(i, &state)});
    }
  }
};

// Caches windows of two digits of exact sums, of which most sums only ever use one or two. A window
// is four limbs, the last one signed. Its owner is the index of its first digit among the table's
// words.
template <u32 Size>
struct WindowCache {
  u32 limbs[4][Size];
  Owners<Size> owners;

  FN void clear() {
    owners.clear();
    for (u32 i = threadIdx.x; i < 4 * Size; i += blockDim.x) limbs[i / Size][i % Size] = 0;
  }

  // Adds a term, and returns the carry out of the window.
  FN int add(u32 place, u64 low, u64 high) {
    u32 parts[] = {(u32)low, (u32)(low >> 32), (u32)high};
    u64 carry = 0;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      u64 amount = parts[i] + carry;
      if ((u32)amount) amount += atomicAdd(&limbs[i][place], (u32)amount);
      carry = amount >> 32;
    }
    u32 amount = (high >> 32) + carry;
    if (!amount) return 0;
    u32 before = atomicAdd(&limbs[3][place], amount);
    return carry_of<int>(before, amount, before + amount);
  }

  FN void flush(u64* table) {
    for (u32 i = threadIdx.x; i < Size; i += blockDim.x) {
      if (!owners.at[i]) continue;
      u64* digits = table + owners.at[i];
      add_term(digits, from_halves(limbs[0][i], limbs[1][i]), 0, AtomicAdd());
      add_digit(digits + 1, from_halves(limbs[2][i], limbs[3][i]), AtomicAdd());
    }
  }
};

// Both caches, with the shared memory divided so that they hold about as many keys.
template <class Job>
struct BlockCache {
  static constexpr u32 BYTES = 44 << 10, WINDOW_BYTES = 20, MAX_SUMS = 64;
  static constexpr u32 SUMS = Job::EXACT_SUMS < MAX_SUMS ? Job::EXACT_SUMS : MAX_SUMS;
  static constexpr u32 STATE_BYTES = Job::CACHED_WORDS || !SUMS ? 8 * Job::CACHED_WORDS + 4 : 0;
  static constexpr u32 KEYS = BYTES / (STATE_BYTES + SUMS * WINDOW_BYTES);
  StateCache<typename Job::Cached, Job::CACHED_WORDS ? KEYS : 1> states;
  WindowCache<SUMS ? SUMS * KEYS : 1> windows;

  FN void clear() {
    if (Job::CACHED_WORDS) states.clear();
    if (SUMS) windows.clear();
  }

  FN void flush(Slot<typename Job::State>* slots) {
    if (Job::CACHED_WORDS) states.flush(slots);
    if (SUMS) windows.flush((u64*)slots);
  }
};

}  // namespace gpmr
