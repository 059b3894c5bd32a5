// What the shared headers need from a CPU. Each thread owns its table, so nothing here is atomic.
#pragma once
#include "runtime/base.h"

// FN is always inlined, BULKY as the C++ compiler chooses, and COLD never. DATA is a constant
// table.
#define FN inline __attribute__((always_inline))
#define BULKY inline
#define OUT_OF_LINE inline __attribute__((noinline))
#define COLD static __attribute__((noinline))
#define DATA static const
// Goes before a loop of constant length, so that its indices become constants.
#define UNROLLED _Pragma("GCC unroll 128")
// Goes before a loop that a GPU's compiler would unroll at a loss.
#define ROLLED

// Defines a kernel's entry point, which runs the items from `first` on. The caller passes its
// number of argument words, and gets false if the kernel takes another number.
#define KERNEL(Name)                                                         \
  extern "C" int gpmr_##Name(const Call<Name>* call, int words, i64 first) { \
    const Call<Name> own = *call;                                            \
    if (8 * words == sizeof own) own.kernel({first, 1, own.count});          \
    return 8 * words == sizeof own;                                          \
  }

extern "C" {
double acos(double), acosh(double), asin(double), asinh(double), atan(double), atanh(double);
double cos(double), cosh(double), sin(double), sinh(double), tan(double), tanh(double);
double exp(double), exp2(double), expm1(double), erf(double), erfc(double);
double log(double), log10(double), log1p(double), log2(double), lgamma(double), tgamma(double);
double cbrt(double), sqrt(double), fabs(double), ceil(double), floor(double), rint(double);
double trunc(double), atan2(double, double), copysign(double, double), fmod(double, double);
double hypot(double, double), nextafter(double, double), pow(double, double);
double remainder(double, double), fma(double, double, double);
double frexp(double, int*), ldexp(double, int);
}

namespace gpmr {

constexpr int LONGEST_LINE = 0x7fffffff;
constexpr u32 ROUNDS_PER_POLL = 1 << 14;
constexpr int SCRATCH_WORDS = 4096;
constexpr int SLOT_ALIGNMENT = 8;
constexpr int PREFETCH_ROWS = 12;  // how far ahead a gather prefetches

// Every buffer is padded, so sixteen bytes can be read from any position in it.
FN u64 load8(const u8* at) {
  u64 word;
  __builtin_memcpy(&word, at, 8);
  return word;
}

// Returns ones in the first `count` bytes of a word, for any count from -8 up. A table avoids a
// branch.
FN u64 low_bytes(int count) {
  static const u64 ONES_THEN_ZEROS[] = {~0ULL, 0, 0};
  return load8((const u8*)ONES_THEN_ZEROS + 8 - (count < 8 ? count : 8));
}

FN u64 load_first(const u8* at, int count) { return load8(at) & low_bytes(count); }

FN u64 reversed_bytes(u64 x) { return __builtin_bswap64(x); }
FN int trailing_zeros(u64 x) { return __builtin_ctzll(x); }
FN int leading_zeros(u64 x) { return __builtin_clzll(x); }
FN int popcount(u64 x) { return __builtin_popcountll(x); }
FN u64 high_product(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
FN i64 signed_high_product(i64 a, i64 b) { return (__int128)a * b >> 64; }
FN bool multiply(i64 a, i64 b, i64& out) { return !__builtin_mul_overflow(a, b, &out); }
FN u64 bits_of(double x) { return load8((const u8*)&x); }

FN double from_bits(u64 bits) {
  double x;
  __builtin_memcpy(&x, &bits, 8);
  return x;
}

FN double raise(double x, double y) { return pow(x, y); }

FN void prefetch(const void* address) { __builtin_prefetch(address); }
FN bool any_in_warp(bool holds) { return holds; }

FN KeyHead load_head(const KeyHead* head) { return *head; }
FN u64 load_volatile(const u64* word) { return *word; }
FN u64 peek(const volatile u64* flag, const u64*) { return *flag; }

template <class Test>
FN bool relays(const volatile u64*, u64*, Test) {
  return false;
}

FN bool opaque(bool holds) { return holds; }
FN void publish(u64* word, u64 value) { *word = value; }

FN bool claim(u64* word, u64 marker) {
  *word = marker;
  return true;
}

FN void add_for_warp(u64* word, u64 amount) { *word += amount; }
FN void fetch_max(u64* word, u64 value) { *word = value > *word ? value : *word; }
FN void fetch_or(u64* word, u64 bits) { *word |= bits; }

FN u64 fetch_add(u64* word, u64 amount) {
  *word += amount;
  return *word - amount;
}

FN int warp_lane() { return 0; }
FN u64 fetch_add_once(u64* word, u64 amount) { return fetch_add(word, amount); }

}  // namespace gpmr
