// split, rsplit and splitlines. A loop or an unpacking takes the pieces one by one; other uses
// build the list.
#pragma once
#include "str/text.h"

namespace gpmr {

template <bool Unicode, bool Back>
struct WordSplitter {
  Text rest;
  i64 cuts;  // still allowed, or negative for any number

  FN bool next(Text& out) {
    if (Back || cuts == 0) return next_from_stripped(out);
    for (; rest.size > 0; rest = strip<Unicode, true, false>(rest)) {  // most gaps are one space
      Text space = find_space<Unicode>(rest);
      out = before(rest, space);
      rest = after(rest, space);
      if (out.size == 0) continue;
      cuts -= cuts > 0;
      return true;
    }
    return false;
  }

  FN bool next_from_stripped(Text& out) {
    out = rest = strip<Unicode, !Back, Back>(rest);
    if (rest.size == 0) return false;
    if (cuts == 0) {
      rest.size = 0;
    } else {
      rest = strip_while<false, true>(
          rest, [](Text text, int offset) { return !space_at<Unicode>(text.data + offset); });
      out = out.from(rest.size);
      cuts -= cuts > 0;
    }
    return true;
  }
};

// split() with no arguments, whose words can also be found 64 bytes at a time.
template <bool Unicode>
struct AllWords : WordSplitter<Unicode, false> {};

// Visits the offset of each 64 bytes of a text, with a bit for each byte at which a word starts,
// and one for each that follows a word.
template <bool Unicode, class Visit>
FN void each_word_edge(Text text, Visit visit) {
  u64 owed = 0, follows_space = 1;  // owed: the bytes of a wide space that reach into the next 64
  for (int offset = 0; offset <= text.size; offset += 64) {
    int count = text.size - offset < 64 ? text.size - offset : 64;
    u64 past = count < 64 ? ~0ULL << count : 0, spaces = owed | past, leads = 0;
    for (int i = 0; i < count; i += Span::SIZE) {
      Span span(text.data + offset + i);
      spaces |= Span::as_bits(span.within('\t', '\r') | span.within(Unicode ? 0x1C : ' ', ' '))
                << i;
      if (Unicode && !text.narrow)
        leads |= Span::as_bits(span.equal(0xC2) | span.equal(0xE3, 3)) << i;
    }
    for (owed = 0, leads &= ~past; leads; leads &= leads - 1) {
      int at = trailing_zeros(leads);
      u64 bytes = (1 << space_at<Unicode>(text.data + offset + at)) - 1;
      spaces |= bytes << at, owed |= bytes >> 1 >> (63 - at);
    }
    u64 edges = spaces ^ (spaces << 1 | follows_space);
    visit(offset, edges & ~spaces, edges & spaces);
    follows_space = spaces >> 63;
  }
}

template <bool Back>
struct FieldSplitter {
  Text rest;  // its size is negative after the last piece
  i64 cuts;
  Text separator;

  FN bool next(Text& out) {
    if (rest.size < 0) return false;
    int offset = cuts == 0 ? -1 : Back ? search_back(rest, separator) : search(rest, separator);
    cuts -= cuts > 0;
    if (offset < 0) {
      out = rest;
      rest.size = -1;
      return true;
    }
    Text left = rest.part(0, offset), right = rest.from(offset + separator.size);
    out = Back ? right : left;
    rest = Back ? left : right;
    return true;
  }
};

template <bool Unicode>
struct LineSplitter {
  Text rest;
  bool keeps_ends;

  // Returns the size of the line break at `offset`, or 0.
  FN int break_at(int offset) const {
    const u8* at = rest.data + offset;
    if (at[0] == '\r') return 1 + (offset + 1 < rest.size && at[1] == '\n');
    if (at[0] < ' ') return (Unicode ? 0x70001C00 : 0x400) >> at[0] & 1;
    if (Unicode && at[0] == 0xC2 && at[1] == 0x85) return 2;
    return Unicode && at[0] == 0xE2 && at[1] == 0x80 && (at[2] | 1) == 0xA9 ? 3 : 0;
  }

  // Returns the first offset from `offset` on at which a line break may start, or else the size.
  FN int candidate_from(int offset) const {
    for (; offset < rest.size; offset += Span::SIZE) {
      Span span(rest.data + offset);
      u64 found = span.within('\n', 0x1E);
      if (Unicode && !rest.narrow) found |= span.equal(0xE2, 0x20);  // or 0xC2
      if (found) return (offset += Span::first(found)) < rest.size ? offset : rest.size;
    }
    return rest.size;
  }

  FN bool next(Text& out) {
    if (rest.size == 0) return false;
    int offset = candidate_from(0), size = 0;
    while (offset < rest.size && (size = break_at(offset)) == 0)
      offset = candidate_from(offset + 1);
    out = rest.part(0, offset + keeps_ends * size);
    rest = rest.from(offset + size);
    return true;
  }
};

template <class Splitter, class Visit>
FN void each_piece(Splitter splitter, Visit&& visit) {
  for (Text piece; together(splitter.next(piece));) visit(piece);
}

template <bool Unicode, class Visit>
FN void each_piece(AllWords<Unicode> words, Visit&& visit) {
  int start = -1;  // of a word that has not ended yet
  each_word_edge<Unicode>(words.rest, [&](int offset, u64 starts, u64 ends) {
    for (; ends; ends &= ends - 1, start = -1) {
      if (start < 0) start = offset + trailing_zeros(starts), starts &= starts - 1;
      visit(words.rest.part(start, offset + trailing_zeros(ends)));
    }
    if (starts) start = offset + trailing_zeros(starts);
  });
}

template <class Splitter>
FN i64 count_pieces(Splitter splitter) {
  i64 count = 0;
  each_piece(splitter, [&](Text) { ++count; });
  return count;
}

template <bool Unicode>
FN i64 count_pieces(AllWords<Unicode> words) {
  i64 count = 0;
  each_word_edge<Unicode>(words.rest, [&](int, u64 starts, u64) { count += popcount(starts); });
  return count;
}

// Builds the list of pieces in the free scratch space, and splits again only if it did not fit.
template <bool Back, class Splitter>
FN bool list_pieces(ThreadState& thread, Splitter whole, Sequence& out) {
  const u8* heap = whole.rest.data;
  for (;;) {
    u64* pieces = (u64*)thread.top();
    i64 count = 0, room = thread.free_space() / 8;
    each_piece(whole, [&](Text piece) {
      if (count++ < room) pieces[count - 1] = pack_text(piece, heap);
    });
    if (count <= room) {
      thread.keep(8 * count);
      out = {(u64)pieces, 8, count, heap};
      if (Back) out = slice(out, LARGEST, SMALLEST, -1);
      return true;
    }
    if (!thread.reserve(8 * count)) return false;
  }
}

}  // namespace gpmr
