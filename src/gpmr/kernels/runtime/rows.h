// A view of one column of a block (model/data/blocks.py), for reading and writing.
#pragma once
#include "runtime/base.h"

namespace gpmr {

struct Rows {
  u64* data;
  i64* offsets;
  i64 stride;
  u32* tags;

  FN u64* at(i64 row) const { return data + (offsets ? offsets[row] : row * stride); }
  FN i64 size(i64 row) const { return offsets ? offsets[row + 1] - offsets[row] : stride; }
  FN u32 tag(i64 row) const { return tags ? tags[row] : 0; }
};

}  // namespace gpmr
