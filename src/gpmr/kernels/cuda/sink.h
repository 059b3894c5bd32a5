// Folding on a GPU: within the warp if it agrees on a key, then in the block's shared memory, and
// only then in the table.
#pragma once
#include "folds.h"
#include "table.h"

namespace gpmr {

// Shared memory adds only 32 bits in one instruction. Carries are rare, so most sums touch one
// limb.
template <int Limbs>
FN void add_limbs(void* into, u64 low, u64 high) {
  u64 carry = 0;
#pragma unroll
  for (int i = 0; i < Limbs; ++i) {
    u64 amount = (u32)((i < 2 ? low : high) >> 32 * (i & 1)) + carry;
    if ((u32)amount) amount += atomicAdd((u32*)into + i, (u32)amount);
    carry = amount >> 32;
  }
}

struct CombineAtomically {
  FN void operator()(Count& into, Count more) const { add_limbs<2>(&into, more.count, 0); }
  FN void operator()(IntSum& into, IntSum more) const { add_limbs<4>(&into, more.low, more.high); }

  FN void operator()(FloatSum& into, FloatSum more) const {
    if (more.sum != 0) atomicAdd(&into.sum, more.sum);
  }

  FN void operator()(Best& into, Best more) const {
    if (more.rank > into.rank) atomicMax(&into.rank, more.rank);  // an old value is only lower
  }
};

template <class State>
FN State across_warp(State state) {
  for (int distance = 16; distance > 0; distance >>= 1) {
    u64 words[sizeof(State) / 8];
    memcpy(words, &state, sizeof(State));
    for (u64& word : words) word = __shfl_xor_sync(WHOLE_WARP, word, distance);
    State other;
    memcpy(&other, words, sizeof(State));
    state.merge(other, Combine());
  }
  return state;
}

// The first keys that a block meets keep their place, and hot keys are likely to be among them.
template <class State>
struct BlockCache {
  static constexpr u32 BYTES = 40 << 10, PROBES = 4, SIZE = BYTES / (sizeof(State) + 4);
  u32 owners[SIZE];  // a slot's index + 1
  State states[SIZE];

  FN void clear() {
    for (u32 i = threadIdx.x; i < SIZE; i += blockDim.x) owners[i] = 0, states[i] = State{};
  }

  FN void flush(Slot<State>* slots) {
    for (u32 i = threadIdx.x; i < SIZE; i += blockDim.x)
      if (owners[i]) slots[owners[i] - 1].state.merge(states[i], CombineAtomically());
  }

  // The place of a slot's state, or -1.
  FN int place_of(u32 owner) {
    u32 place = __umulhi(owner * 0x9E3779B9u, SIZE);
    for (u32 i = 0; i < PROBES; ++i, place = place + 1 == SIZE ? 0 : place + 1) {
      u32 seen = *(volatile u32*)&owners[place];
      if (seen == 0) seen = atomicCAS(&owners[place], 0u, owner);
      if (seen == 0 || seen == owner) return place;
    }
    return -1;
  }
};

template <class State>
struct Sink {
  BlockCache<State>& cache;
  Slot<State>* slots;

  FN void fold(Slot<State>* slot, State state) {
    u32 owner = slot - slots + 1;
    if (__activemask() == WHOLE_WARP &&
        __all_sync(WHOLE_WARP, owner == __shfl_sync(WHOLE_WARP, owner, 0))) {
      state = across_warp(state);
      if (threadIdx.x & 31) return;
    }
    int place = cache.place_of(owner);
    if (place >= 0) {
      cache.states[place].merge(state, CombineAtomically());
    } else {
      slot->state.merge(state, CombineAtomically());
    }
  }
};

}  // namespace gpmr
