// The descriptor of an Arrow column. A chunk starts with one for each column, and then for their
// children. io/arrow/packing.py and cpu/parquet/page_walk.h write them, and formats/columns.h reads them.
#pragma once
#include "runtime/base.h"

namespace gpmr {

// What the host has verified about all of a column's strings. io/arrow/packing.py mirrors these.
enum Checked : u64 { UNCHECKED, ALL_UTF8, ALL_ASCII };

// Each buffer is given by its offset in the chunk, or 0 if there is none.
struct Column {
  u64 validity;
  u64 values;  // or the offsets of texts or lists
  u64 data;  // the bytes of texts, the number of the first child, or the width of Parquet's numbers
  u64 indices;  // of a dictionary, which `values`, `data` and `length` then describe
  u64 length;
  u64 wide;  // whether offsets have 64 bits
  Checked checked;
  u64 ranks;  // where nulls take no room, as in Parquet: how many values precede each 64th row
};

}  // namespace gpmr
