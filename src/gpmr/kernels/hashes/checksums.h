// The checksums of zlib. Each goes on from an earlier result.
#pragma once
#include "crc_data.h"
#include "runtime/bytes.h"

namespace gpmr {

// Returns the register after up to eight bytes, which are all of `word` but for zeros.
FN u32 crc_step(u32 crc, u64 word, int count) {
  u32 next = count < 4 ? crc >> 8 * count : 0;
  word = (word ^ crc) << 8 * (8 - count);  // zeros in front change nothing
  UNROLLED for (int i = 0; i < 8; ++i) next ^=
      ((const u32*)CRC_TABLES)[256 * (7 - i) + (u8)(word >> 8 * i)];
  return next;
}

BULKY u32 crc32(Text data, u32 start) {
  u32 crc = ~start;
  int at = 0;
  for (; at + 8 <= data.size; at += 8) crc = crc_step(crc, load8(data.data + at), 8);
  return ~(at < data.size ? crc_step(crc, word_at(data, at), data.size - at) : crc);
}

BULKY u32 adler32(Text data, u32 start) {
  constexpr u64 MODULUS = 65521, ALTERNATE_BYTES = 0x00ff00ff00ff00ff;
  u64 sum = start & 0xffff, sums = start >> 16;
  int at = 0;
  for (; at + 8 <= data.size; at += 8) {
    // The top quarter of a product adds up four bytes, each with its weight.
    u64 word = load8(data.data + at), even = word & ALTERNATE_BYTES,
        odd = word >> 8 & ALTERNATE_BYTES;
    sums += 8 * sum + ((even * 0x0008000600040002 + odd * 0x0007000500030001) >> 48);
    sum += (even + odd) * 0x0001000100010001 >> 48;
    if (at % (1 << 20) == 0) sum %= MODULUS, sums %= MODULUS;
  }
  for (; at < data.size; ++at) sums += sum += data.data[at];
  return sums % MODULUS << 16 | sum % MODULUS;
}

}  // namespace gpmr
