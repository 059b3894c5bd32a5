// Reads the cells of a table's columns, which are in Arrow's layout.
#pragma once
#include "formats/column.h"
#include "runtime/sequence.h"
#include "runtime/thread.h"
#include "runtime/utf8.h"

namespace gpmr {

struct ColumnView {
  const u8* chunk;
  const Column* column;

  FN ColumnView child(int index) const {
    return {chunk, (const Column*)chunk + column->data + index};
  }

  FN bool bit(u64 buffer, i64 row) const { return chunk[buffer + (row >> 3)] >> (row & 7) & 1; }
  FN bool is_null(i64 row) const { return column->validity && !bit(column->validity, row); }

  // Returns the index of the value of a row that is not null.
  FN i64 place(i64 row) const {
    if (!column->ranks) return row;
    u64 before = ((const u64*)(chunk + column->validity))[row >> 6] & ((1ULL << (row& 63)) - 1);
    return ((const u32*)(chunk + column->ranks))[row >> 6] + popcount(before);
  }

  FN bool truth(i64 row) const { return bit(column->values, row); }

  template <class T>
  FN T number(i64 row) const {
    return ((const T*)(chunk + column->values))[row];
  }

  FN i64 offset(i64 row) const { return column->wide ? number<i64>(row) : number<i32>(row); }

  FN Text fixed_bytes(i64 row, int size) const {
    return {chunk + column->values + row * size, size, true};
  }

  // Reads a row's bytes. Returns false for an index that is outside its dictionary.
  FN bool bytes(i64 row, Text& out) const {
    if (column->indices) row = ((const u32*)(chunk + column->indices))[row];
    if ((u64)row >= column->length) return false;
    i64 start = offset(row);
    out = {chunk + column->data + start, (int)(offset(row + 1) - start), true};
    return true;
  }

  FN bool text(i64 row, Text& out) const {
    if (!bytes(row, out)) return false;
    if (column->checked == UNCHECKED) return decode(out, out);
    if (column->checked == ALL_UTF8)  // a mapper that only passes the text on pays nothing for this
      for (int i = 0; i < out.size; i += 8) out.narrow &= !(word_at(out, i) & HIGH_BITS);
    return true;
  }
};

FN ColumnView column_at(const ThreadState& thread, int index) {
  return {thread.launch.data, (const Column*)thread.launch.data + index};
}

}  // namespace gpmr
