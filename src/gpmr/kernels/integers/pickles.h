// Writes an int from 2^63 up as a row holds any object, as its pickle; see model/data/rows.py.
#pragma once
#include "runtime/writer.h"

namespace gpmr {

// The pickle is the protocol's number, LONG1 with the nine bytes of a signed int, and STOP.
FN u64 put_pickled(Writer& writer, u64 number) {
  constexpr u64 SIZE = 14;
  i64 at = writer.reserve(2);
  writer.put(at, 0x098a0480 | number << 32);
  writer.put(at + 1, number >> 32 | (u64)'.' << 40);
  return 8 * at | SIZE << 32 | TOP_BIT;
}

}  // namespace gpmr
