// Writes a job's pairs out in input order. Included after the generated Job; see
// devices/emit/two_pass.py.
//
// One launch measures what each record emits, and after a prefix sum a second writes it. So the
// memory is known before it is needed, and a record that stops has emitted nothing.
#pragma once
#include "map/record.h"
#include "runtime/parallel.h"

namespace gpmr {

// A program that is built as DIRECT has neither pass. It bets that every record gives one pair of
// fixed size, and writes it at once.
enum Pass : u64 { MEASURE, WRITE };

// Statistics of one launch. Each field is a maximum or a set of bits; a minimum is stored as its
// complement.
struct EmitStats {
  u64 stopped, scratch_full, too_long, too_slow, shapes;
  u64 least_key, greatest_key, least_value, greatest_value;
};

// What the host reads back. It starts with a Status, which holds the scratch pool's cursor.
struct EmitSummary {
  Status status;
  EmitStats seen;
  u64 totals[3];
};

struct Emit {
  Launch launch;
  const i64* ends;  // of the chunk's lines
  i64 first, size;  // of the batch, in records
  i64 skipped;      // its records that earlier launches wrote
  u64 pass, wants_counts;
  i64* sizes;  // a zero, and then each record's pairs, then key words, then value words
  i32* stops;
  Rows keys, values;

  FN void operator()(GridStride items) const;
};

struct PairSink {
  const Emit& emit;
  EmitStats seen = {};
  i64 pairs = 0, key_words = 0, value_words = 0;
  i64 limit = 0;  // pairs from this number on are only measured

  FN bool wants(bool is_count) const { return (!DIRECT && emit.wants_counts) == is_count; }

  FN Writer key(i64 width) const {
    return {pairs < limit ? emit.keys.data + key_words : nullptr, width};
  }

  FN Writer value(i64 width) const {
    return {pairs < limit ? emit.values.data + value_words : nullptr, width};
  }

  FN static void widen(u64& field, u64 to) { field = to > field ? to : field; }

  FN void close(const Rows& column, i64 end) const {
    if (!column.offsets) return;
    column.offsets[pairs + 1] = end;
    if (pairs == 0) column.offsets[0] = 0;
  }

  // Ends a pair. A sink returns false to have the pair written once more.
  FN bool commit(bool, u32 shape, Writer key, Writer value) {
    key_words += key.used, value_words += value.used;
    if (!DIRECT && emit.pass == MEASURE) {
      seen.shapes |= 1ULL << shape;
      widen(seen.least_key, ~key.used), widen(seen.greatest_key, key.used);
      widen(seen.least_value, ~value.used), widen(seen.greatest_value, value.used);
    } else if (!DIRECT) {
      close(emit.keys, key_words), close(emit.values, value_words);
      if (emit.keys.tags) emit.keys.tags[pairs] = shape;
    }
    ++pairs;
    return true;
  }
};

FN void Emit::operator()(GridStride items) const {
  u64 stack[SCRATCH_WORDS];
  ThreadState thread(launch, stack, SCRATCH_WORDS);
  PairSink sink{*this};
  EmitSummary& all = *(EmitSummary*)launch.status;
  u64 totals[3] = {};
  bool ended = false;
  // The warp reconverges before each record, or after one branch its threads would stay diverged.
  for (i64 item = items.first; any_in_warp(!ended && item < items.count); item += items.step) {
    if (ended || item >= items.count) continue;
    i64 i = skipped + item, row = first + i;
    if (DIRECT) {
      sink.pairs = i, sink.key_words = i * keys.stride, sink.value_words = i * values.stride;
      sink.limit = i + 1;
    } else if (pass == WRITE) {
      if (sizes[i] == sizes[i + 1]) continue;
      sink.pairs = sizes[i] - sizes[skipped];
      sink.key_words = sizes[size + i] - sizes[size + skipped];
      sink.value_words = sizes[2 * size + i] - sizes[2 * size + skipped];
      sink.limit = LARGEST;
    } else {
      sink.pairs = sink.key_words = sink.value_words = 0;
    }
    Record record{(int)row, 0, false, 0};
    if (Job::READS_LINES) {
      record.position = ends[row];
      record.length = record.position - (row ? ends[row - 1] + 1 : 0);
    }
    int stop = run_record<Job>(thread, sink, record);
    sink.seen.stopped |= stop != FINISHED || (DIRECT && sink.pairs != i + 1);
    sink.seen.scratch_full |= stop == SCRATCH_FULL;
    if (stop == LINE_TOO_LONG) fetch_max(&all.seen.too_long, 1);
    if (stop == TOO_SLOW) fetch_max(&all.seen.too_slow, 1);
    ended = stop == CANCELLED || stop == TOO_SLOW || (DIRECT && sink.seen.stopped);
    if (!DIRECT && pass == MEASURE) {
      i64 emitted[] = {sink.pairs, sink.key_words, sink.value_words};
      for (int j = 0; j < 3; ++j) totals[j] += sizes[j * size + i + 1] = stop ? 0 : emitted[j];
      stops[i] = stop;
      if (i == 0) sizes[0] = 0;
    }
  }
  const EmitStats& seen = sink.seen;
  fetch_max(&all.seen.stopped, seen.stopped), fetch_max(&all.seen.scratch_full, seen.scratch_full);
  if (DIRECT || pass != MEASURE) return;
  fetch_or(&all.seen.shapes, seen.shapes);
  fetch_max(&all.seen.least_key, seen.least_key);
  fetch_max(&all.seen.greatest_key, seen.greatest_key);
  fetch_max(&all.seen.least_value, seen.least_value);
  fetch_max(&all.seen.greatest_value, seen.greatest_value);
  for (int j = 0; j < 3; ++j) add_for_warp(all.totals + j, totals[j]);
}
KERNEL(Emit)

}  // namespace gpmr
