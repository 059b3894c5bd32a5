// The kernels around the sort of plain integers. devices/memory/sorting.py says how they fit
// together.
#pragma once
#include "runtime/parallel.h"
#include "shuffle/encoding.h"

namespace gpmr {

// The integers that are sorted: some bits of each key, above `index_bits` that say which row it
// came from.
struct Digits {
  void* data;
  u64 wide, index_bits;

  FN u64 whole(i64 i) const { return wide ? ((u64*)data)[i] : ((u32*)data)[i]; }
  FN u64 key(i64 i) const { return whole(i) >> index_bits; }
  FN i64 index(i64 i) const { return whole(i) & ((1ULL << index_bits) - 1); }
  FN bool is_head(i64 i) const { return i == 0 || key(i) != key(i - 1); }

  FN void set(i64 i, u64 key) const {
    u64 digit = index_bits ? key << index_bits | i : key;
    if (wide) {
      ((u64*)data)[i] = digit;
    } else {
      ((u32*)data)[i] = digit;
    }
  }
};

struct Numbers {
  const u64* words;
  u64 is_float;
};

// Finds the complement of the keys' least rank, the greatest, and whether they ever descend.
struct RankRange {
  Numbers keys;
  u64* out;

  FN void operator()(GridStride items) const {
    u64 low = ~0ULL, high = 0, descends = 0;
    for (i64 i : items) {
      u64 rank = rank_of(keys.words[i], keys.is_float);
      low = rank < low ? rank : low;
      high = rank > high ? rank : high;
      if (!descends) descends = i && rank < rank_of(keys.words[i - 1], keys.is_float);
    }
    fetch_max(out + 2, descends);
    fetch_max(out, ~low);
    fetch_max(out + 1, high);
  }
};
KERNEL(RankRange)

// Marks the first of each key among numbers that are in order.
struct MarkHeads {
  Numbers keys;
  u8* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      u64 rank = rank_of(keys.words[i], keys.is_float);
      out[i] = i == 0 || rank != rank_of(keys.words[i - 1], keys.is_float);
    }
  }
};
KERNEL(MarkHeads)

struct NumbersToDigits {
  Numbers keys;
  u64 least;
  Digits out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) out.set(i, rank_of(keys.words[i], keys.is_float) - least);
  }
};
KERNEL(NumbersToDigits)

struct DigitsToNumbers {
  Digits digits;
  const i64* rows;
  u64 least, is_float;
  u64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) out[i] = word_of(digits.key(listed(rows, i)) + least, is_float);
  }
};
KERNEL(DigitsToNumbers)

// Writes the sorted order, and marks the first row of each key. Either output may be null.
struct ReadDigits {
  Digits digits;
  i64* order;
  u8* heads;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      if (order) order[i] = digits.index(i);
      if (heads) heads[i] = digits.is_head(i);
    }
  }
};
KERNEL(ReadDigits)

struct CodeSize {
  i64 bytes = 0;

  FN void operator()(u64, int more = 1) { bytes += more; }
};

struct CodeSizes {
  Keys keys;
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      CodeSize size;
      keys.encode(i, size);
      out[i + 1] = (size.bytes + 7) / 8;
      if (i == 0) out[0] = 0;
    }
  }
};
KERNEL(CodeSizes)

struct WriteCodes {
  Keys keys;
  Rows codes;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      u64* out = codes.at(i);
      auto packer = by_words([&](u64 word) { *out++ = word; });
      keys.encode(i, packer);
      packer.finish();
    }
  }
};
KERNEL(WriteCodes)

// Writes the complement of each key's encoding, as a row of type bytes.
struct WriteOpposites {
  Keys keys;
  Rows out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      u64 *row = out.at(i), size = 0;
      row[out.size(i) - 1] = 0;
      keys.encode(i, by_bytes([&](u8 byte) { ((u8*)(row + 1))[size++] = ~byte; }));
      row[0] = 8 | size << 32 | TOP_BIT;
    }
  }
};
KERNEL(WriteOpposites)

// The rows whose order is still open, and the tie that each is in. Without `ties` there is one.
// `depths` has the complement of the first bit in which a tie's codes differ, or 0 if none does.
struct Tied {
  Rows codes;
  const i64 *members, *ties;
  u64* depths;

  FN i64 tie(i64 i) const { return ties ? ties[i] - 1 : 0; }

  // Prefetches the code of a later member, since members lie anywhere.
  FN void look_ahead(i64 i, i64 count) const {
    if (!PREFETCH_ROWS || !members || i + 2 * PREFETCH_ROWS >= count) return;
    if (codes.offsets) prefetch(codes.offsets + members[i + 2 * PREFETCH_ROWS]);
    const u64* code = codes.at(members[i + PREFETCH_ROWS]);
    prefetch(code), prefetch(code + 7);
  }
};

struct FindDepths {
  Tied tied;

  FN void operator()(GridStride items) const {
    i64 last_tie = -1;
    u64 last_depth = 0;
    for (i64 i : items) {
      tied.look_ahead(i, items.count);
      i64 tie = tied.tie(i);
      if (i == 0 || tied.tie(i - 1) != tie) continue;
      i64 row = listed(tied.members, i), size = tied.codes.size(row), word = 0;
      const u64 *a = tied.codes.at(row), *b = tied.codes.at(listed(tied.members, i - 1));
      while (word < size && a[word] == b[word]) ++word;  // no code is the start of another
      if (word == size) continue;
      u64 depth = ~(u64)(64 * word + leading_zeros(a[word] ^ b[word]));
      if (tie != last_tie || depth > last_depth) {
        fetch_max(tied.depths + tie, depth);
        last_tie = tie, last_depth = depth;
      }
    }
  }
};
KERNEL(FindDepths)

struct MarkOpen {
  Tied tied;
  u8* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) out[i] = tied.depths[tied.tie(i)] != 0;
  }
};
KERNEL(MarkOpen)

struct CodesToDigits {
  Tied tied;
  u64 code_bits;
  Digits out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      tied.look_ahead(i, items.count);
      i64 row = listed(tied.members, i), tie = tied.tie(i), depth = ~tied.depths[tie];
      const u64* code = tied.codes.at(row) + depth / 64;
      u64 window = code[0] << depth % 64;
      if (depth % 64 && depth / 64 + 1 < tied.codes.size(row))
        window |= code[1] >> (64 - depth % 64);
      out.set(i, (u64)tie << code_bits | window >> (64 - code_bits));
    }
  }
};
KERNEL(CodesToDigits)

// Puts sorted members in the `places` of the whole order, and marks where new ties start.
struct SettleDigits {
  Digits digits;
  const i64 *members, *places;
  i64 *sorted_members, *tie_starts, *order;
  u8* heads;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      i64 place = listed(places, i);
      order[place] = sorted_members[i] = listed(members, digits.index(i));
      heads[place] = tie_starts[i] = digits.is_head(i);
    }
  }
};
KERNEL(SettleDigits)

// Counts the sorted keys that come before each encoded key, or with `after` those that do not come
// after it.
struct FindKeys {
  Keys keys;
  i64 count;
  const i64* sought;  // for each: the offset here of its encoding, that one's size, and `after`
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      const u8* wanted = (const u8*)sought + sought[3 * i];
      i64 size = sought[3 * i + 1], after = sought[3 * i + 2], low = 0, high = count;
      while (low < high) {
        i64 middle = (low + high) / 2, at = 0;
        int sign = 0;
        auto compare = [&](u8 byte) {
          if (sign == 0 && at < size) sign = byte - wanted[at++];
        };
        keys.encode(middle, by_bytes(compare));
        if (sign < after) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      out[i] = low;
    }
  }
};
KERNEL(FindKeys)

struct HashKeys {
  Keys keys;
  u64 shards;
  i64* out;

  FN void operator()(GridStride items) const {
    for (i64 i : items) out[i] = (keys.hash(i) >> 1) % shards;
  }
};
KERNEL(HashKeys)

}  // namespace gpmr
