// The text of a wide int.
#pragma once
#include "integers/wide.h"
#include "str/format.h"

namespace gpmr {

// Divides a magnitude by a small number, half a word at a time, and returns the remainder.
FN u32 take_digit(WideInt& size, u32 base) {
  u64 upper = size.high % base << 32 | size.low >> 32, lower = upper % base << 32 | (u32)size.low;
  size.high /= base, size.low = upper / base << 32 | lower / base;
  return lower % base;
}

// Formats the magnitude `size`, with the sign that `negative` gives.
COLD bool format_int(ThreadState& thread, WideInt size, bool negative, const Spec& spec,
                     Text& out) {
  constexpr int MOST_DIGITS = 128;
  alignas(8) u8 digits[MOST_DIGITS + 16];
  int start = MOST_DIGITS, bits = spec.bits_per_digit();
  do {
    u8 digit = digit_for(bits ? size.low & ((1 << bits) - 1) : take_digit(size, 10));
    digits[--start] = spec.type == 'X' && digit > '9' ? digit - 32 : digit;
    size = size >> bits;
  } while (!is_zero(size));
  Text body{digits + start, MOST_DIGITS - start, true};
  return lay_out(thread, body, body.size, negative, spec, out);
}

}  // namespace gpmr
