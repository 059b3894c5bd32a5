// int(text) and float(text). Underscores and digits outside ASCII are left to CPython.
#pragma once
#include "decimal_data.h"
#include "str/text.h"

namespace gpmr {

constexpr int LARGEST_DECIMAL_EXPONENT = sizeof(WIDE_POWERS_OF_TEN) / 32 - 1;  // less its padding

FN bool is_digit(u8 byte) { return (u8)(byte - '0') < 10; }

// Drops white space and the sign. Returns false if nothing is left.
FN bool take_sign(Text& text, bool& negative) {
  text = strip<false, true, true>(encode(text));
  if (text.size == 0) return false;
  negative = text.data[0] == '-';
  text = text.from(negative | (text.data[0] == '+'));
  return text.size > 0;
}

FN bool parse_int(Text text, i64 base, i64& out) {
  bool negative;
  if (base < 2 || base > 36 || !take_sign(text, negative) || text.size > 64) return false;
  i64 value = 0;  // kept negative, which has room for SMALLEST
  for (int i = 0; i < text.size; ++i) {
    u8 byte = text.data[i], letter = (byte | 32) - 'a';
    int digit = is_digit(byte) ? byte - '0' : letter < 26 ? letter + 10 : 36;
    if (digit >= base || !multiply(value, base, value) || !subtract(value, digit, value))
      return false;
  }
  out = value;
  return negative || subtract(0, value, out);
}

// Returns the bits of digits * 10^exponent, from a product with the power's top 128 bits (the
// method of Eisel and Lemire). Returns zero if the bits left out could change the rounding, or the
// result is out of range.
BULKY u64 nearest_double(u64 digits, int exponent) {
  if (exponent == 0) return bits_of((double)digits);
  if (exponent < -LARGEST_DECIMAL_EXPONENT || exponent > LARGEST_DECIMAL_EXPONENT) return 0;
  const u64* ten = (const u64*)WIDE_POWERS_OF_TEN + 2 * (exponent + LARGEST_DECIMAL_EXPONENT);
  int zeros = leading_zeros(digits);
  digits <<= zeros;
  u64 carried = high_product(digits, ten[0]), low = digits * ten[1] + carried;
  u64 high = high_product(digits, ten[1]) + (low < carried);
  int dropped = 10 + (high >> 63);
  u64 half = 1ULL << (dropped - 1), rest = high & (2 * half - 1);
  if ((rest == half && low == 0) || (rest == half - 1 && low >= ~1ULL)) return 0;
  int biased = (exponent * 217706 >> 16) + dropped - zeros + 1076;  // 217706 / 2^16 is log2(10)
  if (biased < 1 || biased > 2045) return 0;
  return ((u64)(biased - 1) << 52) + (high >> dropped) + (rest >= half);
}

// Parses any unsigned float literal, or returns -1 to leave it to CPython.
FN double parse_unsigned(Text text) {
  u64 name = word_at(text, 0) | 0x20 * EACH_BYTE;
  if (text.size == 3 && (u32)name == 0x206e616e) return from_bits(0x7ff8ULL << 48);  // nan
  if ((text.size == 3 && (u32)name == 0x20666e69) || (text.size == 8 && name == 0x7974696e69666e69))
    return from_bits(0x7ffULL << 52);  // inf, infinity
  u64 digits = 0;
  int i = 0, exponent = 0;
  bool point = false, inexact = false;
  for (; i < text.size; ++i) {
    u8 byte = text.data[i];
    if (byte == '.' && !point) {
      point = true;
    } else if (!is_digit(byte)) {
      break;
    } else if (digits < 1000000000000000000ULL) {
      digits = 10 * digits + (byte - '0');
      exponent -= point;
    } else {
      inexact |= byte != '0';
      exponent += !point;
    }
  }
  if (i == point) return -1;
  if (i < text.size) {
    if ((text.data[i++] | 32) != 'e' || i == text.size) return -1;
    bool negative = text.data[i] == '-';
    i += negative || text.data[i] == '+';
    if (i == text.size || text.size - i > 6) return -1;
    int written = 0;
    for (; i < text.size; ++i) {
      if (!is_digit(text.data[i])) return -1;
      written = 10 * written + (text.data[i] - '0');
    }
    exponent += negative ? -written : written;
  }
  if (digits == 0) return 0;
  if (digits <= EXACT_INTEGERS && exponent >= -22 && exponent <= 22)
    return exponent < 0 ? digits / POWERS_OF_TEN[-exponent] : digits * POWERS_OF_TEN[exponent];
  u64 bits = nearest_double(digits, exponent);
  if (bits == 0 || (inexact && bits != nearest_double(digits + 1, exponent))) return -1;
  return from_bits(bits);
}

// Returns the bits of any float literal, or all ones to leave it to CPython.
COLD u64 parse_any_float(Text text) {
  bool negative;
  double size = take_sign(text, negative) ? parse_unsigned(text) : -1;
  return size < 0 ? ~0ULL : bits_of(size) | (u64)negative << 63;
}

// Parses up to eight bytes of minus, digits and point, without a loop whose length a CPU must
// predict. Both the digits and the power of ten are exact doubles, so one division rounds
// correctly.
FN bool parse_short_float(Text text, double& out) {
  if ((u32)text.size - 1 >= 8) return false;
  u64 word = load8(text.data) ^ '0' * EACH_BYTE;
  u64 negative = (u8)word == ('-' ^ '0');
  word = (word - negative * ('-' ^ '0')) << 8 * (8 - text.size);
  u64 others = mask_below(word, 10) ^ HIGH_BITS;
  int decimals = 0;
  if (others) {
    int point = trailing_zeros(others) - 7;
    if ((others & (others - 1)) || (u8)(word >> point) != ('.' ^ '0')) return false;
    decimals = 7 - point / 8;
    word = (word & ((others >> 7) - 1)) << 8 | (word & -(others << 1));
  }
  word = word * (1 + (10 << 8)) >> 8 & 0x00ff00ff00ff00ffULL;
  word = word * (1 + (100 << 16)) >> 16 & 0x0000ffff0000ffffULL;
  int digits = word * (1 + (10000ULL << 32)) >> 32;
  out = from_bits(bits_of(digits / POWERS_OF_TEN[decimals]) | negative << 63);
  return text.size > (int)negative + (others != 0);
}

FN bool parse_float(Text text, double& out) {
  if (parse_short_float(text, out)) return true;
  u64 bits = parse_any_float(text);
  out = from_bits(bits);
  return bits != ~0ULL;
}

// Returns whether the text has a character that no number has, or nothing that could be a digit.
// This is for text with underscores or characters outside ASCII, whose full rules are left to
// CPython. `letters` has a bit for each letter that may occur.
FN bool has_no_number(Text text, u32 letters, bool has_point) {
  bool has_digit = false;
  Text character;
  for (Characters characters{text}; characters.next(character);) {
    u8 lead = character.data[0], letter = (lead | 32) - 'a';
    if (lead >= 0x80 && text.narrow) return true;
    if (space_at<true>(character.data) || lead == '_' || lead == '+' || lead == '-') continue;
    if (lead == '.' && has_point) continue;
    // There are no digits among the letters of Europe, the symbols or the Chinese characters.
    bool may_be_digit = lead >= 0xD9 && (lead < 0xE2 || lead > 0xE9);
    if (!is_digit(lead) && !may_be_digit && !(letter < 26 && letters >> letter & 1)) return true;
    has_digit = true;
  }
  return !has_digit;
}

FN bool is_plain(Text text) {
  for (int i = 0; i < text.size; ++i)
    if (text.data[i] == '_' || text.data[i] >= 0x80 || (u8)(text.data[i] - 0x1C) < 4) return false;
  return true;
}

FN int digits_at(Text text, int offset) {
  int end = offset;
  while (end < text.size && is_digit(text.data[end])) ++end;
  return end - offset;
}

// Returns whether int() is certain to raise ValueError.
COLD bool never_int(Text text, i64 base) {
  if (base < 0 || base == 1 || base > 36) return true;
  constexpr u32 PREFIXES = 1 << ('b' - 'a') | 1 << ('o' - 'a') | 1 << ('x' - 'a');
  u32 letters = base == 0 ? 63 : base > 10 ? (1 << (base - 10)) - 1 : 0;
  if (has_no_number(text, base == 10 ? 0 : letters | PREFIXES, false)) return true;
  if (base != 10 || !is_plain(text)) return false;
  bool negative;
  return !take_sign(text, negative) || digits_at(text, 0) < text.size;
}

// Returns whether float() is certain to raise ValueError.
COLD bool never_float(Text text) {
  constexpr u32 LETTERS = 0x1082131;  // those of e, nan and infinity
  if (!is_plain(text)) return has_no_number(text, LETTERS, true);
  bool negative;
  if (parse_any_float(text) != ~0ULL) return false;
  if (!take_sign(text, negative)) return true;
  int digits = digits_at(text, 0), at = digits;
  if (at < text.size && text.data[at] == '.') at = 1 + (digits += digits_at(text, at + 1));
  if (digits == 0 || at == text.size) return digits == 0;
  if ((text.data[at++] | 32) != 'e') return true;
  at += at < text.size && (text.data[at] == '+' || text.data[at] == '-');
  return at == text.size || at + digits_at(text, at) < text.size;
}

}  // namespace gpmr
