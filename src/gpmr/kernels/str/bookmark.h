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

  FN int move(Place& place, int offset) const {
    if (offset < place.offset / 2) place = {};
    Text all{data};
    place.index += offset < place.offset ? -length(all.part(offset, place.offset))
                                         : length(all.part(place.offset, offset));
    place.offset = offset;
    return place.index;
  }
};

FN bool helps(const Bookmark* mark, Text text) {
  return mark && !text.narrow && text.size > Bookmark::NEAR;
}

COLD int marked_length(Text text, Bookmark* mark) {
  mark->open(text);
  return mark->move(mark->end, text.size);
}

COLD int marked_index(Text text, int offset, Bookmark* mark) {
  mark->open(text);
  return mark->move(mark->last, offset);
}

COLD int marked_offset(Text text, i64 index, Bookmark* mark) {
  bool is_new = text.data != mark->data;
  mark->open(text);
  if (index < 0 && is_new) return offset_of(text, index);
  if (index < 0 && (index += marked_length(text, mark)) <= 0) return 0;
  if (mark->end.offset == text.size && index >= mark->end.index) return text.size;
  auto& last = mark->last;
  if (index < last.index / 2) last = {};
  int offset = index < last.index
                   ? offset_of(text.part(0, last.offset), index - last.index)
                   : last.offset + offset_of(text.from(last.offset), index - last.index);
  if (offset == text.size) return marked_length(text, mark), offset;
  last = {offset, (int)index};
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
  return helps(mark, text) && is_far ? marked_index(text, offset, mark)
                                     : length(text.part(0, offset));
}

// Forgets a string whose space has just been released.
FN void forget_released(const ThreadState& thread, Bookmark* mark) {
  int reach = mark->end.offset > mark->last.offset ? mark->end.offset : mark->last.offset;
  if (mark->data + reach > thread.top() && mark->data < thread.scratch + thread.scratch_size)
    mark->data = nullptr;
}

}  // namespace gpmr
