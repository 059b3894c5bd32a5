// MurmurHash3 of 32 bits, and its x64 form of 128. A word of zeros mixes to zero, so the bytes
// after the last whole block need no cases.
#pragma once
#include "hashes/hasher.h"

namespace gpmr {

BULKY u32 murmur32(Text data, u32 hash) {
  auto mixed = [](u32 word) { return rotated(word * 0xcc9e2d51, 15) * 0x1b873593; };
  int at = 0;
  for (; at + 4 <= data.size; at += 4)
    hash = 5 * rotated(hash ^ mixed(load4(data.data + at)), 13) + 0xe6546b64;
  hash ^= mixed(word_at(data, at)) ^ data.size;
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

FN u64 murmur_avalanche(u64 hash) {
  hash = (hash ^ hash >> 33) * 0xff51afd7ed558ccd;
  hash = (hash ^ hash >> 33) * 0xc4ceb9fe1a85ec53;
  return hash ^ hash >> 33;
}

BULKY WideInt murmur128(Text data, u32 seed) {
  constexpr u64 FIRST = 0x87c37b91114253d5, SECOND = 0x4cf5ad432745937f;
  auto for_low = [](u64 word) { return rotated(word * FIRST, 31) * SECOND; };
  auto for_high = [](u64 word) { return rotated(word * SECOND, 33) * FIRST; };
  u64 low = seed, high = seed;
  int at = 0;
  for (; at + 16 <= data.size; at += 16) {
    low = 5 * (rotated(low ^ for_low(load8(data.data + at)), 27) + high) + 0x52dce729;
    high = 5 * (rotated(high ^ for_high(load8(data.data + at + 8)), 31) + low) + 0x38495ab5;
  }
  low ^= for_low(word_at(data, at)) ^ data.size;
  high ^= (at + 8 < data.size ? for_high(word_at(data, at + 8)) : 0) ^ data.size;
  low += high, high += low;
  low = murmur_avalanche(low), high = murmur_avalanche(high);
  return {low + high, low + 2 * high};
}

}  // namespace gpmr
