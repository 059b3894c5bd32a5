// The kernels that find, count and copy rows. devices/memory/native.py calls them.
#pragma once
#include "runtime/bytes.h"
#include "runtime/parallel.h"
#include "runtime/rows.h"

namespace gpmr {

// Marks and counts the bytes that equal `wanted`, for each tile of 32 bytes.
struct MarkTiles {
  const u8* bytes;
  i64 size;
  u64 wanted;
  u32* masks;
  i64* counts;

  FN void operator()(GridStride items) const {
    for (i64 tile : items) {
      u32 mask = 0;
      for (int i = 0; i < 4; ++i)
        mask |= one_bit_each(mask_equal(load8(bytes + 32 * tile + 8 * i), wanted)) << 8 * i;
      if (size - 32 * tile < 32) mask &= (1u << (size - 32 * tile)) - 1;
      masks[tile] = mask;
      counts[tile + 1] = popcount(mask);
      if (tile == 0) counts[0] = 0;
    }
  }
};
KERNEL(MarkTiles)

// Lists the offsets of the marked bytes, followed by `size`. A team shares a tile's bits, and has
// at most 8 threads.
struct ListMarks {
  Team team;
  const u32* masks;
  const i64* before;
  i64 size, total;
  i64* out;

  FN void operator()(GridStride items) const {
    u32 spaced = ~0u / ((1 << (1 << team.bits)) - 1);  // the first thread's bits
    for (i64 item : items) {
      i64 tile = team.row(item);
      u32 mask = masks[tile];
      for (u32 left = mask & spaced << team.part(item, 32).first; left; left &= left - 1) {
        int bit = trailing_zeros(left);
        out[before[tile] + popcount(mask & ((1u << bit) - 1))] = 32 * tile + bit;
      }
      if (item == 0) out[total] = size;
    }
  }
};
KERNEL(ListMarks)

struct RowSizes {
  Rows from;
  const i64* order;
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      out[i + 1] = from.size(order[i]);
      if (i == 0) out[0] = 0;
    }
  }
};
KERNEL(RowSizes)

// Copies each row's words from `first` on, as many as the output's row has.
struct TakeRows {
  Team team;
  Rows from, to;
  const i64* order;
  i64 first;

  FN void operator()(GridStride items) const {
    for (i64 item : items) {
      i64 row = team.row(item), source = listed(order, row);
      if (PREFETCH_ROWS && order && row + 2 * PREFETCH_ROWS < team.row(items.count)) {
        if (from.offsets) prefetch(from.offsets + order[row + 2 * PREFETCH_ROWS]);
        const u64* next = from.at(order[row + PREFETCH_ROWS]) + first;
        prefetch(next), prefetch(next + to.size(row + PREFETCH_ROWS) - 1);
      }
      const u64* in = from.at(source) + first;
      u64* out = to.at(row);
      GridStride words = team.part(item, to.size(row));
      for (i64 word : words) out[word] = in[word];
      if (to.tags && words.first == 0) to.tags[row] = from.tags[source];
    }
  }
};
KERNEL(TakeRows)

struct TextSizes {
  Rows from;
  i64 field;
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      out[i + 1] = text_at(from.at(i)[field], nullptr).size;
      if (i == 0) out[0] = 0;
    }
  }
};
KERNEL(TextSizes)

struct TakeTexts {
  Team team;
  Rows from;
  i64 field;
  const i64* offsets;
  u8* out;

  FN void operator()(GridStride items) const {
    for (i64 item : items) {
      const u64* row = from.at(team.row(item));
      Text text = text_at(row[field], (const u8*)row);
      u8* to = out + offsets[team.row(item)];
      for (i64 i : team.part(item, text.size)) to[i] = text.data[i];
    }
  }
};
KERNEL(TakeTexts)

struct LongestGroup {
  const i64* starts;
  u64* out;

  FN void operator()(GridStride items) const {
    i64 longest = 0;
    for (i64 i : items)
      if (starts[i + 1] - starts[i] > longest) longest = starts[i + 1] - starts[i];
    fetch_max(out, longest);
  }
};
KERNEL(LongestGroup)

struct MarkLongGroups {
  const i64* starts;
  i64 size;
  u8* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) out[i] = starts[i + 1] - starts[i] >= size;
  }
};
KERNEL(MarkLongGroups)

struct CountPieces {
  const i64* starts;
  i64 size;
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      out[i + 1] = (starts[i + 1] - starts[i] + size - 1) / size;
      if (i == 0) out[0] = 0;
    }
  }
};
KERNEL(CountPieces)

// Returns the last of the groups from `low` to `high` that starts at or before a place.
FN i64 group_at(const i64* firsts, i64 low, i64 high, i64 place) {
  while (low < high) {
    i64 middle = (low + high + 1) / 2;
    if (firsts[middle] <= place) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

// Lists each piece's group and first row. There is one more item than pieces, for the end of the
// last.
struct ListPieces {
  const i64 *starts, *firsts;
  i64 groups, size;
  i64 *owners, *out;

  FN void operator()(GridStride items) const {
    for (i64 piece : items) {
      i64 group = owners[piece] = group_at(firsts, 0, groups, piece);
      out[piece] = starts[group] + (piece - firsts[group]) * size;
    }
  }
};
KERNEL(ListPieces)

struct CountMatches {
  const i64 *lefts, *rights;
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      out[i + 1] = lefts[i] * rights[i];
      if (i == 0) out[0] = 0;
    }
  }
};
KERNEL(CountMatches)

// Lists the key, the left row and the right row of a join's pairs, from the one numbered `first`.
struct ListMatches {
  const i64 *firsts, *left_starts, *right_starts, *right_counts;
  i64 keys, first;
  i64 *owners, *lefts, *rights;

  FN void operator()(GridStride items) const {
    i64 key = -1;
    for (i64 i : items) {
      i64 place = first + i;
      if (key < 0 || items.step > 1) key = group_at(firsts, 0, keys, place);
      while (firsts[key + 1] <= place) ++key;
      i64 within = place - firsts[key], across = right_counts[key];
      i64 left = across == 1 ? within : within < across ? 0 : within / across;
      owners[i] = key, lefts[i] = left_starts[key] + left;
      rights[i] = right_starts[key] + within - left * across;
    }
  }
};
KERNEL(ListMatches)

}  // namespace gpmr
