// Numbers to and from bytes, for int.from_bytes(), int.to_bytes() and `struct`.
#pragma once
#include "integers/wide.h"
#include "runtime/bytes.h"
#include "runtime/thread.h"

namespace gpmr {

// Returns the unsigned number in up to eight bytes.
FN u64 word_from(Text bytes, bool is_little) {
  u64 word = word_at(bytes, 0);
  return is_little ? word : reversed_bytes(word) >> (-8 * bytes.size & 63);
}

// Returns the word `index` of the number in some bytes, counted from the least significant.
FN u64 word_from(Text bytes, int index, bool is_little) {
  int start = 8 * index, stop = start + 8 < bytes.size ? start + 8 : bytes.size;
  if (start >= stop) return 0;
  return word_from(
      is_little ? bytes.part(start, stop) : bytes.part(bytes.size - stop, bytes.size - start),
      is_little);
}

FN WideInt from_bytes(Text bytes, bool is_little, bool is_signed) {
  WideInt number{word_from(bytes, 0, is_little), word_from(bytes, 1, is_little)};
  number.negative = is_signed && bytes.size && bytes.data[is_little ? bytes.size - 1 : 0] >> 7;
  if (number.negative && bytes.size < 16) number = number | wide(-1LL) << 8 * bytes.size;
  for (int at = 16; at < bytes.size; ++at)
    number.lost |= bytes.data[is_little ? at : bytes.size - 1 - at] != (u8)sign_word(number);
  return number;
}

FN bool fits_bytes(WideInt a, i64 size, bool is_signed) {
  int bits = bit_length(a.negative ? ~a : a);
  return is_signed ? bits < 8 * size || is_zero(a) : bits <= 8 * size && !a.negative;
}

// Makes bytes for the next two functions to fill in. Returns false when scratch space runs out.
FN bool zero_bytes(ThreadState& thread, i64 size, Text& out) {
  if (size >= 1 << 29 || !thread.reserve(size)) return false;
  for (int at = 0; at < size; at += 8) *(u64*)(thread.top() + at) = 0;
  out = {thread.top(), (int)size, true};
  thread.keep(size);
  return true;
}

FN void put_word(Text place, u64 word, bool is_little) {
  UNROLLED for (int at = 0; at < place.size;
                ++at)((u8*)place.data)[is_little ? at : place.size - 1 - at] = word >> 8 * at;
}

BULKY void put_bytes(Text place, Text bytes) {
  for (int at = 0; at < place.size && at < bytes.size; ++at) ((u8*)place.data)[at] = bytes.data[at];
}

BULKY bool to_bytes(ThreadState& thread, WideInt a, int size, bool is_little, Text& out) {
  if (!thread.reserve(size)) return false;
  for (int at = 0; at < size; at += 8) {
    int after = size - at - 8;  // the bytes that follow this word, or minus those that it lacks
    u64 big = after < 0 ? a.low << -8 * after : (a >> 8LL * after).low;
    *(u64*)(thread.top() + at) = is_little ? (a >> 8LL * at).low : reversed_bytes(big);
  }
  out = {thread.top(), size, true};
  thread.keep(size);
  return true;
}

union Single {
  float value;
  u32 bits;
};

FN u32 single_bits(double x) { return Single{(float)x}.bits; }

FN double from_single_bits(u32 bits) {
  Single single;
  single.bits = bits;
  return single.value;
}

}  // namespace gpmr
