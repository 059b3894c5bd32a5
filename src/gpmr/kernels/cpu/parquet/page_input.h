// The pages of one column in one row group, read from their file through a window that stays in
// the processor's cache.
#pragma once
#include <unistd.h>

#include "cpu/buffers.h"
#include "cpu/parquet/page_header.h"

namespace gpmr {

class PageInput {
  static constexpr i64 WINDOW = 256 << 10, LONGEST_HEADER = 16 << 10;

  int file;
  i64 offset = 0, unread = 0, taken = 0;
  Buffer<u8> window;

  i64 held() const { return window.count - taken; }

  // Buffers that many bytes, or all that are left.
  bool hold(i64 wanted) {
    if (held() >= wanted || !unread) return true;
    i64 more = wanted - held() < WINDOW ? WINDOW : wanted - held() + LONGEST_HEADER;
    if (more > unread) more = unread;
    if (!window.reserve(held() + more)) return false;
    __builtin_memmove(window.items, window.items + taken, held());
    window.count = held(), taken = 0;
    if (pread(file, window.items + window.count, more, offset) != more) return false;
    window.count += more, offset += more, unread -= more;
    return true;
  }

 public:
  PageInput(int file) : file(file) {}

  void seek(i64 start, i64 size) { offset = start, unread = size, window.count = taken = 0; }
  bool has_ended() const { return !unread && !held(); }

  // Returns the next page's bytes as they are stored, or null. They last until the next call.
  const u8* next(PageHeader& header) {
    if (!hold(LONGEST_HEADER)) return nullptr;
    const u8* start = window.items + taken;
    Thrift in{start, start + (held() < LONGEST_HEADER ? held() : LONGEST_HEADER)};
    if (!header.read(in)) return nullptr;
    taken += in.at - start;
    if (header.stored_size > held() + unread || !hold(header.stored_size)) return nullptr;
    taken += header.stored_size;
    return window.items + taken - header.stored_size;
  }
};

}  // namespace gpmr
