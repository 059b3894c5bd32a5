// XXH3 of 64 and of 128 bits, with the default secret. Each has a function for each range of sizes.
#pragma once
#include "hashes/xxhash.h"
#include "integers/wide.h"

namespace gpmr {

DATA u64 XXH3_SECRET[] = {
    0xbe4ba423396cfeb8, 0x1cad21f72c81017c, 0xdb979083e96dd4de, 0x1f67b3b7a4a44072,
    0x78e5c0cc4ee679cb, 0x2172ffcc7dd05a82, 0x8e2443f7744608b8, 0x4c263a81e69035e0,
    0xcb00c391bb52283c, 0xa32e531b8b65d088, 0x4ef90da297486471, 0xd8acdea946ef1938,
    0x3f349ce33f76faa8, 0x1d4f0bc7c7bbdcf9, 0x3159b4cd4be0518a, 0x647378d9c97e9fc8,
    0xc3ebd33483acc5ea, 0xeb6313faffa081c5, 0x49daf0b751dd0d17, 0x9e68d429265516d3,
    0xfca1477d58be162b, 0xce31d07ad1b8f88f, 0x280416958f3acb45, 0x7e404bbbcafbd7af};

// What the two widths share, which for an input of over MOST_SHORT bytes is all but the last step.
struct Xxh3 {
  static constexpr int MOST_SHORT = 240, BLOCK = 64, KEPT = MOST_SHORT - BLOCK;
  static constexpr u64 MIXER = 0x9FB21C651E98DF25;
  u64 seed, stripes = 0;
  u64 lanes[8] = {XXH32_3, XXH64_1, XXH64_2, XXH64_3, XXH64_4, XXH32_2, XXH64_5, XXH32_1};

  // Returns the word at an offset in the secret, as a long input's `seed` changes it.
  static FN u64 secret(int offset, u64 seed = 0) {
    int index = offset / 8, bits = 8 * (offset % 8);
    u64 change = index % 2 ? 0 - seed : seed, first = XXH3_SECRET[index] + change;
    return bits ? first >> bits | (XXH3_SECRET[index + 1] - change) << (64 - bits) : first;
  }

  static FN u64 flips(int offset) { return secret(offset) ^ secret(offset + 8); }
  static FN u64 half_flips(int offset) { return (u32)(secret(offset) ^ secret(offset) >> 32); }
  static FN u64 folded(u64 a, u64 b) { return a * b ^ high_product(a, b); }
  static FN u64 doubled(u64 seed) { return seed ^ (u64)reversed_half(seed) << 32; }

  static FN u64 avalanche(u64 hash) {
    hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
    return hash ^ hash >> 32;
  }

  // Packs an input of one to three bytes.
  static FN u32 combined(const u8* data, int size) {
    return data[0] << 16 | (u32)data[size / 2] << 24 | data[size - 1] | size << 8;
  }

  // Mixes sixteen bytes with those at an offset in the secret.
  static FN u64 mixed(const u8* data, int offset, u64 seed) {
    return folded(load8(data) ^ (secret(offset) + seed),
                  load8(data + 8) ^ (secret(offset + 8) - seed));
  }

  FN void accumulate(const u8* stripe, int offset) {
    UNROLLED for (int i = 0; i < 8; ++i) {
      u64 word = load8(stripe + 8 * i), keyed = word ^ secret(offset + 8 * i, seed);
      lanes[i ^ 1] += word, lanes[i] += (u32)keyed * (keyed >> 32);
    }
  }

  FN void absorb(const u8* stripe) {
    accumulate(stripe, 8 * (stripes % 16));
    if (++stripes % 16) return;
    UNROLLED for (int i = 0; i < 8; ++i) lanes[i] =
        (lanes[i] ^ lanes[i] >> 47 ^ secret(128 + 8 * i, seed)) * XXH32_1;
  }

  FN u64 merged(int offset, u64 hash) const {
    UNROLLED for (int i = 0; i < 8; i += 2, offset += 16) hash +=
        folded(lanes[i] ^ secret(offset, seed), lanes[i + 1] ^ secret(offset + 8, seed));
    return avalanche(hash);
  }

  // Returns the 128-bit hash of a long input, whose low word is the 64-bit one.
  static OUT_OF_LINE WideInt of_long(Xxh3 state, Text rest, u64 total) {
    for (int at = 0; rest.size - at > BLOCK; at += BLOCK) state.absorb(rest.data + at);
    state.accumulate(rest.data + rest.size - BLOCK, 121);
    return {state.merged(11, total * XXH64_1), state.merged(117, ~(total * XXH64_2))};
  }
};

struct Xxh3_64 : Xxh3 {
  FN explicit Xxh3_64(u64 seed) : Xxh3{seed} {}

  static FN u64 of_tiny(const u8* data, int size, u64 seed) {
    if (size > 8) {
      u64 low = load8(data) ^ (flips(24) + seed),
          high = load8(data + size - 8) ^ (flips(40) - seed);
      return avalanche(size + reversed_bytes(low) + high + folded(low, high));
    }
    if (size == 0) return Xxh64::avalanche(seed ^ flips(56));
    if (size < 4) return Xxh64::avalanche(combined(data, size) ^ (half_flips(0) + seed));
    u64 hash = ((u64)load4(data) << 32 | load4(data + size - 4)) ^ (flips(8) - doubled(seed));
    hash = (hash ^ rotated(hash, 49) ^ rotated(hash, 24)) * MIXER;
    hash = (hash ^ ((hash >> 35) + size)) * MIXER;
    return hash ^ hash >> 28;
  }

  static BULKY u64 of_short(const u8* data, int size, u64 seed) {
    u64 hash = size * XXH64_1;
    if (size <= 128) {
      for (int at = 0; 2 * at < size; at += 16)
        hash += mixed(data + at, 2 * at, seed) + mixed(data + size - at - 16, 2 * at + 16, seed);
      return avalanche(hash);
    }
    for (int at = 0; at < 128; at += 16) hash += mixed(data + at, at, seed);
    hash = avalanche(hash);
    for (int at = 128; at + 16 <= size; at += 16) hash += mixed(data + at, at - 125, seed);
    return avalanche(hash + mixed(data + size - 16, 119, seed));
  }

  FN u64 finish(Text rest, u64 total) const {
    if (total <= 16) return of_tiny(rest.data, rest.size, seed);
    if (total <= MOST_SHORT) return of_short(rest.data, rest.size, seed);
    return of_long(*this, rest, total).low;
  }
};

struct Xxh3_128 : Xxh3 {
  FN explicit Xxh3_128(u64 seed) : Xxh3{seed} {}

  static BULKY WideInt of_tiny(const u8* data, int size, u64 seed) {
    if (size > 8) {
      u64 last = load8(data + size - 8), keyed = last ^ (flips(48) + seed);
      WideInt first = product(load8(data) ^ last ^ (flips(32) - seed), XXH64_1);
      u64 high = first.high + keyed + (u32)keyed * (u64)(XXH32_2 - 1);
      WideInt second = product((first.low + ((size - 1ULL) << 54)) ^ reversed_bytes(high), XXH64_2);
      return {avalanche(second.low), avalanche(second.high + high * XXH64_2)};
    }
    if (size == 0) return {Xxh64::avalanche(seed ^ flips(64)), Xxh64::avalanche(seed ^ flips(80))};
    if (size < 4) {
      u32 low = combined(data, size), high = rotated(reversed_half(low), 13);
      return {Xxh64::avalanche(low ^ (half_flips(0) + seed)),
              Xxh64::avalanche(high ^ (half_flips(8) - seed))};
    }
    u64 word = (u64)load4(data + size - 4) << 32 | load4(data);
    WideInt both = product(word ^ (flips(16) + doubled(seed)), XXH64_1 + 4 * size);
    u64 high = both.high + 2 * both.low, low = both.low ^ high >> 3;
    low = (low ^ low >> 35) * MIXER;
    return {low ^ low >> 28, avalanche(high)};
  }

  static BULKY WideInt of_short(const u8* data, int size, u64 seed) {
    u64 low = size * XXH64_1, high = 0;
    auto mix = [&](const u8* first, const u8* second, int offset, u64 seed) {
      low = (low + mixed(first, offset, seed)) ^ (load8(second) + load8(second + 8));
      high = (high + mixed(second, offset + 16, seed)) ^ (load8(first) + load8(first + 8));
    };
    if (size <= 128) {
      for (int at = (size - 1) / 32 * 16; at >= 0; at -= 16)
        mix(data + at, data + size - at - 16, 2 * at, seed);
    } else {
      for (int at = 0; at + 32 <= size; at += 32) {
        mix(data + at, data + at + 16, at < 128 ? at : at - 125, seed);
        if (at == 96) low = avalanche(low), high = avalanche(high);
      }
      mix(data + size - 16, data + size - 32, 103, 0 - seed);
    }
    u64 upper = low * XXH64_1 + high * XXH64_4 + (size - seed) * XXH64_2;
    return {avalanche(low + high), 0 - avalanche(upper)};
  }

  FN WideInt finish(Text rest, u64 total) const {
    if (total <= 16) return of_tiny(rest.data, rest.size, seed);
    if (total <= MOST_SHORT) return of_short(rest.data, rest.size, seed);
    return of_long(*this, rest, total);
  }
};

}  // namespace gpmr
