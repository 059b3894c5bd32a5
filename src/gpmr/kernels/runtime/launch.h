// What the host and a kernel tell each other. devices/base/launch.py mirrors these layouts.
#pragma once
#include "runtime/rows.h"

namespace gpmr {

// Why a record stopped. model/outcomes/stops.py mirrors these; the compiler numbers its own reasons after.
enum Stop {
  FINISHED,
  TABLE_FULL,
  SCRATCH_FULL,
  CANCELLED,
  NOT_UTF8,
  LINE_TOO_LONG,
  TOO_MANY_PAIRS
};

// A record that stopped, to be run again on the device or in CPython.
struct Note {
  i64 given;     // pairs and counts that it has already given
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
  u64 notes, paused, pool_used, records, pairs, blocks_done;
};

// A chunk's newlines, by tiles of 64 bytes and stretches of tiles.
struct Newlines {
  static constexpr int TILES = 32;  // in a stretch, as in devices/base/newlines.py

  u64* bits;
  u16* before_tile;  // within its stretch
  i64* before_stretch;
};

// Where a chunk's lines come from; see runtime/line_locations.h.
struct Places {
  i64 table;  // its offset in the data
  i64 first_line;
  Newlines newlines;
};

enum Mode { START, RESUME, REDO };

struct Launch {
  Table table;
  const u8* data;
  i64 extent;  // bytes of text, rows, or with REDO notes
  u64 mode;
  const Note* redo;
  Note* notes;
  u64 note_limit;   // a warp or thread pauses once it has written a note past this one
  i32* cursors;     // where each paused
  Status* status;   // zero before and after a launch
  Status* outcome;  // host memory, to which the launch moves its status when it ends
  const u8* side;
  u8* pool;
  u64 pool_size;
  const volatile u64* cancelled;
  Rows keys, values, ordered;  // the records, if they are pairs or groups
  const i64* starts;
  Places places;
};

}  // namespace gpmr
