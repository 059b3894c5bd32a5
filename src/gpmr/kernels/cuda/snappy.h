// Decompresses the Snappy pages that cpu/parquet/page_walk.h has left packed, with a warp for each.
//
// The format is serial, but a warp can take 32 bytes of it at once. Each warp lane decodes the
// element that would start at its byte, and pointer jumping finds those that really do. Each warp
// lane then makes one byte of the output at a time.
#pragma once
#include "formats/pages.h"

namespace gpmr {

struct SnappyElement {
  static constexpr u32 TOO_LONG = 1 << 24;  // for any page, and yet a sum of 32 cannot overflow

  u32 header, length;
  u32 offset;  // 0 for a literal
  bool is_literal;

  FN explicit SnappyElement(u64 word) {
    u32 kind = word & 3, high = (u8)word >> 2;
    u32 more = kind == 3 ? 4 : kind ? kind : high >= 60 ? high - 59 : 0;
    u32 number = word >> 8 & low_bytes(more);
    is_literal = kind == 0, header = 1 + more;
    length = kind == 1 ? 4 + high % 8 : 1 + (is_literal && more ? min(number, TOO_LONG) : high);
    offset = is_literal ? 0 : kind == 1 ? number + (high / 8 << 8) : number;
  }

  FN u32 size() const { return header + (is_literal ? length : 0); }
};

FN u32 of_lane(u32 value, u32 lane) { return __shfl_sync(WHOLE_WARP, value, lane); }

// Writes the `total` bytes of a window's elements. `start` is where a warp lane's element begins
// among them, or if it has none where the next does. `literal` is the input's offset less that.
FN void write_window(const u8* in, u8* out, u32 total, u32 start, u32 offset, u32 literal,
                     u32 lane) {
  for (u32 first = 0; first < total; first += 32) {
    u32 at = first + lane, owner = 0;
    for (u32 step = 16; step; step /= 2) owner += of_lane(start, owner + step) <= at ? step : 0;
    u32 back = of_lane(offset, owner), from = of_lane(literal, owner) + at;
    // A byte may copy one that another warp lane is making, and that one may be a copy too.
    u32 source = back && back <= lane ? lane - back : lane, byte = 0;
    if (at < total && source == lane) byte = back ? *(out + at - back) : in[from];
    for (u32 earlier; any_in_warp((earlier = of_lane(source, source)) != source);) source = earlier;
    byte = of_lane(byte, source);
    if (at < total) out[at] = byte;
    __syncwarp();
  }
}

// Returns whether the elements are valid, and give exactly `size` bytes.
FN bool unpack_in_warp(const u8* in, u32 stored, u8* out, u32 size, u32 lane) {
  u32 taken = 0, made = 0;
  while (taken < stored) {
    u32 at = taken + lane;
    SnappyElement own(at < stored ? load8(in + at) : 0);
    // Follow the elements from each byte to the end of the window. There are at most 16.
    u32 next = lane + own.size(), starts = 1u << lane, length = own.length;
    for (int round = 0; round < 4; ++round) {
      u32 more = of_lane(starts, next), longer = of_lane(length, next), far = of_lane(next, next);
      if (next < 32 && taken + next < stored) starts |= more, length += longer, next = far;
    }
    u32 total = of_lane(length, 0), ahead = of_lane(starts, 0) >> lane;
    u32 left = of_lane(length, lane + trailing_zeros(ahead)), start = total - (ahead ? left : 0);
    bool is_stray = ahead & 1 && !own.is_literal && own.offset - 1 >= made + start;
    taken += of_lane(next, 0);
    if (any_in_warp(is_stray) || taken > stored || total > size - made) return false;
    write_window(in, out + made, total, start, own.offset, at + own.header - start, lane);
    made += total;
  }
  return made == size;
}

struct UnpackPages {
  const u8* pages;
  const PackedPage* packed;
  u8* columns;
  u64* damaged;

  FN void operator()(GridStride items) const {
    for (i64 item : items) {
      PackedPage page = packed[item / 32];
      if (!unpack_in_warp(pages + page.from, page.stored, columns + page.to, page.size, item % 32))
        *damaged = 1;
    }
  }
};
KERNEL(UnpackPages)

}  // namespace gpmr
