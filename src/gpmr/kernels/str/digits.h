// The decimal digits of a float: the fewest that tell it from its neighbours, or rounded exactly.
#pragma once
#include "str/parse.h"

namespace gpmr {

// A decimal number: its digits, the least significant first, times ten to the `exponent`. Zero has
// no digits.
struct Decimal {
  u8* digits;
  int count, exponent;

  FN int highest() const { return count ? exponent + count - 1 : 0; }
  FN u8 at(int place) const {
    return (u32)(place - exponent) < count ? digits[place - exponent] : 0;
  }

  FN void prepend(u64 number) {
    for (; number; number /= 10) digits[count++] = number % 10;
  }

  // Multiplies by a factor below 2^64 / 10.
  FN void multiply(u64 factor) {
    u64 carry = 0;
    for (int i = 0; i < count; ++i, carry /= 10) digits[i] = (carry += digits[i] * factor) % 10;
    prepend(carry);
  }

  FN void drop(int some) { digits += some, count -= some, exponent += some; }

  FN void drop_zeros() {
    while (count > 0 && digits[0] == 0) drop(1);
  }

  // Rounds half to even, keeping that decimal place and those above it.
  FN void round(int place) {
    drop_zeros();
    if (place <= exponent) return;
    u8 next = at(place - 1);
    bool up = next > 5 || (next == 5 && (exponent < place - 1 || (at(place) & 1)));
    drop(place - exponent < count ? place - exponent : count);
    exponent = place;
    while (up && count > 0 && digits[0] == 9) drop(1);
    if (up) count ? ++digits[0] : digits[count++] = 1;
    drop_zeros();
  }
};

// A finite float without its sign.
struct Binary {
  u64 digits;
  int exponent;

  FN Binary(double x) {
    int biased = bits_of(x) >> 52 & 0x7ff;
    digits = (bits_of(x) & ((1ULL << 52) - 1)) | (u64)(biased > 0) << 52;
    exponent = x == 0 ? 0 : biased + (biased == 0) - 1075;
  }

  FN int most_decimals() const { return 24 + magnitude(exponent) * 3 / 4; }
};

// Returns all of a float's digits, which are finitely many since 2^-n is 5^n / 10^n.
COLD Decimal exact_digits(Binary x, u8* buffer) {
  Decimal found{buffer, 0, x.exponent < 0 ? x.exponent : 0};
  found.prepend(x.digits);
  for (int left = magnitude(x.exponent); left > 0;) {
    u64 factor = 1;
    for (; left > 0 && factor >> 58 == 0; --left) factor *= x.exponent < 0 ? 5 : 2;
    found.multiply(factor);
  }
  return found;
}

// Returns the digits rounded to that many places. Usually one product decides it, as in round().
FN Decimal fixed_digits(double x, int places, u8* buffer) {
  double unit = POWERS_OF_TEN[places <= 22 ? places : 0], scaled = x * unit, whole = rint(scaled);
  Decimal found{buffer, 0, -places};
  if (places <= 22 && scaled < EXACT_INTEGERS / 4 && fabs(scaled - whole) != 0.5) {
    found.prepend((u64)whole);
  } else {
    found = exact_digits(x, buffer);
    found.round(-places);
  }
  return found;
}

// Returns the fewest digits that identify a float, by Giulietti's Schubfach: the float and the
// edges of its rounding interval are scaled by a power of ten, such that one or two whole numbers
// lie between the edges.
COLD Decimal shortest_digits(Binary x, u8* buffer) {
  if (x.digits == 0) return {buffer, 0, 0};
  bool is_lopsided = x.digits == 1ULL << 52 && x.exponent > -1074, is_odd = x.digits & 1;
  int place = (x.exponent * 1262611 - is_lopsided * 524031) >> 22;  // log10(2) and log10(4 / 3)
  int shift = x.exponent + (-place * 217706 >> 16) + 1;             // log2(10)
  const u64* ten = (const u64*)WIDE_POWERS_OF_TEN + 2 * (LARGEST_DECIMAL_EXPONENT - place);
  u64 low = ten[0] + (place > 0 || place < -55), high = ten[1];  // rounded up unless it is exact
  auto scaled = [&](u64 quarters) {  // its last bit says whether anything was dropped
    quarters <<= shift;
    u64 carried = high_product(quarters, low), rest = quarters * high + carried;
    return (high_product(quarters, high) + (rest < carried)) | (rest > 1);
  };
  u64 middle = scaled(4 * x.digits), lower = scaled(4 * x.digits - 2 + is_lopsided) + is_odd;
  u64 upper = scaled(4 * x.digits + 2) - is_odd, below = middle / 4, tens = below / 10 * 10;
  Decimal found{buffer, 0, place};
  if (below >= 10 && (lower <= 4 * tens) != (4 * tens + 40 <= upper)) {
    found.prepend(lower <= 4 * tens ? tens : tens + 10);
  } else if ((lower <= 4 * below) != (4 * below + 4 <= upper)) {
    found.prepend(lower <= 4 * below ? below : below + 1);
  } else {
    found.prepend(below + (middle + (below & 1) > 4 * below + 2));
  }
  found.drop_zeros();
  return found;
}

}  // namespace gpmr
