// Parses the values of cells. A cell that is refused here is left to io/csv/cells.py.
#pragma once
#include "datetime/date_parse.h"
#include "str/parse.h"

namespace gpmr {

// Returns whether a cell would lose something as a number, as 007 and +4712345678 would.
FN bool is_code(Text cell) {
  int sign = cell.data[0] == '-' || cell.data[0] == '+';
  return (cell.data[0] == '+' && cell.size > 7 && search_back(cell, (u8)'.') < 0) ||
         (cell.data[sign] == '0' && cell.size > sign + 1 && is_digit(cell.data[sign + 1]));
}

FN bool cell_int(Text cell, bool declared, i64& out) {
  if (cell.size == 0 || (!declared && is_code(cell))) return false;
  bool negative = cell.data[0] == '-';
  cell = cell.from(negative | (cell.data[0] == '+'));
  if ((u32)cell.size - 1 >= 19) return false;
  int first = (cell.size - 1) % 8 + 1;
  u64 value = 0, word = (load8(cell.data) ^ '0' * EACH_BYTE) << 8 * (8 - first);
  for (int i = first;; word = load8(cell.data + i) ^ '0' * EACH_BYTE, i += 8) {
    if (mask_below(word, 10) != HIGH_BITS) return false;
    word = word * (1 + (10 << 8)) >> 8 & 0x00ff00ff00ff00ffULL;
    word = word * (1 + (100 << 16)) >> 16 & 0x0000ffff0000ffffULL;
    value = value * 100000000 + (word * (1 + (10000ULL << 32)) >> 32);
    if (i == cell.size) break;
  }
  out = negative ? -value : value;
  return value <= LARGEST;
}

FN bool cell_float(Text cell, bool declared, double& out) {
  if (cell.size == 0 || cell.data[0] <= ' ' || cell.data[cell.size - 1] <= ' ') return false;
  if (!parse_float(cell, out)) return false;
  if (declared) return true;
  bool may_be_rounded = fabs(out) >= 0x1p53 && cell.size > 15 && search_back(cell, (u8)'.') < 0;
  return !may_be_rounded && !is_code(cell);
}

FN bool cell_bool(Text cell, bool declared, bool& out) {
  u64 word = word_at(cell, 0), lower = word | (0x20 * EACH_BYTE & low_bytes(cell.size));
  out = lower == 0x65757274 || word == '1';  // true
  return lower == 0x65757274 || lower == 0x65736c6166 ||
         (declared && cell.size == 1 && (word | 1) == '1');
}

// A buffer for a number with other decimal or thousands marks, rewritten as Python writes it.
struct Respelled {
  static constexpr int LONGEST = 40;
  u64 words[LONGEST / 8 + 2];

  COLD bool write(Respelled& into, Text cell, u8 decimal, Text thousands, Text& out) {
    if (cell.size > LONGEST) return false;
    u8* bytes = (u8*)into.words;
    int size = 0, i = 0, digits = 0;
    bool grouped = false;
    if (cell.size > 0 && (cell.data[0] == '-' || cell.data[0] == '+'))
      bytes[size++] = cell.data[i++];
    for (int first = i; i < cell.size;) {
      if (is_digit(cell.data[i])) {
        bytes[size++] = cell.data[i++], ++digits;
      } else if (thousands.size > 0 && starts_with(cell.from(i), thousands)) {
        if (grouped ? digits != 3 : digits < 1 || digits > 3 || cell.data[first] == '0')
          return false;
        i += thousands.size, digits = 0, grouped = true;
      } else {
        break;
      }
    }
    for (; i < cell.size; ++i) {
      if (cell.data[i] == '.' && decimal != '.') return false;
      bytes[size++] = cell.data[i] == decimal ? '.' : cell.data[i];
    }
    out = {bytes, size, true};
    return !grouped || digits == 3;
  }
};

// Reads a date. Of the forms that fromisoformat takes, a cell may have only those with dashes and
// colons.
FN bool read_date(DateReader& r) {
  return r.digits(4, r.year) && r.take('-') && r.digits(2, r.month) && r.take('-') &&
         r.digits(2, r.day);
}

FN bool read_time(DateReader& r) {
  if (!r.take('T') && !r.take(' ')) return false;
  if (!r.digits(2, r.hour) || !r.take(':') || !r.digits(2, r.minute)) return false;
  return !r.take(':') || (r.digits(2, r.second) && (!r.take('.') || r.fraction()));
}

FN bool cell_date(Text cell, bool, i64& out) {
  DateReader r{cell};
  return cell.size == 10 && read_date(r) && make_date(r.year, r.month, r.day, out);
}

FN bool cell_datetime(Text cell, bool, i64& out) {
  DateReader r{cell};
  if (!read_date(r) || (r.rest.size > 0 && !read_time(r)) || r.rest.size > 0) return false;
  Moment moment = r.finish();
  out = moment.local;
  return moment.verdict == VALID;
}

FN bool cell_aware(Text cell, bool, Aware& out) {
  DateReader r{cell};
  if (!read_date(r) || !read_time(r) || !r.zone(false) || r.rest.size > 0) return false;
  Moment moment = r.finish();
  out = {moment.local - moment.offset, moment.offset};
  return moment.verdict == VALID;
}

}  // namespace gpmr
