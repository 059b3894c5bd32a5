// Sets and dicts: those that a function makes, those in rows, and those in side data.
//
// The entries are in the order in which they were added. Each starts with its key's hash, which is
// odd, or with zero once it is deleted. The generated code compares the keys.
#pragma once
#include "runtime/bytes.h"
#include "runtime/list.h"

namespace gpmr {

// model/data/hash_index.py computes the same hashes. Equal numbers have the same one.
constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ULL;

FN u64 hash_of(double x) {
  i64 whole;
  return truncate(x, whole) && (double)whole == x ? whole : bits_of(x);
}

FN u64 hash_of(Text text) {
  u64 hash = text.size, salt = 0;
  int i = 0;
  for (; i + 8 < text.size; i += 8) hash += scrambled(load8(text.data + i) + (salt += GOLDEN));
  return text.size ? hash + scrambled(word_at(text, i) + salt + GOLDEN) : 0;
}

FN u64 hash_with(u64 hash, u64 item) { return scrambled(hash + GOLDEN) + item; }
FN u64 final_hash(u64 hash) { return scrambled(hash) | 1; }

// A function's own has one block of scratch space, with the entries and then the index.
struct Dict {
  static constexpr int FEW = 8;  // so many entries are searched without an index

  List entries;
  u32* index;  // an entry's number + 1, at or after the place that its hash's top bits name
  u32 bits, wrap;
  int count;
  u32 tags;  // the bits of a slot that are its hash's, which spare most reads of other entries
  u32 changes;
  int expected;   // how many keys it is going to be offered, if that is known
  bool shuffled;  // CPython would not have built this set by adding its items in turn
  bool given;     // it was emitted in a pair, which a later change would not reach
  u32 stamp;      // of the closure that is a defaultdict's factory; see compiler/frames.py

  FN u32 home(u64 hash) const { return hash >> (64 - bits); }
  FN i64 index_size() const { return index ? 4LL << bits : 0; }

  // Puts an entry in the first free slot from `at` on.
  FN void link(int number, u64 hash, u32 at) {
    while (index[at]) at = (at + 1) & wrap;
    index[at] = (number + 1) | (hash & tags);
  }

  FN void link_all(int size) {
    for (i64 i = 0; i < index_size() / 8; ++i) ((u64*)index)[i] = 0;
    for (int i = 0; index && i < entries.length; ++i) {
      u64 hash = read<u64>(entries.at(i, size));
      link(i, hash, home(hash));
    }
  }

  // Returns the next capacity. Many of the expected keys may be the same, so it gets there in
  // steps.
  FN i64 larger() const {
    i64 now = entries.capacity;
    if (now < FEW) return expected > FEW / 2 || now ? FEW : FEW / 2;
    if (expected > now + now / 4) return expected < 16 * now ? expected : 8 * now;
    return now == FEW ? 4 * now : 2 * now;
  }

  // Enlarges the block, in place if it ends where the free scratch space starts.
  FN bool enlarge(ThreadState& thread, int size) {
    i64 capacity = larger(), had = (i64)entries.capacity * size + index_size();
    u32 wanted = 64 - leading_zeros(capacity + capacity / 2);
    i64 bytes = capacity * size + (capacity > FEW ? 4LL << wanted : 0);
    if (capacity > 1 << 28 || !resize(thread, entries, size, had, bytes)) return false;
    entries.capacity = capacity;
    if (capacity > FEW)
      index = (u32*)entries.at(capacity, size), bits = wanted, tags = ~0u << bits, wrap = ~tags;
    return true;
  }

  // Makes room for more entries, and drops the deleted ones.
  BULKY bool rebuild(ThreadState& thread, int size) {
    if (count < entries.length) {
      int kept = 0;
      for (int i = 0; i < entries.length; ++i)
        if (read<u64>(entries.at(i, size)))
          copy_cell(entries.at(kept++, size), entries.at(i, size), size);
      entries.length = kept;
    }
    if (2 * count >= entries.capacity && !enlarge(thread, size)) return false;
    link_all(size);
    return true;
  }

  // Adds an entry for a hash, whose search has ended at the slot `at`.
  FN bool add(ThreadState& thread, int size, u64 hash, u32 at, u64& out) {
    if (entries.length == entries.capacity) {
      if (!rebuild(thread, size)) return false;
      if (index) at = home(hash);
    }
    *(u64*)(out = entries.at(entries.length, size)) = hash;
    if (index) link(entries.length, hash, at);
    ++entries.length, ++count, ++changes;
    return true;
  }

  FN void remove(u64 entry) { *(u64*)entry = 0, --count, ++changes, shuffled = true; }

  // Keeps the block, unless emptying its index would take far longer than filling it did.
  FN void clear() {
    if (index && entries.length < entries.capacity / 16)
      index = nullptr, tags = 0, entries.capacity = FEW;
    entries.length = count = 0, ++changes, shuffled = false;
    link_all(0);
  }

  // Finds the first entry from `at` on that is not deleted.
  FN bool next(int& at, int size, u64& out) const {
    while (at < entries.length)
      if (read<u64>(out = entries.at(at++, size))) return true;
    return false;
  }
};

// An iterator over the entries that have a given hash.
struct Candidates {
  u64 hash;
  u32 at;

  FN void start(const Dict& dict, u64 wanted) {
    hash = wanted, at = dict.index ? dict.home(hash) : 0;
  }

  FN bool next(const Dict& dict, int size, u64& out) {
    for (;;) {
      u32 slot = dict.index ? dict.index[at] : at < dict.entries.length ? at + 1 : 0;
      if (!slot) return false;
      at = dict.index ? (at + 1) & dict.wrap : at + 1;
      if ((slot ^ hash) & dict.tags) continue;
      if (read<u64>(out = dict.entries.at((slot & ~dict.tags) - 1, size)) == hash) return true;
    }
  }
};

// Returns a view of a dict in side data, which is the `header` of model/data/hash_index.py and then
// the entries.
FN Dict dict_at(const u8* start) {
  const u64* head = (const u64*)start;
  int count = head[0];
  u32 *index = (u32*)(start + head[2]), bits = head[1], wrap = head[3];
  return {{(u8*)(head + 4), count, count}, index, bits, wrap, count, ~wrap};
}

// In a row, the entries are a list's elements, and are followed by an index unless they are few.
FN Dict dict_in(u64 entries, int count, int size) {
  u32 bits = count > Dict::FEW ? 65 - leading_zeros(count) : 0;
  u32* index = bits ? (u32*)(entries + (i64)count * size) : nullptr;
  return {{(u8*)entries, count, count}, index, bits, (1u << bits) - 1, count};
}

FN i64 index_words(int count) { return count > Dict::FEW ? 1LL << (64 - leading_zeros(count)) : 0; }

BULKY void fill_index(u64* entries, int count, int size) {
  dict_in((u64)entries, count, size).link_all(size);
}

}  // namespace gpmr
