// join, for pieces that can be visited twice: once to measure them, and once to copy them.
#pragma once
#include "runtime/appender.h"
#include "str/split.h"

namespace gpmr {

// The strings of a list that is the result of a split, or lies in a row.
struct PackedPieces {
  Sequence list;
};

// The strings of a list that a function has built.
struct CellPieces {
  Sequence list;
};

template <class Visit>
FN void each_piece(PackedPieces pieces, Visit&& visit) {
  for (i64 i = 0; i < pieces.list.length; ++i)
    visit(text_at(read<u64>(pieces.list.at(i)), pieces.list.heap));
}

template <class Visit>
FN void each_piece(CellPieces pieces, Visit&& visit) {
  for (i64 i = 0; i < pieces.list.length; ++i) visit(read<Text>(pieces.list.at(i)));
}

// Between separate strings lies padding, which may be written over later.
FN bool are_of_one_text(const CellPieces&) { return false; }

template <class Pieces>
FN bool are_of_one_text(const Pieces&) {
  return true;
}

template <class Pieces>
COLD void write_joined(Text separator, Pieces pieces, u8* out) {
  Appender to(out);
  Text gap = separator.part(0, 0);
  each_piece(pieces, [&](Text piece) { to.put(gap), to.put(piece), gap = separator; });
  to.finish();
}

// Measures the result of a join.
struct JoinedSize {
  Text separator;
  bool is_view;  // so far the pieces have the separator between them, as most n-grams' words do
  bool narrow = true, has_started = false;
  const u8 *first = nullptr, *end = nullptr;
  i64 size = 0;

  FN void operator()(Text piece) {
    if (has_started) {
      is_view = is_view && piece.data == end + separator.size &&
                (separator.size == 1 ? *end == *separator.data : matches_at({end}, 0, separator));
      size += separator.size, narrow &= separator.narrow;
    } else {
      first = piece.data, has_started = true;
    }
    end = piece.data + piece.size, size += piece.size, narrow &= piece.narrow;
  }
};

template <class Pieces>
FN bool join_pieces(ThreadState& thread, Text separator, Pieces pieces, Text& out) {
  JoinedSize all{separator, are_of_one_text(pieces)};
  each_piece(pieces, all);
  out = {all.first, (int)all.size, all.narrow};
  if (all.is_view && all.first) return true;
  if (all.size >= 1 << 29 || !thread.reserve(all.size)) return false;
  out.data = thread.top();
  write_joined(separator, pieces, thread.top());
  thread.keep(all.size);
  return true;
}

}  // namespace gpmr
