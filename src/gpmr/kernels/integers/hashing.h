// The hashes of wide ints that are not lost.
#pragma once
#include "integers/division.h"
#include "integers/floats.h"
#include "runtime/dict.h"

namespace gpmr {

// Returns the hash of an equal int or float, if there is one. So does model/stored/wide_ints.py.
FN u64 hash_of(WideInt a) {
  i64 small;
  bool fits = narrow(a, small);
  if ((a.low & 0x7ff) == 0 && !fits) {  // a float this large is a multiple of 2^11
    double near = to_float(a);
    if (difference(a, near) == 0) return bits_of(near);
  }
  return a.low + (fits ? 0 : a.high * GOLDEN);
}

// Returns hash(a), by which CPython orders a set.
FN u64 python_hash(WideInt a) {
  i64 rest = mersenne_modulo<61>(a);
  if (a.negative && rest) rest -= (1LL << 61) - 1;
  return rest == -1 ? -2 : rest;
}

}  // namespace gpmr
