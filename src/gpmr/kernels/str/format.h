// format() of ints and strings. A function that takes `thread` returns false when scratch space
// runs out.
#pragma once
#include "str/editing.h"

namespace gpmr {

alignas(8) DATA u8 FILLS[24] = " 0";

// A parsed format spec. What the spec leaves out is zero, except `precision`, which is then
// negative.
struct Spec {
  Text fill{FILLS, 1, true};
  int width = 0, precision = -1;
  u8 align = 0, sign = 0, grouping = 0, type = 0;
  bool drops_minus_zero = false, is_alternate = false, pads_with_zeros = false;

  FN bool is_for_text() const {
    return (!type || type == 's') && align != '=' &&
           !(sign || grouping || drops_minus_zero || is_alternate);
  }

  FN int bits_per_digit() const { return (type | 32) == 'x' ? 4 : type == 'o' ? 3 : type == 'b'; }

  FN bool is_for_int() const {
    bool fits = bits_per_digit() ? grouping != ',' : !type || type == 'd';
    return fits && precision < 0 && !drops_minus_zero;
  }

  FN bool is_for_float() const { return !type || type == '%' || (u8)((type | 32) - 'e') < 3; }
};

// Parses a format spec. Returns false if it is invalid, or has a number past 99,999.
COLD bool parse_spec(Text text, Spec& spec) {
  spec = {};
  auto is_align = [&](int at) {
    return at < text.size && (text.data[at] == '^' || (u8)(text.data[at] - '<') < 3);
  };
  int at = text.size ? width_at(text, 0) : 0;
  bool has_fill = is_align(at);
  if (has_fill) spec.fill = text.part(0, at);
  at *= has_fill;
  auto take = [&](u8 byte) -> u8 {
    return at < text.size && text.data[at] == byte ? ++at, byte : 0;
  };
  auto number = [&](int& out) {
    int start = at;
    for (out = 0; at < text.size && (u8)(text.data[at] - '0') < 10 && out < 10000; ++at)
      out = 10 * out + text.data[at] - '0';
    return at > start;
  };
  if (is_align(at)) spec.align = text.data[at++];
  (spec.sign = take('+')) || (spec.sign = take('-')) || (spec.sign = take(' '));
  spec.drops_minus_zero = take('z');
  spec.is_alternate = take('#');
  if ((spec.pads_with_zeros = !has_fill && take('0'))) spec.fill.data = FILLS + 1;
  number(spec.width);
  (spec.grouping = take(',')) || (spec.grouping = take('_'));
  if (take('.') && !number(spec.precision)) return false;
  if (at < text.size && text.data[at]) spec.type = text.data[at++];
  return at == text.size;
}

FN bool format_text(ThreadState& thread, Text text, const Spec& spec, Text& out) {
  if (spec.precision >= 0) text = slice(text, 0, spec.precision);
  return pad(thread, text, spec.width, spec.fill, spec.align ? spec.align : '<', out);
}

// Gives a number its sign, prefix, separators and padding. `body` starts with `whole` digits.
COLD bool lay_out(ThreadState& thread, Text body, int whole, bool negative, const Spec& spec,
                  Text& out) {
  u8 sign = negative ? '-' : spec.sign == '-' ? 0 : spec.sign;
  u8 align = spec.align ? spec.align : spec.pads_with_zeros ? '=' : '>';
  bool has_prefix = spec.is_alternate && spec.bits_per_digit();
  int group = spec.bits_per_digit() ? 4 : 3, digits = whole;
  int room = spec.width - (sign != 0) - 2 * has_prefix - (body.size - whole);
  auto grouped = [&] { return digits + (spec.grouping && digits ? (digits - 1) / group : 0); };
  if (align == '=' && spec.fill.data[0] == '0' && whole > 0)
    while (grouped() < room) ++digits;
  int margin = room > grouped() ? room - grouped() : 0;
  int left = align == '>' ? margin : align == '^' ? margin / 2 : 0;
  Builder builder{};
  if (!builder.reserve(thread, 3 + grouped() + body.size - whole + margin * spec.fill.size))
    return false;
  builder.repeat(spec.fill, left);
  if (sign) builder.put(sign);
  if (has_prefix) builder.put('0'), builder.put(spec.type);
  if (align == '=') builder.repeat(spec.fill, left = margin);
  for (int place = digits; place-- > 0;) {
    builder.put(place < whole ? body.data[whole - 1 - place] : (u8)'0');
    if (spec.grouping && place > 0 && place % group == 0) builder.put(spec.grouping);
  }
  builder.put(body.from(whole));
  builder.repeat(spec.fill, margin - left);
  return builder.finish(thread, out);
}

// str() of an int.
COLD bool write_int(ThreadState& thread, i64 number, Text& out) {
  if (!thread.reserve(20)) return false;
  u64 rest = magnitude(number);
  int size = 1 + (number < 0);
  for (u64 limit = 10; rest >= limit; limit *= 10) ++size;
  u8* bytes = thread.top();
  bytes[0] = '-';
  for (int i = size; i-- > (number < 0); rest /= 10) bytes[i] = '0' + rest % 10;
  out = {bytes, size, true};
  thread.keep(size);
  return true;
}

COLD bool format_int(ThreadState& thread, i64 number, const Spec& spec, Text& out) {
  Text body;
  if (int bits = spec.bits_per_digit()) {
    Builder builder{};
    if (!builder.reserve(thread, 64)) return false;
    for (int at = (63 - leading_zeros(magnitude(number) | 1)) / bits * bits; at >= 0; at -= bits) {
      u8 digit = digit_for(magnitude(number) >> at & ((1 << bits) - 1));
      builder.put((u8)(spec.type == 'X' && digit > '9' ? digit - 32 : digit));
    }
    builder.finish(thread, body);
  } else {
    if (!write_int(thread, number, body)) return false;
    body = body.from(number < 0);
  }
  return lay_out(thread, body, body.size, number < 0, spec, out);
}

}  // namespace gpmr
