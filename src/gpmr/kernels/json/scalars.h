// Reads the strings and numbers that json/parser.h has listed.
#pragma once
#include "json/parser.h"
#include "runtime/appender.h"
#include "str/code_points.h"
#include "str/parse.h"

namespace gpmr {

FN Text source_of(Json value) {
  JsonNode node = *value.node;
  return {value.text + node.start, node.size(), (node.packed & JsonNode::NARROW) != 0};
}

// Visits the bytes that the escape at `at` stands for, and moves past it. Returns false for a lone
// surrogate.
template <class Visit>
FN bool take_escape(const u8*& at, const u8* end, Visit visit) {
  if (at[1] != 'u') return visit(short_escape(at[1])), at += 2, true;
  u32 point = four_hex_digits(at + 2);
  at += 6;
  if (point - 0xD800 < 0x800) {
    u32 low = at < end && at[0] == '\\' && at[1] == 'u' ? four_hex_digits(at + 2) : 0;
    if (point >= 0xDC00 || low - 0xDC00 >= 0x400) return false;
    point = 0x10000 + ((point - 0xD800) << 10 | (low - 0xDC00));
    at += 6;
  }
  visit_utf8(point, visit);
  return true;
}

// Returns the part of a JSON string from `at` up to its next escape.
FN Text before_escape(Text source, const u8* at) {
  Text rest = source.from(at - source.data);
  return rest.part(0, next_marked(rest, 0, [](Span span) { return span.equal('\\'); }));
}

// Visits each byte that a validated JSON string stands for. Returns false if it has a lone
// surrogate.
template <class Visit>
FN bool unescape(Text source, Visit visit) {
  for (const u8 *at = source.data, *end = at + source.size; at < end;) {
    if (*at != '\\') {
      visit(*at++);
    } else if (!take_escape(at, end, visit)) {
      return false;
    }
  }
  return true;
}

// Writes a JSON string without its escapes into scratch space, as an `Appender` requires. The
// result's size is negative for a lone surrogate.
COLD Text write_unescaped(Text source, u8* out) {
  Appender to(out);
  u64 wide = 0;
  const u8 *at = source.data, *end = at + source.size;
  bool is_whole = true;
  while (together(is_whole && at < end)) {
    Span span(at);
    u64 escapes = span.equal('\\');
    if (!escapes && end - at >= Span::SIZE) {
      to.put(span, Span::SIZE), wide |= span.outside_ascii(), at += Span::SIZE;
      continue;
    }
    int plain = escapes && Span::first(escapes) < end - at ? Span::first(escapes) : end - at;
    to.put(span, plain), wide |= Span::as_bits(span.outside_ascii()) & ((1 << plain) - 1),
        at += plain;
    if (at < end)
      is_whole = take_escape(at, end, [&](u8 byte) { to.put(byte, 1), wide |= byte >> 7; });
  }
  return {out, is_whole ? to.finish() : -1, !wide};
}

COLD bool equals_unescaped(Text source, Text wanted) {
  int size = 0;
  bool same = true;
  auto compare = [&](u8 byte) { same = same && size < wanted.size && wanted.data[size++] == byte; };
  return unescape(source, compare) && same && size == wanted.size;
}

FN bool has_text(Json string, Text wanted) {
  Text source = source_of(string);
  bool is_escaped = string.node->packed & JsonNode::ESCAPED;
  return is_escaped ? equals_unescaped(source, wanted) : equal(source, wanted);
}

FN JsonOutcome read_string(ThreadState& thread, Json value, Text& out) {
  out = source_of(value);
  if (!(value.node->packed & JsonNode::ESCAPED)) return JSON_FINE;
  if (!thread.reserve(out.size)) return JSON_NO_ROOM;
  out = write_unescaped(out, thread.top());
  if (out.size < 0) return JSON_IRREGULAR;
  thread.keep(out.size);
  return JSON_FINE;
}

// A stored scalar's text is a word that names its type, and then its own words.
FN bool is_stored(Json value, u64 tag) {
  return value.node->kind() == JSON_STORED && load8(source_of(value).data) == tag;
}

FN i64 stored_word(Json value, int index) { return load8(source_of(value).data + 8 + 8 * index); }

struct JsonItem {
  JsonKind kind;
  Text text;
  i64 word;
};

struct JsonNumber {
  i64 word;
  bool fits;
};

COLD JsonNumber read_number(Text source, bool is_float) {
  i64 whole = 0;
  double real = 0;
  bool fits = is_float ? parse_float(source, real) : parse_int(source, 10, whole);
  return {is_float ? (i64)bits_of(real) : whole, fits};
}

FN JsonOutcome read_json(ThreadState& thread, Json value, JsonItem& out) {
  out.kind = value.node->kind();
  if (out.kind == JSON_STR) return read_string(thread, value, out.text);
  JsonNumber number{value.node->size() == 4, true};  // as in `true`
  if (out.kind == JSON_INT || out.kind == JSON_FLOAT)
    number = read_number(source_of(value), out.kind == JSON_FLOAT);
  out.word = number.word;
  return number.fits ? JSON_FINE : JSON_IRREGULAR;
}

}  // namespace gpmr
