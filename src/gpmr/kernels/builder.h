// A string that grows in scratch space. Other things may be built there between its additions.
#pragma once
#include "bytes.h"
#include "run.h"

namespace gpmr {

// It starts as all zeros. A method that returns bool returns false when there is no room.
struct Builder {
  u8* data;
  int size, capacity;
  bool wide;

  // Makes `bytes` writable at data + size.
  BULKY bool reserve(Run& run, i64 bytes) {
    if (data && bytes <= capacity - size) return true;
    if (size + bytes >= 1 << 29) return false;
    int wanted = (size + bytes + 7) & ~7;
    if (data && data + capacity == run.top() && wanted - capacity <= run.room()) {
      run.keep(wanted - capacity);
    } else {
      wanted += (size + 7) & ~7;
      if (!run.reserve(wanted)) return false;
      for (int i = 0; i < size; i += 8) *(u64*)(run.top() + i) = *(const u64*)(data + i);
      data = run.top();
      run.keep(wanted);
    }
    capacity = wanted;
    return true;
  }

  FN bool add(Run& run, Text text) {
    if (!reserve(run, text.size)) return false;
    for (int i = 0; i < text.size; ++i) data[size + i] = text.data[i];
    size += text.size, wide |= !text.narrow;
    return true;
  }

  FN Text text(const Run& run) const { return {data ? data : run.top(), size, !wide}; }
};

}  // namespace gpmr
