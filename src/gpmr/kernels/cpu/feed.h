// Feeds a CPU thread its records. Lines are found a batch ahead, in a loop where no branch depends
// on their lengths.
#pragma once
#include "map/record.h"

namespace gpmr {

// Takes the next record of a launch's list, and returns whether there was one.
FN bool next_listed(const Launch& launch, int& cursor, Record& record) {
  if (cursor >= launch.extent) return false;
  record = record_of(launch.listed[cursor]);
  launch.status->taken = ++cursor;
  return true;
}

template <bool ReadsLines>
struct RecordFeed {
  static constexpr int BLOCKS = 32;  // of 64 bytes, in a batch

  const Launch& launch;
  int cursor = launch.mode == RESUME ? *launch.cursors : 0;
  int passed = 0;                   // the records before `cursor` that needed no run
  int batch = 0, scanned = cursor;  // where the batch starts and stops
  int taken = 0, found = 0;
  int wide_scanned = 0, wide_taken = 0;  // bytes outside ASCII before `scanned` and before `cursor`
  int wide_before[BLOCKS];
  u64 wide[BLOCKS];
  u16 ends[64 * BLOCKS + 8];

  FN explicit RecordFeed(const Launch& launch) : launch(launch) {}

  BULKY void scan() {
    batch = scanned;
    const u8* data = launch.data + batch;
    int count = 0, wide_count = wide_scanned, blocks = (launch.extent - batch + 63) / 64;
    if (blocks > BLOCKS) blocks = BLOCKS;
    for (int block = 0; block < blocks; ++block) {
      u64 newlines = 0, outside = 0;
#pragma GCC unroll 8
      for (int i = 0; i < 64; i += Span::SIZE) {
        Span span(data + 64 * block + i);
        newlines |= Span::as_bits(span.equal('\n')) << i;
        outside |= Span::as_bits(span.outside_ascii()) << i;
      }
      wide[block] = outside;
      wide_before[block] = wide_count;
      wide_count += popcount(outside);
      u16* out = ends + count;
      count += popcount(newlines);
      do {
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i, newlines &= newlines - 1)
          *out++ = 64 * block + trailing_zeros(newlines | TOP_BIT);
      } while (newlines);
    }
    scanned += 64 * blocks;
    wide_scanned = wide_count;
    taken = 0;
    found = count;
  }

  FN bool next(Record& record) {
    if (launch.mode == LISTED) return next_listed(launch, cursor, record);
    if (cursor >= launch.extent) return false;
    if (!ReadsLines) {
      record = {cursor++, 0, false, 0};
    } else {
      while (taken == found) scan();  // a chunk ends with a newline
      u32 offset = ends[taken++], block = offset / 64;
      int end = batch + offset,
          wide_here = wide_before[block] + popcount(wide[block] << (63 - offset % 64));
      record = {end, end - cursor, wide_here == wide_taken, 0};
      wide_taken = wide_here;
      cursor = end + 1;
    }
    return true;
  }
};

FN void report(const Launch& launch) {
  *launch.outcome = *launch.status;
  *launch.status = {};
}

}  // namespace gpmr
