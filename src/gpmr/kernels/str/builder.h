// A string that grows in scratch space. Other things may be built there between its additions.
#pragma once
#include "runtime/bytes.h"
#include "runtime/thread.h"

namespace gpmr {

FN u8 digit_for(int value) { return value + (value < 10 ? '0' : 'a' - 10); }

// Copies whole words, and so overwrites the rest of the last one. This and its callers are kept out
// of line: NVRTC takes a second for each copy of a function that formats or edits.
COLD void copy_bytes(u8* to, const u8* from, int size) {
  if (size == 0) return;
  int used = (u64)to & 7;
  u64* word = (u64*)(to - used);
  *word = (*word & low_bytes(used)) | load8(from) << 8 * used;
#pragma unroll 1
  for (int i = 8 - used; i < size; i += 8) *++word = load8(from + i);
}

// A string under construction, which starts as all zeros. A method that returns bool returns false
// when scratch space runs out.
struct Builder {
  u8* data;
  int size, capacity;
  bool wide;

  // Makes `bytes` writable at data + size.
  BULKY bool reserve(ThreadState& thread, i64 bytes) {
    if (data && bytes <= capacity - size) return true;
    if (size + bytes >= 1 << 29) return false;
    int wanted = (size + bytes + 7) & ~7;
    if (data && data + capacity == thread.top() && wanted - capacity <= thread.free_space()) {
      thread.keep(wanted - capacity);
    } else {
      wanted += (size + 7) & ~7;
      if (!thread.reserve(wanted)) return false;
      copy_bytes(thread.top(), data, size);
      data = thread.top();
      thread.keep(wanted);
    }
    capacity = wanted;
    return true;
  }

  // Appends to space that is already reserved.
  FN void put(Text text) {
    copy_bytes(data + size, text.data, text.size);
    size += text.size, wide |= !text.narrow;
  }

  FN void put(u8 byte) { data[size++] = byte; }

  FN void repeat(Text text, i64 times) {
    for (; times > 0; --times) put(text);
  }

  FN bool add(ThreadState& thread, Text text) {
    if (!reserve(thread, text.size)) return false;
    put(text);
    return true;
  }

  FN Text text(const ThreadState& thread) const {
    return {data ? data : thread.top(), size, !wide};
  }

  // Ends the string, and frees its unused space if nothing has been built behind it.
  FN bool finish(ThreadState& thread, Text& out) {
    if (data && data + capacity == thread.top()) thread.scratch_used -= (capacity - size) & ~7;
    out = text(thread);
    return true;
  }
};

// The long strings that a record's loops have last appended to. Appending to one again fills the
// space behind it, which no other string can see, so `s += piece` takes linear time.
struct Growing {
  static constexpr int COUNT = 4, SHORTEST = 24;
  Builder recent[COUNT];
};

// Moves the builder that holds `text` to the front of the recent ones, or puts an empty one there.
COLD void recall(Growing* growing, Text text) {
  Builder* recent = growing->recent;
  auto holds = [&](int at) { return recent[at].data == text.data && recent[at].size == text.size; };
  int at = 0;
  while (at < Growing::COUNT - 1 && !holds(at)) ++at;
  Builder found = holds(at) ? recent[at] : Builder{};
  for (; at > 0; --at) recent[at] = recent[at - 1];
  recent[0] = found;
}

COLD void forget_within(Growing* growing, const u8* start, const u8* stop) {
  int kept = 0;
  for (const Builder builder : growing->recent)
    if (builder.data + builder.capacity <= start || builder.data >= stop)
      growing->recent[kept++] = builder;
  while (kept < Growing::COUNT) growing->recent[kept++] = {};
}

// Drops the builders whose space has just been released.
FN void forget_released(const ThreadState& thread, Growing* growing) {
  if (growing->recent[0].data)
    forget_within(growing, thread.top(), thread.scratch + thread.scratch_size);
}

template <class... Texts>
FN bool concatenate(ThreadState& thread, Growing* growing, Text& out, Text first, Texts... rest) {
  Builder builder{};
  bool grows = growing && first.size >= Growing::SHORTEST;
  if (grows) recall(growing, first), builder = growing->recent[0];
  builder.wide = !first.narrow;
  first = first.from(builder.size);
  if (!builder.reserve(thread, ((i64)first.size + ... + rest.size))) return false;
  builder.put(first), (builder.put(rest), ...);
  if (grows) growing->recent[0] = builder;
  out = builder.text(thread);
  return true;
}

}  // namespace gpmr
