// int(text) as a wide int, which is lost if it needs more than 128 bits.
#pragma once
#include "integers/wide.h"
#include "str/parse.h"

namespace gpmr {

constexpr int MOST_PARSED_DIGITS = 640;  // the lowest limit that CPython can be given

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
