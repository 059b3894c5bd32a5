// Runs the compiled function on one record, and logs a fallback record if it stops early.
//
// The compiler generates a Job: its State, its `map` function, and flags such as READS_LINES. A
// device supplies a Sink, whose `fold` adds narrow fields to a slot, and whose `add` adds to a wide
// one; map/emit.h has a Sink that writes pairs.
#pragma once
#include "map/folds.h"
#include "map/table.h"
#include "runtime/decimal.h"
#include "runtime/thread.h"
#include "runtime/utf8.h"
#include "runtime/writer.h"

namespace gpmr {

constexpr i64 FIXED_BYTES = 64;  // as in devices/base/record_lists.py

struct Record {
  int position, length;  // as in a FallbackRecord
  bool narrow;
  i64 emitted;
};

FN Record record_of(const FallbackRecord& fallback) {
  return {fallback.position, fallback.length, false, fallback.emitted};
}

// Returns whether this warp is to take records, after which it must call `stop_taking`. In lockstep
// one warp instead relays the host's cancel flag for as long as the others run.
FN bool start_taking(const Launch& launch) {
  if (!IN_LOCKSTEP) return true;
  Status& status = *launch.status;
  auto is_over = [&] { return load_volatile(&status.taken) && !load_volatile(&status.running); };
  if (relays(launch.cancelled, &status.cancelled, is_over)) return false;
  fetch_add_once(&status.running, 1);
  return true;
}

FN void stop_taking(const Launch& launch) {
  if (IN_LOCKSTEP) fetch_add_once(&launch.status->running, -1);
}

// Claims the next records of the launch's list for the warp, all of whose threads must call this.
// Returns the index of this thread's, which is past the list's end if it has none.
FN i64 take_listed(const Launch& launch) {
  u64 first = fetch_add_once(&launch.status->taken, launch.width);
  return warp_lane() < launch.width ? first + warp_lane() : LARGEST;
}

// Takes a line that is no record, such as a blank one, off the count. A Job may return this.
FN int pass_over(const ThreadState& thread) {
  if (!thread.is_dry_run) fetch_add(&thread.launch.status->records, -1);
  return FINISHED;
}

FN bool is_blank(Text line) {
  for (int i = 0; i < line.size; ++i)
    if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r') return false;
  return true;
}

// Folds one pair or counter into the table. Returns false, with no effect, if the table is full.
template <bool IsPair, class Sink, class Narrow, class... Fields>
FN bool fold_output(ThreadState& thread, Sink& sink, const Narrow& state, u64 shape,
                    Fields... fields) {
  if (thread.emitted >= 0) {
    auto* slot = find_slot<Slot<typename Sink::State>>(thread.launch.table, shape, fields...);
    if (!slot) return false;
    if (thread.is_dry_run) return true;
    sink.fold(slot, state);
    thread.pairs += IsPair;
  }
  ++thread.emitted;
  return true;
}

// Stands in for the sink of a pair that has wide fields, which the Job itself adds to the slot. The
// slot stays null if the pair is to be dropped.
template <class WholeState>
struct SlotFinder {
  using State = WholeState;
  Slot<State>* slot;

  template <class Narrow>
  FN void fold(Slot<State>* found, const Narrow&) {
    slot = found;
  }
};

// Runs one record, and returns the Stop that ended it.
//
// A rerun drops as many pairs as the first attempt emitted. With inexact math CPython might take
// another path, and so drop the wrong ones. Such a job has a dry run of each record first, so that
// it emits all its pairs or none.
template <class Job, class Sink>
FN int run_in_scratch(ThreadState& thread, Sink& sink, Record& record) {
  Text line{};
  if (Job::READS_LINES) {
    if (record.length > LONGEST_LINE && thread.launch.mode != LISTED) return LINE_TOO_LONG;
    line = {thread.launch.data + record.position - record.length, record.length, record.narrow};
    line.size -= line.size > 0 && line.data[line.size - 1] == '\r';
    if (!together(!Job::DECODES || line.narrow || decode(line, line))) return NOT_UTF8;
  }
  for (thread.is_dry_run = Job::HAS_DRY_RUN;; thread.is_dry_run = false) {
    thread.scratch_used = 0;
    thread.emitted = -record.emitted;
    thread.ticks %= ROUNDS_PER_POLL;
    int stop = Job::map(thread, sink, line, record.position);
    if (stop == CANCELLED && thread.is_too_slow()) stop = TOO_SLOW;
    if (stop != FINISHED && thread.emitted > 0) record.emitted += thread.emitted;
    if (stop != FINISHED || !Job::HAS_DRY_RUN || !thread.is_dry_run) return stop;
  }
}

// Does the same. In lockstep it first gives the thread scratch space for the record's length, and
// afterwards tells the host how much that should have been.
template <class Job, class Sink>
FN int run_record(ThreadState& thread, Sink& sink, Record& record) {
  if (!IN_LOCKSTEP) return run_in_scratch<Job>(thread, sink, record);
  const Launch& launch = thread.launch;
  i64 size = (record.length + FIXED_BYTES) * launch.scratch_per_byte & ~7LL;
  if (size > thread.scratch_size) thread.take_block(size);
  int stop = run_in_scratch<Job>(thread, sink, record);
  thread.want(0);
  i64 share = size > thread.scratch_size ? size : thread.scratch_size;
  fetch_max(&launch.status->scratch_per_byte, thread.peak * launch.scratch_per_byte / share + 1);
  return stop;
}

// Logs a record that stopped. Returns false if the host must act before more records start.
FN bool log_fallback(const ThreadState& thread, const Record& record, int stop) {
  u64 index = fetch_add(&thread.launch.status->fallbacks, 1);
  thread.launch.fallbacks[index] = {record.emitted, record.position, record.length, stop, 0};
  return stop > CANCELLED && index < thread.launch.fallback_limit;
}

template <class Job, class Sink>
FN bool attempt(ThreadState& thread, Sink& sink, Record record) {
  int stop = run_record<Job>(thread, sink, record);
  return stop == FINISHED || log_fallback(thread, record, stop);
}

}  // namespace gpmr
