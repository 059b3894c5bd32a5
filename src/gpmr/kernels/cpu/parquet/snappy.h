// Decompresses Snappy. A page of numbers is a literal and a copy of a few bytes for each value, in
// an order that no branch predictor learns. Taking both kinds through the same instructions makes
// such pages up to twice as fast as in PyArrow's build of the library.
#pragma once
#include "formats/pages.h"

namespace gpmr {

// What an element's first byte says. A literal has no offset, and an element whose length or offset
// takes more bytes than `SnappyStream::next_quickly` reads has the length LONG.
struct SnappyTag {
  static constexpr u8 LONG = 255;

  u8 length;
  u16 offset_base, offset_mask;
};

struct SnappyTags {
  SnappyTag of[256] = {};

  constexpr SnappyTags() {
    for (int high = 0; high < 64; ++high) {
      of[4 * high] = {u8(high < 60 ? high + 1 : SnappyTag::LONG), 0, 0};
      of[4 * high + 1] = {u8(4 + high % 8), u16(high / 8 << 8), 0xff};
      of[4 * high + 2] = {u8(high + 1), 0, 0xffff};
      of[4 * high + 3] = {SnappyTag::LONG, 0, 0};
    }
  }
};

struct SnappyStream {
  static constexpr SnappyTags TAGS{};
  static constexpr i64 SHORT = 16, LONGEST = 64;

  const u8 *in, *in_end;
  u8 *start, *out, *out_end;

  // Reads the size that the input states, and returns whether that is the output's.
  bool begin() {
    u8 head[5] = {};
    __builtin_memcpy(head, in, in_end - in < 5 ? in_end - in : 5);
    const u8* after = head;
    bool agrees = varint(after) == out_end - start;
    in += after - head;
    return agrees && in <= in_end;
  }

  // Decodes until there are at least `size` bytes, and returns whether there are.
  bool reach(i64 size) {
    while (out - start < size)
      if (in == in_end || !next()) return false;
    return true;
  }

  template <int Size>
  static void move(u8* to, const u8* from) {
    u8 held[Size];
    __builtin_memcpy(held, from, Size), __builtin_memcpy(to, held, Size);
  }

  // Whether `next_quickly` may read and write past its element.
  bool has_room() const { return in_end - in > LONGEST + SHORT && out_end - out > LONGEST + SHORT; }

  // Decodes an element of a usual kind, or returns false and leaves it.
  bool next_quickly() {
    u64 byte = *in, is_literal = -u64(byte % 4 == 0);
    SnappyTag tag = TAGS.of[byte];
    u64 offset = (load8(in + 1) & tag.offset_mask) + tag.offset_base, length = tag.length;
    u64 distance = offset | is_literal;
    const u8* from = (const u8*)((u64(in + 1) & is_literal) | ((u64(out) - offset) & ~is_literal));
    if (offset > u64(out - start)) return false;
    if (__builtin_expect(length <= SHORT && distance >= length, true)) {
      move<SHORT>(out, from);
    } else if (length > LONGEST || distance < 8) {
      return false;
    } else if (offset == 8) {  // a number that repeats. A loop would wait for each of its stores
      for (u64 word = load8(from), at = 0; at < LONGEST; at += 8) move<8>(out + at, (u8*)&word);
    } else {
      for (u64 at = 0; at < length; at += 8) move<8>(out + at, from + at);
    }
    in += 1 + byte % 4 + (byte / 4 + 1 & is_literal), out += length;
    return true;
  }

  // Decodes any element, or returns false if it is not valid.
  bool next() {
    i64 byte = *in++, kind = byte % 4, length = byte / 4 + 1, number = 0;
    i64 more = kind == 3 ? 4 : kind ? kind : length > 60 ? length - 60 : 0;
    if (more > in_end - in) return false;
    for (int i = 0; i < more; ++i) number |= i64(*in++) << 8 * i;
    if (kind == 0 && more) length = number + 1;
    if (kind == 1) length = TAGS.of[byte].length, number += TAGS.of[byte].offset_base;
    if (length > out_end - out) return false;
    if (kind == 0) {
      if (length > in_end - in) return false;
      __builtin_memcpy(out, in, length), in += length;
    } else {
      if (number == 0 || number > out - start) return false;
      const u8* from = out - number;
      // What is already there doubles in each round, so that a short pattern takes few.
      for (i64 done = 0, step; done < length; done += step) {
        step = number + done < length - done ? number + done : length - done;
        __builtin_memcpy(out + done, from, step);
      }
    }
    out += length;
    return true;
  }
};

// Returns whether the input is valid, and gives exactly `size` bytes.
inline bool unpack_snappy(const u8* in, i64 stored, u8* out, i64 size) {
  SnappyStream stream{in, in + stored, out, out, out + size};
  if (!stream.begin()) return false;
  while (stream.in < stream.in_end) {
    while (stream.has_room() && stream.next_quickly()) continue;
    if (!stream.next()) return false;
  }
  return stream.out == stream.out_end;
}

}  // namespace gpmr
