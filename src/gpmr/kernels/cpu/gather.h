// Reading slices of many stored arrays into one, for devices/memory/stored_blocks.py.
#pragma once
#include "runtime/base.h"

extern "C" long pread(int file, void* buffer, unsigned long size, long offset);

namespace gpmr {

// Some items of an array. An item of fewer bytes than its destination's is a signed integer.
struct Slice {
  i64 file;   // a descriptor, or -1 for memory
  i64 first;  // the offset or address of item 0
  i64 width;  // the bytes of a stored item
  i64 start, stop;

  i64 count() const { return stop - start; }

  bool read(void* out) const {
    i64 place = first + start * width, size = count() * width;
    if (file >= 0) return pread(file, out, size, place) == size;
    __builtin_memcpy(out, (const void*)place, size);
    return true;
  }
};

// Turns the narrow integers at the start of `words` into words, from the last to the first.
template <class Narrow>
void widen(i64* words, i64 count) {
  for (Narrow number; count--; words[count] = number)
    __builtin_memcpy(&number, (const u8*)words + count * sizeof number, sizeof number);
}

// Concatenates slices as items of `width` bytes. Returns whether all could be read.
extern "C" bool gpmr_gather(const Slice* slices, i64 count, i64 width, u8* out) {
  for (const Slice* slice = slices; slice < slices + count; out += width * slice++->count()) {
    if (!slice->read(out)) return false;
    if (slice->width == width) continue;
    auto widened = slice->width == 1 ? widen<signed char> : slice->width == 2 ? widen<short> : widen<int>;
    widened((i64*)out, slice->count());
  }
  return true;
}

// Writes the offsets of some rows' concatenation, and narrows each slice of `words` to the words
// of its rows. Returns whether all could be read.
extern "C" bool gpmr_gather_offsets(const Slice* rows, i64 count, Slice* words, i64* out) {
  for (i64 i = 0, used = 0; i < count; used = *(out += rows[i++].count())) {
    Slice offsets = rows[i];
    ++offsets.stop;
    if (!offsets.read(out)) return false;
    words[i].start = out[0], words[i].stop = out[rows[i].count()];
    for (i64 row = 0; row < offsets.count(); ++row) out[row] += used - words[i].start;
  }
  return true;
}

}  // namespace gpmr
