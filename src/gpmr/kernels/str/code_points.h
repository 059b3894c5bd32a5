// Code points: encoding one as UTF-8, and finding one in a table.
#pragma once
#include "runtime/base.h"

namespace gpmr {

// Visits the UTF-8 bytes of a code point that is no surrogate.
template <class Visit>
FN void visit_utf8(u32 point, Visit visit) {
  int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  visit((u8)(more ? 0xFF80 >> more | point >> 6 * more : point));
  while (more--) visit((u8)(0x80 | (point >> 6 * more & 0x3F)));
}

// Returns a code point's entry by binary search. `pairs` has code points in order, each followed by
// its entry.
template <class T>
FN T look_up(u32 point, const T* pairs, u32 count, T otherwise) {
  for (u32 low = 0, high = count; low < high;) {
    u32 middle = (low + high) / 2;
    if (pairs[2 * middle] == point) return pairs[2 * middle + 1];
    pairs[2 * middle] < point ? low = middle + 1 : high = middle;
  }
  return otherwise;
}

}  // namespace gpmr
