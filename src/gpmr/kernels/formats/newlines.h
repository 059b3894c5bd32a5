// Builds the index from which runtime/line_locations.h numbers a chunk's lines.
#pragma once
#include "runtime/bytes.h"
#include "runtime/launch.h"
#include "runtime/parallel.h"

namespace gpmr {

// Marks and counts the newlines. Each item is a group of tiles, whose counts the host turns into a
// prefix sum.
struct MarkNewlines {
  const u8* data;
  i64 size;
  Newlines out;

  FN void operator()(GridStride items) const {
    for (i64 group : items) {
      int count = 0;
      for (i64 tile = group * Newlines::TILES, stop = tile + Newlines::TILES;
           tile < stop && 64 * tile < size; ++tile) {
        u64 found = 0;
        for (int i = 0; i < 64; i += Span::SIZE)
          found |= Span::as_bits(Span(data + 64 * tile + i).equal('\n')) << i;
        if (size - 64 * tile < 64) found &= (1ULL << (size - 64 * tile)) - 1;
        out.bits[tile] = found, out.before_tile[tile] = count;
        count += popcount(found);
      }
      out.before_group[group + 1] = count;
    }
  }
};
KERNEL(MarkNewlines)

}  // namespace gpmr
