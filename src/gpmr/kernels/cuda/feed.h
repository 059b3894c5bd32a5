// Feeds a warp its records, 32 at a time, from a list or its own span of the chunk. A warp owns the
// lines that end in its span, so no index of lines is built, and no line is too long for a tile.
#pragma once
#include "map/record.h"

namespace gpmr {

constexpr int THREADS = 512;  // as in devices/cuda/device.py

template <bool ReadsLines>
struct RecordFeed {
  const Launch& launch;
  int* ends;  // 32 in shared memory
  int lane, cursor, stop;
  int scanned;       // the warp has looked at the bytes before this offset
  u32 newlines = 0;  // those not yet used among this lane's 32 of the last 1024 bytes
  bool wide = false, started = false;

  FN RecordFeed(const Launch& launch, int* ends, int warp, int warps)
      : launch(launch), ends(ends), lane(threadIdx.x & 31) {
    i64 span = ((launch.extent + warps - 1) / warps + 31) & ~31LL;
    stop = min(launch.extent, (warp + 1) * span);
    cursor = launch.mode == RESUME ? launch.cursors[warp] : (int)min(launch.extent, warp * span);
    scanned = cursor & ~31;
  }

  FN void scan() {
    int offset = scanned + 32 * lane;
    scanned += 1024;
    u64 seen = 0;
    if (offset < stop) {
      const ulonglong2* pairs = (const ulonglong2*)(launch.data + offset);
      u64 words[] = {pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y};
      for (int i = 0; i < 4; ++i) {
        newlines |= one_bit_each(mask_equal(words[i], '\n')) << 8 * i;
        seen |= words[i];
      }
      if (cursor > offset) newlines &= ~0u << (cursor - offset);
      if (stop - offset < 32) newlines &= (1u << (stop - offset)) - 1;
    }
    wide |= __any_sync(WHOLE_WARP, (seen & HIGH_BITS) != 0);
  }

  // Puts the next newlines' offsets in `ends`, and returns how many.
  FN int gather() {
    int count = 0;
    while (count < 32) {
      if (!__any_sync(WHOLE_WARP, newlines != 0)) {
        if (scanned >= stop) break;
        scan();
      }
      int mine = __popc(newlines), through = mine;
      for (int distance = 1; distance < 32; distance <<= 1) {
        int earlier = __shfl_up_sync(WHOLE_WARP, through, distance);
        if (lane >= distance) through += earlier;
      }
      for (int rank = count + through - mine; newlines && rank < 32; newlines &= newlines - 1)
        ends[rank++] = scanned - 1024 + 32 * lane + __ffs(newlines) - 1;
      count = min(32, count + __shfl_sync(WHOLE_WARP, through, 31));
    }
    __syncwarp();
    return count;
  }

  // Fetches up to 32 records, and returns their number: the warp lanes below it have one. The whole
  // warp must call this.
  FN int next(Record& record) {
    if (launch.mode == LISTED) {
      i64 at = take_listed(launch);
      if (at < launch.extent) record = record_of(launch.listed[at]);
      return __popc(__ballot_sync(WHOLE_WARP, at < launch.extent));
    }
    if (cursor >= stop) return 0;
    if (!ReadsLines) {
      int count = min(32, stop - cursor);
      record = {cursor + lane, 0, false, 0};
      cursor += count;
      return count;
    }
    int count = gather();
    if (count == 0) return 0;
    int start = lane > 0 ? ends[lane - 1] + 1 : cursor;
    bool narrow = !wide;
    if (!started && lane == 0) {  // this line may have begun in an earlier span
      int limit = max(0, cursor - LONGEST_LINE - 1);
      start = limit + search_back({launch.data + limit, cursor - limit, true}, (u8)'\n') + 1;
      narrow = false;
    }
    record = {ends[lane], ends[lane] - start, narrow, 0};
    cursor = ends[count - 1] + 1;
    started = true;
    __syncwarp();
    return count;
  }
};

// Returns whether this block is the last to finish. One thread of each block calls this, once the
// block has added to the status.
FN bool is_last_block(const Launch& launch) {
  return atomicAdd(&launch.status->blocks_done, 1ULL) == gridDim.x - 1;
}

FN void report(const Launch& launch) {
  for (int i = 0; i < sizeof(Status) / 8; ++i)
    ((u64*)launch.outcome)[i] = atomicExch((u64*)launch.status + i, 0ULL);
}

}  // namespace gpmr
