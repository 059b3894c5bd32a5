// Running one record: giving its pairs, and noting it if it stops.
//
// The compiler supplies a Job: its State, whether it READS_LINES, whether it REHEARSES, and `map`.
// A device supplies a Sink, whose `fold` adds a state to a slot; map/emit.h has one that writes pairs.
#pragma once
#include "map/folds.h"
#include "runtime/thread.h"
#include "map/table.h"
#include "runtime/utf8.h"
#include "runtime/writer.h"

namespace gpmr {

struct Record {
  int position, length;  // as in a Note
  bool narrow;
  i64 given;
};

FN Record record_of(const Note& note) { return {note.position, note.length, false, note.given}; }

// A line that is no record, such as a blank one, is taken off the count. A Job may return this.
FN int pass_over(const Run& run) {
  if (!run.rehearsing) fetch_add(&run.launch.status->records, -1);
  return FINISHED;
}

FN bool is_blank(Text line) {
  for (int i = 0; i < line.size; ++i)
    if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r') return false;
  return true;
}

// A pair or a count takes effect whole, or, if the table is full, not at all.
template <bool IsPair, class Sink, class State, class... Fields>
FN bool give(Run& run, Sink& sink, const State& state, u64 shape, Fields... fields) {
  if (run.given >= 0) {
    Slot<State>* slot = find_slot<Slot<State>>(run.launch.table, shape, fields...);
    if (!slot) return false;
    if (run.rehearsing) return true;
    sink.fold(slot, state);
    run.pairs += IsPair;
  }
  ++run.given;
  return true;
}

// A job that uses inexact math might take another path in CPython, where dropping what was already
// given would drop the wrong pairs. It rehearses each record first, so that it gives all or
// nothing.
template <class Job, class Sink>
FN int run_record(Run& run, Sink& sink, Record& record) {
  Text line{};
  if (Job::READS_LINES) {
    if (record.length > LONGEST_LINE) return LINE_TOO_LONG;
    line = {run.launch.data + record.position - record.length, record.length, record.narrow};
    line.size -= line.size > 0 && line.data[line.size - 1] == '\r';
    if (Job::DECODES && !line.narrow && !decode(line, line)) return NOT_UTF8;
  }
  for (run.rehearsing = Job::REHEARSES;; run.rehearsing = false) {
    run.scratch_used = 0;
    run.given = -record.given;
    int stop = Job::map(run, sink, line, record.position);
    if (stop != FINISHED && run.given > 0) record.given += run.given;
    if (stop != FINISHED || !Job::REHEARSES || !run.rehearsing) return stop;
  }
}

// False when the host must act before more records are started, as is the next.
FN bool note(const Run& run, const Record& record, int stop) {
  u64 index = fetch_add(&run.launch.status->notes, 1);
  run.launch.notes[index] = {record.given, record.position, record.length, stop, 0};
  return run.launch.mode == REDO || (stop > CANCELLED && index < run.launch.note_limit);
}

template <class Job, class Sink>
FN bool attempt(Run& run, Sink& sink, Record record) {
  int stop = run_record<Job>(run, sink, record);
  return stop == FINISHED || note(run, record, stop);
}

}  // namespace gpmr
