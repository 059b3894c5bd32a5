// A hash index of keys, for devices/memory/key_index.py.
#pragma once
#include "runtime/parallel.h"
#include "shuffle/encoding.h"

namespace gpmr {

// Twelve bytes that stand for a key: its whole encoding if that is so short, and otherwise a hash
// of it behind a byte with which no encoding starts.
struct Digest {
  static constexpr u64 LONG = 0xFFULL << 56;

  u64 high = 0;
  u32 low = 0;

  FN Digest() {}

  FN Digest(const Keys& keys, i64 row) {
    u64 words = 0, hash = 0, second = 0;
    auto packer = by_words([&](u64 word) {
      if (words > 1) hash = scrambled(hash ^ second);
      (words++ ? second : high) = word;
    });
    keys.encode(row, packer);
    bool is_long = 8 * words + packer.filled > 12;
    packer.finish();
    if (is_long) second = scrambled(hash ^ second), high = scrambled(high ^ second) | LONG;
    low = second >> 32;
  }

  FN bool is_long() const { return high >= LONG; }
  FN bool operator==(const Digest& other) const { return high == other.high && low == other.low; }
};

// An open-addressing table. A slot is a digest's high word, and then its tag above the row + 1.
struct KeyIndex {
  static constexpr u64 ROW = 0xFFFFFFFF;
  static constexpr int BATCH = PREFETCH_ROWS ? 32 : 1;

  KeyHead* slots;
  u64 size;

  // A key's search. Its tag is random, and together with the high word gives back the digest.
  struct Search {
    Digest digest;
    u64 tag, at;
  };

  FN void advance(u64& at) const { at = at + 1 == size ? 0 : at + 1; }

  // Calls `visit(row, search)` on each key. A CPU starts fetching a batch's slots all at once.
  template <class Visit>
  FN void for_each(const Keys& keys, GridStride items, Visit visit) const {
    for (i64 first = items.first; first < items.count; first += BATCH * items.step) {
      Search searches[BATCH];
      int count = 0;
      for (i64 i = first; count < BATCH && i < items.count; i += items.step) {
        Digest digest(keys, i);
        u64 hash = scrambled(digest.high);
        u64 at = high_product(hash + digest.low * 0x9E3779B97F4A7C15ULL, size);
        searches[count++] = {digest, (hash ^ digest.low) << 32, at};
        prefetch(slots + at);
      }
      for (int i = 0; i < count; ++i)
        if (!visit(first + i * items.step, searches[i])) return;
    }
  }
};

// Adds the keys. Unless they are known to be distinct, it gives up at two with the same digest.
struct IndexKeys {
  Keys keys;
  KeyIndex index;
  u64 are_distinct;
  u64 *has_long, *may_repeat;

  FN void operator()(GridStride items) const {
    index.for_each(keys, items, [&](i64 row, KeyIndex::Search search) {
      if (search.digest.is_long()) fill_if_zero(has_long, 1ULL);
      u64 at = search.at;
      for (u64 seen; (seen = fill_if_zero(&index.slots[at].second, search.tag | (row + 1)));) {
        bool may_match = !are_distinct && (seen & ~KeyIndex::ROW) == search.tag;
        if (may_match && Digest(keys, (seen & KeyIndex::ROW) - 1) == search.digest) {
          *may_repeat = true;
          return false;
        }
        index.advance(at);
      }
      index.slots[at].first = search.digest.high;
      return true;
    });
  }
};
KERNEL(IndexKeys)

struct LookUpKeys {
  Keys keys;
  KeyIndex index;
  Rows codes;  // of the indexed keys, if any of their digests is long
  i64 absent;
  i64* out;
  u8* is_found;

  // No encoding is the start of another, so a key that matches to its own end is equal.
  FN bool matches(i64 indexed, i64 row) const {
    const u64* code = codes.at(indexed);
    i64 left = codes.size(indexed);
    bool same = true;
    auto packer = by_words([&](u64 word) { same = same && left-- > 0 && *code++ == word; });
    keys.encode(row, packer);
    packer.finish();
    return same;
  }

  FN void operator()(GridStride items) const {
    index.for_each(keys, items, [&](i64 row, KeyIndex::Search search) {
      i64 found = absent;
      for (u64 at = search.at; found == absent; index.advance(at)) {
        KeyHead slot = index.slots[at];
        if (!slot.second) break;
        i64 indexed = (slot.second & KeyIndex::ROW) - 1;
        if (slot.first == search.digest.high && (slot.second & ~KeyIndex::ROW) == search.tag &&
            (!search.digest.is_long() || matches(indexed, row)))
          found = indexed;
      }
      out[row] = found, is_found[row] = found != absent;
      return true;
    });
  }
};
KERNEL(LookUpKeys)

}  // namespace gpmr
