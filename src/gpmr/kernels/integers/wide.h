// Python's arithmetic on the `WideInt` ints of runtime/numbers.h.
//
// No operator checks for overflow. It keeps the low 128 bits and marks the result as lost, so that
// a later mask is still exact. The C++ compiler then drops all that the mask does not need, which
// leaves one 64-bit multiplication of `a * b & (2**64 - 1)`.
#pragma once
#include "runtime/numbers.h"

namespace gpmr {

FN WideInt wide(i64 a) { return {(u64)a, (u64)(a >> 63), a < 0, false}; }
FN WideInt wide(u64 a) { return {a, 0, false, false}; }

// These take the low 128 bits for the whole number, which spares the work on its flags.
FN WideInt as_unsigned(WideInt a) { return {a.low, a.high, false, false}; }
FN WideInt as_signed(WideInt a) { return {a.low, a.high, (i64)a.high < 0, false}; }

FN bool is_zero(WideInt a) { return !(a.low | a.high) && !a.negative && !a.lost; }
FN u64 sign_word(WideInt a) { return 0 - (u64)a.negative; }

FN bool narrow(WideInt a, i64& out) {
  out = a.low;
  return !a.lost && a.high == sign_word(a) && (u64)(out >> 63) == a.high;
}

FN bool narrow(WideInt a, u64& out) {
  out = a.low;
  return !a.lost && !a.negative && !a.high;
}

FN bool narrow(u64 a, i64& out) { return (out = a) >= 0; }

// The operands of a comparison must not be lost.
FN bool operator==(WideInt a, WideInt b) {
  return !((a.low ^ b.low) | (a.high ^ b.high) | (a.negative ^ b.negative));
}

FN bool operator<(WideInt a, WideInt b) {
  bool is_below = (a.high < b.high) | ((a.high == b.high) & (a.low < b.low));
  return a.negative == b.negative ? is_below : a.negative;
}

FN bool operator!=(WideInt a, WideInt b) { return !(a == b); }
FN bool operator>(WideInt a, WideInt b) { return b < a; }
FN bool operator<=(WideInt a, WideInt b) { return !(b < a); }
FN bool operator>=(WideInt a, WideInt b) { return !(a < b); }

FN WideInt operator~(WideInt a) { return {~a.low, ~a.high, !a.negative, a.lost}; }

FN WideInt operator&(WideInt a, WideInt b) {
  bool lost = (a.lost && (b.lost || b.negative)) || (b.lost && a.negative);
  return {a.low & b.low, a.high & b.high, a.negative && b.negative, lost};
}

FN WideInt operator|(WideInt a, WideInt b) { return ~(~a & ~b); }

FN WideInt operator^(WideInt a, WideInt b) {
  return {a.low ^ b.low, a.high ^ b.high, a.negative != b.negative, a.lost || b.lost};
}

FN WideInt operator+(WideInt a, WideInt b) {
  u64 low = a.low + b.low, partial = a.high + b.high, high = partial + (low < a.low);
  int top = (partial < a.high) + (high < partial) - a.negative - b.negative;
  return {low, high, top < 0, a.lost || b.lost || (u32)(top + 1) > 1};
}

FN WideInt operator-(WideInt a, WideInt b) { return ~(~a + b); }
FN WideInt operator-(WideInt a) { return WideInt{} - a; }
FN WideInt absolute(WideInt a) { return a.negative ? -a : a; }

// Returns the bits of the magnitude of a number that is not negative.
FN int bit_length(WideInt a) {
  return a.high ? 128 - leading_zeros(a.high) : a.low ? 64 - leading_zeros(a.low) : 0;
}

FN WideInt product(u64 a, u64 b) { return {a * b, high_product(a, b), false, false}; }

FN WideInt product(i64 a, u64 b) {
  return as_signed({a * b, high_product(a, b) - (b & (u64)(a >> 63))});
}

FN WideInt product(u64 a, i64 b) { return product(b, a); }

FN WideInt product(i64 a, i64 b) { return as_signed({(u64)a * b, (u64)signed_high_product(a, b)}); }

FN WideInt operator*(WideInt a, WideInt b) {
  u64 low = a.low * b.low, high = high_product(a.low, b.low) + a.low * b.high + a.high * b.low;
  WideInt x = absolute(a), y = absolute(b);
  u64 upper = x.high | y.high, other = x.high ? y.low : x.low, cross = upper * other;
  bool overflows =
      (x.high && y.high) || high_product(upper, other) || high_product(x.low, y.low) > ~cross;
  return {low, high, a.negative != b.negative && (low | high), x.lost || y.lost || overflows};
}

// The count of a shift must not be negative.
FN WideInt operator>>(WideInt a, i64 count) {
  u64 sign = sign_word(a);
  if (count >= 128) return {sign, sign, a.negative, a.lost};
  if (count >= 64) a.low = a.high, a.high = sign;
  int bits = count & 63;
  return {a.low >> bits | a.high << 1 << (63 - bits), a.high >> bits | sign << 1 << (63 - bits),
          a.negative, a.lost};
}

FN WideInt operator<<(WideInt a, i64 count) {
  if (count >= 128) return {0, 0, false, !is_zero(a)};
  u64 low = count < 64 ? a.low : 0, high = count < 64 ? a.high : a.low;
  int bits = count & 63;
  WideInt moved{low << bits, high << bits | low >> 1 >> (63 - bits), a.negative, false};
  moved.lost = a.lost || moved >> count != a;
  return moved;
}

BULKY WideInt power(WideInt base, u64 exponent) {
  WideInt result = wide(1ULL);
  for (; exponent; exponent >>= 1, base = base * base)
    if (exponent & 1) result = result * base;
  return result;
}

}  // namespace gpmr
