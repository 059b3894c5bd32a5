// The output buffer of map/filter.h. devices/emit/filtering.py mirrors this layout.
#pragma once
#include "runtime/parallel.h"

namespace gpmr {

// Pair `i` is from the line at positions[i], and its rows end at ends[i + 1].
struct FilterOutput {
  static constexpr i64 PAIRS = 1 << 14, WORDS = 1 << 17;

  struct Column {
    i64 ends[PAIRS + 1];
    u64 words[WORDS];
  };
  Column keys, values;
  i32 positions[PAIRS];
  u32 shapes[PAIRS];
};

FN void move_row(const FilterOutput::Column& from, i64 row, FilterOutput::Column& to, i64 rank,
                 i64 start) {
  i64 first = row ? from.ends[row] : 0, size = from.ends[row + 1] - first;
  for (i64 i = 0; i < size; ++i) to.words[start + i] = from.words[first + i];
  to.ends[rank + 1] = start + size;
}

// Sorts the pairs by their lines' positions. They are few, so each finds its place by counting
// those before it.
FN void put_in_order(const FilterOutput& from, FilterOutput& to, GridStride items) {
  for (i64 pair : items) {
    int position = from.positions[pair], rank = 0, key_start = 0, value_start = 0;
    for (int other = 0, key_end = 0, value_end = 0; other < items.count; ++other) {
      int key_size = from.keys.ends[other + 1] - key_end;
      int value_size = from.values.ends[other + 1] - value_end;
      key_end += key_size, value_end += value_size;
      if (from.positions[other] < position + (other < pair))
        ++rank, key_start += key_size, value_start += value_size;
    }
    to.positions[rank] = position, to.shapes[rank] = from.shapes[pair];
    move_row(from.keys, pair, to.keys, rank, key_start);
    move_row(from.values, pair, to.values, rank, value_start);
  }
}

}  // namespace gpmr
