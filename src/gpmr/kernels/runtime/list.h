// The lists that a function makes. Their cells lie in scratch space; see compiler/ops/cells.py.
// A function that returns bool returns false when scratch space runs out.
#pragma once
#include "runtime/sequence.h"
#include "runtime/thread.h"

namespace gpmr {

struct List {
  u8* data;
  int length, capacity;
  bool given;  // it was emitted in a pair, which a later change would not reach

  FN u64 at(i64 index, int size) const { return (u64)data + index * size; }
  FN Sequence cells(int size) const { return {(u64)data, (u64)size, length, nullptr}; }
};

// Room for one instance of a user's class, outside scratch space.
template <int SIZE>
struct alignas(8) Box {
  u8 bytes[SIZE];
};

template <class T>
FN bool take(ThreadState& thread, i64 count, T*& out) {
  if (!thread.reserve(count * sizeof(T))) return false;
  out = (T*)thread.top();
  thread.keep(count * sizeof(T));
  return true;
}

template <class T>
FN bool make(ThreadState& thread, T*& out) {
  if (!take(thread, 1, out)) return false;
  *out = T{};
  return true;
}

FN void copy_cell(u64 to, u64 from, int size) {
  for (int i = 0; i < size; i += 8) *(u64*)(to + i) = read<u64>(from + i);
}

// Enlarges the block that a list's cells are in, from `had` bytes. It stays in place if it ends
// where the free scratch space starts.
FN bool resize(ThreadState& thread, List& list, int size, i64 had, i64 bytes) {
  if (list.data + had == thread.top() && bytes - had <= thread.free_space())
    return thread.keep(bytes - had), true;
  u8* data;
  if (!take(thread, bytes, data)) return false;
  for (i64 i = 0; i < (i64)list.length * size; i += 8) *(u64*)(data + i) = *(u64*)(list.data + i);
  list.data = data;
  return true;
}

BULKY bool grow(ThreadState& thread, List& list, int size) {
  i64 had = list.capacity, capacity = had + had / 2 + 4;
  if (had >= 1 << 28 || !resize(thread, list, size, had * size, capacity * size)) return false;
  list.capacity = capacity;
  return true;
}

// Gives a new list the capacity for as many items as it is expected to get.
FN bool expect(ThreadState& thread, List& list, int size, i64 count) {
  list.capacity = count < 1 << 20 ? count : 1 << 20;  // an error may end a longer loop early
  return take(thread, (i64)list.capacity * size, list.data);
}

FN bool append(ThreadState& thread, List& list, int size, u64& out) {
  if (list.length == list.capacity && !grow(thread, list, size)) return false;
  out = list.at(list.length++, size);
  return true;
}

FN bool insert(ThreadState& thread, List& list, int size, i64 index, u64& out) {
  index = clamp_bound(index, list.length, false);
  if (!append(thread, list, size, out)) return false;
  for (i64 i = list.length - 1; i > index; --i, out -= size) copy_cell(out, out - size, size);
  return true;
}

FN void erase(List& list, int size, i64 index) {
  for (--list.length; index < list.length; ++index)
    copy_cell(list.at(index, size), list.at(index + 1, size), size);
}

// A stable merge sort of positions, as a state machine that asks its caller for each comparison. So
// the generated code for a comparison is written only once, and inline.
struct Sorter {
  int *from, *to;
  int length, width, left, right, middle, stop, out;

  FN bool start(ThreadState& thread, int count) {
    *this = {nullptr, nullptr, count, 1};
    if (!take(thread, 2LL * count, from)) return false;
    to = from + count;
    for (int i = 0; i < count; ++i) from[i] = i;
    return true;
  }

  // Returns true if from[left] and from[right] must be compared next, and false once `from` is
  // sorted.
  FN bool asks() {
    while (left == middle || right == stop) {
      while (left < middle) to[out++] = from[left++];
      while (right < stop) to[out++] = from[right++];
      if (out == length) {
        int* merged = to;
        to = from, from = merged;
        if ((width *= 2) >= length) return false;
        out = 0;
      }
      left = out;
      right = middle = out + width < length ? out + width : length;
      stop = middle + width < length ? middle + width : length;
    }
    return true;
  }

  FN void answer(bool right_is_first) { to[out++] = from[right_is_first ? right++ : left++]; }

  // Permutes the list's cells into the sorted order, one cycle at a time.
  BULKY void apply(const List& list, int size) {
    for (int start = 0; start < length; ++start)
      for (int at = start;;) {
        int next = from[at];
        from[at] = at;
        if (next == start) break;
        u64 *a = (u64*)list.at(at, size), *b = (u64*)list.at(next, size);
        for (int i = 0; i < size / 8; ++i) {
          u64 word = a[i];
          a[i] = b[i], b[i] = word;
        }
        at = next;
      }
  }
};

}  // namespace gpmr
