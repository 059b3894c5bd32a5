// Unicode's normal forms, from tables that builds/tables.py takes from the running Python.
//
// Most characters are "stable" in a form: they are no combining marks, stay as they are, and never
// join what precedes them. So a text is only scanned, and a segment from one stable character to
// the next is rebuilt only if it holds something doubtful.
#pragma once
#include "normalization_data.h"
#include "str/text.h"
#include "text/rewriter.h"
#include "text/scanning.h"

namespace gpmr {

enum NormalForm { NFD = 1, NFKD = 2, NFC = 4, NFKC = 8 };

// Returns the NormalForm of that name, or 0.
FN int form_named(Text name) {
  constexpr u64 NF = 'N' | 'F' << 8, NFK = NF | 'K' << 16;
  u64 word = word_at(name, 0);
  if (name.size == 3) return word == (NF | 'D' << 16) ? NFD : word == (NF | 'C' << 16) ? NFC : 0;
  if (name.size != 4) return 0;
  return word == (NFK | 'D' << 24) ? NFKD : word == (NFK | 'C' << 24) ? NFKC : 0;
}

// A character's entry in the tables.
struct NormalEntry {
  u32 bits;

  FN NormalEntry(u32 point)
      : bits(((const u32*)
                  NORMAL_ENTRIES)[((const u16*)NORMAL_PAGES)[point >> 7] << 7 | (point & 127)]) {}

  FN int combining_class() const { return bits >> 24; }
  // Whether the form replaces the character, or may compose it with an earlier one.
  FN bool is_doubtful(int form) const { return bits & form; }
  FN bool is_stable(int form) const { return !is_doubtful(form) && combining_class() == 0; }

  // Returns the full decomposition, or an empty text if there is none. DECOMPOSITIONS has the
  // canonical one and then the compatible one, each after a byte with its size.
  FN Text decomposition(int form) const {
    const u8* at = DECOMPOSITIONS + (bits >> 4 & 0xFFFFF);
    if (at[0] && (form & (NFKD | NFKC))) at += 1 + at[0];
    return {at + 1, at[0], false};
  }
};

FN NormalEntry normal_entry_at(Text text, int offset) {
  return code_point(character_at(text, offset));
}

// A Hangul syllable is an initial, a vowel and an optional final, and is numbered in that order.
namespace hangul {
constexpr u32 SYLLABLE = 0xAC00, INITIAL = 0x1100, VOWEL = 0x1161, NO_FINAL = 0x11A7;
constexpr u32 INITIALS = 19, VOWELS = 21, FINALS = 28, SYLLABLES = INITIALS * VOWELS * FINALS;
}  // namespace hangul

// Returns the character that two compose to, or 0.
FN u32 composite_of(u32 first, u32 second) {
  using namespace hangul;
  if (first - INITIAL < INITIALS && second - VOWEL < VOWELS)
    return SYLLABLE + ((first - INITIAL) * VOWELS + second - VOWEL) * FINALS;
  if (first - SYLLABLE < SYLLABLES && second - NO_FINAL - 1 < FINALS - 1)
    return (first - SYLLABLE) % FINALS ? 0 : first + second - NO_FINAL;
  const u64* rows = (const u64*)COMPOSITIONS;  // the pairs in order, each with its composite
  u64 pair = (u64)first << 32 | second;
  int row = count_leading(COMPOSITIONS_COUNT - 1, [&](int at) { return rows[2 * at] < pair; });
  return rows[2 * row] == pair ? rows[2 * row + 1] : 0;
}

// The code points of the segment that is being rebuilt. A long one moves to scratch space.
struct NormalSegment {
  static constexpr int SHORT = 48;
  u32 local[SHORT];
  u32* points = local;
  int size = 0, capacity = SHORT;

  FN int class_at(int index) const { return NormalEntry(points[index]).combining_class(); }

  FN bool reserve(ThreadState& thread, int more) {
    if (size + more <= capacity) return true;
    if (size + more >= 1 << 28) return false;
    capacity = 2 * (size + more);
    if (!thread.reserve(4LL * capacity)) return false;
    for (int i = 0; i < size; ++i) ((u32*)thread.top())[i] = points[i];
    points = (u32*)thread.top();
    thread.keep(4LL * capacity);
    return true;
  }

  FN bool decompose(ThreadState& thread, Text text, int form) {
    using namespace hangul;
    size = 0;
    Text character, part;
    for (Characters characters{text}; characters.next(character);) {
      u32 point = code_point(character), syllable = point - SYLLABLE;
      Text parts = NormalEntry(point).decomposition(form);
      if (!reserve(thread, parts.size + 3)) return false;
      if (syllable < SYLLABLES) {
        points[size++] = INITIAL + syllable / (VOWELS * FINALS);
        points[size++] = VOWEL + syllable / FINALS % VOWELS;
        if (syllable % FINALS) points[size++] = NO_FINAL + syllable % FINALS;
      } else if (parts.size == 0) {
        points[size++] = point;
      } else {
        for (Characters each{parts}; each.next(part);) points[size++] = code_point(part);
      }
    }
    return true;
  }

  // Sorts some marks stably, in a pass for each of their classes. There are few classes, so even
  // a very long run takes linear time.
  FN bool sort_marks(ThreadState& thread, int start, int stop) {
    if (!reserve(thread, stop - start)) return false;
    u32* sorted = points + size;
    for (int wanted = 0, next, count = 0; count < stop - start; wanted = next) {
      next = 255;
      for (int i = start; i < stop; ++i) {
        int found = class_at(i);
        if (found == wanted) sorted[count++] = points[i];
        if (found > wanted && found < next) next = found;
      }
    }
    for (int i = start; i < stop; ++i) points[i] = sorted[i - start];
    return true;
  }

  FN bool order_marks(ThreadState& thread) {
    for (int start = 0, stop; start < size; start = stop + 1) {
      bool is_sorted = true;
      int previous = 0;
      for (stop = start; stop < size && class_at(stop); previous = class_at(stop++))
        is_sorted &= previous <= class_at(stop);
      if (!is_sorted && !sort_marks(thread, start, stop)) return false;
    }
    return true;
  }

  // Joins each character to the last that is no mark, unless one between them has as high a class.
  FN void compose() {
    int kept = 0, base = -1, previous = 0;
    for (int i = 0; i < size; ++i) {
      NormalEntry entry(points[i]);
      bool reaches = base >= 0 && (base == kept - 1 || previous < entry.combining_class());
      u32 whole = reaches && entry.is_doubtful(NFC) ? composite_of(points[base], points[i]) : 0;
      if (whole) {
        points[base] = whole;
        continue;
      }
      previous = entry.combining_class();
      if (previous == 0) base = kept;
      points[kept++] = points[i];
    }
    size = kept;
  }

  FN bool spells(Text text) const {
    int at = 0;
    Text character;
    for (Characters characters{text}; characters.next(character); ++at)
      if (at == size || points[at] != code_point(character)) return false;
    return at == size;
  }
};

// Finds the first bytes of the characters that need a look at the tables. Those of common scripts
// are left out where all that they start is stable.
FN u64 unsure_leads(Span span, int form) {
  u64 ideographs = span.within(0xE4, 0xE9);  // U+4000 to U+9FFF
  u64 found = span.within(form == NFC ? 0xCC : 0xC2, 0xF4) & ~ideographs;
  u64 cyrillic = span.within(0xD0, 0xD1), syllables = span.within(0xEB, 0xEC);
  return form & (NFC | NFKC) ? found & ~(cyrillic | syllables) : found;
}

// Returns the offset of the first doubtful character or misplaced mark from `start` on, or -1.
FN int find_doubt(Text text, int start, int form) {
  int last_mark_end = -1, last_class = 0;
  for (int i = start; i < text.size; i += Span::SIZE) {
    Span span(text.data + i);
    if (!span.outside_ascii()) continue;
    for (u64 found = unsure_leads(span, form); found; found &= found - 1) {
      int offset = i + Span::first(found);
      if (offset >= text.size) return -1;
      Text character = character_at(text, offset);
      NormalEntry entry(code_point(character));
      if (entry.is_stable(form)) continue;
      if (entry.is_doubtful(form)) return offset;
      if (offset == last_mark_end && entry.combining_class() < last_class) return offset;
      last_mark_end = offset + character.size, last_class = entry.combining_class();
    }
  }
  return -1;
}

// Normalizes a text that may not be ASCII. With `only_tests`, `out` has a negative size in place of
// any change.
COLD bool normalize_wide(ThreadState& thread, Text text, int form, bool only_tests, Text& out) {
  Rewriter rewriter{text};
  NormalSegment segment;
  for (int start, stop = 0; (start = find_doubt(text, stop, form)) >= 0;) {
    stop = start;
    while (start > 0 && !normal_entry_at(text, start).is_stable(form))
      start = offset_before(text, start);
    while (stop < text.size && !normal_entry_at(text, stop).is_stable(form))
      stop += width_at(text, stop);
    Text source = text.part(start, stop);
    if (!segment.decompose(thread, source, form) || !segment.order_marks(thread)) return false;
    if (form & (NFC | NFKC)) segment.compose();
    if (segment.spells(source)) continue;
    if (only_tests) return out.size = -1, true;
    if (!rewriter.cut(thread, start, stop, 4LL * segment.size)) return false;
    for (int i = 0; i < segment.size; ++i) rewriter.put_code_point(segment.points[i]);
  }
  return rewriter.finish(thread, out);
}

FN bool normalize_text(ThreadState& thread, Text text, int form, bool only_tests, Text& out) {
  out = text;
  return text.narrow || normalize_wide(thread, text, form, only_tests, out);
}

}  // namespace gpmr
