// Combines the fields of map/folds.h atomically, in the table and in shared memory.
#pragma once
#include "map/folds.h"

namespace gpmr {

struct AtomicAdd {
  FN u64 operator()(u64* word, u64 amount) const { return amount ? atomicAdd(word, amount) : 0; }
};

// Replaces a shared `Best` if another beats it. A thread's copy of the value is whole if the
// version was even and has not changed. To write, it makes the version odd, which is soon rare.
template <bool InBlock, class Value>
OUT_OF_LINE void keep_best(Best<Value>* into, Best<Value> more) {
  constexpr int WORDS = sizeof(Value) / 8;
  volatile u64* shared = (volatile u64*)&into->value;
  auto fence = [] { InBlock ? __threadfence_block() : __threadfence(); };
  for (;;) {
    Best<Value> seen{load_volatile(&into->version)};
    u64 words[WORDS];
    fence();
    for (int i = 0; i < WORDS; ++i) words[i] = shared[i];
    fence();
    if (seen.version & 1 || seen.version != load_volatile(&into->version)) continue;
    memcpy(&seen.value, words, sizeof words);
    if (!more.beats(seen)) return;
    if (atomicCAS(&into->version, seen.version, seen.version + 1) != seen.version) continue;
    memcpy(words, &more.value, sizeof words);
    fence();
    for (int i = 0; i < WORDS; ++i) shared[i] = words[i];
    fence();
    atomicExch(&into->version, seen.version + 2);
    return;
  }
}

struct CombineInTable {
  FN void operator()(Count& into, Count more) const {
    if (more.count) atomicAdd(&into.count, more.count);
  }

  FN void operator()(IntSum& into, IntSum more) const {
    if (more.low) more.high += atomicAdd(&into.low, more.low) + more.low < more.low;
    if (more.high) atomicAdd(&into.high, more.high);
  }

  FN void operator()(FloatSum& into, FloatSum more) const {
    if (more.sum != 0) atomicAdd(&into.sum, more.sum);
  }

  FN void operator()(Extreme& into, Extreme more) const {
    if (more.rank > into.rank) atomicMax(&into.rank, more.rank);  // an old value is only lower
  }

  FN void operator()(DecimalSum& into, DecimalSum more) const {
    u64 carry = 0;
#pragma unroll
    for (int i = 0; i < more.WORDS; ++i) {
      u64 amount = more.words[i] + carry;
      carry = amount ? atomicAdd(&into.words[i], amount) + amount < amount : carry;
    }
    (*this)(into.places, more.places);
  }

  template <class Value>
  FN void operator()(Best<Value>& into, Best<Value> more) const {
    if (more.version) keep_best<false>(&into, more);
  }
};

// Adds a wide integer in shared memory, whose atomics have only 32 bits. Carries are rare, so most
// sums touch one limb.
template <int Words>
FN void add_limbs(void* into, const u64 (&words)[Words]) {
  u64 carry = 0;
#pragma unroll
  for (int i = 0; i < 2 * Words; ++i) {
    u64 amount = (u32)(words[i / 2] >> 32 * (i & 1)) + carry;
    if ((u32)amount) amount += atomicAdd((u32*)into + i, (u32)amount);
    carry = amount >> 32;
  }
}

struct CombineInBlock : CombineInTable {
  using CombineInTable::operator();
  FN void operator()(Count& into, Count more) const { add_limbs(&into, {more.count}); }
  FN void operator()(IntSum& into, IntSum more) const { add_limbs(&into, {more.low, more.high}); }

  FN void operator()(DecimalSum& into, DecimalSum more) const {
    add_limbs(into.words, more.words);
    (*this)(into.places, more.places);
  }

  template <class Value>
  FN void operator()(Best<Value>& into, Best<Value> more) const {
    if (more.version) keep_best<true>(&into, more);
  }
};

}  // namespace gpmr
