// BLAKE2b, as RFC 7693 defines it, with the salt and the personalization of its parameter block.
#pragma once
#include "hashes/hasher.h"

namespace gpmr {

// The first 64 bits of the fractions of the square roots of the first eight primes.
DATA u64 BLAKE2_ROOTS[] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                           0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                           0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};
// The order in which each round takes the words of a block, with a digit for each.
DATA u64 BLAKE2_ORDERS[] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
                            0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
                            0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
                            0xa2847615fb9e3cd0};

struct Blake2b {
  static constexpr int BLOCK = 128, KEPT = 0;
  u64 state[8], count = 0;

  // The caller must then give the key, if there is one, padded to a block.
  FN Blake2b(int digest_size, int key_size, Text salt, Text person) {
    UNROLLED for (int i = 0; i < 8; ++i) state[i] = BLAKE2_ROOTS[i];
    state[0] ^= 0x01010000 | key_size << 8 | digest_size;
    state[4] ^= word_at(salt, 0), state[6] ^= word_at(person, 0);
    if (salt.size > 8) state[5] ^= word_at(salt, 8);
    if (person.size > 8) state[7] ^= word_at(person, 8);
  }

  OUT_OF_LINE void absorb(const u8* block, int size = BLOCK, bool is_last = false) {
    u64 words[16], v[16];
    UNROLLED for (int i = 0; i < 16; ++i) {
      words[i] = 8 * i < size ? load_first(block + 8 * i, size - 8 * i) : 0;
      v[i] = i < 8 ? state[i] : BLAKE2_ROOTS[i % 8];
    }
    v[12] ^= count += size, v[14] ^= 0 - (u64)is_last;
    UNROLLED for (int step = 0; step < 96; ++step) {
      int column = step % 4,
          slant = step / 4 % 2;  // a round mixes four columns, then four diagonals
      u64 &a = v[column], &b = v[4 + (column + slant) % 4];
      u64 &c = v[8 + (column + 2 * slant) % 4], &d = v[12 + (column + 3 * slant) % 4];
      u8 pair = BLAKE2_ORDERS[step / 8 % 10] >> (56 - 8 * (step % 8));
      a += b + words[pair / 16], d = rotated(d ^ a, 32), c += d, b = rotated(b ^ c, 40);
      a += b + words[pair % 16], d = rotated(d ^ a, 48), c += d, b = rotated(b ^ c, 1);
    }
    UNROLLED for (int i = 0; i < 8; ++i) state[i] ^= v[i] ^ v[8 + i];
  }

  FN Digest<16> finish(Text rest, u64) {
    absorb(rest.data, rest.size, true);
    Digest<16> digest;
    UNROLLED for (int i = 0; i < 16; ++i) digest.halves[i] = state[i / 2] >> 32 * (i % 2);
    return digest;
  }
};

}  // namespace gpmr
