// What the shared headers need from a GPU.
#pragma once
#include "runtime/base.h"

// The same macros as in cpu/platform.h.
#define FN __device__ __forceinline__
#define BULKY __device__ inline
#define OUT_OF_LINE __device__ __noinline__ inline
#define COLD static __device__ __noinline__
#define DATA static __device__ const
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// How many blocks of gpmr_map share a multiprocessor's registers.
#define MAP_BLOCKS_AT_ONCE 2

#define KERNEL(Name)                                                                     \
  extern "C" __global__ void __launch_bounds__(256) gpmr_##Name(const Call<Name> call) { \
    call.kernel({blockIdx.x * 256LL + threadIdx.x, gridDim.x * 256LL, call.count});      \
  }

namespace gpmr {

// A launch lasts as long as its longest line, so it leaves longer ones than this for a list.
constexpr int LONGEST_LINE = 1 << 16;
// All threads together can read the host's memory less than a million times a second.
constexpr u32 ROUNDS_PER_POLL = 1 << 18;
constexpr int SCRATCH_WORDS = 128;
constexpr int SLOT_ALIGNMENT = 16;
constexpr int PREFETCH_ROWS = 0;  // other warps run while one waits for memory
constexpr u32 WHOLE_WARP = 0xffffffff;

// A GPU cannot load from an unaligned address, and computes in 32 bits. Every buffer is aligned and
// padded, so the three halves of a word around any position in it can be read.
FN const u32* halves_around(const u8* at) { return (const u32*)(at - ((u64)at & 3)); }

FN u64 from_halves(u32 low, u32 high) { return (u64)high << 32 | low; }

FN u64 shifted_to(const u8* at, u32 first, u32 second, u32 third) {
  u32 shift = 8 * (u32)(u64)at;  // of which the low five bits count
  return from_halves(__funnelshift_r(first, second, shift), __funnelshift_r(second, third, shift));
}

FN u64 load8(const u8* at) {
  const u32* halves = halves_around(at);
  return shifted_to(at, halves[0], halves[1], halves[2]);
}

// Returns ones in the first `count` bytes of a word, for any count from -8 up.
FN u64 low_bytes(int count) {
  int bits = 8 * min(count, 8);
  return from_halves(__funnelshift_lc(~0u, 0, max(bits, 0)),
                     __funnelshift_lc(~0u, 0, max(bits - 32, 0)));
}

// Loads at most `count` bytes. The cost of a load grows with the threads that take part in it, so
// each thread skips the parts that it cannot need.
FN u64 load_first(const u8* at, int count) {
  const u32* halves = halves_around(at);
  u32 first = count > 0 ? halves[0] : 0, second = count > 0 ? halves[1] : 0;
  return shifted_to(at, first, second, count > 5 ? halves[2] : 0) & low_bytes(count);
}

FN u64 reversed_bytes(u64 x) {
  return from_halves(__byte_perm(x >> 32, 0, 0x0123), __byte_perm(x, 0, 0x0123));
}

FN int trailing_zeros(u64 x) { return __ffsll(x) - 1; }
FN int leading_zeros(u64 x) { return __clzll(x); }
FN int popcount(u64 x) { return __popcll(x); }
FN u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
FN i64 signed_high_product(i64 a, i64 b) { return __mul64hi(a, b); }
FN u64 bits_of(double x) { return __double_as_longlong(x); }
FN double from_bits(u64 bits) { return __longlong_as_double(bits); }

FN bool multiply(i64 a, i64 b, i64& out) {
  out = (u64)a * (u64)b;
  return __mul64hi(a, b) == out >> 63;
}

// CUDA's pow may be two bits off even where the result is exact, as in 10.0 ** 3. Small whole
// exponents are therefore multiplied out, keeping the rounding error in a second double.
BULKY double raise(double x, double y) {
  if (y == 2) return x * x;
  if (y == 0.5 && x > 0) return sqrt(x);
  if (y != rint(y) || fabs(y) > 64) return pow(x, y);
  double high = 1, low = 0;
  for (int i = (int)fabs(y); i > 0; --i) {
    double product = high * x, error = fma(high, x, -product) + low * x;
    high = product + error;
    low = error - (high - product);
  }
  if (!(fabs(high) > 1e-280 && fabs(high) < 1e280)) return pow(x, y);
  if (y >= 0) return high;
  double inverse = 1 / high;
  return fma(fma(-inverse, high, 1.0) - inverse * low, inverse, inverse);
}

// Reads a slot's head in one load, which the L1 cache may serve with a stale value. A published
// head never changes, so a stale one can only look unpublished, and the caller then uses
// `load_volatile`.
FN KeyHead load_head(const KeyHead* head) {
  KeyHead seen;
  asm volatile("ld.v2.u64 {%0, %1}, [%2];" : "=l"(seen.first), "=l"(seen.second) : "l"(head));
  return seen;
}

FN void prefetch(const void*) {}
FN bool any_in_warp(bool holds) { return __any_sync(WHOLE_WARP, holds); }

FN u64 load_volatile(const u64* word) { return *(const volatile u64*)word; }

// Reads a flag by its copy in the GPU's memory, in a way that does not look like waiting for it.
// Such a load of the host's memory could find the old value in the cache for ever.
FN u64 peek(const volatile u64* flag, const u64* copy) {
  u64 seen;
  asm volatile("ld.global.L1::no_allocate.u64 %0, [%1];" : "=l"(seen) : "l"(copy));
  return seen;
}

// Has a launch's first warp keep that copy up to date until `is_over`, and tells it so.
template <class Test>
FN bool relays(const volatile u64* flag, volatile u64* copy, Test is_over) {
  if (blockIdx.x || threadIdx.x >= 32) return false;
  for (u32 round = 0; !is_over(); ++round) {
    if (round % 64 == 0 && *flag) *copy = 1;
    __nanosleep(20000);
  }
  return true;
}

__constant__ int ALWAYS_ZERO;  // which neither stage of the compiler can know

FN bool opaque(int holds) {
  asm volatile("" : "+r"(holds));
  return holds != ALWAYS_ZERO;
}

FN bool claim(u64* word, u64 marker) { return atomicCAS(word, 0ULL, marker) == 0; }
FN u64 fetch_add(u64* word, u64 amount) { return atomicAdd(word, amount); }

FN int warp_lane() { return threadIdx.x % 32; }

// Adds one amount for a whole warp, whose threads must all call it, and returns the earlier value.
FN u64 fetch_add_once(u64* word, u64 amount) {
  return __shfl_sync(WHOLE_WARP, warp_lane() ? 0 : atomicAdd(word, amount), 0);
}

// Returns the sum of the amounts of a whole warp, whose threads must all call it.
FN u64 warp_total(u64 amount) {
  for (int distance = 16; distance > 0; distance >>= 1)
    amount += __shfl_xor_sync(WHOLE_WARP, amount, distance);
  return amount;
}

// Adds the amounts of a whole warp, whose threads must all call it. Atomics on one word take turns.
FN void add_for_warp(u64* word, u64 amount) {
  if (u64 total = warp_total(amount); total && warp_lane() == 0) atomicAdd(word, total);
}

FN void fetch_max(u64* word, u64 value) {
  if (value > load_volatile(word)) atomicMax(word, value);
}

FN void fetch_or(u64* word, u64 bits) {
  if (bits & ~load_volatile(word)) atomicOr(word, bits);
}

FN void publish(u64* word, u64 value) {
  __threadfence();
  atomicExch(word, value);
}

}  // namespace gpmr
