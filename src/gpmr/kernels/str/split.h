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

  FN bool next(Text& out) {
    if (rest.size == 0) return false;
    int offset = 0, size = 0;
    while (offset < rest.size && (size = break_at(offset)) == 0) ++offset;
    out = rest.part(0, offset + keeps_ends * size);
    rest = rest.from(offset + size);
    return true;
  }
};

// Builds the list of pieces in the free scratch space, and splits again only if it did not fit.
template <bool Back, class Splitter>
FN bool list_pieces(ThreadState& thread, Splitter whole, Sequence& out) {
  const u8* heap = whole.rest.data;
  for (;;) {
    u64* pieces = (u64*)thread.top();
    i64 count = 0, room = thread.free_space() / 8;
    Text piece;
    for (Splitter splitter = whole; splitter.next(piece); ++count)
      if (count < room) pieces[count] = pack_text(piece, heap);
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
