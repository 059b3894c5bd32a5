// Splits a row of delimited text into cells. An irregular row is left to io/csv/rows.py, which
// gives the same value for everything that is accepted here.
#pragma once
#include "formats/escapes.h"
#include "formats/line_break.h"
#include "str/text.h"

namespace gpmr {

// Walks a row by the bits of its delimiters, 64 bytes at a time. The row's end counts as one more,
// and every cell past it is empty. A Quote or an Escape of zero is none.
template <u8 Delimiter, u8 Quote, u8 Escape>
struct Cells {
  static constexpr bool SPACED = Delimiter == ' ';

  struct Window {
    u64 ends;     // the delimiters among its 64 bytes that are not yet passed
    int quoted;   // the end of the last quoted cell that was seen
    bool broken;  // by a quote
  };

  Text line;
  Window window;
  int start;  // of the window
  int end;    // of the last cell that was passed

  static FN bool is_padding(u8 byte) { return byte == ' ' || (SPACED && byte == '\t'); }
  static FN bool is_delimiter(u8 byte) { return SPACED ? is_padding(byte) : byte == Delimiter; }

  static FN Text trim(Text cell) {
    while (cell.size > 0 && is_padding(cell.data[0])) cell = cell.from(1);
    while (cell.size > 0 && is_padding(cell.data[cell.size - 1])) --cell.size;
    return cell;
  }

  static FN bool is_quoted(Text trimmed) {
    return Quote && trimmed.size > 0 && trimmed.data[0] == Quote;
  }

  static FN Text inside(Text quoted) { return quoted.part(1, quoted.size - 1); }

  // Returns a cell without its padding and quotes. It must not be a text cell, which may need
  // unescaping.
  static FN Text content(Text cell) {
    cell = trim(cell);
    return is_quoted(cell) ? trim(inside(cell)) : cell;
  }

  // Returns the offset of the first byte that is neither white space nor a delimiter, or the size
  // of a blank row.
  static FN int first_offset(Text whole) {
    int first = 0;
    while (first < whole.size && (whole.data[first] <= ' ' || whole.data[first] == Delimiter))
      ++first;
    return first;
  }

  // Starts on a row. Returns false if it lacks its `spare` trailing delimiters.
  FN bool open(Text whole, int spare, bool fill) {
    line = whole;
    while (line.size > 0 && line.data[line.size - 1] == '\r') --line.size;
    if (SPACED) line = trim(line);
    for (; spare > 0; --spare, --line.size) {
      while (!fill && line.size > 0 && line.data[line.size - 1] == ' ') --line.size;
      if (line.size == 0 || line.data[line.size - 1] != Delimiter) return false;
    }
    start = 0, end = -1;
    window = scan(line, 0, {});
    return true;
  }

  // Skips `count` cells.
  FN void skip(int count) {
    while (popcount(window.ends) < count) {
      count -= popcount(window.ends);
      window = scan_on(line, start += 64, window);
    }
    for (; count > 1; --count) window.ends &= window.ends - 1;
    end = start + trailing_zeros(window.ends);
    window.ends &= window.ends - 1;
  }

  // Skips `skipped` cells, and returns the next.
  static FN Text take(Cells& cells, int skipped) {
    if (skipped > 0) cells.skip(skipped);
    int first = cells.end + 1;
    cells.skip(1);
    return first > cells.line.size ? cells.line.part(0, 0) : cells.line.part(first, cells.end);
  }

  // Returns whether the last cell that was passed is the row's last, or with `fill` lies beyond it.
  FN bool close(bool fill) const {
    return !window.broken && (fill ? end >= line.size : end == line.size);
  }

  static FN Window scan(Text line, int start, Window window) {
    int left = line.size - start;
    u64 ends = 0, quotes = 0;
    for (int i = 0; i < 64 && i < left; i += Span::SIZE) {
      Span span(line.data + start + i);
      ends |= Span::as_bits(span.equal(Delimiter) | (SPACED ? span.equal('\t') : 0)) << i;
      if (Quote) quotes |= Span::as_bits(span.equal(Quote)) << i;
    }
    if (SPACED) ends &= ~(ends << 1 | (start > 0 && left > 0 && is_padding(line.data[start - 1])));
    u64 beyond = from(left);
    window.ends = (ends & ~beyond) | (left < 0 ? beyond : beyond & -beyond);
    quotes &= ~beyond;
    return quotes || window.quoted > start ? hide_quoted(line, start, window, quotes) : window;
  }

  COLD Window scan_on(Text line, int start, Window window) { return scan(line, start, window); }

  // Returns a mask of the bits from `offset` on.
  static FN u64 from(int offset) { return offset <= 0 ? ~0ULL : offset < 64 ? ~0ULL << offset : 0; }

  // Clears the delimiters that lie within quoted cells. A quote opens a cell only at its start.
  // Elsewhere it is text, as in 5" nail.
  COLD Window hide_quoted(Text line, int start, Window window, u64 quotes) {
    window.ends &= from(window.quoted - start);
    while (quotes &= from(window.quoted - start)) {
      int opening = start + trailing_zeros(quotes), before = opening;
      quotes &= quotes - 1;
      while (!SPACED && before > 0 && line.data[before - 1] == ' ') --before;
      if (before > 0 && !is_delimiter(line.data[before - 1])) continue;
      int next = quotes ? start + trailing_zeros(quotes) : opening + 1;
      window.quoted = after_closing(line, next, window.broken);
      window.ends &= ~from(opening - start) | from(window.quoted - start);
    }
    return window;
  }

  static FN int after_closing(Text line, int at, bool& broken) {
    for (;; ++at) {
      while (at < line.size && line.data[at] != Quote) {
        u64 found = Span(line.data + at).equal(Quote);
        at += found ? Span::first(found) : Span::SIZE;
      }
      if (at < line.size && is_escaped(line.data + at, Escape)) continue;
      if (at + 1 >= line.size || line.data[at + 1] != Quote) break;
      ++at;
    }
    int next = at + 1;
    while (!SPACED && next < line.size && line.data[next] == ' ') ++next;
    broken |= next > line.size || (next < line.size && !is_delimiter(line.data[next]));
    return at < line.size ? at + 1 : line.size;
  }

  // Sets `text` to the unescaped content, if the cell is quoted. Returns false if scratch space
  // runs out.
  static FN bool unquote(ThreadState& thread, Text trimmed, Text& text) {
    if (!is_quoted(trimmed)) return true;
    text = inside(trimmed);
    u64 escapes = 0;
    for (int i = 0; i < text.size; i += 8) {
      u64 word = word_at(text, i);
      escapes |= mask_equal(word, Quote) | mask_equal(word, LINE_BREAK);
      if (Escape) escapes |= mask_equal(word, Escape);
    }
    if (!escapes) return true;
    if (!thread.reserve(text.size)) return false;
    text = {thread.top(), unescape(text, thread.top()), text.narrow};
    thread.keep(text.size);
    return true;
  }

  COLD int unescape(Text text, u8* into) {
    int size = 0;
    for (int i = 0; i < text.size; ++i) {
      bool escapes = Escape && text.data[i] == Escape &&
                     (text.data[i + 1] == Quote || text.data[i + 1] == Escape);
      i += escapes || text.data[i] == Quote;
      into[size++] = text.data[i] == LINE_BREAK ? '\n' : text.data[i];
    }
    return size;
  }
};

// Unescapes a cell of gpmr's own TSV, and returns its size. Only the escapes for a tab, a newline,
// a return and a backslash are known here: any other gives -1, and is left to io/text/tsv.py.
COLD int unescape_tsv(Text text, u8* into) {
  int size = 0;
  for (int i = 0; i < text.size; ++i) {
    u8 byte = text.data[i];
    if (byte == '\\') {
      u8 next = ++i < text.size ? text.data[i] : 0;
      byte = next == 't' ? '\t' : next == 'n' ? '\n' : next == 'r' ? '\r' : next;
      if (byte == next && next != '\\') return -1;
    }
    into[size++] = byte;
  }
  return size;
}

// Unescapes a TSV cell in `text`, or clears `known` if it has an unknown escape. Returns false if
// scratch space runs out.
FN bool read_tsv(ThreadState& thread, Text& text, bool& known) {
  known = true;
  if (search_back(text, (u8)'\\') < 0) return true;
  if (!thread.reserve(text.size)) return false;
  text = {thread.top(), unescape_tsv(text, thread.top()), text.narrow};
  if ((known = text.size >= 0)) thread.keep(text.size);
  return true;
}

// Returns whether a cell is in `list`, in which each text follows a byte with its size.
COLD bool is_listed(Text cell, Text list) {
  for (int at = 0; at < list.size; at += 1 + list.data[at])
    if (equal(cell, list.part(at + 1, at + 1 + list.data[at]))) return true;
  return false;
}

// Returns whether a cell is empty or one of the markers. `initials` has a bit for each marker's
// first byte, modulo 64.
FN bool is_missing(Text cell, Text markers, u64 initials) {
  return cell.size == 0 || ((initials >> cell.data[0] % 64 & 1) && is_listed(cell, markers));
}

FN bool check_text(Text& text) { return text.narrow || decode(text, text); }

// Calls a function out of line. With a copy for each cell, a wide row would take minutes to build.
template <auto Function, class... Arguments>
COLD auto apart(Arguments&&... arguments) {
  return Function(arguments...);
}

// Returns a cell without the apostrophe that keeps a spreadsheet from running it as a formula.
FN Text unguard(Text text) {
  int at = 0;
  while (at < text.size && text.data[at] == '\'') ++at;
  u8 next = at > 0 && at < text.size ? text.data[at] : 0;
  return text.from(next == '=' || next == '+' || next == '-' || next == '@' || next == '\t' ||
                   next == '\r');
}

}  // namespace gpmr
