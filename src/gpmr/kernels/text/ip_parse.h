// Reads the text of IP addresses, for `ipaddress` and for the hosts of URLs.
#pragma once
#include "text/scanning.h"

namespace gpmr {

// Reads four numbers with dots between them, and without leading zeros.
FN bool parse_ipv4(Text text, u64& out) {
  int at = 0;
  out = 0;
  for (int part = 0; part < 4; ++part) {
    if (part && (at == text.size || text.data[at++] != '.')) return false;
    int start = at;
    u32 octet = 0;
    while (at < text.size && at < start + 3 && (u8)(text.data[at] - '0') < 10)
      octet = 10 * octet + text.data[at++] - '0';
    if (at == start || octet > 255 || (text.data[start] == '0' && at > start + 1)) return false;
    out = out << 8 | octet;
  }
  return at == text.size;
}

// Reads groups with single colons between them, or none from an empty text, and returns their
// number, or -1. With `is_last`, the last two may be written as an IPv4 address.
FN int parse_groups(Text text, bool is_last, IpAddress& out) {
  out = {};
  int count = 0;
  for (int at = 0; text.size > 0 && at <= text.size; ++at) {
    int start = at, bits = 16;
    u64 value = 0;
    while (at < text.size && at < start + 4 && hex_value(text.data[at]) < 16)
      value = 16 * value + hex_value(text.data[at++]);
    if (at == start || count >= 8) return -1;
    if (at < text.size && text.data[at] != ':') {
      if (!is_last || !parse_ipv4(text.from(start), value)) return -1;
      at = text.size, bits = 32;
    }
    out = {out.high << bits | out.low >> (64 - bits), out.low << bits | value};
    count += bits / 16;
  }
  return count;
}

// Reads an IPv6 address without a scope.
COLD bool parse_ipv6(Text text, IpAddress& out) {
  int gap = 0;
  while (gap + 1 < text.size && !(text.data[gap] == ':' && text.data[gap + 1] == ':')) ++gap;
  if (gap + 1 >= text.size) return parse_groups(text, true, out) == 8;
  IpAddress tail;
  int before = parse_groups(text.part(0, gap), false, out);
  int after = parse_groups(text.from(gap + 2), true, tail);
  if (before < 0 || after < 0 || before + after > 7) return false;
  for (; before < 8; ++before) out = {out.high << 16 | out.low >> 48, out.low << 16};
  out = {out.high | tail.high, out.low | tail.low};
  return true;
}

}  // namespace gpmr
