// Emits the pairs of a chunk in which few lines have any, in one launch. See
// devices/emit/filtering.py.
#pragma once
#include "map/filter_output.h"
#include "map/record.h"

namespace gpmr {

struct Filter {
  Launch launch;
  FilterOutput* output;    // in host memory, and in the order of their lines
  FilterOutput* unsorted;  // where several threads put them first
};

// A sink that first measures a record's pairs, and writes them once it has claimed space.
struct FilterSink {
  static constexpr int BITS = 21, MASK = (1 << BITS) - 1;

  FilterOutput& output;
  int position;
  bool writes = false;
  i64 pairs = 0, key_words = 0, value_words = 0;

  FN bool wants(bool is_count) const { return !is_count; }
  FN Writer key(i64 width) const { return writer(output.keys, key_words, width); }
  FN Writer value(i64 width) const { return writer(output.values, value_words, width); }

  FN Writer writer(FilterOutput::Column& column, i64 at, i64 width) const {
    return {writes ? column.words + at : nullptr, width};
  }

  FN bool commit(bool, u32 shape, Writer key, Writer value) {
    key_words += key.used, value_words += value.used;
    if (writes) {
      output.positions[pairs] = position, output.shapes[pairs] = shape;
      output.keys.ends[pairs + 1] = key_words, output.values.ends[pairs + 1] = value_words;
    }
    ++pairs;
    return true;
  }

  // Claims space for the measured pairs. One word holds all three totals, so that rows lie in the
  // order of their pairs. Its fields can overflow only after a claim has failed, and then the whole
  // launch is discarded.
  FN bool claim(u64* totals) {
    if (!fit(pairs, key_words, value_words)) return false;
    u64 before = fetch_add(totals, pairs | key_words << BITS | value_words << 2 * BITS);
    i64 first = before & MASK, first_key = before >> BITS & MASK, first_value = before >> 2 * BITS;
    writes = fit(first + pairs, first_key + key_words, first_value + value_words);
    pairs = first, key_words = first_key, value_words = first_value;
    return writes;
  }

  FN static bool fit(i64 pairs, i64 key_words, i64 value_words) {
    return pairs <= FilterOutput::PAIRS && key_words <= FilterOutput::WORDS &&
           value_words <= FilterOutput::WORDS;
  }
};

// Runs one record, and again to write its pairs if it has any. Returns false if the launch must be
// abandoned.
FN bool filter_record(ThreadState& thread, FilterOutput& output, Record record) {
  for (FilterSink sink{output, record.position};;) {
    int stop = run_record<Job>(thread, sink, record);
    if (stop == LINE_TOO_LONG) return false;
    if (stop != FINISHED) return !sink.writes && log_fallback(thread, record, stop);
    if (sink.writes || sink.pairs == 0) return true;
    if (!sink.claim(&thread.launch.status->pairs)) return false;
  }
}

}  // namespace gpmr
