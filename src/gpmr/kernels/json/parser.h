// Checks a JSON text as CPython does, and lists its values and keys in scratch space. Numbers and
// escapes are converted only when they are read (json/scalars.h).
#pragma once
#include "runtime/thread.h"
#include "runtime/utf8.h"

namespace gpmr {

enum JsonKind : u32 {
  JSON_NULL,
  JSON_BOOL,
  JSON_INT,
  JSON_FLOAT,
  JSON_STR,
  JSON_STORED,  // a date or the like, which a function has put in
  JSON_ARRAY,
  JSON_OBJECT,
};

enum JsonOutcome { JSON_FINE, JSON_INVALID, JSON_IRREGULAR, JSON_NO_ROOM, JSON_UNFINISHED };

constexpr int JSON_DEPTH = 256, JSON_BYTES = 1 << 26;
constexpr int JSON_DIGITS = 640;  // CPython can be set to refuse any longer int

// One value or key. An array's node is followed by those of its items, and an object's by each key
// and its value. Rows keep their nodes (json/rows.h), so this is a stored format.
struct alignas(8) JsonNode {
  int start;  // in the text; for an array or object that has items, their number
  u32 packed;

  // A string is RAW if a function has put it in, so that it has neither quotes nor escapes.
  static constexpr u32 ESCAPED = 8, NARROW = 16, RAW = 32;
  FN JsonKind kind() const { return (JsonKind)(packed & 7); }
  FN int size() const { return packed >> 6; }  // in bytes; for an array or object, in nodes
  FN bool is_container() const { return kind() >= JSON_ARRAY; }
  FN bool has_items() const { return is_container() && size() > 1; }
  FN int items() const { return size() > 1 ? start : 0; }
  FN const JsonNode* after() const { return this + (is_container() ? size() : 1); }
  static FN JsonNode of(u32 kind, int start, int size) { return {start, kind | (u32)size << 6}; }
};

struct Json {
  const u8* text;
  const JsonNode* node;
};

FN int hex_digit(u32 byte) {
  return byte - '0' < 10 ? byte - '0' : (byte | 32) - 'a' < 6 ? (byte | 32) - 'a' + 10 : -1;
}

// Returns the number that four hex digits make, or a negative one if they are not such digits.
FN int four_hex_digits(const u8* at) {
  int number = 0;
  for (int i = 0; i < 4; ++i) number = 16 * number | hex_digit(at[i]);
  return number;
}

// Returns the byte that a backslash and this one stand for, or 0.
FN u8 short_escape(u8 byte) {
  if (byte == '"' || byte == '\\' || byte == '/') return byte;
  if (byte == 'n') return '\n';
  return byte == 't' ? '\t' : byte == 'r' ? '\r' : byte == 'b' ? '\b' : byte == 'f' ? '\f' : 0;
}

struct JsonScanner {
  Text text;
  int at;

  FN u8 peek() const { return at < text.size ? text.data[at] : 0; }

  FN bool take(u8 byte) {
    bool is_there = peek() == byte;
    at += is_there;
    return is_there;
  }

  // Skips white space, and returns the next byte.
  FN u8 upcoming() {
    for (;; ++at)
      if (u8 byte = peek(); byte > ' ' || !(0x100002600ULL >> byte & 1)) return byte;
  }

  template <int N>
  FN bool take_word(const char (&word)[N]) {
    u64 wanted = 0;
    for (int i = 0; i < N - 1; ++i) wanted |= (u64)word[i] << 8 * i;
    bool is_there = (word_at(text, at) & ~0ULL >> (72 - 8 * N)) == wanted;
    at += is_there ? N - 1 : 0;
    return is_there;
  }

  FN bool take_digits() {
    int start = at;
    while ((u8)(peek() - '0') < 10) ++at;
    return at > start;
  }

  // Consumes a string, from its opening quote.
  FN bool take_string(JsonNode& node) {
    u32 flags = text.narrow ? JsonNode::NARROW : 0;
    int start = ++at;
    JsonOutcome outcome = JSON_UNFINISHED;
    while (together(outcome == JSON_UNFINISHED)) outcome = take_span(flags);
    if (outcome != JSON_FINE) return false;
    node = JsonNode::of(JSON_STR | flags, start, at - 1 - start);
    return true;
  }

  // Consumes a span of a string, or as much of it as ends with an escape or the closing quote.
  FN JsonOutcome take_span(u32& flags) {
    if (at >= text.size) return JSON_INVALID;
    Span span(text.data + at);
    u64 stops = span.equal('"') | span.equal('\\') | span.below(' ');
    if (!stops) return at += Span::SIZE, JSON_UNFINISHED;
    at += Span::first(stops);
    if (take('"')) return JSON_FINE;
    if (!take('\\')) return JSON_INVALID;
    bool is_long = peek() == 'u';
    bool is_known = is_long ? four_hex_digits(text.data + at + 1) >= 0 : short_escape(peek());
    at += is_long ? 5 : 1, flags = JsonNode::ESCAPED;
    return is_known ? JSON_UNFINISHED : JSON_INVALID;
  }

  FN bool take_scalar(JsonNode& node) {
    int start = at;
    JsonKind kind = JSON_INT;
    bool negative = take('-');
    if (take('0') || take_digits()) {
      if (take('.') && (kind = JSON_FLOAT, !take_digits())) return false;
      if ((peek() | 32) == 'e') {
        ++at, kind = JSON_FLOAT;
        if (!take('+')) take('-');
        if (!take_digits()) return false;
      }
    } else if (!negative && (take_word("true") || take_word("false"))) {
      kind = JSON_BOOL;
    } else if (!negative && take_word("null")) {
      kind = JSON_NULL;
    } else if (take_word("Infinity") || (!negative && take_word("NaN"))) {
      kind = JSON_FLOAT;
    } else {
      return false;
    }
    node = JsonNode::of(kind, start, at - start);
    return true;
  }
};

BULKY JsonOutcome parse_json(ThreadState& thread, Text text, Json& out) {
  if (text.size >= JSON_BYTES) return JSON_IRREGULAR;
  JsonScanner scanner{text, 0};
  JsonNode* nodes = (JsonNode*)thread.top();
  // While an array or object is open, its node has the size and items of the one around it.
  int count = 0, depth = 0, open = 0, items = 0;
  bool in_object = false, is_key = false;
  i64 room = thread.free_space() / 8;
  auto take_node = [&]() __attribute__((always_inline)) {
    if (count >= room) {
      if (!thread.reserve(16LL * count + 8)) return JSON_NO_ROOM;
      for (int i = 0; i < count; ++i) ((JsonNode*)thread.top())[i] = nodes[i];
      nodes = (JsonNode*)thread.top(), room = thread.free_space() / 8;
    }
    u8 byte = scanner.upcoming();
    JsonNode node;
    if (byte == '"') {
      if (!scanner.take_string(node)) return JSON_INVALID;
    } else if (is_key) {
      return JSON_INVALID;
    } else if ((byte | 32) == '{') {
      if (depth == JSON_DEPTH) return JSON_IRREGULAR;
      JsonKind kind = byte == '{' ? JSON_OBJECT : JSON_ARRAY;
      int start = scanner.at++;
      if (scanner.upcoming() != byte + 2) {
        nodes[count] = JsonNode::of(kind, items, open);
        open = count++, items = 0, ++depth, is_key = in_object = kind == JSON_OBJECT;
        return JSON_UNFINISHED;
      }
      ++scanner.at;
      node = JsonNode::of(kind, start, 1);
    } else {
      int start = scanner.at;
      bool is_valid = scanner.take_scalar(node);
      if (scanner.at - start > JSON_DIGITS) return JSON_IRREGULAR;
      if (!is_valid) return JSON_INVALID;
    }
    nodes[count++] = node;
    byte = scanner.upcoming();
    for (; !is_key && depth > 0 && byte == (in_object ? '}' : ']'); --depth) {
      JsonNode opened = nodes[open];
      nodes[open] = JsonNode::of(opened.kind(), items + 1, count - open);
      items = opened.start, open = opened.size(), in_object = nodes[open].kind() == JSON_OBJECT;
      ++scanner.at;
      byte = scanner.upcoming();
    }
    if (depth == 0) return scanner.at < text.size ? JSON_INVALID : JSON_FINE;
    if (byte != (is_key ? ':' : ',')) return JSON_INVALID;
    ++scanner.at, items += !is_key, is_key = in_object && !is_key;
    return JSON_UNFINISHED;
  };
  JsonOutcome outcome = JSON_UNFINISHED;
  while (together(outcome == JSON_UNFINISHED)) outcome = take_node();
  if (outcome != JSON_FINE) return outcome;
  thread.keep(8LL * count);
  out = {text.data, nodes};
  return JSON_FINE;
}

}  // namespace gpmr
