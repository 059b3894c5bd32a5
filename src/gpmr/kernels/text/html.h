// html.unescape. builds/tables.py takes its tables from the running Python: NAMED_ENTITIES has the
// names in order, each with its text, and REPLACED_NUMBERS the numbers that do not stand for their
// own code points, each with its text. All are packed strings in ENTITY_TEXTS.
#pragma once
#include "entity_data.h"
#include "text/rewriter.h"
#include "text/scanning.h"

namespace gpmr {

// A reference after its ampersand: its size, or 0 if there is none, and what it stands for.
struct HtmlReference {
  int size;
  u64 packed;  // a string in ENTITY_TEXTS, or else 0 for `point`
  u32 point;
};

// Finds the longest name that a text starts with.
FN HtmlReference named_reference(Text text) {
  const u64* rows = (const u64*)NAMED_ENTITIES;
  auto name_in = [&](int row) { return text_at(rows[2 * row], ENTITY_TEXTS); };
  for (int high = NAMED_ENTITIES_COUNT; text.size > 1;) {
    high = count_leading(high, [&](int row) { return compare(name_in(row), text) <= 0; });
    if (high == 0) break;
    // Any name that the text starts with is also a start of the last one that is not above it.
    Text name = name_in(high - 1);
    int shared = 0;
    while (shared < name.size && name.data[shared] == text.data[shared]) ++shared;
    if (shared == name.size) return {shared, rows[2 * high - 1]};
    text.size = shared;
  }
  return {};
}

// Reads `#` and a number, with an optional semicolon.
FN HtmlReference numeric_reference(Text text) {
  constexpr u32 BEYOND_UNICODE = 0x110000, REPLACEMENT = 0xFFFD;
  bool is_hex = text.size > 1 && (text.data[1] | 32) == 'x';
  u32 base = is_hex ? 16 : 10, number = 0;
  int size = 1 + is_hex;
  for (; size < text.size && hex_value(text.data[size]) < base; ++size)
    if (number < BEYOND_UNICODE) number = base * number + hex_value(text.data[size]);
  if (size == 1 + is_hex) return {};
  size += size < text.size && text.data[size] == ';';
  if (number >= BEYOND_UNICODE || number >> 11 == 0xD800 >> 11) return {size, 0, REPLACEMENT};
  return {size, look_up(number, (const u64*)REPLACED_NUMBERS, REPLACED_NUMBERS_COUNT, 0ULL),
          number};
}

// The size of `out` is negative if a number may have more digits than CPython's int() takes.
COLD bool unescape_html(ThreadState& thread, Text text, Text& out) {
  constexpr int MOST_DIGITS = 640;
  Rewriter rewriter{text};
  for (int start, stop = 0; (start = find_any(text, stop, '&')) < text.size;) {
    Text rest = text.from(start + 1);
    bool is_number = rest.size > 0 && rest.data[0] == '#';
    HtmlReference found = is_number ? numeric_reference(rest) : named_reference(rest);
    stop = start + 1 + found.size;
    if (found.size == 0) continue;
    if (found.size > MOST_DIGITS) return out.size = -1, true;
    Text replacement = text_at(found.packed, ENTITY_TEXTS);
    if (!rewriter.cut(thread, start, stop, found.packed ? replacement.size : 4)) return false;
    found.packed ? rewriter.builder.put(replacement) : rewriter.put_code_point(found.point);
  }
  return rewriter.finish(thread, out);
}

}  // namespace gpmr
