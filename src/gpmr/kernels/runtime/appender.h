// Writes bytes to memory a word at a time.
#pragma once
#include "runtime/bytes.h"

namespace gpmr {

// It starts at an aligned address, and may write over the sixteen bytes that follow what it is
// given.
struct Appender {
  u8* start;
  int size = 0;

  FN Appender(u8* start) : start(start) {}

  FN void put(Text text) {
#pragma unroll 1
    for (int i = 0; i < text.size; i += 8)
      put(load8(text.data + i), text.size - i < 8 ? text.size - i : 8);
  }

#ifdef __SSE2__
  // Appends the first `count` bytes of a word.
  FN void put(u64 word, int count) { __builtin_memcpy(start + size, &word, 8), size += count; }
  FN void put(Span span, int count) { *(Span::Bytes*)(start + size) = span.bytes, size += count; }
  FN int finish() { return size; }
#else
  u64 pending = 0;  // a GPU can store only aligned words

  FN void put(u64 word, int count) {
    int used = size & 7;
    word &= low_bytes(count), pending |= word << 8 * used;
    if (used + count >= 8)
      *(u64*)(start + size - used) = pending, pending = word >> 1 >> (63 - 8 * used);
    size += count;
  }

  FN void put(Span span, int count) { put(span.word, count); }

  FN int finish() {
    *(u64*)(start + (size & ~7)) = pending;
    return size;
  }
#endif
};

}  // namespace gpmr
