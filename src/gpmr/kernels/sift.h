// Gives the pairs of a chunk in which few lines have any, in one launch and in any order. See
// devices/sifting.py, which mirrors these layouts.
#pragma once
#include "record.h"

namespace gpmr {

// In host memory. Pair `i` is from the line at positions[i], and its rows end at ends[i + 1].
struct Finds {
  static constexpr i64 PAIRS = 1 << 14, WORDS = 1 << 17;

  struct Column {
    i64 ends[PAIRS + 1];
    u64 words[WORDS];
  };
  Column keys, values;
  i32 positions[PAIRS];
  u32 shapes[PAIRS];
};

struct Sift {
  Launch launch;
  Finds* finds;
};

// It measures a record until it has claimed room for it.
struct FindSink {
  static constexpr int BITS = 21;

  Finds& finds;
  int position;
  bool writes = false;
  i64 pairs = 0, key_words = 0, value_words = 0;

  FN bool wants(bool is_count) const { return !is_count; }
  FN Writer key(i64 width) const { return writer(finds.keys, key_words, width); }
  FN Writer value(i64 width) const { return writer(finds.values, value_words, width); }

  FN Writer writer(Finds::Column& column, i64 at, i64 width) const {
    return {writes ? column.words + at : nullptr, width};
  }

  FN void give(u32 shape, Writer key, Writer value) {
    key_words += key.used, value_words += value.used;
    if (writes) {
      finds.positions[pairs] = position, finds.shapes[pairs] = shape;
      finds.keys.ends[pairs + 1] = key_words, finds.values.ends[pairs + 1] = value_words;
    }
    ++pairs;
  }

  // One word holds all three totals, so that rows lie in the order of their pairs. Its fields can
  // overflow only after a claim has failed, and then nothing of the launch is used.
  FN bool claim(u64* totals) {
    if (!fit(pairs, key_words, value_words)) return false;
    u64 before = fetch_add(totals, pairs | key_words << BITS | value_words << 2 * BITS);
    i64 mask = (1 << BITS) - 1, first = before & mask;
    i64 first_key = before >> BITS & mask, first_value = before >> 2 * BITS;
    writes = fit(first + pairs, first_key + key_words, first_value + value_words);
    pairs = first, key_words = first_key, value_words = first_value;
    return writes;
  }

  FN static bool fit(i64 pairs, i64 key_words, i64 value_words) {
    return pairs <= Finds::PAIRS && key_words <= Finds::WORDS && value_words <= Finds::WORDS;
  }
};

// False when the launch must be given up.
FN bool sift(Run& run, Finds& finds, Record record) {
  for (FindSink sink{finds, record.position};;) {
    int stop = run_record<Job>(run, sink, record);
    if (stop != FINISHED) return !sink.writes && note(run, record, stop);
    if (sink.writes || sink.pairs == 0) return true;
    if (!sink.claim(&run.launch.status->pairs)) return false;
  }
}

}  // namespace gpmr
