// `%`, `//` and pow() with a modulus, on wide ints that are not lost. No divisor may be zero.
//
// A negative `a` needs no branch: `~a` is not negative, `a // d` is `~(~a // d)`, and `a % d` is
// `d - 1 - ~a % d`.
#pragma once
#include "integers/wide.h"

namespace gpmr {

// A divisor of one word with its reciprocal, which turns a division into two multiplications
// (Möller and Granlund, "Improved division by invariant integers").
struct Divisor {
  u64 value;
  u64 reciprocal;  // (2^128 - 1) / (value << shift) - 2^64
  int shift;       // the leading zeros of `value`

  FN u64 remainder(u64 high, u64 low) const {
    u64 middle = high << shift | low >> 1 >> (63 - shift);
    if (high >= value) middle = step(high >> 1 >> (63 - shift), middle);
    return step(middle, low << shift) >> shift;
  }

  // Reduces two words by the shifted divisor, which must be above `high`.
  FN u64 step(u64 high, u64 low) const {
    u64 divisor = value << shift, fraction = reciprocal * high + low;
    u64 quotient = high_product(reciprocal, high) + high + (fraction < low) + 1;
    u64 rest = low - quotient * divisor;
    rest += divisor & (0 - (u64)(rest > fraction));
    return rest >= divisor ? rest - divisor : rest;
  }
};

COLD Divisor divisor_of(u64 value) {
  int shift = leading_zeros(value);
  u64 divisor = value << shift, rest = ~divisor, reciprocal = 0;
#pragma unroll 1
  for (int bit = 0; bit < 64; ++bit) {
    u64 fits = rest >> 63 | (2 * rest + 1 >= divisor);
    rest = 2 * rest + 1 - (divisor & (0 - fits));
    reciprocal = 2 * reciprocal + fits;
  }
  return {value, reciprocal, shift};
}

FN u64 modulo(u64 a, u64 divisor, Divisor&) { return a % divisor; }

// `latest` is this expression's own, so a loop with one divisor finds the reciprocal once.
FN u64 modulo(WideInt a, u64 divisor, Divisor& latest) {
  if (latest.value != divisor) latest = divisor_of(divisor);
  u64 sign = sign_word(a);
  return (latest.remainder(a.high ^ sign, a.low ^ sign) ^ sign) + (divisor & sign);
}

// Gives a remainder the sign of its divisor.
FN i64 with_sign_of(i64 divisor, u64 rest) { return divisor < 0 && rest ? rest + divisor : rest; }

FN i64 modulo(u64 a, i64 divisor, Divisor&) {
  return with_sign_of(divisor, a % magnitude(divisor));
}

// Until a dividend needs two words, this costs what `%` of 64 bits does.
FN i64 modulo(WideInt a, i64 divisor, Divisor& latest) {
  i64 small, rest;
  if (!latest.value && narrow(a, small) && modulo(small, divisor, rest)) return rest;
  return with_sign_of(divisor, modulo(a, magnitude(divisor), latest));
}

// Returns a % (2^BITS - 1), which is that of the sum of a's pieces of BITS bits.
template <int BITS>
FN u64 mersenne_modulo(WideInt a) {
  static_assert(3 * BITS >= 128 && BITS <= 62, "the sum of three pieces must fit a word");
  constexpr u64 MODULUS = (1ULL << BITS) - 1;
  u64 middle = a.low >> BITS | a.high << (64 - BITS);
  u64 sum = (a.low & MODULUS) + (middle & MODULUS) + (a.high >> (2 * BITS - 64));
  sum += (MODULUS - (1ULL << (128 - 2 * BITS))) & sign_word(a);  // the sign stands for -2^128
  return (sum + ((sum + 1 + (sum >> BITS)) >> BITS)) & MODULUS;
}

struct Division {
  WideInt quotient, remainder;
};

// Divides by any number. The results are lost if an operand is -2^128 and the divisor is negative.
COLD Division divide_with_remainder(WideInt a, WideInt b) {
  bool negates = b.negative;
  if (negates) a = -a, b = -b;
  if (b.lost) return {b, b};
  WideInt sign{sign_word(a), sign_word(a), a.negative, a.lost};
  WideInt quotient{}, rest = as_unsigned(a ^ sign);
  if (rest.high | b.high) {
    for (int place = bit_length(rest) - bit_length(b); place >= 0; --place) {
      WideInt less = rest - as_unsigned(b << place);
      quotient = as_unsigned(quotient << 1) | wide((u64)!less.negative);
      if (!less.negative) rest = less;
    }
  } else {
    quotient.low = rest.low / b.low, rest.low %= b.low;
  }
  rest = (rest ^ sign) + (b & sign);
  return {quotient ^ sign, negates ? -rest : rest};
}

// Returns pow(base, exponent, modulus), for an exponent that is not negative.
COLD WideInt modular_power(WideInt base, WideInt exponent, WideInt modulus) {
  Divisor divisor = divisor_of(absolute(modulus).low);
  u64 square = modulo(base, divisor.value, divisor), result = divisor.value > 1;
  auto times = [&](u64 a, u64 b) { return divisor.remainder(high_product(a, b), a * b); };
  for (; !is_zero(exponent); exponent = exponent >> 1, square = times(square, square))
    if (exponent.low & 1) result = times(result, square);
  return modulus.negative && result ? wide(result) + modulus : wide(result);
}

}  // namespace gpmr
