// Builds a hash table of side data from its rows, for devices/memory/side_data.py. The layout is
// that of `TableEntry` in model/data/side.py, which `dict_at` reads.
#pragma once
#include "runtime/dict.h"
#include "runtime/parallel.h"
#include "runtime/rows.h"

namespace gpmr {

// Hashes keys as compiler/lib/collections/hashing.py does.
struct HashRows {
  enum Token : u32 { END, NONE, WORD, FLOAT, TEXT, OPEN, CLOSE };
  static constexpr int DEEPEST = 8;

  Rows keys;
  const u32* tokens;  // where each type's tokens start, and then the tokens
  u64* out;
  i64 stride;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      const u64* field = keys.at(i);
      const u8* heap = (const u8*)field;
      u64 open[DEEPEST], hash = 0;
      int depth = 0;
      for (const u32* token = tokens + tokens[keys.tag(i)]; *token != END; ++token) {
        if (*token == OPEN) {
          open[depth++] = 0;
          continue;
        }
        if (*token == NONE) hash = 0;
        if (*token == WORD) hash = *field++;
        if (*token == FLOAT) hash = hash_of(from_bits(*field++));
        if (*token == TEXT) hash = hash_of(text_at(*field++, heap));
        if (*token == CLOSE) hash = open[--depth];
        if (depth) open[depth - 1] = hash_with(open[depth - 1], hash);
      }
      out[i * stride] = final_hash(hash);
    }
  }
};
KERNEL(HashRows)

// Writes a cell of each entry: so many `words` of its row, or with a `table` the row's place.
struct WriteCells {
  Rows from;
  i64 words;
  const u8* table;
  u64* out;
  i64 stride;

  FN void operator()(GridStride items) const {
    for (i64 i : items) {
      const u64* row = from.at(i);
      if (table) {
        out[i * stride] = (u64)row - (u64)table << 8 | from.tag(i);
      } else {
        for (i64 word = 0; word < words; ++word) out[i * stride + word] = row[word];
      }
    }
  }
};
KERNEL(WriteCells)

// Puts each entry in the index, and sets `collided` if two have the same hash.
struct IndexEntries {
  const u8* table;
  i64 size;
  u64* collided;

  FN void operator()(GridStride items) const {
    Dict dict = dict_at(table);
    for (i64 i : items) {
      if (PREFETCH_ROWS && i + PREFETCH_ROWS < items.count)
        prefetch(dict.index + dict.home(read<u64>(dict.entries.at(i + PREFETCH_ROWS, size))));
      u64 hash = read<u64>(dict.entries.at(i, size));
      u32 entry = (i + 1) | (hash & dict.tags), at = dict.home(hash);
      for (u32 seen; (seen = fill_if_zero(dict.index + at, entry)); at = (at + 1) & dict.wrap) {
        bool may_collide = !((seen ^ entry) & dict.tags);
        if (may_collide && read<u64>(dict.entries.at((seen & ~dict.tags) - 1, size)) == hash)
          *collided = true;
      }
    }
  }
};
KERNEL(IndexEntries)

}  // namespace gpmr
