// Character indices into a long string that is not ASCII, for operations in loops.
#pragma once
#include "runtime/numbers.h"
#include "runtime/thread.h"
#include "runtime/utf8.h"

namespace gpmr {

// The position at which one operation last used a string. Counting from there, and not from the
// start, makes a loop over all positions take linear time.
struct Bookmark {
  static constexpr int NEAR = 64;  // so far is counted without one

  const u8* data;

  // A byte offset, and the number of characters before it.
  struct Place {
    int offset, index;
  } last, end;

  // Strings that start at one address agree as far as both go, as they do after `s += piece`.
  FN void open(Text text) {
    if (text.data != data) *this = {text.data};
    if (last.offset > text.size) last = {};
  }
};

FN bool helps(const Bookmark* mark, Text text) {
  return mark && !text.narrow && text.size > Bookmark::NEAR;
}

// Moves one of a bookmark's places to an offset, and returns its index.
COLD int move_to(Text text, int offset, Bookmark* mark, Bookmark::Place* place) {
  mark->open(text);
  if (offset < place->offset / 2) *place = {};
  bool is_back = offset < place->offset;
  int count = length(is_back ? text.part(offset, place->offset) : text.part(place->offset, offset));
  *place = {offset, place->index + (is_back ? -count : count)};
  return place->index;
}

FN int marked_length(Text text, Bookmark* mark) {
  return move_to(text, text.size, mark, &mark->end);
}

COLD int marked_offset(Text text, i64 index, Bookmark* mark) {
  bool is_from_end = index < 0 && text.data != mark->data;  // a new string is not counted for it
  mark->open(text);
  if (index < 0 && !is_from_end && (index += marked_length(text, mark)) <= 0) return 0;
  if (mark->end.offset == text.size && index >= mark->end.index) return text.size;
  if (index < mark->last.index / 2) mark->last = {};
  Bookmark::Place from = is_from_end ? Bookmark::Place{text.size, 0} : mark->last;
  Text part = index < from.index ? text.part(0, from.offset) : text.from(from.offset);
  int offset = part.data - text.data + offset_of(part, index - from.index);
  if (offset == text.size) marked_length(text, mark);
  if (offset < text.size && !is_from_end) mark->last = {offset, (int)index};
  return offset;
}

// In these, the bookmark may be null.
FN i64 length(Text text, Bookmark* mark) {
  return helps(mark, text) ? marked_length(text, mark) : length(text);
}

FN int offset_of(Text text, i64 index, Bookmark* mark) {
  bool is_far = magnitude(index) > Bookmark::NEAR && magnitude(index) < (u64)text.size;
  return helps(mark, text) && is_far ? marked_offset(text, index, mark) : offset_of(text, index);
}

FN i64 index_of(Text text, int offset, Bookmark* mark) {
  bool is_far = offset > Bookmark::NEAR;
  return helps(mark, text) && is_far ? move_to(text, offset, mark, &mark->last)
                                     : length(text.part(0, offset));
}

// Forgets a string whose space has just been released.
FN void forget_released(const ThreadState& thread, Bookmark* mark) {
  int reach = mark->end.offset > mark->last.offset ? mark->end.offset : mark->last.offset;
  if (mark->data + reach > thread.top() && mark->data < thread.scratch + thread.scratch_size)
    mark->data = nullptr;
}

}  // namespace gpmr
