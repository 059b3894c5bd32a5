// Python's arithmetic. A function that returns bool puts its result in `out`, and returns false
// where CPython would raise or need more than 64 bits.
#pragma once
#include "runtime/base.h"

namespace gpmr {

constexpr i64 EXACT_INTEGERS = 1LL << 53;
constexpr double TWO_TO_63 = 9223372036854775808.0;
DATA double POWERS_OF_TEN[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                               1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                               1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

constexpr i64 SECOND = 1000000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
constexpr i64 DAYS_BEFORE_1970 = 719162;

// A datetime with a fixed offset, in microseconds.
struct Aware {
  i64 utc, offset;

  FN i64 local() const { return utc + offset; }
};

// Divides by a positive unit, rounding down.
FN i64 whole_units(i64 amount, i64 unit) { return amount / unit - (amount % unit < 0); }

// A datetime in a ZoneInfo. Its tag has the zone's number, then the flags, and from LEAD_SHIFT up
// the seconds by which its instant leads its `place`.
struct Zoned {
  static constexpr i64 FOLD = 1LL << 32, REPEATED = 2 * FOLD, SKIPPED = 4 * FOLD, LEAD_SHIFT = 40;
  i64 utc, offset, tag;

  FN i64 local() const { return utc + offset; }
  FN u32 zone() const { return tag; }
  FN bool fold() const { return tag & FOLD; }
  FN bool is_at_a_change() const { return tag & (REPEATED | SKIPPED); }

  // Where it lies among keys: at its first occurrence, or if it is skipped just before the change.
  FN i64 place() const {
    i64 instant = utc - (tag >> LEAD_SHIFT) * SECOND;
    return tag & SKIPPED ? whole_units(instant, SECOND) * SECOND - 1 : instant;
  }
};

// An int of up to 128 bits besides its sign, in two's complement. If a result is larger it is
// `lost`, and only these two words of it are known. The headers in integers/ compute with it.
struct WideInt {
  u64 low, high;
  bool negative, lost;
};

FN bool is_nan(double x) { return x != x; }
FN bool is_finite(double x) { return fabs(x) <= 1.7976931348623157e308; }
FN bool is_infinite(double x) { return fabs(x) > 1.7976931348623157e308; }
FN u64 magnitude(i64 a) { return a < 0 ? 0 - (u64)a : a; }

// SplitMix64's finaliser.
FN u64 scrambled(u64 word) {
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL;
  word = (word ^ word >> 27) * 0x94D049BB133111EBULL;
  return word ^ word >> 31;
}

FN double uniform(u64 seed, u64 draw) {
  return (scrambled(scrambled(seed) + (draw + 1) * 0x9E3779B97F4A7C15ULL) >> 11) * 0x1p-53;
}

FN bool add(i64 a, i64 b, i64& out) {
  out = (u64)a + (u64)b;
  return ((a ^ out) & (b ^ out)) >= 0;
}

FN bool subtract(i64 a, i64 b, i64& out) {
  out = (u64)a - (u64)b;
  return ((a ^ b) & (a ^ out)) >= 0;
}

FN bool floor_divide(i64 a, i64 b, i64& out) {
  if (b == 0 || (b == -1 && a == SMALLEST)) return false;
  out = a / b - (a % b != 0 && (a ^ b) < 0);
  return true;
}

FN bool modulo(i64 a, i64 b, i64& out) {
  if (b == 0) return false;
  out = b == -1 ? 0 : a % b;
  out += b & (b > 0 ? out : -out) >> 63;  // a branch on the remainder would be hard to predict
  return true;
}

// Long division to 56 bits and a sticky one, so that the quotient is rounded only once.
COLD double wide_quotient(u64 a, u64 b) {
  u64 quotient = a / b, rest = a % b;
  int exponent = 0;
  for (; quotient >> 55 == 0; --exponent) {
    rest <<= 1;
    quotient = 2 * quotient + (rest >= b);
    if (rest >= b) rest -= b;
  }
  return ldexp((double)(quotient | (rest != 0)), exponent);
}

FN bool divide(i64 a, i64 b, double& out) {
  if (b == 0) return false;
  if (a == 0 || (magnitude(a) | magnitude(b)) < EXACT_INTEGERS) {
    out = (double)a / (double)b;
  } else {
    out = wide_quotient(magnitude(a), magnitude(b));
    if ((a ^ b) < 0) out = -out;
  }
  return true;
}

FN bool power(i64 base, i64 exponent, i64& out) {
  if (exponent < 0) return false;
  for (out = 1;;) {
    if ((exponent & 1) && !multiply(out, base, out)) return false;
    if ((exponent >>= 1) == 0) return true;
    if (!multiply(base, base, base)) return false;
  }
}

FN bool shift_left(i64 a, i64 count, i64& out) {
  out = (u64)a << (count & 63);
  return count >= 0 && (a == 0 || (count < 64 && out >> count == a));
}

FN bool shift_right(i64 a, i64 count, i64& out) {
  out = a >> ((u64)count > 63 ? 63 : count);
  return count >= 0;
}

FN bool divide(double a, double b, double& out) {
  out = a / b;
  return b != 0;
}

FN bool modulo(double a, double b, double& out) {
  out = fmod(a, b);
  if (out == 0) {
    out = copysign(0.0, b);
  } else if ((out < 0) != (b < 0)) {
    out += b;
  }
  return b != 0;
}

FN bool floor_divide(double a, double b, double& out) {
  double rest = fmod(a, b), whole = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) whole -= 1;
  out = whole == 0 ? copysign(0.0, a / b) : floor(whole);
  if (whole - out > 0.5) out += 1;
  return b != 0;
}

// Returns false if libm gave an infinity or a new NaN, where Python mostly raises.
FN bool in_domain(double result, double x, double y = 0) {
  return is_finite(result) || is_nan(x) || is_nan(y);
}

FN bool power(double x, double y, double& out) {
  out = raise(x, y);
  return in_domain(out, x, y);
}

// Returns a number with exactly the sign of a - b, or NaN. Converting `a` to a double would round
// it.
FN double difference(i64 a, double b) {
  if ((double)a != b) return (double)a - b;
  return b >= TWO_TO_63 ? -1.0 : (double)(a - (i64)b);
}

FN bool truncate(double x, i64& out) {
  if (!(x >= -TWO_TO_63 && x < TWO_TO_63)) return false;
  out = (i64)x;
  return true;
}

FN bool round_to(i64 a, i64 digits, i64& out) {
  out = a;
  if (digits >= 0) return true;
  if (digits < -18) return false;
  i64 unit = (i64)POWERS_OF_TEN[-digits], units, rest;
  floor_divide(a, unit, units);
  modulo(a, unit, rest);
  return multiply(units + (2 * rest + (units & 1) > unit), unit, out);
}

// Python rounds the exact decimal value of x, half to even.
BULKY bool round_to(double x, i64 digits, double& out) {
  out = x;
  if (!is_finite(x)) return true;
  if (digits > 22 || digits < -15) return false;
  if (digits < 0) {
    double unit = POWERS_OF_TEN[-digits], rest = fmod(fabs(x), unit), below = fabs(x) - rest;
    bool up = 2 * rest > unit || (2 * rest == unit && fmod(below / unit, 2.0) == 1);
    out = copysign(up ? below + unit : below, x);
    return fabs(x) < EXACT_INTEGERS;
  }
  double unit = POWERS_OF_TEN[digits], scaled = x * unit;
  if (fabs(scaled) >= 4.0 * EXACT_INTEGERS) return true;  // no such digit to drop
  double whole = rint(scaled), error = fma(x, unit, -scaled);
  if (fabs(scaled - whole) == 0.5 && error != 0) whole = scaled + copysign(0.5, error);
  out = copysign(whole / unit, x);
  return fabs(scaled) < EXACT_INTEGERS / 2;
}

// Returns the rounding error of a + b, which sum() adds back from Python 3.12 on.
FN double lost_in_sum(double a, double b) {
  return fabs(a) >= fabs(b) ? (a - (a + b)) + b : (b - (a + b)) + a;
}

FN double mantissa_of(double x) {
  int exponent;
  return frexp(x, &exponent);
}

FN i64 exponent_of(double x) {
  int exponent = 0;
  if (is_finite(x)) frexp(x, &exponent);
  return exponent;
}

// log10 and log2 that are exact at whole powers, which CUDA does not promise. Programs count digits
// and bits with these.
FN double decimal_log(double x) {
  double result = log10(x), whole = rint(result);
  if (!(fabs(whole) <= 22)) return result;
  double power = POWERS_OF_TEN[(int)fabs(whole)];
  return x == (whole < 0 ? 1 / power : power) ? whole : result;
}

FN double binary_log(double x) { return mantissa_of(x) == 0.5 ? exponent_of(x) - 1 : log2(x); }

FN bool scale_by_two(double x, i64 exponent, double& out) {
  out = ldexp(x, (int)exponent);
  return exponent == (int)exponent && in_domain(out, x);
}

// Recovers a number's bits from its rank, the word that sorts as the number does.
FN u64 word_of(u64 rank, bool is_float) {
  return is_float && !(rank & TOP_BIT) ? ~rank : rank ^ TOP_BIT;
}

}  // namespace gpmr
