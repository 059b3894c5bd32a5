// csv.reader, of a line or of the text of an io.StringIO.
#pragma once
#include "str/builder.h"
#include "text/scanning.h"

namespace gpmr {

// As compiler/lib/text/csv.py packs it. A character that the dialect lacks is one that no UTF-8
// has.
struct CsvDialect {
  u8 delimiter, quote, escape;
  bool doubles_quotes, skips_spaces, is_strict;
  i64 longest_field;
};

// A cursor over the rows of a text and their fields. Whatever makes CPython raise csv.Error, and an
// escape at the end of a line, sets `is_unsure`.
struct CsvCursor {
  Text text;
  CsvDialect dialect;
  int at;
  bool is_in_row, is_in_quotes, is_unsure;

  FN bool sees(u8 byte) const { return at < text.size && text.data[at] == byte; }
  FN bool sees_line_end() const { return at == text.size || sees('\r') || sees('\n'); }
  FN bool take(u8 byte) { return sees(byte) && ++at; }

  // Passes the end of a row, if that is next.
  FN bool take_line_end() {
    bool has_return = take('\r');
    if (take('\n') || at == text.size) return true;
    is_unsure |= has_return;
    return has_return;
  }

  FN void start_row() { is_in_row = !take_line_end(); }

  // Moves to the end of a field whose opening quote has been passed, and returns where its content
  // stops. `drop` is called with the offset of each quote or escape before that.
  template <class Drop>
  FN int pass_field(Drop drop) {
    for (;; ++at) {
      at = is_in_quotes ? find_any(text, at, dialect.quote, dialect.escape)
                        : find_any(text, at, dialect.delimiter, dialect.escape, '\r', '\n');
      if (take(dialect.escape)) {
        if (sees_line_end()) return is_unsure = true, at;
        drop(at - 1);
      } else if (is_in_quotes && take(dialect.quote)) {
        is_in_quotes = dialect.doubles_quotes && sees(dialect.quote);
        if (sees(dialect.delimiter) || sees_line_end()) return at - 1;
        is_unsure |= dialect.doubles_quotes && dialect.is_strict && !is_in_quotes;
        drop(at - 1);
        at -= !dialect.doubles_quotes;  // where they are doubled, the next byte is taken as it is
      } else {
        return at;
      }
    }
  }

  // Reads the next field of the row. Returns false if scratch space runs out.
  BULKY bool read_field(ThreadState& thread, Text& out) {
    while (dialect.skips_spaces && take(' ')) continue;
    is_in_quotes = take(dialect.quote);
    CsvCursor again = *this;
    bool is_verbatim = true;
    int start = at, stop = pass_field([&](int) { is_verbatim = false; });
    is_unsure |= stop - start > dialect.longest_field || (is_in_quotes && dialect.is_strict);
    is_in_row = take(dialect.delimiter) || !take_line_end();
    out = text.part(start, stop);
    if (is_verbatim) return true;
    Builder builder{};
    if (!builder.reserve(thread, out.size)) return false;
    again.pass_field(
        [&](int dropped) { builder.put(text.part(start, dropped)), start = dropped + 1; });
    builder.put(text.part(start, stop));
    return builder.finish(thread, out);
  }
};

}  // namespace gpmr
