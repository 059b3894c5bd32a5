// Views of bytes, searched eight at a time. A "mask" has the top bit of each matching byte set.
#pragma once
#include "runtime/base.h"

namespace gpmr {

// A str in valid UTF-8, or a bytes object.
struct Text {
  const u8* data;
  int size;
  bool narrow;  // known to have one byte per element: all bytes objects, and ASCII

  FN Text part(int start, int stop) const { return {data + start, stop - start, narrow}; }
  FN Text from(int start) const { return part(start, size); }
};

// model/data/rows.py packs a string as its offset in the heap, its size and whether it is narrow.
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

// Returns the eight bytes at `offset`, with zeros past the end of the text.
FN u64 word_at(Text text, int offset) { return load_first(text.data + offset, text.size - offset); }

// As many bytes as the processor can compare at once. A wide span lets most search loops end in
// their first iteration, which a CPU predicts well.
#ifdef __SSE2__
struct Span {
  static constexpr int SIZE = 16;
  typedef u8 Bytes __attribute__((vector_size(SIZE), aligned(1)));
  typedef char Flags __attribute__((vector_size(SIZE)));
  static constexpr u64 ALL = 0xffff;
  Bytes bytes;

  FN Span(const u8* at) : bytes(*(const Bytes*)at) {}
  FN u8 operator[](int index) const { return bytes[index]; }
  FN u64 equal(u8 byte, u8 ignored = 0) const { return bits((Flags)((bytes | ignored) == byte)); }
  FN u64 below(u8 limit) const { return bits((Flags)(bytes < limit)); }
  FN u64 within(u8 first, u8 last, u8 ignored = 0) const {
    if (first == last) return equal(first, ignored);
    return bits((Flags)((Bytes)((bytes | ignored) - first) <= (u8)(last - first)));
  }
  FN u64 outside_ascii() const { return bits((Flags)bytes); }
  static FN u64 bits(Flags flags) { return (u32)__builtin_ia32_pmovmskb128(flags); }
  static FN int first(u64 found) { return trailing_zeros(found); }
  static FN u64 as_bits(u64 found) { return found; }
};
#else
struct Span {
  static constexpr int SIZE = 8;
  static constexpr u64 ALL = HIGH_BITS;
  u64 word;

  FN Span(const u8* at) : word(load8(at)) {}
  FN u8 operator[](int index) const { return word >> 8 * index; }
  FN u64 equal(u8 byte, u8 ignored = 0) const {
    return mask_equal(word | ignored * EACH_BYTE, byte);
  }
  FN u64 below(u8 limit) const { return mask_below(word, limit); }
  // Both bounds are ASCII, or neither is.
  FN u64 within(u8 first, u8 last, u8 ignored = 0) const {
    if (first == last) return equal(first, ignored);
    u64 low = (word | ignored * EACH_BYTE) & ~HIGH_BITS;
    u64 from = low + (0x80 - first % 0x80) * EACH_BYTE,
        past = low + (0x7F - last % 0x80) * EACH_BYTE;
    return from & ~past & (first < 0x80 ? ~word : word) & HIGH_BITS;
  }
  FN u64 outside_ascii() const { return word & HIGH_BITS; }
  static FN int first(u64 found) { return first_in(found); }
  static FN u64 as_bits(u64 found) { return one_bit_each(found); }
};
#endif

FN bool matches_at(Text text, int offset, Text wanted) {
  Text found = text.part(offset, offset + wanted.size);
  for (int i = 0; i < wanted.size; i += 8)
    if (word_at(found, i) != word_at(wanted, i)) return false;
  return true;
}

FN bool equal(Text a, Text b) { return a.size == b.size && matches_at(a, 0, b); }
FN bool starts_with(Text a, Text b) { return a.size >= b.size && matches_at(a, 0, b); }
FN bool ends_with(Text a, Text b) { return a.size >= b.size && matches_at(a, a.size - b.size, b); }

// Returns a number with the sign of a - b. UTF-8 bytes sort as their code points do.
BULKY int compare(Text a, Text b) {
  int common = a.size < b.size ? a.size : b.size;
  for (int i = 0; i < common; i += 8)
    if (u64 differs = word_at(a.part(0, common), i) ^ word_at(b.part(0, common), i))
      return i += first_in(differs), a.data[i] - b.data[i];
  return a.size - b.size;
}

// Returns the offset of the first byte from `at` on that `marks` finds in a span, or the size.
template <class Marks>
FN int next_marked(Text text, int at, Marks marks) {
  for (; at < text.size; at += Span::SIZE)
    if (u64 found = marks(Span(text.data + at)))
      return at + Span::first(found) < text.size ? at + Span::first(found) : text.size;
  return text.size;
}

// Returns the first offset of `wanted`, or -1.
FN int search(Text text, Text wanted) {
  if (wanted.size == 0) return 0;
  int last = text.size - wanted.size, end = wanted.size - 1;
  for (int i = 0; i <= last; i += Span::SIZE) {
    u64 found = Span(text.data + i).equal(wanted.data[0]);
    if (end && (Span::SIZE > 8 || found))
      found &= Span(text.data + i + end).equal(wanted.data[end]);
    for (; found; found &= found - 1) {
      int offset = i + Span::first(found);
      if (offset > last) return -1;
      if (wanted.size <= 2 || matches_at(text, offset, wanted)) return offset;
    }
  }
  return -1;
}

// Returns the last offset of `byte`, or -1.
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
