// Integer types. No standard header is used anywhere: NVRTC has none, and they slow the CPU build.
#pragma once

// Whether loops keep a warp's threads together, as map/in_lockstep.h makes them.
#define IN_LOCKSTEP false

namespace gpmr {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr i64 LARGEST = 0x7fffffffffffffffLL;
constexpr i64 SMALLEST = -LARGEST - 1;
constexpr u64 TOP_BIT = 1ULL << 63;

// The first sixteen bytes of a hash table's slot, which hold a short key or point to a long one.
struct alignas(8) KeyHead {
  u64 first, second;
};

// The stored types of model/stored/ip.py, which any row may hold. text/ip.h has their operations.
struct IpAddress {
  u64 high, low;
};

struct IpNetwork {
  u64 high, low, host_bits;
};

}  // namespace gpmr
