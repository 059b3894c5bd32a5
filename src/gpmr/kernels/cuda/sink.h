// Folding on a GPU: within the warp if it agrees on a key, then in the block's shared memory, and
// only then in the table.
#pragma once
#include "cuda/block_cache.h"

namespace gpmr {

// Returns the value of the warp lane that has this number or, if `Relative`, whose number differs
// from this lane's in these bits. The whole warp must call this.
template <bool Relative, class T>
FN T from_lane(T value, int lane) {
  u64 words[sizeof(T) / 8];
  memcpy(words, &value, sizeof(T));
  for (u64& word : words)
    word = Relative ? __shfl_xor_sync(WHOLE_WARP, word, lane) : __shfl_sync(WHOLE_WARP, word, lane);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class Narrow>
FN Narrow across_warp(Narrow state) {
  for (int distance = 16; distance > 0; distance >>= 1)
    state.merge(from_lane<true>(state, distance), Combine());
  return state;
}

// Links the threads that have the same number, by pointer jumping. The whole warp must call this.
FN Peers peers_in_warp(u32 number) {
  u32 same = __match_any_sync(WHOLE_WARP, number);
  Peers found{0, 0, __ffs(same) - 1 == warp_lane()};
  for (u32 next = __ffs(same & ~1u << warp_lane()); __any_sync(WHOLE_WARP, next);) {
    found.links |= next << 6 * found.rounds++;
    u32 further = __shfl_sync(WHOLE_WARP, next, next - 1);
    next = next ? further : 0;
  }
  return found;
}

template <class Job>
struct Sink {
  using Narrow = typename Job::Narrow;
  using State = typename Job::State;
  static constexpr bool CACHES_VECTORS = Job::CACHED_WORDS > Job::NARROW_WORDS;

  BlockCache<Job>& cache;
  Slot<State>* slots;
  Placing of_states, of_windows;

  // A sum whose terms have all exponents needs a window for each digit.
  FN void expect(u64 keys) {
    of_states = cache.states.owners.expect(keys, 2);
    of_windows = cache.windows.owners.expect(keys * Job::EXACT_SUMS, 3 * ExactSum::DIGITS / 2);
  }

  FN void fold(Slot<State>* slot, Narrow state) {
    if constexpr (Job::NARROW_WORDS > 0) {
      u32 owner = slot - slots + 1;
      if (__activemask() == WHOLE_WARP &&
          __all_sync(WHOLE_WARP, owner == __shfl_sync(WHOLE_WARP, owner, 0))) {
        state = across_warp(state);
        if (threadIdx.x & 31) return;
      }
      int place = cache.states.owners.place_of(owner, of_states);
      if (place >= 0) {
        cache.states.fold(place, state);
      } else {
        slot->state.Narrow::merge(state, CombineInTable());
      }
    }
  }

  FN void add(ExactSum& into, double x) {
    if (u64 infinities = infinities_of(x)) return fetch_or(&into.infinities, infinities);
    if (x == 0) return;
    ExactTerm term = exact_term(x);
    u64* digits = into.digits + term.at;
    u64 owner = digits - (u64*)slots;
    int place = owner >> 32 ? -1 : cache.windows.owners.place_of(owner, of_windows);
    if (place >= 0) {
      add_digit(digits + 2, (i64)cache.windows.add(place, term.low, term.high), AtomicAdd());
    } else {
      add_term(digits, term.low, term.high, AtomicAdd());
    }
  }

  // Prepares to add a vector to a slot.
  FN Peers peers(Slot<State>* slot) {
    u32 owner = slot - slots + 1;
    Peers found = __activemask() == WHOLE_WARP ? peers_in_warp(owner) : Peers{0, 0, true};
    bool is_cached = CACHES_VECTORS && found.leads;
    found.place = is_cached ? cache.states.owners.place_of(owner, of_states) : -1;
    return found;
  }

  // Adds one element of a vector. All threads that got their `peers` together must call this.
  template <class Field>
  FN void add(Field& into, Field own, Slot<State>* slot, Peers peers) {
    ROLLED
    for (; peers.rounds; --peers.rounds, peers.links >>= 6) {
      Field other = from_lane<false>(own, (peers.links & 63) - 1);
      if (peers.links & 63) Combine()(own, other);
    }
    if (peers.place >= 0) {
      CombineInBlock()(cache.states.cells(peers.place, &slot->state).of(into), own);
    } else if (peers.leads) {
      CombineInTable()(into, own);
    }
  }
};

}  // namespace gpmr
