// Writes a job's pairs out in one pass, as a thread that has a chunk to itself can. Included after
// the generated Job; see devices/emit/one_pass.py.
#pragma once
#include "map/record.h"
#include "runtime/parallel.h"

namespace gpmr {

struct PairSizes {
  i64 pairs, key_words, value_words;
};

// What the host reads back. It starts with a Status, which holds the scratch pool's cursor.
struct AppendSummary {
  Status status;
  PairSizes used;
  i64 records, stopped;
  u64 next_stop;  // why the record after those was not finished, unless for want of room
  u64 shapes;
  i64 uneven_keys, uneven_values;
};

// A sink that measures each pair, and writes it if the columns have room.
struct AppendSink {
  Rows keys, values;
  PairSizes room;
  PairSizes used = {};
  u64 shapes = 0;
  bool writes = false, is_full = false;

  FN bool wants(bool is_count) const { return !is_count; }
  FN Writer key(i64 width) const { return {writes ? keys.data + used.key_words : nullptr, width}; }

  FN Writer value(i64 width) const {
    return {writes ? values.data + used.value_words : nullptr, width};
  }

  FN bool commit(bool, u32 shape, Writer key, Writer value) {
    PairSizes after{used.pairs + 1, used.key_words + key.used, used.value_words + value.used};
    if (!writes) {
      is_full |= after.pairs > room.pairs || after.key_words > room.key_words ||
                 after.value_words > room.value_words;
      writes = !is_full;
      return is_full;
    }
    if (keys.offsets) keys.offsets[after.pairs] = after.key_words;
    if (values.offsets) values.offsets[after.pairs] = after.value_words;
    if (keys.tags) keys.tags[used.pairs] = shape;
    shapes |= 1ULL << shape, used = after, writes = false;
    return true;
  }
};

FN bool is_uneven(const i64* offsets, i64 rows) {
  for (i64 i = 1; offsets && i < rows; ++i)
    if (offsets[i + 1] - offsets[i] != offsets[1]) return true;
  return false;
}

// Runs records until one's pairs do not fit, or the host must act for it.
struct AppendPairs {
  Launch launch;
  const i64* ends;  // of the chunk's lines
  i64 first;
  Rows keys, values;
  PairSizes room;
  i64* counts;  // of each record's pairs
  i32* stops;

  FN void operator()(GridStride items) const {
    u64 stack[SCRATCH_WORDS];
    ThreadState thread(launch, stack, SCRATCH_WORDS);
    AppendSink sink{keys, values, room};
    AppendSummary& all = *(AppendSummary*)launch.status;
    if (keys.offsets) keys.offsets[0] = 0;
    if (values.offsets) values.offsets[0] = 0;
    i64 done = 0;
    for (; done < items.count; ++done) {
      i64 row = first + done;
      Record record{(int)row, 0, false, 0};
      if (Job::READS_LINES) {
        record.position = ends[row];
        record.length = record.position - (row ? ends[row - 1] + 1 : 0);
      }
      PairSizes before = sink.used;
      int stop = run_record<Job>(thread, sink, record);
      if (stop != FINISHED || sink.is_full) {
        bool is_handed_back = stop == NOT_UTF8 || stop > TOO_SLOW;
        sink.used = before, sink.writes = false;
        if (!is_handed_back) {
          all.next_stop = stop;
          break;
        }
        sink.is_full = false, ++all.stopped;
      }
      counts[done] = sink.used.pairs - before.pairs, stops[done] = stop;
    }
    all.records = done, all.used = sink.used, all.shapes = sink.shapes;
    all.uneven_keys = is_uneven(keys.offsets, sink.used.pairs);
    all.uneven_values = is_uneven(values.offsets, sink.used.pairs);
  }
};
KERNEL(AppendPairs)

}  // namespace gpmr
