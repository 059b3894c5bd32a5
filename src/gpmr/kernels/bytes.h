// Views of bytes, searched eight at a time. A "mask" has the top bit of each matching byte set.
#pragma once
#include "base.h"

namespace gpmr {

// A str in valid UTF-8, or a bytes object.
struct Text {
  const u8* data;
  int size;
  bool narrow;  // known to have one byte per element: all bytes objects, and ASCII

  FN Text part(int start, int stop) const { return {data + start, stop - start, narrow}; }
  FN Text from(int start) const { return part(start, size); }
};

// model/rows.py packs a string as its offset in the heap, its size and whether it is narrow.
FN Text text_at(u64 packed, const u8* heap) {
  return {heap + (u32)packed, (int)(packed >> 32 & 0x7fffffff), packed >> 63 != 0};
}

FN u64 pack_text(Text text, const u8* heap) {
  return (u64)(text.data - heap) | (u64)text.size << 32 | (u64)text.narrow << 63;
}

constexpr u64 EACH_BYTE = 0x0101010101010101ULL;
constexpr u64 HIGH_BITS = 0x80 * EACH_BYTE;

FN u64 mask_below(u64 word, u8 limit) {
  return ~(((word & ~HIGH_BITS) + (0x80 - limit) * EACH_BYTE) | word) & HIGH_BITS;
}

FN u64 mask_equal(u64 word, u8 byte) { return mask_below(word ^ byte * EACH_BYTE, 1); }
FN int first_in(u64 mask) { return trailing_zeros(mask) >> 3; }
FN int last_in(u64 mask) { return 7 - (leading_zeros(mask) >> 3); }
FN u32 one_bit_each(u64 mask) { return (mask >> 7) * 0x0102040810204080ULL >> 56; }

// The eight bytes at `offset`, with zeros past the end. `offset` is at most the size.
FN u64 word_at(Text text, int offset) {
  int left = text.size - offset;
  u64 keep = ((1ULL << 8 * (left & 7)) - 1) | -(u64)(left >= 8);
  return load8(text.data + offset) & keep;
}

FN bool matches_at(Text text, int offset, Text wanted) {
  Text found = text.part(offset, offset + wanted.size);
  for (int i = 0; i < wanted.size; i += 8)
    if (word_at(found, i) != word_at(wanted, i)) return false;
  return true;
}

FN bool equal(Text a, Text b) { return a.size == b.size && matches_at(a, 0, b); }
FN bool starts_with(Text a, Text b) { return a.size >= b.size && matches_at(a, 0, b); }
FN bool ends_with(Text a, Text b) { return a.size >= b.size && matches_at(a, a.size - b.size, b); }

// UTF-8 sorts as its code points do.
BULKY int compare(Text a, Text b) {
  for (int i = 0; i < a.size && i < b.size; ++i)
    if (a.data[i] != b.data[i]) return a.data[i] - b.data[i];
  return a.size - b.size;
}

// The first offset of `wanted`, or -1.
FN int search(Text text, Text wanted) {
  if (wanted.size == 0) return 0;
  int last = text.size - wanted.size;
  for (int i = 0; i <= last; i += 8)
    for (u64 mask = mask_equal(load8(text.data + i), wanted.data[0]); mask; mask &= mask - 1) {
      int offset = i + first_in(mask);
      if (offset > last) return -1;
      if (wanted.size == 1 || matches_at(text, offset, wanted)) return offset;
    }
  return -1;
}

// The last offset of `byte`, or -1.
FN int search_back(Text text, u8 byte) {
  for (int stop = text.size; stop > 0; stop -= 8) {
    int start = stop < 8 ? 0 : stop - 8;
    u64 mask = mask_equal(load8(text.data + start), byte) & ~0ULL >> 8 * (8 - (stop - start));
    if (mask) return start + last_in(mask);
  }
  return -1;
}

FN int search_back(Text text, Text wanted) {
  if (wanted.size == 0) return text.size;
  for (int offset = text.size - wanted.size + 1;;) {
    offset = search_back(text.part(0, offset), wanted.data[0]);
    if (offset < 0 || wanted.size == 1 || matches_at(text, offset, wanted)) return offset;
  }
}

}  // namespace gpmr
