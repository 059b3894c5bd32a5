// The index from which places.h numbers a chunk's lines.
#pragma once
#include "bytes.h"
#include "parallel.h"

namespace gpmr {

// For each tile of 64 bytes, its newlines and their count.
struct MarkNewlines {
  const u8* data;
  i64 size;
  u64* newlines;
  i64* counts;

  FN void operator()(Share share) const {
    for (i64 tile : share) {
      u64 found = 0;
      for (int i = 0; i < 64; i += Span::SIZE)
        found |= Span::as_bits(Span(data + 64 * tile + i).equal('\n')) << i;
      if (size - 64 * tile < 64) found &= (1ULL << (size - 64 * tile)) - 1;
      newlines[tile] = found;
      counts[tile + 1] = ones(found);
      if (tile == 0) counts[0] = 0;
    }
  }
};
KERNEL(MarkNewlines)

}  // namespace gpmr
