// Finds the newlines within the quoted cells of delimited text. io/csv/quotes.py does the
// same in Python.
#pragma once
#include "formats/escapes.h"
#include "formats/line_break.h"
#include "runtime/bytes.h"
#include "runtime/parallel.h"

namespace gpmr {

struct QuoteScan {
  const u8* data;  // whole lines
  i64 size, longest_cell;
  u8 delimiter, quote, escape;
  u8 comment[2];  // a comment starts with these, of which zeros are left out
  u32* breaks;
  i64 capacity;  // past it, breaks are only counted
  i64 count, end, unclosed;

  FN bool is_delimiter(u8 byte) const {
    return byte == delimiter || (delimiter == ' ' && byte == '\t');
  }

  FN bool is_comment(i64 at) const {
    if (!comment[0] || at == size || data[at] != comment[0]) return false;
    return !comment[1] || data[at + 1] == comment[1];
  }

  FN bool starts_cell(i64 at) const {
    while (delimiter != ' ' && at > 0 && data[at - 1] == ' ') --at;
    return at == 0 || data[at - 1] == '\n' || is_delimiter(data[at - 1]);
  }

  FN bool ends_cell(i64 at) const {
    do ++at;
    while (delimiter != ' ' && data[at] == ' ');
    if (is_delimiter(data[at])) return true;
    while (data[at] == '\r') ++at;
    return data[at] == '\n';
  }

  // Returns a bit for each quote and newline among the next 64 bytes. The text has no padding.
  FN u64 marks_at(i64 block) const {
    u64 marks = 0;
    if (size - block < 64) {
      for (int i = 0; i < size - block; ++i)
        marks |= (u64)(data[block + i] == quote || data[block + i] == '\n') << i;
      return marks;
    }
#pragma GCC unroll 8
    for (int i = 0; i < 64; i += Span::SIZE) {
      Span span(data + block + i);
      marks |= Span::as_bits(span.equal(quote) | span.equal('\n')) << i;
    }
    return marks;
  }

  FN void run() {
    i64 opening = -1, doubled = -1, found = 0, before_cell = 0;
    bool in_comment = is_comment(0);
    count = end = 0, unclosed = -1;
    for (i64 block = 0; block < size; block += 64)
      for (u64 marks = marks_at(block); marks; marks &= marks - 1) {
        i64 at = block + trailing_zeros(marks);
        if (opening < 0) {
          if (data[at] == '\n') {
            end = at + 1, count = found, in_comment = is_comment(end);
          } else if (!in_comment && starts_cell(at)) {
            opening = at, before_cell = found;
          }
        } else if (data[at] == '\n') {
          if (found++ < capacity) breaks[found - 1] = at;
        } else if (at == doubled || is_escaped(data + at, escape)) {
          continue;
        } else if (data[at + 1] == quote) {
          doubled = at + 1;
        } else {
          if (found > before_cell && (at - opening - 1 > longest_cell || !ends_cell(at))) {
            unclosed = opening;
            return;
          }
          opening = -1;
        }
      }
    if (opening >= 0 && size - opening - 1 > longest_cell) unclosed = opening;
  }
};

// Checks that text which went straight from its file to a device has one row on each line, and sets
// `needs_host` if not. Each item is a segment, whose lines are scanned as if the first started a
// row. If every line then ends a row, that assumption holds for all.
struct CheckRows {
  static constexpr int SEGMENT = 1024;    // as in io/csv/chunks.py
  static constexpr int REACH = 64 << 10;  // a longer line with quotes is left to the host

  const u8* data;  // whole lines
  i64 size;
  u64 delimiter, quote, escape, comment[2];
  u64 must_be_ascii;
  u64* needs_host;

  FN void operator()(GridStride items) const {
    for (i64 segment : items) {
      i64 start = segment * SEGMENT, stop = size - start < SEGMENT ? size : start + SEGMENT;
      u64 quotes = 0, odd = 0;
      for (i64 at = start; at < stop; at += 8) {
        u64 word = *(const u64*)(data + at) & low_bytes(stop - at);
        quotes |= mask_equal(word, quote);
        odd |= must_be_ascii ? word & HIGH_BITS : mask_equal(word, LINE_BREAK);
      }
      if (odd || (quote && quotes && !are_rows(start, stop))) *needs_host = 1;
    }
  }

  // Returns whether each line that overlaps these bytes is a whole row.
  FN bool are_rows(i64 start, i64 stop) const {
    for (i64 limit = start - REACH; start > 0 && data[start - 1] != '\n';)
      if (--start < limit) return false;
    for (i64 limit = stop + REACH; stop < size && data[stop - 1] != '\n';)
      if (++stop > limit) return false;
    QuoteScan scan{data + start, stop - start, size, (u8)delimiter, (u8)quote, (u8)escape};
    scan.comment[0] = comment[0], scan.comment[1] = comment[1];
    scan.run();
    return scan.count == 0 && scan.end == scan.size;
  }
};
KERNEL(CheckRows)

}  // namespace gpmr
