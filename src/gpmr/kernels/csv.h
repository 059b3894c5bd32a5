// The cells of a row of delimited text. What is irregular is left to io/delimited/rows.py, which
// gives the same value for everything that is accepted here.
#pragma once
#include "text.h"

namespace gpmr {

constexpr u8 LINE_BREAK = 0xFF;  // BREAK in model/delimited.py

// Walks a row by the bits of its delimiters, 64 bytes at a time. The row's end counts as one more,
// and every cell past it is empty. A Quote of zero is none.
template <u8 Delimiter, u8 Quote>
struct Cells {
  static constexpr bool SPACED = Delimiter == ' ';

  Text line;
  int window;   // where the 64 bytes start
  u64 ends;     // the delimiters in them that are not yet passed
  int end;      // of the last cell that was passed
  int quoted;   // the end of the last quoted cell that was seen
  bool broken;  // by a quote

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

  static FN Text unquote(Text trimmed) {
    return is_quoted(trimmed) ? trimmed.part(1, trimmed.size - 1) : trimmed;
  }

  // Of the first byte that is neither white space nor a delimiter. A blank row has none.
  static FN int first_offset(Text whole) {
    int first = 0;
    while (first < whole.size && (whole.data[first] <= ' ' || whole.data[first] == Delimiter))
      ++first;
    return first;
  }

  // For a row that is not blank. False if it lacks its spare delimiters.
  FN bool open(Text whole, int spare, bool fill) {
    line = whole;
    while (line.size > 0 && line.data[line.size - 1] == '\r') --line.size;
    if (SPACED) line = trim(line);
    for (; spare > 0; --spare, --line.size) {
      while (!fill && line.data[line.size - 1] == ' ') --line.size;
      if (line.data[line.size - 1] != Delimiter) return false;
    }
    window = quoted = 0, end = -1, broken = false;
    scan();
    return true;
  }

  FN void skip(int count) {
    for (; ones(ends) < count; window += 64, scan()) count -= ones(ends);
    for (; count > 1; --count) ends &= ends - 1;
    end = window + trailing_zeros(ends);
    ends &= ends - 1;
  }

  FN Text take() {
    int start = end + 1;
    skip(1);
    return start > line.size ? line.part(0, 0) : line.part(start, end);
  }

  // Whether the last cell that was passed is the row's last, or with `fill` lies beyond it.
  FN bool close(bool fill) const { return !broken && (fill ? end >= line.size : end == line.size); }

  FN void scan() {
    int left = line.size - window;
    u64 quotes = ends = 0;
    if (left < 0) {
      ends = ~0ULL;
      return;
    }
    for (int i = 0; i < 64 && i < left; i += Span::SIZE) {
      Span span(line.data + window + i);
      ends |= Span::as_bits(span.equal(Delimiter) | (SPACED ? span.equal('\t') : 0)) << i;
      if (Quote) quotes |= Span::as_bits(span.equal(Quote)) << i;
    }
    if (SPACED) ends &= ~(ends << 1 | (window > 0 && is_padding(line.data[window - 1])));
    if (left < 64) {
      u64 last = 1ULL << left;
      ends = (ends & (last - 1)) | last, quotes &= last - 1;
    }
    if (quotes || quoted > window) hide_quoted(quotes);
  }

  // The bits of this window from `offset` on.
  FN u64 from(int offset) const {
    return offset <= window ? ~0ULL : offset - window < 64 ? ~0ULL << (offset - window) : 0;
  }

  // A quote opens a cell only at its start. Elsewhere it is text, as in 5" nail.
  BULKY void hide_quoted(u64 quotes) {
    ends &= from(quoted);
    for (quotes &= from(quoted); quotes; quotes &= from(quoted)) {
      int opening = window + trailing_zeros(quotes), before = opening;
      quotes &= quotes - 1;
      while (!SPACED && before > 0 && line.data[before - 1] == ' ') --before;
      if (before > 0 && !is_delimiter(line.data[before - 1])) continue;
      quoted = after_closing(quotes ? window + trailing_zeros(quotes) : opening + 1);
      ends &= ~from(opening) | from(quoted);
    }
  }

  FN int after_closing(int at) {
    for (;; at += 2) {
      while (at < line.size && line.data[at] != Quote) {
        u64 found = Span(line.data + at).equal(Quote);
        at += found ? Span::first(found) : Span::SIZE;
      }
      if (at + 1 >= line.size || line.data[at + 1] != Quote) break;
    }
    int next = at + 1;
    while (!SPACED && next < line.size && line.data[next] == ' ') ++next;
    broken |= next > line.size || (next < line.size && !is_delimiter(line.data[next]));
    return at < line.size ? at + 1 : line.size;
  }

  // What a quoted cell stands for. False if there is no room for it.
  static BULKY bool unescape(Run& run, Text inside, Text& out) {
    u64 escapes = 0;
    for (int i = 0; i < inside.size; i += 8)
      escapes |= mask_equal(word_at(inside, i), Quote) | mask_equal(word_at(inside, i), LINE_BREAK);
    out = inside;
    if (!escapes) return true;
    if (!run.reserve(inside.size)) return false;
    u8* bytes = run.top();
    int size = 0;
    for (int i = 0; i < inside.size; i += 1 + (inside.data[i] == Quote))
      bytes[size++] = inside.data[i] == LINE_BREAK ? '\n' : inside.data[i];
    run.keep(size);
    out = {bytes, size, inside.narrow};
    return true;
  }
};

// Without the apostrophe that keeps a spreadsheet from running it.
FN Text unguard(Text text) {
  int at = 0;
  while (at < text.size && text.data[at] == '\'') ++at;
  u8 next = at > 0 && at < text.size ? text.data[at] : 0;
  return text.from(next == '=' || next == '+' || next == '-' || next == '@' || next == '\t' ||
                   next == '\r');
}

}  // namespace gpmr
