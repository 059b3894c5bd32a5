// Deals a block's pairs out to ranges of keys, for tasks/shuffle/partition.py.
#pragma once
#include "runtime/parallel.h"
#include "shuffle/encoding.h"

namespace gpmr {

// The boundaries between the ranges, in order: each just before a key, or just `after` it.
struct Cuts {
  using Window = unsigned __int128;

  Rows codes;
  const u64* after;
  i64 count, longest;
  i64 depth;  // so many first words are the same in all the codes
  const u64* windows;  // the next two words of each, padded with ones to a power of two
  i64 padded;

  FN Window window(i64 at) const { return (Window)windows[2 * at] << 64 | windows[2 * at + 1]; }

  // Returns whether a key is past a cut. Its code is padded with zeros to `longest` words.
  FN bool is_past(const u64* code, i64 cut) const {
    const u64* own = codes.at(cut);
    for (i64 word = 0; word < codes.size(cut); ++word)
      if (code[word] != own[word]) return code[word] > own[word];
    return !after[cut];
  }
};

// A range's share of one block.
struct RangeSizes {
  i64 pairs, key_words, value_words;
};

// Finds each pair's range, and adds up the ranges' sizes.
struct FindRanges {
  static constexpr int BATCH = 8;  // whose searches overlap, since they have no branches

  Keys keys;
  Rows values;
  Cuts cuts;
  u64* codes;  // room for a batch's, of `longest` words each
  u16* ranges;
  RangeSizes* sizes;

  FN Cuts::Window encode(i64 row, u64* code) const {
    i64 words = 0;
    code[cuts.depth] = code[cuts.depth + 1] = 0;
    auto packer = by_words([&](u64 word) {
      if (words < cuts.longest) code[words++] = word;
    });
    keys.encode(row, packer);
    packer.finish();
    for (i64 word = 0; word < cuts.depth; ++word)
      if (u64 common = cuts.codes.at(0)[word]; code[word] != common)
        return code[word] < common ? 0 : ~(Cuts::Window)0;
    return (Cuts::Window)code[cuts.depth] << 64 | code[cuts.depth + 1];
  }

  // Moves on from the first cut whose window is not below a key's, past those that precede it.
  FN i64 settle(const u64* code, i64 low) const {
    for (i64 high = cuts.count; low < high;) {
      i64 middle = (low + high) / 2;
      if (cuts.is_past(code, middle)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  FN void operator()(GridStride items) const {
    for (i64 first = 0; first < items.count; first += BATCH) {
      int count = items.count - first < BATCH ? items.count - first : BATCH;
      Cuts::Window windows[BATCH] = {};
      i64 found[BATCH] = {};
      for (int i = 0; i < count; ++i) windows[i] = encode(first + i, codes + i * cuts.longest);
      for (i64 step = cuts.padded / 2; step; step /= 2) {
        UNROLLED
        for (int i = 0; i < BATCH; ++i)
          found[i] += step & -(i64)(cuts.window(found[i] + step - 1) < windows[i]);
      }
      for (int i = 0; i < count; ++i) {
        i64 range = found[i], row = first + i;
        if (cuts.window(range) == windows[i] && range < cuts.count) {
          // A frequent key has two cuts of its own, and a search would be hard to predict.
          const u64* code = codes + i * cuts.longest;
          if (cuts.is_past(code, range) && ++range < cuts.count && cuts.is_past(code, range))
            range = settle(code, range + 1);
        }
        ranges[row] = range;
        RangeSizes& own = sizes[range];
        ++own.pairs, own.key_words += keys.rows.size(row), own.value_words += values.size(row);
      }
    }
  }
};
KERNEL(FindRanges)

// Appends each row of a column to its range's, at the cursors that the block has there.
struct DealRows {
  struct Cursor {
    u64* data;
    i64* ends;  // the offset after the next row, or null
    u32* tags;
    i64 end;
  };

  Rows from;
  const u16* ranges;
  Cursor* cursors;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      Cursor& to = cursors[ranges[i]];
      const u64* row = from.at(i);
      i64 size = from.size(i);
      for (i64 word = 0; word < size; ++word) to.data[word] = row[word];
      __builtin_prefetch((to.data += size) + 8, true);
      if (to.ends) *to.ends++ = to.end += size, __builtin_prefetch(to.ends + 8, true);
      if (to.tags) *to.tags++ = from.tag(i);
    }
  }
};
KERNEL(DealRows)

}  // namespace gpmr
