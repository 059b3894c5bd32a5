// Feeds a CPU thread only the lines that may matter, by searching the whole chunk at once.
//
// compiler/core/sieve.py gives a Job the function `passes_over`, which names some needles and says
// whether a line without any of them has no effect. Such a line is counted and not run, unless it
// is invalid UTF-8. Any other line is run as usual, so a needle may be found too often.
#pragma once
#include "cpu/feed.h"
#include "map/needles.h"

namespace gpmr {

// 64 bytes, whose tests give a bit for each.
struct Tile {
#ifdef __SSE2__
#ifdef __AVX2__
  static constexpr int WIDTH = 32;
#else
  static constexpr int WIDTH = 16;
#endif
  typedef u8 Bytes __attribute__((vector_size(WIDTH), aligned(1)));
  typedef char Flags __attribute__((vector_size(WIDTH)));
  static FN Bytes load(const u8* at) { return *(const Bytes*)at; }
  static FN Flags equal(Bytes bytes, u8 ignored, u8 value) {
    return (Flags)((bytes | ignored) == value);
  }
#ifdef __AVX2__
  static FN u64 bits(Flags flags) { return (u32)__builtin_ia32_pmovmskb256(flags); }
#else
  static FN u64 bits(Flags flags) { return (u32)__builtin_ia32_pmovmskb128(flags); }
#endif
#else
  static constexpr int WIDTH = 8;
  typedef u64 Flags;
  static FN u64 load(const u8* at) { return load8(at); }
  static FN u64 equal(u64 word, u8 ignored, u8 value) {
    return mask_equal(word | ignored * EACH_BYTE, value);
  }
  static FN u64 bits(u64 flags) { return one_bit_each(flags & HIGH_BITS); }
#endif

  const u8* data;

  // Returns the bits of `test(address)`, which flags WIDTH bytes by their top bits.
  template <class Test>
  FN u64 where(Test test) const {
    u64 found = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 64; i += WIDTH) found |= bits(test(data + i)) << i;
    return found;
  }

  static FN Flags has(const u8* at, ByteProbe probe) {
    return equal(load(at + probe.offset), probe.ignored, probe.value);
  }

  FN u64 find(u8 value, u8 ignored = 0, u8 offset = 0) const {
    return where([&](const u8* at) { return has(at, {offset, ignored, value}); });
  }

  FN u64 find(const Needle& needle) const {
    const ByteProbe* probes = needle.probes;
    return where(
        [&](const u8* at) { return has(at, probes[0]) & has(at, probes[1]) & has(at, probes[2]); });
  }

  FN u64 outside_ascii() const {
    return where([](const u8* at) { return (Flags)load(at); });
  }

  // Marks a byte in each line that is not valid UTF-8, or that line's newline. `owed` carries the
  // continuation bytes with which the next tile must start.
  FN u64 invalid_utf8(u64 wide, u64& owed) const {
    u64 two = find(0xFF, 0x3F), three = find(0xFF, 0x1F), four = 0, invalid = find(0xC1, 0x01);
    if (three) {
      // These are the overlong forms, the surrogates, and the code points past U+10FFFF.
      u64 next_is_low = find(0x9F, 0x1F, 1);
      invalid |= (find(0xE0) & next_is_low) | (find(0xED) & ~next_is_low);
      if ((four = find(0xFF, 0x0F))) {
        u64 next_is_lowest = find(0x8F, 0x0F, 1), last = find(0xF4);
        invalid |= (find(0xF0) & next_is_lowest) | (last & ~next_is_lowest);
        invalid |= four & ~find(0xF3, 0x03) & ~last;
      }
    }
    invalid |= (owed | two << 1 | three << 2 | four << 3) ^ (wide & ~two);
    owed = two >> 63 | three >> 62 | four >> 61;
    return invalid;
  }
};

// Moves marks to the newlines that end their lines, by letting an addition carry them there.
struct LineMarks {
  bool carry = false;

  FN u64 operator()(u64 marks, u64 newlines) {
    u64 sum, within = ~newlines;
    bool overflows = __builtin_add_overflow(within, marks & within, &sum);
    carry = __builtin_add_overflow(sum, (u64)carry, &sum) | overflows;
    return (sum | marks) & newlines;
  }
};

// The search of one chunk, which finds the lines to run a batch at a time.
struct LineSieve {
  static constexpr int CAPACITY = 256;

  struct Line {
    int start, end, narrow;
    int number;  // among all the lines of this launch
  };

  Needles needles;
  int scanned, line_start, lines = 0;
  u64 owed = 0;
  LineMarks hit, wide;
  Line found[CAPACITY + 64];

  // Finds the next lines to run, and returns how many. With none, the chunk has ended.
  OUT_OF_LINE int scan(const u8* data, int size) {
    return needles.count == 1 ? scan_for<true>(data, size) : scan_for<false>(data, size);
  }

  template <bool IsSingle>
  FN int scan_for(const u8* data, int size) {
    const Needle first = needles.all[0];
    int count = 0, at = scanned, start = line_start, number = lines;
    LineMarks hit_lines = hit, wide_lines = wide;
    for (u64 due = owed; at < size && count < CAPACITY; at += 64, owed = due) {
      Tile tile{data + at};
      u64 newlines = tile.find('\n'), outside = tile.outside_ascii(), hits = tile.find(first);
      if (size - at < 64) newlines &= (1ULL << (size - at)) - 1;
      for (int i = 1; !IsSingle && i < needles.count; ++i) hits |= tile.find(needles.all[i]);
      if (outside | due) hits |= tile.invalid_utf8(outside, due);
      if (hits | outside | hit_lines.carry | wide_lines.carry) {
        u64 wide_ends = wide_lines(outside, newlines);
        for (u64 ends = hit_lines(hits, newlines); ends; ends &= ends - 1) {
          int end = trailing_zeros(ends);
          u64 earlier = newlines & ((1ULL << end) - 1);
          found[count++] = {earlier ? at + 64 - leading_zeros(earlier) : start, at + end,
                            !(wide_ends >> end & 1), number + popcount(earlier)};
        }
      }
      int past_last = at + 64 - leading_zeros(newlines | 1);
      start += (past_last - start) & -(newlines != 0);
      number += popcount(newlines);
    }
    scanned = at, line_start = start, lines = number, hit = hit_lines, wide = wide_lines;
    return count;
  }
};

// Feeds the lines that a sieve finds. Where those are most, it feeds all lines, which costs less.
template <class Job>
struct SievedFeed : RecordFeed<true> {
  LineSieve sieve;
  bool sieves;
  int fed = 0, sieved = 0, sieved_taken = 0;

  FN explicit SievedFeed(const Launch& launch) : RecordFeed(launch) {
    ThreadState thread(launch, nullptr, 0);
    sieve.scanned = sieve.line_start = cursor;
    sieves = launch.mode != LISTED && find_needles<Job>(thread, sieve.needles);
  }

  FN bool next(Record& record) {
    if (sieves && sieved_taken == sieved) refill();
    if (!sieves) return RecordFeed::next(record);
    const LineSieve::Line& line = sieve.found[sieved_taken++];
    record = {line.end, line.end - line.start, line.narrow != 0, 0};
    cursor = line.end + 1, passed = line.number - fed++;
    return true;
  }

  FN void refill() {
    if (fed >= 4 * LineSieve::CAPACITY && fed > passed) {
      sieves = false, scanned = cursor;
    } else if (!(sieved = sieve.scan(launch.data, launch.extent))) {
      sieves = false, cursor = launch.extent, passed = sieve.lines - fed;
    }
    sieved_taken = 0;
  }
};

// Returns the feed that suits a job.
template <class Job>
FN auto feed_for(const Launch& launch) {
  if constexpr (Job::HAS_SIEVE) {
    return SievedFeed<Job>(launch);
  } else {
    return RecordFeed<Job::READS_LINES>(launch);
  }
}

}  // namespace gpmr
