// The index from which runtime/line_locations.h numbers a chunk's lines.
#pragma once
#include "runtime/bytes.h"
#include "runtime/launch.h"
#include "runtime/parallel.h"

namespace gpmr {

// Each item is a stretch. The host turns their counts into a running sum.
struct MarkNewlines {
  const u8* data;
  i64 size;
  Newlines out;

  FN void operator()(Share share) const {
    for (i64 stretch : share) {
      int count = 0;
      for (i64 tile = stretch * Newlines::TILES, stop = tile + Newlines::TILES;
           tile < stop && 64 * tile < size; ++tile) {
        u64 found = 0;
        for (int i = 0; i < 64; i += Span::SIZE)
          found |= Span::as_bits(Span(data + 64 * tile + i).equal('\n')) << i;
        if (size - 64 * tile < 64) found &= (1ULL << (size - 64 * tile)) - 1;
        out.bits[tile] = found, out.before_tile[tile] = count;
        count += ones(found);
      }
      out.before_stretch[stretch + 1] = count;
    }
  }
};
KERNEL(MarkNewlines)

}  // namespace gpmr
