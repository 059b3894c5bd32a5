// The order in which NumPy adds a row of floats; see compiler/ops/array_sums.py.
#pragma once
#include "runtime/arrays.h"

namespace gpmr {

constexpr int PARTIAL_SUMS = 8, LONGEST_LEAF = 128;

// The sums of every eighth element of a leaf.
template <class T>
struct PartialSums {
  T x[PARTIAL_SUMS];

  FN void add(const Vector<T, PARTIAL_SUMS>& terms) {
#ifdef __CUDACC__
    UNROLLED
    for (int i = 0; i < PARTIAL_SUMS; ++i) x[i] += terms.at[i];
#else
    // g++ would vectorize that loop, but keep the sums in memory.
    typedef T Lanes __attribute__((vector_size(32), aligned(sizeof(T))));
    UNROLLED
    for (int i = 0; i < sizeof x / 32; ++i) ((Lanes*)x)[i] += ((const Lanes*)terms.at)[i];
#endif
  }

  FN T total() const { return ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7])); }
};

// Walks the leaves of the tree that halves a row until the pieces are short, and adds up their
// sums, for several rows of one length at once. The tree has at most `Depth` levels of branches.
template <class T, int Rows, int Depth>
struct PairwiseTree {
  i64 start, stop;  // of the current leaf
  int depth;
  i64 ends[Depth];              // of the branches above it
  Vector<T, Rows> lefts[Depth];  // the sums of their left halves, once those are known

  FN PairwiseTree() {}  // so that a declaration does not clear the arrays

  FN void begin(i64 length) {
    start = depth = 0;
    descend(length);
  }

  // Takes the leaf's sums and moves to the next. After the last it returns false, with the totals.
  FN bool advance(Vector<T, Rows>& sums) {
    for (; depth && ends[depth - 1] == stop; --depth) {
      UNROLLED
      for (int row = 0; row < Rows; ++row) sums.at[row] = lefts[depth - 1].at[row] + sums.at[row];
    }
    if (!depth) return false;
    lefts[depth - 1] = sums;
    start = stop;
    descend(ends[depth - 1]);
    return true;
  }

  FN void descend(i64 end) {
    for (; end - start > LONGEST_LEAF; end = start + ((end - start) / 2 & -PARTIAL_SUMS))
      ends[depth++] = end;
    stop = end;
  }
};

}  // namespace gpmr
