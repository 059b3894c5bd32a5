// Strings with the quotes and escapes of each format. io/write/escaping.py and io/text/tsv.py
// define them. A function that returns bool returns false to hand the row back.
#pragma once
#include "lines/output.h"
#include "runtime/utf8.h"

namespace gpmr {

// results/text/template.py has the same names.
enum Quoting : u8 {
  VERBATIM,
  WHOLE_LINE,  // as it is, unless it would end the line
  TAB_FREE,    // likewise, unless it would end the cell
  TSV,
  TSV_GUARDED,
  CSV,
  CSV_GUARDED,        // against all that starts like a formula
  CSV_CALLS_GUARDED,  // against those that can call something
  JSON_STRING,
};

FN bool has_either(Text text, u8 one, u8 other) {
  auto marks = [&](Span span) { return span.equal(one) | span.equal(other); };
  return next_marked(text, 0, marks) < text.size;
}

// Copies a text, but for the bytes that `marks` finds, which it gives to `escape`.
template <class Marks, class Escape>
FN void put_escaped(LineOutput& out, Text text, Marks marks, Escape escape) {
  for (int at = 0;;) {
    int stop = next_marked(text, at, marks);
    out.put(text.part(at, stop));
    if (stop == text.size) return;
    escape(text.data[stop]);
    at = stop + 1;
  }
}

FN u8 escape_letter(u8 byte) {
  return byte == '\t' ? 't' : byte == '\n' ? 'n' : byte == '\r' ? 'r' : byte;
}

FN bool is_sign(u8 byte) { return byte == '+' || byte == '-' || byte == '@'; }
FN bool starts_formula(u8 byte) { return byte == '=' || is_sign(byte) || byte == 9 || byte == 13; }

FN bool needs_tsv_guard(Text text) {
  if ((word_at(text, 0) & 0xffffff) == 0xbfbbef) return true;
  text = text.from(text.size > 0 && text.data[0] == '"');
  return text.size > 1 &&
         (text.data[0] == '=' || (is_sign(text.data[0]) && has_either(text, '(', '|')));
}

// Decides whether a cell of CSV needs a guard, from the bytes that it is fed.
struct CsvGuard {
  int quotes, rest;  // how many bytes its leading apostrophes and what follows them have
  u8 first;
  bool has_call;

  static FN bool may_need(u8 start, Quoting quoting) {
    return quoting != CSV && (start == '\'' || starts_formula(start));
  }

  FN void feed(u8 byte) {
    if (rest == 0) first = byte;
    rest == 0 && byte == '\'' ? ++quotes : ++rest;
    has_call |= byte == '(' || byte == '|';
  }

  FN bool is_needed(Quoting quoting) const {
    if (quoting == CSV || rest == 0 || !starts_formula(first)) return false;
    return quoting == CSV_GUARDED || quotes > 0 || (first == '=' ? rest > 1 : has_call);
  }
};

FN bool needs_csv_guard(Text text, Quoting quoting) {
  if (text.size == 0 || !CsvGuard::may_need(text.data[0], quoting)) return false;
  CsvGuard guard{};
  for (int at = 0; at < text.size; ++at) guard.feed(text.data[at]);
  return guard.is_needed(quoting);
}

FN bool is_escaped_in_json(u8 byte) { return byte < ' ' || byte == '"' || byte == '\\'; }

COLD LineOutput with_json_escape(LineOutput out, u8 byte) {
  out.put('\\');
  if (byte >= ' ') {
    out.put_mark(byte);
  } else if (byte == '\b' || byte == '\f' || escape_letter(byte) != byte) {
    out.put(byte == '\b' ? 'b' : byte == '\f' ? 'f' : escape_letter(byte));
  } else {
    out.put('u'), out.put_hex(byte, 4);
  }
  return out;
}

FN bool put_string(LineOutput& out, Text text, Quoting quoting) {
  if (quoting == JSON_STRING) {
    auto marks = [](Span span) { return span.equal('"') | span.equal('\\') | span.below(' '); };
    out.put_mark('"');
    put_escaped(out, text, marks, [&](u8 byte) { out = with_json_escape(out, byte); });
    out.put_mark('"');
  } else if (quoting >= CSV) {
    auto marks = [](Span span) { return span.equal('"'); };
    out.put('"');
    if (needs_csv_guard(text, quoting)) out.put('\'');
    put_escaped(out, text, marks, [&](u8) { out.put_word("\"\""); });
    out.put('"');
  } else if (quoting >= TSV) {
    auto marks = [](Span span) {
      return span.equal('\\') | span.within('\t', '\n') | span.equal('\r');
    };
    if (quoting == TSV_GUARDED && needs_tsv_guard(text)) out.put('\\');
    put_escaped(out, text, marks, [&](u8 byte) { out.put('\\'), out.put(escape_letter(byte)); });
  } else {
    if (!out.data && quoting != VERBATIM && text.size > 0) {
      if (has_either(text, '\n', quoting == TAB_FREE ? '\t' : '\n')) return false;
      if (text.data[text.size - 1] == '\r') return false;
    }
    out.put(text);
  }
  return true;
}

// Adds the repr of a str or of bytes. `printable` has a bit for each of the first code points.
// The result's size is negative for a later one.
COLD LineOutput with_repr(LineOutput out, Text text, bool is_bytes, Text printable) {
  u8 quote = has_either(text, '\'', '\'') && !has_either(text, '"', '"') ? '"' : '\'';
  if (is_bytes) out.put('b');
  out.put(quote);
  for (int at = 0; at < text.size;) {
    Text character = character_at(is_bytes ? encode(text) : text, at);
    u32 point = code_point(character);
    at += character.size;
    if (point / 8 >= printable.size) return {nullptr, -1};
    if (point == quote || point == '\\' || (point < ' ' && escape_letter(point) != point)) {
      out.put_mark('\\'), out.put_mark(escape_letter(point));
    } else if ((printable.data[point / 8] >> point % 8 & 1) && !(is_bytes && point >= 0x80)) {
      out.put(character);
    } else {
      out.put_mark('\\'), out.put(point < 0x100 ? 'x' : point < 0x10000 ? 'u' : 'U');
      out.put_hex(point, point < 0x100 ? 2 : point < 0x10000 ? 4 : 8);
    }
  }
  out.put(quote);
  return out;
}

}  // namespace gpmr
