// Reads values from the nodes that formats/json_parser.h has listed.
#pragma once
#include "formats/json_parser.h"
#include "runtime/dict.h"
#include "str/code_points.h"
#include "str/parse.h"

namespace gpmr {

FN Text source_of(Json value) {
  JsonNode node = *value.node;
  return {value.text + node.start, node.size(), (node.packed & JsonNode::NARROW) != 0};
}

// Visits each byte that a validated JSON string stands for. Returns false if it has a lone
// surrogate.
template <class Visit>
FN bool unescape(Text source, Visit visit) {
  for (const u8 *at = source.data, *end = at + source.size; at < end;) {
    if (*at != '\\') {
      visit(*at++);
    } else if (at[1] != 'u') {
      visit(short_escape(at[1]));
      at += 2;
    } else {
      u32 point = four_hex_digits(at + 2);
      at += 6;
      if (point - 0xD800 < 0x800) {
        u32 low = at < end && at[0] == '\\' && at[1] == 'u' ? four_hex_digits(at + 2) : 0;
        if (point >= 0xDC00 || low - 0xDC00 >= 0x400) return false;
        point = 0x10000 + ((point - 0xD800) << 10 | (low - 0xDC00));
        at += 6;
      }
      visit_utf8(point, visit);
    }
  }
  return true;
}

// Writes a JSON string without its escapes. The result's size is negative for a lone surrogate.
COLD Text write_unescaped(Text source, u8* out) {
  int size = 0, seen = 0;
  bool is_whole = unescape(source, [&](u8 byte) { out[size++] = byte, seen |= byte; });
  return {out, is_whole ? size : -1, seen < 0x80};
}

COLD bool equals_unescaped(Text source, Text wanted) {
  int size = 0;
  bool same = true;
  auto compare = [&](u8 byte) { same = same && size < wanted.size && wanted.data[size++] == byte; };
  return unescape(source, compare) && same && size == wanted.size;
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

// Finds an object's member. Of several equal keys the last one counts.
FN bool find_member(Json object, Text wanted, Json& out) {
  out = {object.text, nullptr};
  const JsonNode* end = object.node->after();
  for (const JsonNode* key = object.node + 1; key < end; key = key[1].after()) {
    Text source = source_of({object.text, key});
    bool is_escaped = key->packed & JsonNode::ESCAPED;
    if (is_escaped ? equals_unescaped(source, wanted) : equal(source, wanted)) out.node = key + 1;
  }
  return out.node != nullptr;
}

FN bool find_element(Json array, i64 index, Json& out) {
  if (!resolve_index(index, array.node->start, index)) return false;
  out = {array.text, array.node + 1};
  if (array.node->size() == array.node->start + 1) out.node += index, index = 0;
  for (; index > 0; --index) out.node = out.node->after();
  return true;
}

// Moves `element` on, or to the first one if its node is null.
FN bool next_element(Json array, Json& element) {
  element = {array.text, element.node ? element.node->after() : array.node + 1};
  return element.node < array.node->after();
}

// An object's members as a dict has them: a repeated key keeps its first position and its last
// value.
struct JsonMembers {
  struct Member {
    Text key;
    const JsonNode* value;
  }* members;
  int count;
};

BULKY JsonOutcome list_members(ThreadState& thread, Json object, JsonMembers& out) {
  int most = object.node->start, bits = 64 - leading_zeros(2 * most + 1);
  i64 bytes = most * sizeof(JsonMembers::Member);
  if (!thread.reserve(bytes + (4LL << bits))) return JSON_NO_ROOM;
  out = {(JsonMembers::Member*)thread.top(), 0};
  int* places = (int*)(thread.top() + bytes);
  thread.keep(bytes + (4LL << bits));
  for (int i = 0; i < 1 << bits; ++i) places[i] = -1;
  const JsonNode* end = object.node->after();
  for (const JsonNode* node = object.node + 1; node < end; node = node[1].after()) {
    Text key;
    if (JsonOutcome failure = read_string(thread, {object.text, node}, key)) return failure;
    int slot = hash_of(key) >> (64 - bits);
    while (places[slot] >= 0 && !equal(out.members[places[slot]].key, key))
      slot = (slot + 1) & ((1 << bits) - 1);
    if (places[slot] < 0) places[slot] = out.count++;
    out.members[places[slot]] = {key, node + 1};
  }
  return JSON_FINE;
}

}  // namespace gpmr
