// Methods of str and bytes that need no Unicode table. `Unicode` is true for str.
#pragma once
#include "runtime/sequence.h"
#include "str/bookmark.h"

namespace gpmr {

struct Characters {
  Text rest;

  FN bool next(Text& out) {
    if (rest.size == 0) return false;
    out = character_at(rest, 0);
    rest = rest.from(out.size);
    return true;
  }
};

FN bool element(Text text, i64 index, Bookmark* mark, Text& out) {
  int offset = offset_of(text, index, mark);
  if (offset == text.size || (index < 0 && offset == 0 && index < -length(text, mark)))
    return false;
  out = character_at(text, offset);
  return true;
}

FN bool ordinal(Text text, i64& out) {
  if (text.size == 0 || text.size != width_at(text, 0)) return false;
  out = code_point(text);
  return true;
}

FN Text slice(Text text, i64 start, i64 stop, Bookmark* mark = nullptr) {
  int from = offset_of(text, start, mark), to = offset_of(text, stop, mark);
  return text.part(from, to < from ? from : to);
}

FN bool slice(ThreadState& thread, Text text, i64 start, i64 stop, i64 step, Text& out) {
  if (!thread.reserve(text.size)) return false;
  Sequence picked = slice(Sequence{0, 1, length(text), nullptr}, start, stop, step);
  u8* bytes = thread.top();
  int size = 0, offset = 0;
  for (i64 i = 0; i < picked.length; ++i) {
    if (i == 0) {
      offset = offset_of(text, picked.first);
    } else if (step > 0) {
      offset += offset_of(text.from(offset), step);
    } else {
      offset = offset_of(text.part(0, offset), step);
    }
    Text character = character_at(text, offset);
    for (int j = 0; j < character.size; ++j) bytes[size++] = character.data[j];
  }
  thread.keep(size);
  out = {bytes, size, text.narrow};
  return true;
}

// Finds the part that find and startswith search. Unlike a slice it can be missing, and then
// not even the empty string is found in it.
FN bool window(Text text, i64 start, i64 stop, Bookmark* mark, Text& out) {
  out = slice(text, start, stop, mark);
  if (out.size > 0 || start == 0) return true;
  i64 count = length(text, mark);
  return start <= count && clamp_bound(start, count, false) <= clamp_bound(stop, count, false);
}

FN bool starts_with(Text text, Text prefix, i64 start, i64 stop, Bookmark* mark = nullptr) {
  return window(text, start, stop, mark, text) && starts_with(text, prefix);
}

FN bool ends_with(Text text, Text suffix, i64 start, i64 stop, Bookmark* mark = nullptr) {
  return window(text, start, stop, mark, text) && ends_with(text, suffix);
}

template <bool Back>
FN i64 find(Text text, Text wanted, i64 start, i64 stop, Bookmark* mark = nullptr) {
  Text part;
  if (!window(text, start, stop, mark, part)) return -1;
  int offset = Back ? search_back(part, wanted) : search(part, wanted);
  return offset < 0 ? -1 : index_of(text, part.data - text.data + offset, mark);
}

FN i64 count_in(Text text, Text wanted, i64 start, i64 stop, Bookmark* mark = nullptr) {
  if (!window(text, start, stop, mark, text)) return 0;
  if (wanted.size == 0) return length(text) + 1;
  i64 count = 0;
  if (wanted.size == 1) {
    for (int i = 0; i < text.size; i += 8)
      count +=
          popcount(mask_equal(load8(text.data + i), wanted.data[0]) & low_bytes(text.size - i));
    return count;
  }
  for (int offset; (offset = search(text, wanted)) >= 0; ++count)
    text = text.from(offset + wanted.size);
  return count;
}

FN Text without_prefix(Text text, Text prefix) {
  return text.from(starts_with(text, prefix) ? prefix.size : 0);
}

FN Text without_suffix(Text text, Text suffix) {
  return text.part(0, text.size - (ends_with(text, suffix) ? suffix.size : 0));
}

FN bool is_ascii(Text text) {
  u64 seen = 0;
  for (int i = 0; i < text.size; i += 8) seen |= word_at(text, i);
  return !(seen & HIGH_BITS);
}

// Finds the separator at which partition cuts, or else gives an empty text at the far end.
template <bool Back>
FN bool find_cut(Text text, Text separator, Text& out) {
  int offset = Back ? search_back(text, separator) : search(text, separator);
  int end = Back ? 0 : text.size;
  out = offset < 0 ? text.part(end, end) : text.part(offset, offset + separator.size);
  return separator.size > 0;
}

FN Text before(Text text, Text cut) { return text.part(0, cut.data - text.data); }
FN Text after(Text text, Text cut) { return text.from(cut.data - text.data + cut.size); }

// Returns the size of the white space character at `at`, or 0.
template <bool Unicode>
FN int space_at(const u8* at) {
  u8 lead = at[0];
  if (lead <= ' ') return (Unicode ? 0x1F0003E00ULL : 0x100003E00ULL) >> lead & 1;
  if (!Unicode || lead < 0xC2) return 0;
  if (lead == 0xC2) return at[1] == 0x85 || at[1] == 0xA0 ? 2 : 0;
  if (lead < 0xE1 || lead > 0xE3) return 0;
  u32 point = code_point({at, 3, false});
  bool space = point == 0x1680 || (point >= 0x2000 && point <= 0x200A) || point == 0x2028 ||
               point == 0x2029 || point == 0x202F || point == 0x205F || point == 0x3000;
  return space ? 3 : 0;
}

// Returns the first white space character, or an empty text at the end.
template <bool Unicode>
FN Text find_space(Text text) {
  for (int i = 0; i < text.size; i += Span::SIZE) {
    Span span(text.data + i);
    u64 found = span.below(' ' + 1);
    if (!text.narrow) found |= span.equal(0xC2) | span.equal(0xE3, 3);
    for (; found; found &= found - 1) {
      int offset = i + Span::first(found);
      if (offset >= text.size) return text.from(text.size);
      int size = span[offset - i] == ' ' ? 1 : space_at<Unicode>(text.data + offset);
      if (size) return text.part(offset, offset + size);
    }
  }
  return text.from(text.size);
}

template <bool Left, bool Right, class Test>
FN Text strip_while(Text text, Test strips) {
  while (Left && text.size > 0 && strips(text, 0)) text = text.from(width_at(text, 0));
  while (Right && text.size > 0) {
    int last = offset_before(text, text.size);
    if (!strips(text, last)) break;
    text.size = last;
  }
  return text;
}

template <bool Unicode, bool Left, bool Right>
FN Text strip(Text text) {
  return strip_while<Left, Right>(
      text, [](Text rest, int offset) { return space_at<Unicode>(rest.data + offset) != 0; });
}

template <bool Unicode, bool Left, bool Right>
FN Text strip(Text text, Text characters) {
  return strip_while<Left, Right>(text, [=](Text rest, int offset) {
    return search(characters, character_at(rest, offset)) >= 0;
  });
}

}  // namespace gpmr
