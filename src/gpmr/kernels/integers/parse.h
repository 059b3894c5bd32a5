// int(text) as a wide int, which is lost if it needs more than 128 bits.
#pragma once
#include "integers/wide.h"
#include "str/parse.h"

namespace gpmr {

constexpr int MOST_PARSED_DIGITS = 640;  // the lowest limit that CPython can be given

// Returns what a digit or a letter counts in a number, and over 36 for any other byte. It has no
// branch, since nothing predicts which of the two comes next in a digest.
FN u32 digit_value(u8 byte) {
  bool is_valid = is_digit(byte) | ((u8)((byte | 32) - 'a') < 26);
  return (byte & 31) + 25 * (byte >> 6) - 16 + 64 * !is_valid;
}

COLD bool parse_int(Text text, i64 base, WideInt& out) {
  bool negative;
  if (base < 2 || base > 36 || !take_sign(text, negative) || text.size > MOST_PARSED_DIGITS)
    return false;
  WideInt value{};
  for (int at = 0; at < text.size;) {
    u64 digits = 0, unit = 1;
    for (; at < text.size && unit >> 58 == 0; ++at, unit *= base) {
      u32 digit = digit_value(text.data[at]);
      if (digit >= base) return false;
      digits = digits * base + digit;
    }
    value = value * wide(unit) + wide(digits);
  }
  out = negative ? -value : value;
  return true;
}

}  // namespace gpmr
