// Measures and copies whole records; see devices/base/record_lists.py.
#pragma once
#include "formats/columns.h"
#include "runtime/parallel.h"

namespace gpmr {

// Adds the bytes of one column's cells, which are strings or lists, to their rows' lengths.
struct AddCellLengths {
  const u8* chunk;
  i64 index;
  u64 is_list;
  i64* lengths;

  FN void operator()(GridStride items) const {
    ColumnView view{chunk, (const Column*)chunk + index};
    for (i64 row : items) {
      Text text{};
      if (view.is_null(row)) continue;
      if (is_list) lengths[row] += 8 * (view.offset(row + 1) - view.offset(row));
      if (!is_list && view.bytes(view.place(row), text)) lengths[row] += text.size;
    }
  }
};
KERNEL(AddCellLengths)

// Copies some lines, each with its newline, so that they end at `ends`. A team copies each.
struct CopyLines {
  Team team;
  const u8* text;
  const FallbackRecord* lines;
  const i64* ends;
  u8* out;

  FN void operator()(GridStride items) const {
    for (i64 item : items) {
      FallbackRecord line = lines[team.row(item)];
      u8* last = out + ends[team.row(item)];
      for (i64 back : team.part(item, line.length + 1LL)) last[-back] = text[line.position - back];
    }
  }
};
KERNEL(CopyLines)

}  // namespace gpmr
