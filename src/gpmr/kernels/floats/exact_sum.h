// A sum of floats without rounding: a fixed-point number that has a place for every bit of every
// double. model/data/exact_sums.py has the same layout.
//
// Each word is a signed digit. So a term changes two words, and a third only when one overflows,
// whereas in two's complement a change of sign would borrow through them all.
#pragma once
#include "runtime/numbers.h"

namespace gpmr {

struct ExactSum {
  static constexpr int DIGITS = 34, POINT = 17;  // the digit at POINT counts ones
  static constexpr u64 POSITIVE_INFINITY = 1, NEGATIVE_INFINITY = 2;  // NaN is both
  u64 digits[DIGITS];
  u64 infinities;
};

// A number of 128 bits in two's complement, in the units of the digit `at`.
struct ExactTerm {
  int at;
  u64 low, high;
};

// Returns the bits that a float sets in `ExactSum::infinities`.
FN u64 infinities_of(double x) {
  if (is_finite(x)) return 0;
  return !(x < 0) * ExactSum::POSITIVE_INFINITY | !(x > 0) * ExactSum::NEGATIVE_INFINITY;
}

FN ExactTerm exact_term(double finite) {
  i64 bits = bits_of(finite), sign = bits >> 63;
  int exponent = bits >> 52 & 0x7ff, is_normal = exponent != 0;
  i64 mantissa = (((bits & ((1LL << 52) - 1)) | (i64)is_normal << 52) ^ sign) - sign;
  int place = exponent - is_normal + 64 * ExactSum::POINT - 1074, shift = place & 63;
  return {place >> 6, (u64)mantissa << shift, (u64)(mantissa >> 1 >> (63 - shift))};
}

// Returns the carry out of a signed addition, which is -1, 0 or 1. A branch could not be predicted.
template <class Signed>
FN Signed carry_of(Signed before, Signed amount, Signed after) {
  constexpr int SIGN = 8 * sizeof(Signed) - 1;
  return ((before ^ after) & (amount ^ after)) >> SIGN & (amount >> SIGN | 1);
}

// Adds to a word that no other thread has, and returns what it was.
struct PlainAdd {
  FN u64 operator()(u64* word, u64 amount) const { return (*word += amount) - amount; }
};

// The last digit has room for 2^63 of the largest terms, so no carry passes it.
template <class Add>
FN void add_digit(u64* digit, u64 amount, Add add) {
  do {
    u64 before = add(digit++, amount);
    amount = carry_of<i64>(before, amount, before + amount);
  } while (amount);
}

// Adds a term, given the address of its first digit. Its high word must be less than LARGEST.
template <class Add>
FN void add_term(u64* digit, u64 low, u64 high, Add add) {
  u64 before = add(digit, low);
  add_digit(digit + 1, high + (low >> 63) + carry_of<i64>(before, low, before + low), add);
}

FN void add_exactly(ExactSum& sum, double x) {
  if (u64 infinities = infinities_of(x)) {
    sum.infinities |= infinities;
  } else {
    ExactTerm term = exact_term(x);
    add_term(sum.digits + term.at, term.low, term.high, PlainAdd());
  }
}

FN void add_exactly(ExactSum& sum, const ExactSum& more) {
  ROLLED
  for (int i = 0; i < more.DIGITS; ++i) add_digit(sum.digits + i, more.digits[i], PlainAdd());
  sum.infinities |= more.infinities;
}

// Returns the nearest double, with ties to even.
//
// The digits below any one are worth about half of its unit at most. So the leading two give at
// least 63 bits of the sum, and the next that is not zero says to which side of them it lies. A
// subnormal sum has too few bits to be rounded, so scaling never rounds a second time.
BULKY double rounded(const ExactSum& sum) {
  constexpr u64 INFINITE = 0x7ffULL << 52;
  if (sum.infinities == sum.POSITIVE_INFINITY) return from_bits(INFINITE);
  if (sum.infinities == sum.NEGATIVE_INFINITY) return from_bits(INFINITE | TOP_BIT);
  if (sum.infinities) return from_bits(INFINITE | 1ULL << 51);
  int top = sum.DIGITS - 1;
  while (top >= 0 && !sum.digits[top]) --top;
  if (top < 0) return 0;
  i64 rest = 0;
  for (int i = top - 2; i >= 0 && !rest; --i) rest = sum.digits[i];
  u64 low = top ? sum.digits[top - 1] : 0, borrow = rest < 0;
  bool is_negative = (i64)sum.digits[top] < 0;
  u64 high = sum.digits[top] - (low >> 63) - (low < borrow);
  low -= borrow;  // which makes these two words the floor of the sum
  if (is_negative) {
    low = ~low + !rest;
    high = ~high + (!rest && !low);
  }
  int shift = high ? 64 - leading_zeros(high) : 0;
  u64 leading = shift ? high << (64 - shift) | low >> 1 >> (shift - 1) : low;
  bool is_inexact = rest || (shift && low << (64 - shift));
  double size = ldexp((double)(leading | is_inexact), 64 * (top - 1 - sum.POINT) + shift);
  return is_negative ? -size : size;
}

BULKY double rounded(ExactSum sum, i64 whole) {
  add_digit(sum.digits + sum.POINT, whole, PlainAdd());
  return rounded(sum);
}

}  // namespace gpmr
