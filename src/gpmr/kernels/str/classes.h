// The rarer character tests and changes of case. As in str/letters.h, the tables come from the
// running Python.
#pragma once
#include "class_data.h"
#include "str/builder.h"
#include "str/letters.h"

namespace gpmr {

// A character that may start a title, as all upper-case ones may, is TITLE.
enum Class {
  UPPER = 1,
  LOWER = 2,
  TITLE = 4,
  DECIMAL = 8,
  NUMERIC = 16,
  ALNUM = 32,
  PRINTABLE = 64
};

// Returns a character's classes as bits. A byte outside ASCII has none.
FN u32 classes_of(Text character) {
  u32 point = code_point(character);
  if (character.size == 1 && point >= 0x80) return 0;
  return CLASS_ENTRIES[((const u16*)CLASS_PAGES)[point >> 7] << 7 | (point & 127)];
}

COLD bool all_in(Text text, Class wanted) {
  Text character;
  for (Characters characters{text}; characters.next(character);)
    if (!(classes_of(character) & wanted)) return false;
  return text.size > 0 || wanted == PRINTABLE;
}

// isupper, islower or istitle.
COLD bool is_in_case(Text text, Class wanted) {
  bool has_case = false, in_word = false;
  Text character;
  for (Characters characters{text}; characters.next(character);) {
    u32 found = classes_of(character) & (UPPER | LOWER | TITLE);
    if (found && !(found & (wanted == TITLE && in_word ? LOWER : wanted))) return false;
    has_case |= in_word = found;
  }
  return has_case;
}

enum Recasing { AS_TITLE, AS_SENTENCE, SWAPPED, FOLDED };

template <Recasing How>
COLD bool recase(ThreadState& thread, Text text, Text& out) {
  Builder builder{};
  if (!builder.reserve(thread, text.narrow ? text.size : 3LL * text.size)) return false;
  builder.wide = !text.narrow;
  bool in_word = false;
  Text character;
  for (Characters characters{text}; characters.next(character);) {
    u32 found = classes_of(character);
    bool rises = How == SWAPPED ? found & LOWER : How != FOLDED && !in_word;
    u64 bytes = rises ? form_of<true>(text, character, How == SWAPPED ? UPPER_FORMS : TITLE_FORMS)
                      : form_of<false>(text, character, How == FOLDED ? FOLDED_FORMS : LOWER_FORMS);
    if (How == SWAPPED && !(found & (UPPER | LOWER))) {
      builder.put(character);
    } else {
      for (int count = bytes >> 56; count > 0; --count, bytes >>= 8) builder.put((u8)bytes);
    }
    in_word = How == AS_SENTENCE || (found & (LOWER | TITLE));
  }
  return builder.finish(thread, out);
}

// repr(), or with `only_ascii` ascii().
COLD bool quote(ThreadState& thread, Text text, bool is_bytes, bool only_ascii, Text& out) {
  Builder builder{};
  if (!builder.reserve(thread, 4LL * text.size + 3)) return false;
  u8 mark = search_back(text, (u8)'\'') >= 0 && search_back(text, (u8)'"') < 0 ? '"' : '\'';
  if (is_bytes) builder.put('b');
  builder.put(mark);
  Text character;
  for (Characters characters{text}; characters.next(character);) {
    u32 point = code_point(character);
    if (point == mark || point == '\\' || point == '\t' || point == '\n' || point == '\r') {
      builder.put('\\');
      builder.put(point == '\t' ? 't' : point == '\n' ? 'n' : point == '\r' ? 'r' : (u8)point);
    } else if ((classes_of(character) & PRINTABLE) && !(only_ascii && point >= 0x80)) {
      builder.put(character);
    } else {
      int bits = point < 0x100 ? 8 : point < 0x10000 ? 16 : 32;
      builder.put('\\'), builder.put(bits == 8 ? 'x' : bits == 16 ? 'u' : 'U');
      while (bits) builder.put(digit_for(point >> (bits -= 4) & 15));
    }
  }
  builder.put(mark);
  return builder.finish(thread, out);
}

}  // namespace gpmr
