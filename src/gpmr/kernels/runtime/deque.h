// The deques that a function makes: rings of cells in scratch space, as runtime/list.h has lists.
#pragma once
#include "runtime/list.h"

namespace gpmr {

struct Deque {
  u8* data;
  int first, length, capacity;  // the capacity is zero or a power of two
  i64 limit;                    // its maxlen, or -1
  u64 changes;                  // so that an iterator can tell that it has changed

  FN u64 at(i64 index, int size) const {
    return (u64)data + ((first + index) & (capacity - 1)) * size;
  }

  // Removes the cell at one end, and returns its address.
  FN u64 pop(bool is_left, int size) {
    u64 cell = at(is_left ? 0 : length - 1, size);
    first = (first + is_left) & (capacity - 1), --length, ++changes;
    return cell;
  }
};

BULKY bool grow(ThreadState& thread, Deque& deque, int size) {
  int capacity = deque.capacity ? 2 * deque.capacity : 8;
  u8* data;
  if (deque.capacity >= 1 << 28 || !take(thread, (i64)capacity * size, data)) return false;
  for (i64 i = 0; i < deque.length; ++i) copy_cell((u64)data + i * size, deque.at(i, size), size);
  deque.data = data, deque.first = 0, deque.capacity = capacity;
  return true;
}

// Adds a cell at one end, and drops one at the other if the deque is then over its limit.
FN bool push(ThreadState& thread, Deque& deque, bool is_left, int size, u64& out) {
  if (deque.length == deque.capacity && !grow(thread, deque, size)) return false;
  deque.first = (deque.first - is_left) & (deque.capacity - 1), ++deque.changes;
  out = deque.at(is_left ? 0 : deque.length, size);
  if ((u64)++deque.length > (u64)deque.limit) deque.pop(!is_left, size);
  return true;
}

}  // namespace gpmr
