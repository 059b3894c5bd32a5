// The arguments and the status of a map kernel. devices/base/launch.py mirrors these layouts.
#pragma once
#include "runtime/rows.h"

namespace gpmr {

// Why compiled code stopped a record. model/outcomes/stops.py mirrors these, and the compiler
// numbers a function's own reasons after them.
enum Stop {
  FINISHED,
  TABLE_FULL,
  SCRATCH_FULL,
  CANCELLED,
  NOT_UTF8,
  LINE_TOO_LONG,
  TOO_MANY_PAIRS,
  TOO_SLOW
};

// The log entry for a record that compiled code did not finish, and an item of a list of records to
// run.
struct FallbackRecord {
  i64 emitted;   // pairs and counts that it has already emitted
  i32 position;  // its row, or the offset of its newline
  i32 length;    // of the line
  i32 reason;
  i32 unused;
};

struct Usage {
  u64 keys, arena;
};

struct Table {
  void* slots;
  u64 bits;  // there are 2^bits slots
  u64* arena;
  u64 arena_words;
  Usage* usage;
};

struct Status {
  u64 fallbacks, paused, pool_used, records, pairs, blocks_done;
  u64 taken;  // of a list's records; it may end past their number
  u64 scratch_per_byte;  // in lockstep, the most that a thread wanted for its first record's bytes
  u64 running;           // in lockstep, the warps that may still take records
  u64 cancelled;         // in lockstep, a copy of the host's flag
};

// An index of a chunk's newlines: a bit for each byte, with running counts for each tile of 64
// bytes and each group of tiles.
struct Newlines {
  static constexpr int TILES = 32;  // in a group, as in devices/base/newlines.py

  u64* bits;
  u16* before_tile;  // within its group
  i64* before_group;
};

// The files and line numbers of a chunk's lines; see runtime/line_locations.h.
struct LineLocations {
  i64 table;  // its offset in the data
  i64 first_line;  // or without a table, the place of the first row; see random/sampling.h
  Newlines newlines;
};

enum Mode { START, RESUME, LISTED };

struct Launch {
  Table table;
  const u8* data;
  i64 extent;  // bytes of text, rows, or the records of a list
  u64 mode;
  const FallbackRecord* listed;
  u64 width;  // how many of a list's records a warp takes at a time
  u64 scratch_per_byte;  // in lockstep, what a thread gets for each byte of its record
  FallbackRecord* fallbacks;
  u64 fallback_limit;  // a warp or thread pauses once it has logged more than this
  i32* cursors;        // where each paused
  Status* status;      // zero before and after a launch
  Status* outcome;     // host memory, to which the launch moves its status when it ends
  const u8* side;
  u8* pool;
  u64 pool_size;
  const volatile u64* cancelled;
  u64 max_rounds;              // of a record's loops, after which it stops as TOO_SLOW
  Rows keys, values, ordered;  // the records, if they are pairs or groups
  const i64* starts;
  LineLocations locations;
};

}  // namespace gpmr
