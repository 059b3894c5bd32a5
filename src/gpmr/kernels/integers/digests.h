// Unsigned ints of up to 64 bytes, which stay the bytes of the digest that they were read from.
#pragma once
#include "integers/bytes.h"
#include "integers/division.h"
#include "integers/floats.h"

namespace gpmr {

FN int word_count(Text bytes) { return (bytes.size + 7) / 8; }

COLD u64 remainder_of(Text bytes, bool is_little, u64 modulus) {
  Divisor divisor = divisor_of(modulus);
  u64 rest = 0;
  for (int at = word_count(bytes); at-- > 0;)
    rest = divisor.remainder(rest, word_from(bytes, at, is_little));
  return rest;
}

// Returns the number shifted right.
BULKY WideInt bits_from(Text bytes, bool is_little, int count) {
  auto word = [&](int at) {
    at += count / 64;
    return (WideInt{word_from(bytes, at, is_little), word_from(bytes, at + 1, is_little)} >>
            count % 64)
        .low;
  };
  WideInt number{word(0), word(1)};
  for (int at = 2; at < word_count(bytes); ++at) number.lost |= word(at) != 0;
  return number;
}

// Returns the nearest float, from the two leading words and whether any bit follows them.
COLD double float_of(Text bytes, bool is_little) {
  int low = word_count(bytes) - 2;
  while (low > 0 && !word_from(bytes, low + 1, is_little)) --low;
  WideInt leading = bits_from(bytes, is_little, low > 0 ? 64 * low : 0);
  for (int at = 0; at < low; ++at) leading.low |= word_from(bytes, at, is_little) != 0;
  return ldexp(to_float(leading), low > 0 ? 64 * low : 0);
}

}  // namespace gpmr
