// The addresses and networks of `ipaddress`. An IPv4 address is a number of 32 bits in `low`.
#pragma once
#include "runtime/numbers.h"
#include "str/builder.h"
#include "text/ip_parse.h"

namespace gpmr {

// Returns a number with the sign of a - b.
FN int ip_order(IpAddress a, IpAddress b) {
  return a.high != b.high ? (a.high < b.high ? -1 : 1) : (a.low > b.low) - (a.low < b.low);
}

FN bool maps_ipv4(IpAddress address) { return address.high == 0 && address.low >> 32 == 0xFFFF; }

FN IpAddress host_mask(IpNetwork network) {
  auto ones = [](i64 count) { return count <= 0 ? 0 : count >= 64 ? ~0ULL : (1ULL << count) - 1; };
  return {ones(network.host_bits - 64), ones(network.host_bits)};
}

FN IpAddress first_address(IpNetwork network) { return {network.high, network.low}; }

FN IpAddress last_address(IpNetwork network) {
  return {network.high | host_mask(network).high, network.low | host_mask(network).low};
}

FN IpNetwork network_around(IpAddress address, u64 host_bits) {
  IpAddress mask = host_mask({0, 0, host_bits});
  return {address.high & ~mask.high, address.low & ~mask.low, host_bits};
}

FN bool is_in_network(IpAddress address, IpNetwork network) {
  return ip_order(first_address(network_around(address, network.host_bits)),
                  first_address(network)) == 0;
}

// Returns whether an address has a property, given the addresses in order at which that changes.
// The property is false before the first.
FN bool ip_property(IpAddress address, Text changes) {
  const IpAddress* rows = (const IpAddress*)changes.data;
  int count = changes.size / sizeof(IpAddress);
  return count_leading(count, [&](int row) { return ip_order(rows[row], address) <= 0; }) & 1;
}

// What a text or some bytes have been read as.
struct ParsedIp {
  IpNetwork network;
  int version;     // or 0 where CPython finds no address or network
  bool is_unsure;  // it has a scope or a mask, and is left to CPython
  bool has_host;   // bits past a network's prefix were set
};

COLD ParsedIp parse_ip_address(Text text) {
  IpAddress found{};
  int version = parse_ipv4(text, found.low) ? 4 : parse_ipv6(text, found) ? 6 : 0;
  int scope = version ? text.size : find_any(text, 0, '%');
  bool has_scope = scope < text.size && parse_ipv6(text.part(0, scope), found);
  return {{found.high, found.low}, version, has_scope};
}

FN ParsedIp unpack_ip_address(Text bytes) {
  if (bytes.size == 4) return {{0, reversed_bytes(word_at(bytes, 0)) >> 32}, 4};
  if (bytes.size != 16) return {};
  return {{reversed_bytes(word_at(bytes, 0)), reversed_bytes(word_at(bytes, 8))}, 6};
}

// `short_version` is the version of a number of up to 32 bits.
FN ParsedIp number_as_ip(WideInt number, int short_version) {
  bool is_short = number.high == 0 && number.low >> 32 == 0;
  return {{number.high, number.low}, number.negative ? 0 : is_short ? short_version : 6};
}

COLD ParsedIp parse_ip_network(Text text) {
  int slash = find_any(text, 0, '/');
  ParsedIp found = parse_ip_address(text.part(0, slash));
  if (!found.version || slash == text.size) return found;
  int bits = found.version == 4 ? 32 : 128, prefix = 0;
  Text digits = text.from(slash + 1);
  found.is_unsure = digits.size > 3;
  for (int i = 0; i < digits.size && i < 3; ++i)
    prefix = hex_value(digits.data[i]) < 10 ? 10 * prefix + digits.data[i] - '0' : bits + 1;
  if (digits.size == 0 || prefix > bits) return {{}, 0, found.is_unsure};
  IpAddress address = first_address(found.network);
  found.network = network_around(address, bits - prefix);
  found.has_host = ip_order(address, first_address(found.network)) != 0;
  return found;
}

FN void put_ipv4(Builder& builder, u32 address) {
  for (int shift = 24; shift >= 0; shift -= 8) {
    int octet = address >> shift & 255;
    if (octet >= 100) builder.put(digit_for(octet / 100));
    if (octet >= 10) builder.put(digit_for(octet / 10 % 10));
    builder.put(digit_for(octet % 10));
    if (shift) builder.put('.');
  }
}

// Writes the first `count` groups, with `::` for the first longest run of two or more zeros.
FN void put_ipv6(Builder& builder, IpAddress address, int count) {
  auto group = [&](int at) {
    return (u16)((at < 4 ? address.high : address.low) >> (~at & 3) * 16);
  };
  int gap = -1, gap_size = 1;
  for (int at = 0, run = 0; at < count; ++at) {
    run = group(at) ? 0 : run + 1;
    if (run > gap_size) gap = at + 1 - run, gap_size = run;
  }
  for (int at = 0; at < count; ++at) {
    if (at == gap) {
      builder.put(':');
      if ((at += gap_size - 1) == count - 1) builder.put(':');
      continue;
    }
    if (at) builder.put(':');
    for (int shift = 12; shift >= 0; shift -= 4)
      if (group(at) >> shift || shift == 0) builder.put(digit_for(group(at) >> shift & 15));
  }
}

// str() of an address. With `shows_ipv4`, one that maps an IPv4 address ends with that in dots.
COLD bool write_ip(ThreadState& thread, IpAddress address, int version, bool shows_ipv4,
                   Text& out) {
  Builder builder{};
  if (!builder.reserve(thread, 40)) return false;
  bool is_mixed = shows_ipv4 && maps_ipv4(address);
  if (version == 6) put_ipv6(builder, address, is_mixed ? 6 : 8);
  if (is_mixed) builder.put(':');
  if (version == 4 || is_mixed) put_ipv4(builder, address.low);
  return builder.finish(thread, out);
}

// The attribute `packed`, of 4 or 16 bytes.
FN bool pack_ip(ThreadState& thread, IpAddress address, int size, Text& out) {
  if (!thread.reserve(16)) return false;
  u64* words = (u64*)thread.top();
  words[0] = reversed_bytes(address.high), words[1] = reversed_bytes(address.low);
  out = {thread.top() + 16 - size, size, true};
  thread.keep(16);
  return true;
}

}  // namespace gpmr
