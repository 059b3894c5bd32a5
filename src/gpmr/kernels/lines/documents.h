// JSON arrays and objects in rows (json/rows.h), spelled as CPython spells what they parse to. So
// spaces go, and numbers and escapes take their usual form. An output whose size is negative hands
// the row back.
#pragma once
#include "json/rows.h"
#include "lines/stored.h"
#include "lines/strings.h"

namespace gpmr {

constexpr int SPELLED_DEPTH = 32;

struct DocumentStyle {
  Syntax syntax;
  Quoting quoting;  // of strings, unless the syntax is AS_REPR
  Text stored_tags;  // pairs of words: a stored scalar's tag and its `StoredKind`
  Text printable;

  // Returns the `StoredKind` of a value that a function has put in, or -1.
  FN int stored_kind(Json value) const {
    for (int at = 0; at < stored_tags.size; at += 16)
      if (is_stored(value, load8(stored_tags.data + at))) return stored_tags.data[at + 8];
    return -1;
  }
};

FN u32 hash_of_key(Json key) {
  u64 hash = 0;
  unescape(source_of(key), [&](u8 byte) { hash = (hash + byte + 1) * 0x9e3779b97f4a7c15ULL; });
  return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9ULL >> 32 | 1;
}

// Returns whether an object may have a key twice. Each round hashes a share of the keys.
COLD bool may_repeat_keys(Json object) {
  constexpr u32 MOST_SLOTS = 128;
  u32 count = object.node->items(), rounds = count / (MOST_SLOTS / 2) + 1;
  u32 size = count < 8 ? 16 : count < 32 ? 64 : MOST_SLOTS, slots[MOST_SLOTS];
  for (u32 round = 0; count > 1 && round < rounds; ++round) {
    for (u32 i = 0; i < size; ++i) slots[i] = 0;
    u32 used = 0;
    for (auto *key = object.node + 1, *end = object.node->after(); key < end; key = key[1].after()) {
      u32 hash = hash_of_key({object.text, key}), slot = hash >> 1 & (size - 1);
      if ((u64)hash * rounds >> 32 != round) continue;
      while (slots[slot] && slots[slot] != hash) slot = (slot + 1) & (size - 1);
      if (slots[slot] || ++used == size) return true;
      slots[slot] = hash;
    }
  }
  return false;
}

// Adds a string whose source has escapes.
COLD LineOutput with_unescaped(LineOutput out, Text source, Quoting quoting) {
  bool is_csv = quoting != JSON_STRING;
  CsvGuard guard{};
  if (is_csv && (source.data[0] == '\\' || CsvGuard::may_need(source.data[0], quoting)))
    unescape(source, [&](u8 byte) { guard.feed(byte); });
  out.put_mark('"');
  if (guard.is_needed(quoting)) out.put('\'');
  auto put = [&](u8 byte) {
    if (is_csv && byte == '"') out.put(byte);
    !is_csv && is_escaped_in_json(byte) ? void(out = with_json_escape(out, byte)) : out.put(byte);
  };
  // What lies between the escapes of valid JSON needs none in either format.
  for (const u8 *at = source.data, *end = at + source.size; at < end;) {
    if (*at != '\\') {
      Text plain = before_escape(source, at);
      out.put(plain), at += plain.size;
    } else if (!take_escape(at, end, put)) {
      return {nullptr, -1};
    }
  }
  out.put_mark('"');
  return out;
}

COLD LineOutput with_json_scalar(LineOutput out, Json value, const DocumentStyle& style) {
  Text source = source_of(value);
  JsonKind kind = value.node->kind();
  if (kind == JSON_STR) {
    bool is_escaped = value.node->packed & JsonNode::ESCAPED;
    if (style.syntax == AS_REPR)
      return is_escaped ? LineOutput{nullptr, -1} : with_repr(out, source, false, style.printable);
    if (is_escaped) return with_unescaped(out, source, style.quoting);
    put_string(out, source, style.quoting);
  } else if (kind == JSON_FLOAT) {
    double x;
    return parse_float(source, x) ? with_float(out, x, style.syntax) : LineOutput{nullptr, -1};
  } else if (kind == JSON_STORED) {
    int stored = style.stored_kind(value);
    if (stored < 0) return {nullptr, -1};
    i64 words[] = {stored_word(value, 0), stored_word(value, 1), stored_word(value, 2)};
    return with_stored(out, (StoredKind)stored, words[0], words[1], words[2], style.syntax);
  } else if (kind == JSON_INT) {
    out.put(source.from(source.data[0] == '-' && source.data[1] == '0'));
  } else if (is_json(style.syntax)) {
    out.put(source);
  } else if (kind == JSON_BOOL) {
    out.put((u8)(source.data[0] - 32)), out.put(source.from(1));
  } else {
    out.put_word("None");
  }
  return out;
}

// Adds a container. Without `has_brackets`, it adds only what lies between the outermost ones.
COLD LineOutput with_json(LineOutput out, Json value, const DocumentStyle& style,
                          bool has_brackets) {
  int ends[SPELLED_DEPTH], depth = 0;
  u32 objects = 0;  // a bit for each open container, the innermost lowest
  for (const JsonNode* node = value.node;;) {
    bool is_first = node->is_container(), is_object = node->kind() == JSON_OBJECT;
    if (is_first) {
      if (depth == SPELLED_DEPTH) break;
      if (is_object && !out.data && may_repeat_keys({value.text, node})) break;
      if (depth > 0 || has_brackets) out.put(is_object ? '{' : '[');
      ends[depth++] = node->after() - value.node, objects = 2 * objects + is_object;
    } else if ((out = with_json_scalar(out, {value.text, node}, style)).size < 0) {
      break;
    }
    for (++node; depth > 0 && node == value.node + ends[depth - 1]; objects /= 2) {
      if (--depth > 0 || has_brackets) out.put(objects & 1 ? '}' : ']');
      is_first = false;
    }
    if (depth == 0) return out;
    if (!is_first) style.syntax == AS_REPR ? out.put_word(", ") : out.put(',');
    if (objects & 1) {
      if ((out = with_json_scalar(out, {value.text, node++}, style)).size < 0) break;
      style.syntax == AS_REPR ? out.put_word(": ") : out.put(':');
    }
  }
  return {nullptr, -1};
}

// Adds a value that is not null as a cell of CSV. `kinds` has a bit for each `JsonKind` that the
// cell may have, and from bit 8 one for each `StoredKind`.
FN LineOutput with_csv_member(LineOutput out, Json value, DocumentStyle style, u64 kinds) {
  JsonKind kind = value.node->kind();
  if (!(kinds >> (kind == JSON_STORED ? 8 + style.stored_kind(value) : kind) & 1))
    return {nullptr, -1};
  if (!value.node->is_container()) return with_json_scalar(out, value, style);
  style.syntax = AS_JSON, style.quoting = JSON_STRING;
  out.put('"'), out.doubled = '"';
  if ((out = with_json(out, value, style, true)).size >= 0) out.put('"');
  return out;
}

}  // namespace gpmr
