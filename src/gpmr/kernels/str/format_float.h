// format() and str() of floats.
#pragma once
#include "str/digits.h"
#include "str/format.h"

namespace gpmr {

struct Notation {
  Decimal number;
  int decimals;
  bool has_exponent;
};

// Chooses the digits, and fixed or scientific notation, for a finite number that is not negative.
FN Notation notation_of(double x, const Spec& spec, u8* buffer) {
  int precision = spec.precision < 0 ? 6 : spec.precision;
  if (spec.type == '%' || (spec.type | 32) == 'f')
    return {fixed_digits(x, precision, buffer), precision, false};
  bool is_shortest = !spec.type && spec.precision < 0, is_scientific = (spec.type | 32) == 'e';
  int figures = is_shortest ? 17 : precision + (is_scientific || precision == 0);
  Decimal number = is_shortest ? shortest_digits(x, buffer) : exact_digits(x, buffer);
  number.round(number.highest() + 1 - figures);
  int highest = number.highest();
  bool has_exponent = is_scientific || highest < -4 || highest >= figures - !spec.type;
  if (!is_scientific && (is_shortest || !spec.is_alternate)) figures = number.count;
  int decimals = figures - 1 - (has_exponent ? 0 : highest), fewest = !spec.type && !has_exponent;
  return {number, decimals > fewest ? decimals : fewest, has_exponent};
}

COLD bool format_float(ThreadState& thread, double x, const Spec& spec, Text& out) {
  if (spec.type == '%') x *= 100;
  bool negative = !is_nan(x) && bits_of(x) >> 63;
  u8 capitals = spec.type >= 'A' && spec.type <= 'Z' ? 32 : 0;
  Builder body{};
  int whole = 0;
  if (is_finite(x)) {
    if (!thread.reserve(Binary(x).most_decimals())) return false;
    auto [number, decimals, has_exponent] = notation_of(fabs(x), spec, thread.top());
    thread.keep(Binary(x).most_decimals());
    negative &= number.count > 0 || !spec.drops_minus_zero;
    int units = has_exponent ? number.highest() : 0;
    whole = number.highest() > units ? number.highest() + 1 : 1;
    if (!body.reserve(thread, whole + decimals + 7)) return false;
    for (int place = whole - 1; place >= -decimals; --place) {
      body.put((u8)('0' + number.at(units + place)));
      if (place == 0 && (decimals || spec.is_alternate)) body.put('.');
    }
    if (has_exponent) {
      body.put((u8)('e' - capitals)), body.put(units < 0 ? '-' : '+');
      for (int unit = magnitude(units) < 100 ? 10 : 100; unit; unit /= 10)
        body.put((u8)('0' + magnitude(units) / unit % 10));
    }
  } else {
    if (!body.reserve(thread, 4)) return false;
    for (u32 name = is_nan(x) ? 0x6e616e : 0x666e69; name; name >>= 8)  // nan, inf
      body.put((u8)(name - capitals));
  }
  if (spec.type == '%') body.put('%');
  body.finish(thread, out);
  bool is_bare = !(negative || spec.sign || spec.width || spec.grouping);
  return is_bare || lay_out(thread, out, whole, negative, spec, out);
}

}  // namespace gpmr
