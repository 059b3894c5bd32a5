// The Mersenne Twister MT19937 of Matsumoto and Nishimura, which is behind random.Random.
#pragma once
#include "runtime/bytes.h"
#include "runtime/list.h"

namespace gpmr {

struct Twister {
  static constexpr int SIZE = 624, REACH = 397;
  u32 words[SIZE];
  int at;

  // Seeds it from a number in big-endian bytes, whose 32-bit words are the key from the lowest on.
  OUT_OF_LINE void seed(Text number) {
    while (number.size && !number.data[0]) number = number.from(1);
    int length = number.size ? (number.size + 3) / 4 : 1;
    u32 last = words[0] = 19650218;
    for (int i = 1; i < SIZE; ++i) words[i] = last = 1812433253 * folded(last) + i;
    last = words[0], at = 1;
    for (int left = length > SIZE ? length : SIZE, index = 0; left > 0; --left) {
      u32 key = 0;
      for (int i = number.size - 4 * index - 4; i < number.size - 4 * index; ++i)
        key = key << 8 | (i < 0 ? 0 : number.data[i]);
      last = stir(folded(last) * 1664525, key + index);
      index = index + 1 < length ? index + 1 : 0;
    }
    for (int left = SIZE - 1; left > 0; --left) last = stir(folded(last) * 1566083941, -at);
    words[at = 0] = 1u << 31;
  }

  // Returns 32 random bits. Each word is renewed only as it is needed, since few records need many.
  BULKY u32 next() {
    int after = at + 1 < SIZE ? at + 1 : 0, far = at + REACH - (at + REACH < SIZE ? 0 : SIZE);
    u32 joined = (words[at] & 1u << 31) | (words[after] & ~(1u << 31));
    u32 word = words[at] = words[far] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0df : 0);
    at = after;
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
  }

  FN double fraction() {
    u64 high = next() >> 5;
    return (high << 26 | next() >> 6) * 0x1p-53;
  }

  // Returns up to 64 random bits.
  FN u64 bits(int count) {
    if (count <= 32) return count ? next() >> (32 - count) : 0;
    u64 low = next();
    return (u64)(next() >> (64 - count)) << 32 | low;
  }

  // Returns a number below a positive limit, by drawing until one is.
  BULKY i64 below(u64 limit) {
    for (int count = 64 - leading_zeros(limit);;)
      if (u64 drawn = bits(count); drawn < limit) return drawn;
  }

 private:
  static FN u32 folded(u32 word) { return word ^ word >> 30; }

  // Changes the current word while seeding, moves on, and returns that word.
  FN u32 stir(u32 flipped, u32 added) {
    u32 word = words[at] = (words[at] ^ flipped) + added;
    at = at + 1 < SIZE ? at + 1 : 1;
    return word;
  }
};

}  // namespace gpmr
