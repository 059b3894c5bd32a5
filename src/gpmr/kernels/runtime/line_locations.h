// Where a line comes from. io/text/located.py writes the table: a count, and then a Part for each
// stretch of the chunk that is from one file.
//
// Nothing here has an effect, so the compiler can leave it to the records that use it.
#pragma once
#include "runtime/launch.h"
#include "runtime/utf8.h"

namespace gpmr {

// One thread maps a whole file too, but a GPU has many such threads and CPython only one.
constexpr int LONGEST_FILE = LONGEST_LINE < 32 << 20 ? 32 << 20 : LONGEST_LINE;

struct Part {
  enum Field { START, OFFSET, LINE, NAME, FIELDS };

  const u8* table;
  i64 index;

  FN i64 operator[](Field field) const { return load8(table + 8 * (1 + FIELDS * index + field)); }
};

FN Part part_at(const Launch& launch, i64 position) {
  Part part{launch.data + launch.places.table, 0};
  for (i64 count = load8(part.table); count > 1; count -= count / 2) {
    Part middle{part.table, part.index + count / 2};
    if (middle[Part::START] <= position) part = middle;
  }
  return part;
}

FN i64 lines_before(const Newlines& newlines, u64 position) {
  u64 tile = position / 64, earlier = (1ULL << position % 64) - 1;
  return newlines.before_stretch[tile / Newlines::TILES] + newlines.before_tile[tile] +
         ones(newlines.bits[tile] & earlier);
}

// Only the first part can follow on from another chunk.
FN i64 line_number(const Places& places, Part part, i64 position) {
  i64 before = lines_before(places.newlines, position);
  if (part.index == 0) return places.first_line + before;
  return part[Part::LINE] + before - lines_before(places.newlines, part[Part::START]);
}

// The host has looked only whether it is ASCII.
FN bool checked_text(u64 packed, const u8* heap, Text& out) {
  out = text_at(packed, heap);
  return out.narrow || decode(out, out);
}

}  // namespace gpmr
