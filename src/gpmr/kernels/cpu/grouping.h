// Groups and sorts keys of any type in one call on one core, for devices/memory/sorting.py.
//
// While keys repeat, a hash table that fits the cache finds the different ones. Only those are
// sorted, by their codes from the most significant bits down. One pass then puts the rows in order.
#pragma once
#include "runtime/parallel.h"
#include "shuffle/encoding.h"

namespace gpmr {

// A code that is being sorted: the word of it that is looked at, and its number.
struct SortItem {
  u64 word;
  u32 code, is_head;
};

struct CodeSorter {
  static constexpr int FEW = 24, MOST_BITS = 12;

  const u64* words;
  const i64* starts;  // of each code among the words

  // Sorts items whose codes are the same before the word `depth`, which the items hold. It marks
  // the first of each code, and only calls itself for parts that are at most half the size.
  void sort(SortItem* items, SortItem* spare, i64 count, i64 depth) const {
    while (count > 1) {
      u64 least = ~0ULL, greatest = 0;
      for (i64 i = 0; i < count; ++i) {
        least = items[i].word < least ? items[i].word : least;
        greatest = items[i].word > greatest ? items[i].word : greatest;
      }
      if (least == greatest) {
        // No code is the start of another, so if one has ended, all have.
        if (starts[items->code] + ++depth == starts[items->code + 1]) break;
        for (i64 i = 0; i < count; ++i) items[i].word = words[starts[items[i].code] + depth];
        continue;
      }
      int shift = count <= FEW ? insert(items, count) : deal(items, spare, count, least, greatest);
      SortItem* large = nullptr;
      for (i64 first = 0, last, total = count; first < total; first = last) {
        u64 digit = (items[first].word - least) >> shift;
        for (last = first + 1; last < total && (items[last].word - least) >> shift == digit;) ++last;
        if (last - first == 1) {
          items[first].is_head = true;
        } else if (2 * (last - first) > total) {
          large = items + first, count = last - first;
        } else {
          sort(items + first, spare, last - first, depth);
        }
      }
      if (!(items = large)) return;
    }
    items->is_head = true;
  }

  // These two order items by the bits of their words from some bit up, and return that bit.

  FN static int insert(SortItem* items, i64 count) {
    for (i64 i = 1, at; i < count; ++i) {
      SortItem moved = items[i];
      for (at = i; at && items[at - 1].word > moved.word; --at) items[at] = items[at - 1];
      items[at] = moved;
    }
    return 0;
  }

  OUT_OF_LINE static int deal(SortItem* items, SortItem* spare, i64 count, u64 least,
                              u64 greatest) {
    int bits = 65 - leading_zeros(count), shift = 64 - leading_zeros(greatest - least);
    shift -= bits < MOST_BITS ? bits : MOST_BITS;
    shift = shift < 0 ? 0 : shift;
    u32 places[1 << MOST_BITS], digits = ((greatest - least) >> shift) + 1;
    __builtin_memset(places, 0, 4 * digits);
    for (i64 i = 0; i < count; ++i) ++places[((spare[i] = items[i]).word - least) >> shift];
    for (u32 digit = 0, before = 0; digit < digits; ++digit) {
      u32 size = places[digit];
      places[digit] = before, before += size;
    }
    for (i64 i = 0; i < count; ++i) items[places[(spare[i].word - least) >> shift]++] = spare[i];
    return shift;
  }
};

// It has one item, and leaves in `outcome` the words that the codes need and the number of groups.
// If the words are more than `capacity`, it has done nothing else.
struct GroupKeys {
  static constexpr i64 TRIAL = 1 << 13;  // the rows that show whether keys repeat
  static constexpr int BATCH = 32;       // the rows whose waits for memory overlap
  static constexpr int CACHED_BITS = 15;  // a table of no more bits, with its codes, fits the cache

  Keys keys;
  i64 rows;
  u64* words;
  i64 capacity;
  i64* code_starts;
  u32 *code_of_row, *row_of_code;
  SortItem* items;  // two for each row, which hold the hash table until the sort
  i64 *order, *starts, *firsts, *outcome;

  // A slot has the high half of a code's hash, and its number + 1.
  struct CodeTable {
    u64* slots;
    int bits;

    FN void clear() const { __builtin_memset(slots, 0, 8LL << bits); }
    FN u64* home(u64 hash) const { return slots + (hash >> (64 - bits)); }
    FN u64* after(u64* slot) const { return slots + ((slot - slots + 1) & ((1LL << bits) - 1)); }

    FN void add(u64 entry) const {
      u64* slot = home(entry);
      while (*slot) slot = after(slot);
      *slot = entry;
    }
  };

  // Some words that hold a code.
  struct Code {
    i64 start, end;
    u64 hash;
  };

  FN u64 hash_of(i64 start, i64 end) const {
    u64 hash = 0;
    for (i64 at = start; at < end; ++at)
      hash = (hash ^ hash >> 32 ^ words[at]) * 0x9E3779B97F4A7C15ULL;
    return (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9ULL >> 32 << 32;
  }

  // Returns the number of the code in a slot, or -1 if that has another hash or is empty.
  static FN i64 candidate(u64 slot, u64 hash) {
    return slot >> 32 << 32 == hash ? (i64)(u32)slot - 1 : -1;
  }

  FN bool equals(Code code, i64 number) const {
    const u64* other = words + code_starts[number];
    for (i64 at = code.start; at < code.end; ++at)
      if (words[at] != *other++) return false;
    return true;
  }

  // Returns the number of an earlier code that equals a new one, or else adds that as `number`.
  FN i64 find_or_add(CodeTable table, Code code, i64 number) const {
    u64* slot = table.home(code.hash);
    for (; *slot; slot = table.after(slot))
      if (i64 found = candidate(*slot, code.hash); found >= 0 && equals(code, found)) return found;
    *slot = code.hash | (number + 1);
    return number;
  }

  // Makes room for a batch after `count` codes, hashes it, and prefetches what its searches read.
  FN void prepare(CodeTable& table, i64 count, Code* batch, int size) const {
    if (2 * (count + size) > 1LL << table.bits) {
      ++table.bits, table.clear();
      for (i64 code = 0; code < count; ++code)
        table.add(hash_of(code_starts[code], code_starts[code + 1]) | (code + 1));
    }
    i64 found[BATCH];
    for (int i = 0; i < size; ++i)
      prefetch(table.home(batch[i].hash = hash_of(batch[i].start, batch[i].end)));
    if (table.bits <= CACHED_BITS) return;
    for (int i = 0; i < size; ++i) {
      found[i] = candidate(*table.home(batch[i].hash), batch[i].hash);
      prefetch(code_starts + (found[i] = found[i] < 0 ? 0 : found[i]));
    }
    for (int i = 0; i < size; ++i) prefetch(words + code_starts[found[i]]);
  }

  // Writes the codes, but for the repeats that it finds, and returns how many.
  FN i64 write_codes() const {
    CodeTable table{(u64*)items, 63 - leading_zeros(rows < TRIAL ? 4 * rows : 4 * TRIAL)};
    table.clear();
    i64 count = code_starts[0] = 0;
    bool hashes = true;
    for (i64 row = 0; row < rows;) {
      Code batch[BATCH];
      int size = rows - row < BATCH ? rows - row : BATCH;
      i64 used = code_starts[count];
      for (int i = 0; i < size; ++i) {
        auto packer = by_words([&](u64 word) { words[used < capacity ? used : 0] = word, ++used; });
        batch[i].start = used;
        keys.encode(row + i, packer);
        packer.finish();
        batch[i].end = used;
      }
      // With r repeats so far, there are about TRIAL^2 / 2r different keys.
      if (row == TRIAL && (TRIAL - count) * rows < 3 * TRIAL * TRIAL / 2) hashes = false;
      if ((hashes = hashes && used <= capacity)) prepare(table, count, batch, size);
      for (int i = 0; i < size; ++i, ++row) {
        Code code = batch[i];
        if ((code_of_row[row] = hashes ? find_or_add(table, code, count) : count) < count) continue;
        i64 to = code_starts[count];  // which is earlier if the batch had repeats
        for (i64 at = code.start; to != code.start && at < code.end; ++at)
          words[to + at - code.start] = words[at];
        row_of_code[count] = row, code_starts[++count] = to + code.end - code.start;
      }
    }
    outcome[0] = code_starts[count];
    return count;
  }

  FN void operator()(GridStride) const {
    i64 count = write_codes(), groups = 0;
    if (outcome[0] > capacity) return;
    for (i64 code = 0; code < count; ++code) items[code] = {words[code_starts[code]], (u32)code, 0};
    CodeSorter{words, code_starts}.sort(items, items + count, count, 0);

    // The sort is stable, so a group's first code is that of its first row.
    u32 *sizes = (u32*)(items + count), *group_of_code = sizes + count;
    __builtin_memset(sizes, 0, 4 * count);
    for (i64 row = 0; row < rows; ++row) ++sizes[code_of_row[row]];
    for (i64 i = 0, before = 0; i < count; ++i) {
      u32 code = items[i].code;
      if (items[i].is_head) starts[groups] = before, firsts[groups++] = row_of_code[code];
      before += sizes[code], group_of_code[code] = groups - 1;
    }
    starts[outcome[1] = groups] = rows;
    if (!order) return;
    for (i64 group = 0; group < groups; ++group) sizes[group] = starts[group];
    for (i64 row = 0; row < rows; ++row) order[sizes[group_of_code[code_of_row[row]]]++] = row;
  }
};
KERNEL(GroupKeys)

}  // namespace gpmr
