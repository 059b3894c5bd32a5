// UTF-8 validation, and conversion between byte offsets and Python's character indices.
#pragma once
#include "runtime/bytes.h"

namespace gpmr {

FN bool is_continuation(u8 byte) { return (byte & 0xC0) == 0x80; }
FN u64 mask_continuations(u64 word) { return word & ~(word << 1) & HIGH_BITS; }

// Rules out overlong forms, surrogates and everything past U+10FFFF.
FN bool long_lead_is_valid(u8 lead, u8 next) {
  if (lead == 0xE0) return next >= 0xA0;
  if (lead == 0xED) return next < 0xA0;
  if (lead == 0xF0) return next >= 0x90;
  return lead < 0xF4 || (lead == 0xF4 && next < 0x90);
}

// Checks bytes as CPython's decoder does, and finds out whether they are ASCII.
FN bool decode(Text text, Text& out) {
  u64 owed = 0, seen = 0;  // owed: the continuation bytes that must open the next word
  for (int i = 0; i < text.size; i += 8) {
    if (Span::SIZE > 8 && !owed)
      while (i + Span::SIZE < text.size && !Span(text.data + i).outside_ascii()) i += Span::SIZE;
    u64 word = word_at(text, i);
    if (((word & HIGH_BITS) | owed) == 0) continue;
    seen |= word;
    u64 two = word & word << 1 & HIGH_BITS, three = two & word << 2, four = three & word << 3;
    if ((owed | two << 8 | three << 16 | four << 24) != mask_continuations(word)) return false;
    if (mask_equal(word | EACH_BYTE, 0xC1)) return false;
    owed = two >> 56 | three >> 48 | four >> 40;
    if (three == 0) continue;
    for (u64 mask = four | mask_equal(word, 0xE0) | mask_equal(word, 0xED); mask;
         mask &= mask - 1) {
      const u8* lead = text.data + i + first_in(mask);
      if (!long_lead_is_valid(lead[0], lead[1])) return false;
    }
  }
  out = {text.data, text.size, seen == 0};
  return owed == 0;
}

FN Text encode(Text text) { return {text.data, text.size, true}; }

FN int width_at(Text text, int offset) {
  if (text.narrow) return 1;
  u8 lead = text.data[offset];
  return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
}

FN int offset_before(Text text, int offset) {
  do --offset;
  while (!text.narrow && is_continuation(text.data[offset]));
  return offset;
}

FN Text character_at(Text text, int offset) {
  return text.part(offset, offset + width_at(text, offset));
}

FN u32 code_point(Text character) {
  u32 point = character.data[0];
  if (character.size > 1) point &= 0x7F >> character.size;
  for (int i = 1; i < character.size; ++i) point = point << 6 | (character.data[i] & 0x3F);
  return point;
}

FN i64 length(Text text) {
  int count = text.size;
  if (!text.narrow)
    for (int i = 0; i < text.size; i += 8) count -= popcount(mask_continuations(word_at(text, i)));
  return count;
}

// Returns the byte offset of a slice bound, which counts from the end if negative and is clamped to
// the text.
FN int offset_of(Text text, i64 index) {
  if (index >= text.size) return text.size;
  if (index <= -text.size) return 0;
  if (text.narrow) return index < 0 ? index + text.size : index;
  if (index < 0) {
    int offset = text.size;
    for (; index < 0 && offset > 0; ++index) offset = offset_before(text, offset);
    return offset;
  }
  for (int i = 0; i < text.size; i += 8) {
    u64 starts = mask_continuations(word_at(text, i)) ^ HIGH_BITS;
    if (index < popcount(starts)) {
      for (; index > 0; --index) starts &= starts - 1;
      return i + first_in(starts) < text.size ? i + first_in(starts) : text.size;
    }
    index -= popcount(starts);
  }
  return text.size;
}

}  // namespace gpmr
