// Strings made from others. A function that returns bool returns false when scratch space runs out.
#pragma once
#include "str/builder.h"
#include "str/code_points.h"
#include "str/text.h"

namespace gpmr {

constexpr i64 TOO_LONG = 1 << 29;

COLD bool repeat(ThreadState& thread, Text text, i64 times, Text& out) {
  Builder builder{};
  if (text.size == 0 || times < 0) times = 0;
  if (times >= TOO_LONG || !builder.reserve(thread, times * text.size)) return false;
  builder.repeat(text, times);
  return builder.finish(thread, out);
}

// Pads a string to `width`. `align` is as in a format spec, or 'c' for center(), which splits an
// odd margin differently, or 'z' for zfill().
COLD bool pad(ThreadState& thread, Text text, i64 width, Text fill, u8 align, Text& out) {
  out = text;
  if (width <= length(text)) return true;
  i64 margin = width - length(text);
  i64 left = align == '<' ? 0 : align == '^' || align == 'c' ? margin / 2 : margin;
  left += align == 'c' && (margin & width & 1);
  Builder builder{};
  if (margin >= TOO_LONG || !builder.reserve(thread, text.size + margin * fill.size)) return false;
  bool has_sign = align == 'z' && text.size > 0 && (text.data[0] == '+' || text.data[0] == '-');
  builder.put(text.part(0, has_sign));
  builder.repeat(fill, left);
  builder.put(text.from(has_sign));
  builder.repeat(fill, margin - left);
  return builder.finish(thread, out);
}

COLD bool replace(ThreadState& thread, Text text, Text old, Text replacement, i64 most, Text& out) {
  Builder builder{};
  out = text;
  bool found = false;
  for (; most != 0; most -= most > 0) {
    int offset = search(text, old);
    if (old.size == 0 && found) offset = text.size ? width_at(text, 0) : -1;
    if (offset < 0) break;
    if (!builder.reserve(thread, (i64)text.size - old.size + replacement.size)) return false;
    builder.put(text.part(0, offset)), builder.put(replacement);
    text = text.from(offset + old.size);
    found = true;
  }
  return !found || (builder.add(thread, text) && builder.finish(thread, out));
}

// chr(), for a code point that is no surrogate.
FN bool character_for(ThreadState& thread, u32 point, Text& out) {
  if (!thread.reserve(4)) return false;
  u8* bytes = thread.top();
  int size = 0;
  visit_utf8(point, [&](u8 byte) { bytes[size++] = byte; });
  out = {bytes, size, size == 1};
  thread.keep(size);
  return true;
}

// The table of str.translate, as compiler/lib/str/codecs.py lays it out. An entry is a packed
// string.
struct Mapping {
  static constexpr u64 KEPT = 0, REFUSED = 1;
  u64 direct[256], otherwise;
  u64 count;  // and then that many code points in order, each with its entry

  FN u64 entry_for(u32 point) const {
    return point < 256 ? direct[point] : look_up(point, &count + 1, count, otherwise);
  }
};

// str.translate. If the table refuses a character, the size of `out` is negative.
COLD bool translate(ThreadState& thread, Text text, const u8* table, Text& out) {
  Builder builder{};
  if (!builder.reserve(thread, text.size)) return false;
  Text character;
  for (Characters characters{text}; characters.next(character);) {
    u64 entry = ((const Mapping*)table)->entry_for(code_point(character));
    if (entry == Mapping::REFUSED) return out.size = -1, true;
    Text replacement = entry == Mapping::KEPT ? character : text_at(entry, table);
    if (replacement.size <= 1) {  // without a branch for those that are deleted
      builder.data[builder.size] = replacement.data[0];
      builder.size += replacement.size;
    } else {
      if (!builder.reserve(thread, (i64)replacement.size + characters.rest.size)) return false;
      builder.put(replacement);
    }
  }
  return builder.finish(thread, out);
}

// bytes.translate. An empty table changes nothing.
COLD bool translate_bytes(ThreadState& thread, Text text, Text table, Text deleted, Text& out) {
  Builder builder{};
  if (!builder.reserve(thread, text.size)) return false;
  for (int i = 0; i < text.size; ++i)
    if (u8 byte = text.data[i]; search_back(deleted, byte) < 0)
      builder.put(table.size ? table.data[byte] : byte);
  return builder.finish(thread, out);
}

// Decodes UTF-8, with `mark` in place of each maximal invalid subsequence, as CPython's error
// handlers do.
COLD bool decode_leniently(ThreadState& thread, Text text, Text mark, Text& out) {
  if (decode(text, out)) return true;
  Builder builder{};
  if (!builder.reserve(thread, 3LL * text.size)) return false;
  for (int size; text.size > 0; text = text.from(size)) {
    u8 lead = text.data[0];
    int whole = lead < 0x80                  ? 1
                : lead < 0xC2 || lead > 0xF4 ? 0
                                             : 2 + (lead >= 0xE0) + (lead >= 0xF0);
    for (size = 1; size < whole && size < text.size && is_continuation(text.data[size]); ++size)
      if (size == 1 && !long_lead_is_valid(lead, text.data[1])) break;
    builder.put(size == whole ? Text{text.data, size, size == 1} : mark);
  }
  return builder.finish(thread, out);
}

}  // namespace gpmr
