// MD5, as RFC 1321 defines it.
#pragma once
#include "hashes/hasher.h"

namespace gpmr {

// The whole part of 2^32 * |sin(step + 1)|.
DATA u32 MD5_SINES[] = {
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391};
DATA u8 MD5_ROTATIONS[] = {7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21};

struct Md5 {
  static constexpr int BLOCK = 64, KEPT = 0;
  u32 state[4] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};

  OUT_OF_LINE void absorb(const u8* block) {
    u32 words[16], a = state[0], b = state[1], c = state[2], d = state[3];
    UNROLLED for (int i = 0; i < 16; ++i) words[i] = load4(block + 4 * i);
    UNROLLED for (int step = 0; step < 64; ++step) {
      int round = step / 16;
      int index = round == 0   ? step
                  : round == 1 ? 5 * step + 1
                  : round == 2 ? 3 * step + 5
                               : 7 * step;
      // `b` is the last to be ready, so each sum leaves it to the end.
      u32 sum = a + MD5_SINES[step] + words[index % 16];
      if (round == 0) sum += d ^ (b & (c ^ d));
      if (round == 1) sum += c & ~d, sum += b & d;
      if (round == 2) sum += b ^ (c ^ d);
      if (round == 3) sum += c ^ (b | ~d);
      a = d, d = c, c = b, b += rotated(sum, MD5_ROTATIONS[4 * round + step % 4]);
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  }

  FN Digest<4> finish(Text rest, u64 total) {
    absorb_padded(*this, rest, 8 * total);
    return {state[0], state[1], state[2], state[3]};
  }
};

}  // namespace gpmr
