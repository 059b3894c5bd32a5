// NumPy's arithmetic on one element, in the array's own type.
#pragma once
#include "runtime/sequence.h"

namespace gpmr {

template <class T, int Size>
struct Vector {
  T at[Size];
};

// Like NumPy's minimum and maximum, these give NaN if either is.
template <class T>
FN T lesser(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
FN T greater(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
FN T sign_of(T x) {
  return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x;
}

FN u64 wrapped_power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

}  // namespace gpmr
