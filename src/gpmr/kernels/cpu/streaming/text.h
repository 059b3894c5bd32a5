// Whole buffers of lines, each of which ends with a newline. streaming/lines.py calls this.
#pragma once
#include <stdlib.h>
#include <string.h>

#include "runtime/bytes.h"

namespace gpmr {

constexpr i64 NO_MEMORY = -1;

// Padded bytes on the heap. If they cannot grow, they stay as they are, and `has_failed` is set.
struct HeapBytes {
  u8* data;
  i64 size, capacity;
  bool has_failed;

  FN bool reserve(i64 more) { return size + more + 32 <= capacity || grow(size + more + 32); }

  OUT_OF_LINE bool grow(i64 least) {
    u8* larger = (u8*)realloc(data, least + least / 2);
    if (larger) data = larger, capacity = least + least / 2;
    else has_failed = true;
    return larger;
  }

  FN void append(const void* from, i64 count) {
    if (reserve(count)) memcpy(data + size, from, count), size += count;
  }

  FN void append(Text text) { append(text.data, text.size); }
  FN void append(u8 byte) { append(&byte, 1); }
  FN Text text() const { return {data, (int)size}; }
};

// A place in a line: the `count`-th occurrence of a separator.
struct FieldCut {
  const u8* separator;
  i64 size, count;

  FN Text mark() const { return {separator, (int)size}; }

  // Returns the offset of that occurrence, or the size of a line that has fewer.
  FN int find_in(Text line) const {
    for (i64 at = 0, left = count;; at += size) {
      const int found = search(line.part(at, line.size), mark());
      if (found < 0) return line.size;
      at += found;
      if (--left == 0) return at;
    }
  }
};

// Returns the line that starts at `at`, without its newline, which comes before `stop`.
FN Text line_from(const u8* at, const u8* stop) {
  if (u64 found = Span(at).equal('\n')) return {at, Span::first(found)};
  return {at, int((const u8*)memchr(at, '\n', stop - at) - at)};
}

FN int compare_bytes(Text a, Text b) {
  const int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
  return order ? order : a.size - b.size;
}

extern "C" i64 gpmr_count_lines(const u8* text, i64 size) {
  i64 count = 0, at = 0;
  for (; at + Span::SIZE <= size; at += Span::SIZE) count += popcount(Span(text + at).equal('\n'));
  for (; at < size; ++at) count += text[at] == '\n';
  return count;
}

// Drops the return of each CRLF in place, and returns the new size. With `returns_end_lines`, any
// other return becomes a newline.
extern "C" i64 gpmr_unify_newlines(u8* text, i64 size, i64 returns_end_lines) {
  u8 *stop = text + size, *out = (u8*)memchr(text, '\r', size);
  if (!out) return size;
  for (u8* found = out; found < stop;) {
    u8* from = found + 1;
    if (from == stop || *from != '\n') *out++ = returns_end_lines ? '\n' : '\r';
    if (!(found = (u8*)memchr(from, '\r', stop - from))) found = stop;
    memmove(out, from, found - from);
    out += found - from;
  }
  return out - text;
}

// Copies lines with another separator at the cut of each, and returns the size of the copy.
extern "C" i64 gpmr_replace_separators(const u8* text, i64 size, const FieldCut* cut,
                                       const u8* other, i64 other_size, u8* out) {
  u8* to = out;
  const auto copy = [&](const u8* from, i64 count) { memcpy(to, from, count), to += count; };
  for (const u8 *at = text, *stop = text + size; at < stop;) {
    const Text line = line_from(at, stop);
    int done = cut->find_in(line);
    copy(at, done);
    if (done < line.size) copy(other, other_size), done += cut->size;
    copy(at + done, line.size + 1 - done);
    at += line.size + 1;
  }
  return to - out;
}

}  // namespace gpmr
