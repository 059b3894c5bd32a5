// NumPy's arrays, and its arithmetic on one element in the array's own type.
#pragma once
#include "runtime/list.h"

// SIDE_BY_SIDE goes before a short loop whose rounds are independent. g++ would not vectorize it if
// unrolled. LOADS_AHEAD goes before a long one, so that a GPU waits once for several rounds' loads.
#ifdef __CUDACC__
#define SIDE_BY_SIDE _Pragma("unroll")
#define LOADS_AHEAD _Pragma("unroll 4")
#else
#define SIDE_BY_SIDE _Pragma("GCC ivdep")
#define LOADS_AHEAD
#endif

namespace gpmr {

template <class T, int Size, int Alignment = alignof(T)>
struct alignas(Alignment) Vector {
  T at[Size];
};

template <class T, int Size>
FN Vector<T, Size> filled(T element) {
  Vector<T, Size> vector;
  for (int i = 0; i < Size; ++i) vector.at[i] = element;
  return vector;
}

// An array that a function may change, or a view of one; see compiler/ops/array_memory.py.
template <int Axes>
struct Strided {
  u64 header, first;
  i64 length[Axes], step[Axes];
};

// Whether the array was emitted in a pair, which a later change would not reach.
FN u64& was_given(u64 header) { return *(u64*)header; }

// Allocates a header, with room for the elements after it.
FN bool new_array(ThreadState& thread, i64 bytes, u64& header) {
  u8* start;
  if (!take(thread, 8 + bytes, start)) return false;
  was_given(header = (u64)start) = false;
  return true;
}

// Starts an array whose length is not known, as a list whose first cells hold the header.
template <class T>
FN bool start_array(ThreadState& thread, i64 expected, List& list) {
  constexpr int HEADER = 8 / sizeof(T);
  u64 header;
  if (expected >= 1 << 28 || !new_array(thread, expected * sizeof(T), header)) return false;
  list = {(u8*)header, HEADER, HEADER + (int)expected};
  return true;
}

template <class T>
FN bool add_element(ThreadState& thread, List& list, T element) {
  u64 place;
  if (!append(thread, list, sizeof(T), place)) return false;
  *(T*)place = element;
  return true;
}

// Puts `moved` in the heap of the first `length` elements, at `hole` or below it.
template <class T>
FN void sift_down(Sequence heap, i64 length, i64 hole, T moved) {
  for (i64 child; (child = 2 * hole + 1) < length; hole = child) {
    child += child + 1 < length && read<T>(heap.at(child)) < read<T>(heap.at(child + 1));
    if (!(moved < read<T>(heap.at(child)))) break;
    *(T*)heap.at(hole) = read<T>(heap.at(child));
  }
  *(T*)heap.at(hole) = moved;
}

// Sorts with a heap, which needs neither recursion nor memory.
template <class T>
BULKY void sort_elements(Sequence all) {
  for (i64 root = all.length / 2; root-- > 0;)
    sift_down(all, all.length, root, read<T>(all.at(root)));
  for (i64 last = all.length - 1; last > 0; --last) {
    T moved = read<T>(all.at(last));
    *(T*)all.at(last) = read<T>(all.first);
    sift_down(all, last, 0, moved);
  }
}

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

// A count that is negative, or as large as the type, shifts every bit out.
template <class T>
FN T shifted_left(T x, T count) {
  return (u64)count < 8 * sizeof(T) ? (u64)x << count : 0;
}

template <class T>
FN T shifted_right(T x, T count) {
  return (u64)count < 8 * sizeof(T) ? x >> count : x < 0 ? -1 : 0;
}

FN bool floor_divide(u64 a, u64 b, u64& out) {
  out = b ? a / b : 0;
  return b != 0;
}

FN bool modulo(u64 a, u64 b, u64& out) {
  out = b ? a % b : 0;
  return b != 0;
}

// Returns a % (2^Bits - 1) for over 32 bits, where the sum of a's two pieces is below twice that.
template <int Bits>
FN u64 folded_modulo(u64 a) {
  constexpr i64 MODULUS = (1ULL << Bits) - 1;
  i64 sum = (a & MODULUS) + (a >> Bits);
  return sum < MODULUS ? sum : sum - MODULUS;
}

// A number that divides many others. Multiplying by its scaled inverse gives the quotient, or one
// less.
struct SharedDivisor {
  u64 value, inverse;
};

FN SharedDivisor shared_divisor(u64 value) { return {value, value ? ~0ULL / value : 0}; }

FN bool floor_divide(u64 a, SharedDivisor b, u64& out) {
  out = high_product(a, b.inverse);
  out += a - out * b.value >= b.value;
  return b.value != 0;
}

FN bool modulo(u64 a, SharedDivisor b, u64& out) {
  u64 rest = a - high_product(a, b.inverse) * b.value;
  out = lesser(rest, rest - b.value);
  return b.value != 0;
}

// The quotient of a negative number is the complement of its complement's.
FN bool floor_divide(i64 a, SharedDivisor b, i64& out) {
  if ((i64)b.value <= 0) return floor_divide(a, (i64)b.value, out);
  u64 sign = a >> 63, quotient;
  floor_divide(a ^ sign, b, quotient);
  out = quotient ^ sign;
  return true;
}

FN bool modulo(i64 a, SharedDivisor b, i64& out) {
  if ((i64)b.value <= 0) return modulo(a, (i64)b.value, out);
  u64 sign = a >> 63, rest;
  modulo(a ^ sign, b, rest);
  out = (rest ^ sign) + (b.value & sign);
  return true;
}

}  // namespace gpmr
