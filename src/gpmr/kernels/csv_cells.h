// The values of cells. What is refused here is left to io/delimited/cells.py.
#pragma once
#include "calendar.h"
#include "parse.h"

namespace gpmr {

// Whether a number would lose something that may matter, as 007 and +4712345678 would.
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

// A number with other marks, written again as Python writes it.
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

// The number that `count` digits at `offset` spell, if they follow `mark`, or else a negative one.
FN int field_at(Text cell, u8 mark, int offset, int count) {
  int value = 0;
  if (mark && cell.data[offset - 1] != mark) return -1;
  for (int i = offset; i < offset + count; ++i) {
    if (!is_digit(cell.data[i])) return -1;
    value = 10 * value + (cell.data[i] - '0');
  }
  return value;
}

FN bool cell_date(Text cell, bool, i64& out) {
  return cell.size == 10 && make_date(field_at(cell, 0, 0, 4), field_at(cell, '-', 5, 2),
                                      field_at(cell, '-', 8, 2), out);
}

FN bool cell_datetime(Text cell, bool, i64& out) {
  int size = cell.size, hour = 0, minute = 0, second = 0, micro = 0;
  if (size != 10 && size != 16 && size != 19 && (size < 21 || size > 26)) return false;
  if (size > 10) {
    hour = field_at(cell, cell.data[10] == 'T' ? 'T' : ' ', 11, 2);
    minute = field_at(cell, ':', 14, 2);
  }
  if (size > 16) second = field_at(cell, ':', 17, 2);
  if (size > 19) micro = field_at(cell, '.', 20, size - 20);
  for (int i = size; micro > 0 && i < 26; ++i) micro *= 10;
  i64 days, time;
  if (!cell_date(cell.part(0, 10), false, days) || !make_time(hour, minute, second, micro, time))
    return false;
  out = days * DAY + time;
  return true;
}

FN bool cell_aware(Text cell, bool, Aware& out) {
  if (cell.size < 17) return false;
  int zone = cell.size - 1;
  i64 local, offset = 0;
  if (cell.data[zone] != 'Z') {
    zone = cell.size - 6;
    u8 sign = cell.data[zone] == '-' ? '-' : '+';
    if (!make_time(field_at(cell, sign, zone + 1, 2), field_at(cell, ':', zone + 4, 2), 0, 0,
                   offset))
      return false;
    if (sign == '-') offset = -offset;
  }
  if (zone < 16 || !cell_datetime(cell.part(0, zone), false, local)) return false;
  out = {local - offset, offset};
  return true;
}

}  // namespace gpmr
