// A kernel is a struct of 64-bit arguments whose call operator handles its share of `count` items.
// The same text runs as one loop on a CPU and as a grid on a GPU; see KERNEL in platform.h.
#pragma once
#include "runtime/base.h"

namespace gpmr {

// One thread's items in a grid-stride loop, so that neighbouring threads touch neighbouring memory.
struct GridStride {
  i64 first, step, count;

  struct Cursor {
    i64 at, step;
    FN i64 operator*() const { return at; }
    FN void operator++() { at += step; }
    FN bool operator!=(const Cursor& end) const { return at < end.at; }
  };
  FN Cursor begin() const { return {first, step}; }
  FN Cursor end() const { return {count, step}; }
};

template <class Kernel>
struct Call {
  i64 count;
  Kernel kernel;
};

// A group of 2^bits threads that share one row: a single one on a CPU, and on a GPU enough to
// coalesce their accesses.
struct Team {
  i64 bits;

  FN i64 row(i64 item) const { return item >> bits; }
  FN bool leads(i64 item) const { return item == row(item) << bits; }
  FN GridStride part(i64 item, i64 size) const {
    return {item & ((1 << bits) - 1), 1LL << bits, size};
  }
};

// Stores a value in a word that other threads may fill too, if it is zero. Returns what it held.
template <class Word>
FN Word fill_if_zero(Word* word, Word value) {
  if (Word seen = *(volatile Word*)word) return seen;
#ifdef __CUDACC__
  return atomicCAS(word, (Word)0, value);
#else
  return __sync_val_compare_and_swap(word, 0, value);
#endif
}

// Returns indices[at]. A null list of indices stands for 0, 1, 2 and so on.
FN i64 listed(const i64* indices, i64 at) { return indices ? indices[at] : at; }

}  // namespace gpmr
