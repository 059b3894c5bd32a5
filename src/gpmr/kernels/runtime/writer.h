// Writes one row in the layout of model/data/rows.py. With a null `row` it only measures the row.
#pragma once
#include "runtime/bytes.h"

namespace gpmr {

struct Writer {
  u64* row;
  i64 used;

  FN void put(i64 at, u64 word) const {
    if (row) row[at] = word;
  }

  template <class T>
  FN void put_element(i64 at, i64 index, T element) const {
    if (row) ((T*)(row + at))[index] = element;
  }

  // Reserves words in the row's heap, and returns their offset.
  FN i64 reserve(i64 words) {
    used += words;
    return used - words;
  }

  FN u64 text(Text text) {
    i64 at = reserve((text.size + 7LL) / 8);
    if (row)
#pragma unroll 1
      for (int i = 0; i < text.size; i += 8) row[at + i / 8] = word_at(text, i);
    return 8 * at | (u64)text.size << 32 | (u64)text.narrow << 63;
  }
};

}  // namespace gpmr
