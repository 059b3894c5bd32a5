// Host buffers for reading Parquet's pages. Running out of memory returns false, and never throws.
#pragma once
#include <stdlib.h>

#include "runtime/base.h"

namespace gpmr {

constexpr i64 MARGIN = 64;  // behind every buffer here, which may be read or overwritten

template <class T>
struct Buffer {
  T* items = nullptr;
  i64 count = 0, capacity = 0;

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() { free(items); }

  bool reserve(i64 wanted) {
    if (items && wanted <= capacity) return true;
    if (wanted < 2 * capacity) wanted = 2 * capacity;
    T* larger = (T*)realloc(items, wanted * sizeof(T) + MARGIN);
    if (larger) items = larger, capacity = wanted;
    return larger;
  }

  bool push(const T& item) {
    if (!reserve(count + 1)) return false;
    items[count++] = item;
    return true;
  }
};

struct Bitmap {
  Buffer<u64> words;
  i64 count, set;

  bool clear(i64 most) {
    count = set = 0;
    return words.reserve(most / 64 + 1) && __builtin_memset(words.items, 0, 8 * (most / 64 + 1));
  }

  // Adds `more` of the bits at `from`, or, if that is null, copies of `bit`.
  void add(const u8* from, bool bit, i64 more) {
    if (i64 odd = -count & 7, whole = (more - odd) / 8; !from && whole > 8) {
      add(nullptr, bit, odd);
      __builtin_memset((u8*)words.items + count / 8, -bit, whole);
      count += 8 * whole, set += 8 * whole * bit, more -= odd + 8 * whole;
    }
    for (i64 done = 0; done < more; done += 56) {
      u64 mask = (1ULL << (more - done < 56 ? more - done : 56)) - 1;
      u64 bits = (from ? load8(from + done / 8) : -(u64)bit) & mask;
      u8* at = (u8*)words.items + (count + done) / 8;
      u64 word = (*at & ((1 << count % 8) - 1)) | bits << count % 8;
      __builtin_memcpy(at, &word, 8);
      set += popcount(bits);
    }
    count += more;
  }
};

struct Bytes {
  u8 *at, *end;

  i64 size() const { return end - at; }

  bool take(i64 count, Bytes& out) {
    if (count > size()) return false;
    out = {at, at + count}, at += count;
    return true;
  }

  bool take_prefixed(Bytes& out) { return take(4, out) && take((u32)load8(out.at), out); }
};

}  // namespace gpmr
