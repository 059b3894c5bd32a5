// Single kernels for what takes a GPU several and a prefix sum. devices/cpu.py calls them with a
// guess at the size of their output, and again if they report that it needs more.
#pragma once
#include "runtime/bytes.h"
#include "runtime/parallel.h"
#include "runtime/rows.h"

namespace gpmr {

// Lists the offsets of the bytes that equal `wanted`, followed by the number of all bytes.
struct FindBytes {
  const u8* bytes;
  u64 wanted;
  i64* out;
  i64 capacity;
  i64* needed;

  FN void operator()(GridStride items) const {
    i64 found = 0;
    for (i64 first = 0; first < items.count; first += 32) {
      u64 marks = 0;
      for (int i = 0; i < 32; i += Span::SIZE)
        marks |= Span::as_bits(Span(bytes + first + i).equal(wanted)) << i;
      if (items.count - first < 32) marks &= (1ULL << (items.count - first)) - 1;
      for (; marks; marks &= marks - 1, ++found)
        if (found < capacity) out[found] = first + trailing_zeros(marks);
    }
    if (found < capacity) out[found] = items.count;
    *needed = found + 1;
  }
};
KERNEL(FindBytes)

// Copies rows of any sizes, and writes their offsets.
struct GatherRows {
  Rows from;
  const i64* order;
  i64* offsets;
  u32* tags;
  u64* out;
  i64 capacity;
  i64* needed;

  FN void operator()(GridStride items) const {
    i64 used = offsets[0] = 0;
    for (i64 i : items) {
      if (i + 2 * PREFETCH_ROWS < items.count) {
        prefetch(from.offsets + order[i + 2 * PREFETCH_ROWS]);
        i64 next = order[i + PREFETCH_ROWS];
        prefetch(from.at(next)), prefetch(from.at(next + 1) - 1);
      }
      const u64* row = from.at(order[i]);
      i64 size = from.size(order[i]);
      for (i64 word = 0; used + size <= capacity && word < size; ++word) out[used + word] = row[word];
      offsets[i + 1] = used += size;
      if (tags) tags[i] = from.tags[order[i]];
    }
    *needed = used;
  }
};
KERNEL(GatherRows)

}  // namespace gpmr
