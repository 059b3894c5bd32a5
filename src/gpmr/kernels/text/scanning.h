// The searches that the headers of this folder share.
#pragma once
#include "runtime/bytes.h"

namespace gpmr {

// Returns the value of a hexadecimal digit in either case, or 16 for any other byte.
FN u32 hex_value(u8 byte) {
  u8 letter = (byte | 32) - 'a';
  return (u8)(byte - '0') < 10 ? byte - '0' : letter < 6 ? 10 + letter : 16;
}

// Returns the offset from `start` on of the first of some bytes, or else the text's size.
template <class... Bytes>
FN int find_any(Text text, int start, Bytes... wanted) {
  for (int i = start; i < text.size; i += Span::SIZE) {
    Span span(text.data + i);
    if (u64 found = (span.equal(wanted) | ...))
      return i + Span::first(found) < text.size ? i + Span::first(found) : text.size;
  }
  return text.size;
}

// Returns how many of `count` rows pass a test, given that those come first.
template <class Test>
FN int count_leading(int count, Test passes) {
  for (int low = 0; low < count;) {
    int middle = (low + count) / 2;
    passes(middle) ? low = middle + 1 : count = middle;
  }
  return count;
}

}  // namespace gpmr
