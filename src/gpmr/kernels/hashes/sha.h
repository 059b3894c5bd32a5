// SHA-1 and SHA-256, as FIPS 180-4 defines them. Where the CPU has instructions for them, CPython's
// OpenSSL uses those, and so does this.
#pragma once
#include "hashes/hasher.h"

namespace gpmr {

// The first 32 bits of the fractions of the cube roots of the first 64 primes.
DATA u32 SHA256_ROOTS[] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

#ifdef __SHA__
typedef int Quad __attribute__((vector_size(16), aligned(1)));
typedef char QuadBytes __attribute__((vector_size(16), aligned(1)));

FN Quad big_endian_quad(const u8* at) {
  Quad words;
  UNROLLED for (int i = 0; i < 4; ++i) words[i] = reversed_half(load4(at + 4 * i));
  return words;
}

FN void sha1_rounds(u32* state, const u8* block) {
  const Quad start{(int)state[3], (int)state[2], (int)state[1], (int)state[0]};
  const Quad fifth{0, 0, 0, (int)state[4]};
  Quad words[4], now = start, before;
  UNROLLED for (int step = 0; step < 20; ++step) {
    Quad& word = words[step % 4];
    if (step < 4) {
      Quad given = big_endian_quad(block + 16 * step);
      word = Quad{given[3], given[2], given[1], given[0]};
    } else {
      word = __builtin_ia32_sha1msg1(word, words[(step + 1) % 4]) ^ words[(step + 2) % 4];
      word = __builtin_ia32_sha1msg2(word, words[(step + 3) % 4]);
    }
    Quad added = step ? __builtin_ia32_sha1nexte(before, word) : fifth + word;
    before = now;
    now = step < 5    ? __builtin_ia32_sha1rnds4(now, added, 0)
          : step < 10 ? __builtin_ia32_sha1rnds4(now, added, 1)
          : step < 15 ? __builtin_ia32_sha1rnds4(now, added, 2)
                      : __builtin_ia32_sha1rnds4(now, added, 3);
  }
  UNROLLED for (int i = 0; i < 4; ++i) state[i] += now[3 - i];
  state[4] = __builtin_ia32_sha1nexte(before, fifth)[3];
}

FN void sha256_rounds(u32* state, const u8* block) {
  const int* start = (const int*)state;
  Quad words[4], abef{start[5], start[4], start[1], start[0]};
  Quad cdgh{start[7], start[6], start[3], start[2]};
  UNROLLED for (int step = 0; step < 16; ++step) {
    Quad &word = words[step % 4], &older = words[(step + 2) % 4], &last = words[(step + 3) % 4];
    if (step < 4) {
      word = big_endian_quad(block + 16 * step);
    } else {
      word = __builtin_ia32_sha256msg1(word, words[(step + 1) % 4]);
      word = __builtin_ia32_sha256msg2(word + Quad{older[1], older[2], older[3], last[0]}, last);
    }
    Quad added = word + *(const Quad*)(SHA256_ROOTS + 4 * step);
    cdgh = __builtin_ia32_sha256rnds2(cdgh, abef, added);
    abef = __builtin_ia32_sha256rnds2(abef, cdgh, Quad{added[2], added[3], added[2], added[3]});
  }
  state[0] += abef[3], state[1] += abef[2], state[2] += cdgh[3], state[3] += cdgh[2];
  state[4] += abef[1], state[5] += abef[0], state[6] += cdgh[1], state[7] += cdgh[0];
}
#else
FN void sha1_rounds(u32* state, const u8* block) {
  u32 words[16], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
  UNROLLED for (int step = 0; step < 80; ++step) {
    auto back = [&](int steps) { return words[(step - steps) & 15]; };
    u32 word = words[step % 16] = step < 16 ? reversed_half(load4(block + 4 * step))
                                            : rotated(back(3) ^ back(8) ^ back(14) ^ back(16), 1);
    u32 mixed = step < 20   ? (d ^ (b & (c ^ d))) + 0x5a827999
                : step < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                : step < 60 ? ((b & c) | (d & (b | c))) + 0x8f1bbcdc
                            : (b ^ c ^ d) + 0xca62c1d6;
    u32 next = rotated(a, 5) + mixed + e + word;
    e = d, d = c, c = rotated(b, 30), b = a, a = next;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

FN void sha256_rounds(u32* state, const u8* block) {
  u32 words[16], a = state[0], b = state[1], c = state[2], d = state[3];
  u32 e = state[4], f = state[5], g = state[6], h = state[7];
  UNROLLED for (int step = 0; step < 64; ++step) {
    u32& word = words[step % 16];
    if (step < 16) {
      word = reversed_half(load4(block + 4 * step));
    } else {
      u32 early = words[(step + 1) % 16], late = words[(step + 14) % 16];
      word += (rotated(early, 25) ^ rotated(early, 14) ^ early >> 3) + words[(step + 9) % 16];
      word += rotated(late, 15) ^ rotated(late, 13) ^ late >> 10;
    }
    u32 first = h + SHA256_ROOTS[step] + word + (g ^ (e & (f ^ g)));
    first += rotated(e, 26) ^ rotated(e, 21) ^ rotated(e, 7);
    u32 second = (rotated(a, 30) ^ rotated(a, 19) ^ rotated(a, 10)) + ((a & b) | (c & (a | b)));
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}
#endif

template <int HALVES>
struct Sha {
  static constexpr int BLOCK = 64, KEPT = 0;
  u32 state[HALVES];

  OUT_OF_LINE void absorb(const u8* block) {
    HALVES == 5 ? sha1_rounds(state, block) : sha256_rounds(state, block);
  }

  FN Digest<HALVES> finish(Text rest, u64 total) {
    absorb_padded(*this, rest, reversed_bytes(8 * total));
    Digest<HALVES> digest;
    UNROLLED for (int i = 0; i < HALVES; ++i) digest.halves[i] = reversed_half(state[i]);
    return digest;
  }
};

struct Sha1 : Sha<5> {
  FN Sha1() : Sha{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0} {}
};

struct Sha256 : Sha<8> {
  FN Sha256()
      : Sha{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
            0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19} {}
};

}  // namespace gpmr
