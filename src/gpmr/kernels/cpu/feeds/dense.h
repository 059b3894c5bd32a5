// Folds rows whose keys are a few integers, without hashing or probing. Included after the
// generated Job, which says whether it is small and plain enough for this (`FOLDS_DENSELY`).
//
// The keys' states lie in an array that their low bits index, and go into the table when the launch
// ends. The loop over the rows then calls nothing, so its variables stay in registers. It leaves
// each record that needs more to the general loop, which drops the pairs that have been folded.
#pragma once
#include "cpu/feed.h"
#include "map/slots.h"

namespace gpmr {

// Returns the greatest power of two of such slots that a core's first cache may hold.
constexpr u64 dense_entries(u64 slot_bytes, u64 most = 2048) {
  return most > 1 && most * slot_bytes > 49152 ? dense_entries(slot_bytes, most / 2) : most;
}

struct DenseStates {
  static constexpr u64 ENTRIES = dense_entries(sizeof(JobSlot));
  // A row that adds to the same state as the last must wait for that sum. So while there are very
  // few keys, rows take turns at several banks of states.
  static constexpr int BANKS = 4, MAX_BANKED_BYTES = 4096;
  static constexpr int MAX_MISSES = 64;  // records that stop and gain no entry, before it closes

  struct Bank {
    JobSlot slots[ENTRIES];  // whose heads are unused
    u8 gap[576];  // or the banks' copies of a state would compete for one set of the cache
  };

  u64 keys[ENTRIES];  // an unused entry has one that does not belong there
  JobSlot* in_table[ENTRIES];
  Bank banks[BANKS];
  int used = 0, misses = 0;
  u64 wanted = 0;  // the latest key that had no entry
  bool has_wanted = false;

  FN DenseStates() {
    for (u64 i = 0; i < ENTRIES; ++i) keys[i] = ~i;
  }

  // A record that stops runs twice and may be slow, so only a small share of the rows may stop.
  FN bool is_open(i64 rows) const { return misses < MAX_MISSES && used + misses < rows / 32; }
  FN int banks_in_use() const { return used * sizeof(JobSlot) <= MAX_BANKED_BYTES ? BANKS : 1; }

  // Gives the key at which a record stopped an entry and a slot, if both are to be had.
  FN void admit(const Table& table) {
    u64 i = wanted % ENTRIES;
    if (has_wanted && keys[i] == ~i && (in_table[i] = find_slot<JobSlot>(table, 0, wanted))) {
      keys[i] = wanted, ++used;
      for (Bank& bank : banks) bank.slots[i] = {};
    } else {
      ++misses;
    }
    has_wanted = false;
  }

  FN void flush() {
    for (u64 i = 0; i < ENTRIES; ++i)
      if (keys[i] != ~i)
        for (const Bank& bank : banks) in_table[i]->state.merge(bank.slots[i].state, Combine());
  }
};

// A sink that finds only the keys that have entries. Only a record's first attempt uses it.
template <class Sink>
struct DenseSink : Sink {
  DenseStates& all;
  JobSlot* bank;

  template <class... Fields>
  FN bool find(JobSlot*&, u64, Fields...) {
    return false;
  }

  FN bool find(JobSlot*& slot, u64 shape, u64 key) {
    slot = bank + key % all.ENTRIES;
    if (__builtin_expect(shape == 0 && all.keys[key % all.ENTRIES] == key, 1)) return true;
    all.wanted = key, all.has_wanted = shape == 0;
    return false;
  }
};

// Stands in for the general one of map/record.h.
template <bool IsPair, class Sink, class State, class... Fields>
FN bool fold_output(ThreadState& thread, DenseSink<Sink>& sink, const State& state, u64 shape,
                    Fields... fields) {
  JobSlot* slot;
  if (!sink.find(slot, shape, fields...)) return false;
  sink.fold(slot, state);
  thread.pairs += IsPair, ++thread.emitted;
  return true;
}

// Folds the rows from `first` on, and returns the first that it does not finish.
template <class Job, class Sink>
OUT_OF_LINE Record fold_densely(const Launch& arguments, DenseStates& all, int first) {
  const Launch launch = arguments;  // a copy that no store to a state can alias
  ThreadState thread(launch, nullptr, 0);
  i64 row = first, bank_mask = all.banks_in_use() - 1;
  for (; row < launch.extent; ++row) {
    DenseSink<Sink> sink{{}, all, all.banks[row & bank_mask].slots};
    thread.emitted = 0;
    if (__builtin_expect(Job::map(thread, sink, {}, row) != FINISHED, 0)) break;
  }
  launch.status->pairs += thread.pairs;
  return {(int)row, 0, false, thread.emitted};
}

// Feeds the general loop the rows that `fold_densely` leaves, and all rows once those are many.
template <class Job, class Sink>
struct DenseFeed {
  const Launch &launch, &arguments;  // the second is the one whose address may escape
  DenseStates& dense;
  int cursor = launch.mode == RESUME ? *launch.cursors : 0;
  int passed = 0;  // the records that needed no general loop
  bool is_open = dense.is_open(launch.extent);

  FN DenseFeed(const Launch& launch, const Launch& arguments, DenseStates& dense)
      : launch(launch), arguments(arguments), dense(dense) {}

  FN bool next(Record& record) {
    if (launch.mode == LISTED) return next_listed(launch, cursor, record);
    record = {cursor, 0, false, 0};
    if (is_open) {
      record = fold_densely<Job, Sink>(arguments, dense, cursor);
      passed += record.position - cursor;
      dense.admit(launch.table);
      is_open = dense.is_open(launch.extent);
    }
    cursor = record.position + 1;
    return record.position < launch.extent;
  }
};

}  // namespace gpmr
