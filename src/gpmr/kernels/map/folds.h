// The fields from which compiler/job/folds.py builds a job's state. All-zero bytes are each one's
// starting value, so a cleared table needs no other preparation.
#pragma once
#include "floats/exact_sum.h"
#include "runtime/numbers.h"

namespace gpmr {

struct Count {
  u64 count;
};

struct IntSum {
  u64 low, high;
};

struct FloatSum {
  double sum;
};

// A maximum, as the greatest rank so far. A minimum ranks its values in reverse.
struct Extreme {
  u64 rank;
};

// A sum of decimals, in two's complement and in units of 10^-PLACES.
struct DecimalSum {
  static constexpr int WORDS = 5, PLACES = 44;
  u64 words[WORDS];
  Extreme places;  // the most that any term had
};

// A minimum or maximum that is too wide for an `Extreme`: the value that `beats` all others so far.
// Its version is zero while it has none, and odd while a GPU's thread is changing it.
template <class Value>
struct Best {
  u64 version;
  Value value;

  FN bool beats(const Best& other) const {
    return version && (!other.version || value.beats(other.value));
  }
};

// The threads of a warp that add a vector to the same slot. They total each element among
// themselves, in `rounds`, and the one that `leads` adds it to the slot.
struct Peers {
  u32 links;  // for each round, in six bits, 1 + the warp lane whose total to take, or 0
  int rounds;
  bool leads;
  int place;  // of the slot in the block's cache, or -1
};

FN IntSum int_sum(i64 value) { return {(u64)value, (u64)(value >> 63)}; }

template <bool Least>
FN Extreme extreme(i64 value) {
  return {value ^ (Least ? ~TOP_BIT : TOP_BIT)};
}

// NaN outranks everything in both directions.
template <bool Least>
FN Extreme extreme(double value) {
  u64 bits = bits_of(value), rank = bits ^ (((i64)bits >> 63) | TOP_BIT);
  return {(Least ? ~rank : rank) | -(u64)is_nan(value)};
}

// The inverse of `extreme`.
template <bool Least>
FN u64 extreme_word(u64 rank, bool is_float) {
  return word_of(Least ? ~rank : rank, is_float);
}

template <bool Least>
FN double extreme(double a, double b) {
  return extreme<Least>(a).rank >= extreme<Least>(b).rank ? a : b;
}

struct Combine {
  FN void operator()(Count& into, Count more) const { into.count += more.count; }
  FN void operator()(FloatSum& into, FloatSum more) const { into.sum += more.sum; }
  FN void operator()(ExactSum& into, const ExactSum& more) const { add_exactly(into, more); }

  FN void operator()(IntSum& into, IntSum more) const {
    into.low += more.low;
    into.high += more.high + (into.low < more.low);
  }

  FN void operator()(Extreme& into, Extreme more) const {
    into.rank = more.rank > into.rank ? more.rank : into.rank;
  }

  FN void operator()(DecimalSum& into, DecimalSum more) const {
    u64 carry = 0;
#pragma GCC unroll 8
    for (int i = 0; i < more.WORDS; ++i) {
      u64 amount = more.words[i] + carry;
      carry = (amount < carry) + ((into.words[i] += amount) < amount);
    }
    (*this)(into.places, more.places);
  }

  template <class Value>
  FN void operator()(Best<Value>& into, Best<Value> more) const {
    if (more.beats(into)) into = more;
  }
};

}  // namespace gpmr
