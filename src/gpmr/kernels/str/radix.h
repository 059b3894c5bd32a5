// Bytes as digits of a few bits each, and back: hexadecimal, Base32 and Base64.
#pragma once
#include "runtime/bytes.h"
#include "runtime/thread.h"

namespace gpmr {

// bytes.hex(), four bytes at a time. Returns false when scratch space runs out, as the next does.
BULKY bool to_hex(ThreadState& thread, Text bytes, Text& out) {
  if (bytes.size >= 1 << 28 || !thread.reserve(2 * bytes.size + 8)) return false;
  for (int at = 0; at < bytes.size; at += 4) {
    u64 word = (u32)load8(bytes.data + at);
    word = (word | word << 16) & 0x0000ffff0000ffff, word = (word | word << 8) & 0x00ff00ff00ff00ff;
    word = (word >> 4 | word << 8) & 15 * EACH_BYTE;
    u64 letters = (word + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
    *(u64*)(thread.top() + 2 * at) = word + '0' * EACH_BYTE + ('a' - '0' - 10) * letters;
  }
  out = {thread.top(), 2 * bytes.size, true};
  thread.keep(out.size);
  return true;
}

// Returns a number of digits with its padding, which fills their last group of whole bytes.
template <int BITS>
FN int padded_digits(int count) {
  constexpr int GROUP = BITS == 4 ? 2 : BITS == 5 ? 8 : 4;
  return (count + GROUP - 1) / GROUP * GROUP;
}

template <int BITS>
BULKY bool to_digits(ThreadState& thread, Text bytes, const u8* alphabet, Text& out) {
  if (bytes.size >= 1 << 27) return false;
  int count = (8 * bytes.size + BITS - 1) / BITS, size = padded_digits<BITS>(count);
  if (!thread.reserve(size + 8)) return false;
  for (int at = 0; at < size; at += 8) {
    u64 given = reversed_bytes(word_at(bytes, at / 8 * BITS)), digits = 0;
    UNROLLED for (int i = 0; i < 8; ++i) digits |=
        (u64)(at + i < count ? alphabet[given << BITS * i >> (64 - BITS)] : '=') << 8 * i;
    *(u64*)(thread.top() + at) = digits;
  }
  out = {thread.top(), size, true};
  thread.keep(size);
  return true;
}

// What a character is, if it is no digit. These match compiler/lib/str/radix.py.
enum Radix : u8 { RADIX_PADDING = 253, RADIX_IGNORED, RADIX_INVALID };

// Reads digits by a table of each byte's value, into space that is already reserved. Returns false
// unless they are padded just as `to_digits` would. A byte's two hexadecimal digits must touch.
template <int BITS>
BULKY bool from_digits(ThreadState& thread, Text text, const u8* values, Text& out) {
  u8* bytes = thread.top();
  int size = 0, count = 0, padding = 0, bits = 0;
  u32 pending = 0;
  for (int at = 0; at < text.size; ++at) {
    u8 value = values[text.data[at]];
    if (value < RADIX_PADDING && !padding) {
      pending = pending << BITS | value, bits += BITS, ++count;
      if (bits >= 8) bytes[size++] = pending >> (bits -= 8);
    } else if (value == RADIX_PADDING) {
      ++padding;
    } else if (value != RADIX_IGNORED || (BITS == 4 && bits)) {
      return false;
    }
  }
  out = {bytes, size, true};
  thread.keep(size);
  return bits < BITS && count + padding == padded_digits<BITS>(count);
}

}  // namespace gpmr
