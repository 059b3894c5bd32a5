// The primitives from which compiler/lib/re builds a matcher. Positions are byte offsets.
//
// A Set has `has(byte)`, `find(span)` for the same bytes, and `has_wide(point)` for characters
// outside ASCII. Its WIDE says whether the bytes alone decide.
#pragma once
#include "str/bookmark.h"
#include "str/code_points.h"

namespace gpmr {

enum Wide { BYTEWISE, ALL_WIDE, SOME_WIDE };
enum Outcome { FOUND, MISSING, RUNAWAY, NO_ROOM };
enum Case { SAME_CASE, ASCII_CASE, UNICODE_CASE };

// The start and end of the whole match and of each group, or -1.
template <int Groups>
struct Match {
  Text text;
  int marks[2 * Groups + 2];
  int anchor, characters;  // an offset near the match, and the number of characters before it

  FN bool has(int group) const { return marks[2 * group + 1] >= 0; }
  FN Text group(int group) const { return text.part(marks[2 * group], marks[2 * group + 1]); }
  FN Text group_or_empty(int number) const { return has(number) ? group(number) : text.part(0, 0); }
  FN i64 position(int mark) const {
    int at = marks[mark];
    if (at < 0) return -1;
    if (at < anchor) return characters - length(text.part(at, anchor));
    return characters + length(text.part(anchor, at));
  }
};

// The state of one call of a pattern's method, which may find many matches on one budget of steps.
struct Search {
  Text text;
  int at;
  int barred;  // where the last match was empty, the next one must not end
  i64 steps;   // left: a byte scanned or an alternative tried is one
  int anchor, characters;

  // Moves past a match. Counting characters on the way keeps positions cheap, and is dead code if
  // none is asked for.
  template <int Groups>
  FN void pass(Match<Groups>& match) {
    match.characters = characters += length(text.part(anchor, match.marks[0]));
    match.anchor = anchor = match.marks[0];
    at = match.marks[1];
    barred = at == match.marks[0] ? at : -1;
  }
};

FN Search search_in(Text text, i64 pos, i64 endpos, Bookmark* mark = nullptr) {
  int start = pos <= 0 ? 0 : offset_of(text, pos, mark);
  int stop = endpos <= 0 ? 0 : offset_of(text, endpos, mark);
  int characters = pos <= 0 ? 0 : start < text.size ? pos : length(text, mark);
  return {text.part(0, stop), start, -1, (1 << 20) + 256LL * stop, start, characters};
}

struct KeptSearch {
  Text text;
  Search* search;
};

FN bool keep_search(ThreadState& thread, Text text, Search search, KeptSearch& out) {
  if (!thread.reserve(sizeof search)) return false;
  out = {text, (Search*)thread.top()};
  *out.search = search;
  thread.keep(sizeof search);
  return true;
}

// The backtracking stack, with the earlier iterations of loops. It borrows the free scratch space
// for as long as one match takes.
struct Stack {
  int* data;
  int size = 0, capacity;

  FN Stack(const ThreadState& thread) : data((int*)thread.top()), capacity(words_in(thread)) {}
  static FN int words_in(const ThreadState& thread) {
    return thread.free_space() < 1 << 30 ? thread.free_space() / 4 : 1 << 28;
  }
  FN bool too_deep(Text text) const { return size >= 1 << 26 || size >= 16384 + 64LL * text.size; }
  FN Outcome failure(Text text) const { return too_deep(text) ? RUNAWAY : NO_ROOM; }

  template <class... Ints>
  FN bool push(ThreadState& thread, Text text, Ints... values) {
    int needed = size + sizeof...(values);
    if (too_deep(text)) return false;
    if (needed > capacity) {
      if (!thread.reserve(8LL * needed)) return false;
      for (int i = 0; i < size; ++i) ((int*)thread.top())[i] = data[i];
      data = (int*)thread.top(), capacity = words_in(thread);
    }
    ((data[size++] = values), ...);
    return true;
  }

  template <class... Ints>
  FN void pop(Ints&... values) {
    const int* frame = data + (size -= sizeof...(values));
    ((values = *frame++), ...);
  }
};

FN bool in_bits(u32 byte, u64 first, u64 second, u64 third, u64 fourth) {
  return (byte < 128 ? (byte < 64 ? first : second) : (byte < 192 ? third : fourth)) >> byte % 64 &
         1;
}

// Tests a code point against a two-level bitmap: a page number for each 256 characters, and then
// the pages' bits.
FN bool in_pages(const u8* table, u32 count, u32 point) {
  if (point >> 8 >= count) return false;
  const u8* page = table + 2 * count + 32 * ((const u16*)table)[point >> 8];
  return page[point >> 3 & 31] >> point % 8 & 1;
}

// Consumes one member of the set that is outside ASCII.
template <class Set>
FN bool take_wide(Text text, int& at) {
  const u8* bytes = text.data + at;
  u32 point = (bytes[0] & 0x1F) << 6 | (bytes[1] & 0x3F);
  int size = 2;
  if (bytes[0] >= 0xE0) point = point << 6 | (bytes[size++] & 0x3F);
  if (bytes[0] >= 0xF0) point = (point & 0x7FFF) << 6 | (bytes[size++] & 0x3F);
  if (!Set::has_wide(point)) return false;
  at += size;
  return true;
}

template <class Set>
FN bool take(Text text, int& at) {
  if (at >= text.size) return false;
  u8 byte = text.data[at];
  if (Set::WIDE != BYTEWISE && byte >= 0x80) return take_wide<Set>(text, at);
  if (!Set::has(byte)) return false;
  ++at;
  return true;
}

template <int Size>
FN bool take_bytes(Text text, int& at, u64 wanted) {
  if (text.size - at < Size) return false;
  if ((Size == 1 ? text.data[at] : load8(text.data + at) & ~0ULL >> (64 - 8 * Size)) != wanted)
    return false;
  at += Size;
  return true;
}

template <class Set>
FN int take_up_to(Text text, int& at, int most, i64& steps) {
  int count = 0;
  while (count < most && take<Set>(text, at)) ++count;
  steps -= count;
  return count;
}

// Consumes as many members of the set as there are.
template <class Set>
FN void skip(Text text, int& at, i64& steps) {
  int start = at;
  while (at < text.size) {
    u64 stops = Set::find(Span(text.data + at)) ^ Span::ALL;
    if (!stops) {
      at += Span::SIZE;
      continue;
    }
    int stop = at += Span::first(stops);
    if (Set::WIDE != SOME_WIDE || text.narrow) break;
    while (at < text.size && text.data[at] >= 0x80 && take_wide<Set>(text, at)) {
    }
    if (at == stop) break;
  }
  if (at > text.size) at = text.size;
  steps -= at - start;
}

// Backtracks to the last byte of the set that is not before `floor`.
template <class Set>
FN bool give_back(Text text, int& at, int floor) {
  while (--at >= floor)
    if (Set::has(text.data[at])) return true;
  return false;
}

FN bool step_back(Text text, int& at, int characters, i64& steps) {
  for (; characters > 0 && at > 0; --characters, --steps) at = offset_before(text, at);
  return characters == 0;
}

template <class Set, int Offset>
struct Probe {
  static constexpr int OFFSET = Offset;
  static FN u64 find(const u8* at) { return Set::find(Span(at + Offset)); }
};

// Skips to the next position at which both probes find their bytes.
template <class First, class Second = First>
FN bool seek(Text text, int& at) {
  int stop = text.size - (First::OFFSET > Second::OFFSET ? First::OFFSET : Second::OFFSET);
  for (; at < stop; at += Span::SIZE)
    if (u64 found = First::find(text.data + at) & Second::find(text.data + at))
      return (at += Span::first(found)) < stop;
  return false;
}

FN bool at_start(Text text, int at) { return at == 0; }
FN bool at_end(Text text, int at) { return at == text.size; }
FN bool at_line_start(Text text, int at) { return at == 0 || text.data[at - 1] == '\n'; }
FN bool at_line_end(Text text, int at) { return at == text.size || text.data[at] == '\n'; }
FN bool at_last_line_end(Text text, int at) { return at >= text.size - 1 && at_line_end(text, at); }

template <class Word>
FN bool at_boundary(Text text, int at) {
  int earlier = at > 0 ? offset_before(text, at) : text.size;
  return take<Word>(text, earlier) != take<Word>(text, at);
}

template <class Word>
FN bool off_boundary(Text text, int at) {
  return !at_boundary<Word>(text, at);
}

// Returns a code point in lower case. The table has each character that has such a form, in order,
// and that form.
BULKY u32 lower_point(u32 point, const u8* table, int count) {
  if (point < 0x80) return point - 'A' < 26 ? point + 32 : point;
  return look_up(point, (const u32*)table, count, point);
}

// Matches a backreference: consumes the text that a group has matched.
template <Case Rule>
FN bool take_again(Text text, int& at, Text group, const u8* table, int count) {
  if (Rule == SAME_CASE) {
    if (!starts_with(text.from(at), group)) return false;
    at += group.size;
    return true;
  }
  for (int i = 0; i < group.size;) {
    if (at >= text.size) return false;
    Text a = character_at(group, i), b = character_at(text, at);
    if (lower_point(code_point(a), table, count) != lower_point(code_point(b), table, count))
      return false;
    i += a.size, at += b.size;
  }
  return true;
}

}  // namespace gpmr
