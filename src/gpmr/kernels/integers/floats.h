// WideInt ints that are not lost, to and from floats. Each result is rounded once, as in CPython.
#pragma once
#include "integers/wide.h"

namespace gpmr {

constexpr double TWO_TO_128 = 0x1p128;

BULKY double to_float(WideInt a) {
  WideInt size = absolute(a);
  if (size.lost) return -TWO_TO_128;
  int dropped = size.high ? 64 - leading_zeros(size.high) : 0;
  bool is_inexact = dropped && size.low << (64 - dropped);
  double rounded = (double)((size >> dropped).low | is_inexact);
  return (a.negative ? -rounded : rounded) * from_bits((1023ULL + dropped) << 52);
}

BULKY bool truncate(double x, WideInt& out) {
  double size = fabs(x);
  if (!(size < TWO_TO_128)) return false;
  u64 high = (u64)(size * 0x1p-64);
  out = {(u64)(size - (double)high * 0x1p64), high, false, false};
  if (x < 0) out = -out;
  return true;
}

// Returns a number with exactly the sign of a - b, or NaN.
BULKY double difference(WideInt a, double b) {
  if (double near = to_float(a); near != b) return near - b;
  WideInt whole;
  if (!truncate(b, whole)) return b > 0 ? -1 : a.low || a.high;
  return (a > whole) - (a < whole);
}

// Long division to 56 bits and a sticky one. Fails for a divisor of zero, and for -2^128.
COLD bool divide(WideInt a, WideInt b, double& out) {
  WideInt rest = absolute(a), divisor = absolute(b);
  if (rest.lost || divisor.lost || is_zero(divisor)) return false;
  int exponent = bit_length(rest) - bit_length(divisor);
  rest = rest << (128 - bit_length(rest)), divisor = divisor << (128 - bit_length(divisor));
  u64 quotient = 0;
  for (int bit = 0; bit <= 56; ++bit) {
    bool fits = rest.lost || rest >= divisor;  // it is lost if doubling it made 129 bits
    quotient = 2 * quotient + fits;
    rest = as_unsigned(fits ? rest - divisor : rest) << 1;
  }
  out = ldexp((double)(quotient | !is_zero(rest)), exponent - 56);
  if (a.negative != b.negative) out = -out;
  return true;
}

}  // namespace gpmr
