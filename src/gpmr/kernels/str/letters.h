// Case and character classes. builds/tables.py writes unicode_data.h from the running Python's
// own str methods, so both always agree on the Unicode version.
#pragma once
#include "runtime/appender.h"
#include "str/text.h"
#include "unicode_data.h"

namespace gpmr {

// A character's entry holds these flags, and above them its row in the case tables.
enum Flag { ALPHA = 1, DIGIT = 2, CASED = 4, CASE_IGNORABLE = 8 };

FN u32 entry_of(Text character) {
  u32 point = code_point(character);
  return ((
      const u16*)CHARACTER_ENTRIES)[((const u16*)CHARACTER_PAGES)[point >> 7] << 7 | (point & 127)];
}

template <bool Unicode, Flag Class>
FN bool all_are(Text text) {
  Text character;
  for (Characters characters{text}; characters.next(character);) {
    u8 lead = character.data[0];
    bool is = Class == ALPHA ? (u8)((lead | 32) - 'a') < 26 : (u8)(lead - '0') < 10;
    if (Unicode && lead >= 0x80) is = entry_of(character) & Class;
    if (!is) return false;
  }
  return text.size > 0;
}

template <bool Upper>
FN u64 change_ascii_case(u64 word) {
  u8 first = Upper ? 'a' : 'A';
  return word ^ (mask_below(word, first + 26) & ~mask_below(word, first)) >> 2;
}

// Returns whether the capital sigma at `offset` ends a word, where it has its own lower-case form.
COLD bool ends_word(Text text, int offset) {
  auto ignorable = [](Text rest, int at) {
    return entry_of(character_at(rest, at)) & CASE_IGNORABLE;
  };
  Text left = strip_while<false, true>(text.part(0, offset), ignorable);
  Text right = strip_while<true, false>(text.from(offset + 2), ignorable);
  return left.size > 0 && (entry_of(left.from(offset_before(left, left.size))) & CASED) &&
         !(right.size > 0 && (entry_of(character_at(right, 0)) & CASED));
}

// Returns a character's bytes from one of the case tables, with their number in the top byte.
template <bool Upper>
FN u64 form_of(Text text, Text character, const u8* forms) {
  if (character.size == 1) return change_ascii_case<Upper>(character.data[0]) | 1ULL << 56;
  u32 row = entry_of(character) >> 4;
  if (row == 0) return word_at(character, 0) | (u64)character.size << 56;
  bool sigma = forms == LOWER_FORMS && character.data[0] == 0xCE && character.data[1] == 0xA3;
  if (sigma && ends_word(text, character.data - text.data)) return 0x82CF | 2ULL << 56;
  return ((const u64*)forms)[row];
}

template <bool Upper>
BULKY int write_in_case(Text text, u8* out) {
  Appender to(out);
  for (int offset = 0; offset < text.size;) {
    u64 word = load8(text.data + offset),
        stops = (word | ~low_bytes(text.size - offset)) & HIGH_BITS;
    if (!stops) {
      to.put(change_ascii_case<Upper>(word), 8), offset += 8;
      continue;
    }
    if (int plain = first_in(stops)) to.put(change_ascii_case<Upper>(word), plain), offset += plain;
    while (offset < text.size && text.data[offset] >= 0x80) {
      Text character = character_at(text, offset);
      u64 bytes = form_of<Upper>(text, character, Upper ? UPPER_FORMS : LOWER_FORMS);
      to.put(bytes, bytes >> 56), offset += character.size;
    }
  }
  return to.finish();
}

template <bool Upper>
FN bool change_case(ThreadState& thread, Text text, Text& out) {
  // A character at most triples in upper case, and grows by half in lower case.
  if (!thread.reserve(text.narrow ? text.size : 3LL * text.size >> !Upper)) return false;
  out = {thread.top(), text.size, text.narrow};
  if (text.narrow) {
    for (int i = 0; i < text.size; i += 8)
      *(u64*)(thread.top() + i) = change_ascii_case<Upper>(load8(text.data + i));
  } else {
    out.size = write_in_case<Upper>(text, thread.top());
  }
  thread.keep(out.size);
  return true;
}

}  // namespace gpmr
