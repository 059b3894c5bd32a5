// urllib.parse. A function that returns bool returns false when scratch space runs out.
#pragma once
#include "str/text.h"
#include "text/ip_parse.h"
#include "text/rewriter.h"
#include "text/scanning.h"
#include "url_data.h"

namespace gpmr {

FN bool is_ascii_letter(u8 byte) { return (u8)((byte | 32) - 'a') < 26; }

// Whether a byte is a letter, a digit, `-` or `.`, which schemes and unquoted text both allow.
FN bool is_plain_in_url(u8 byte) {
  return is_ascii_letter(byte) || (u8)(byte - '0') < 10 || byte == '-' || byte == '.';
}

FN bool is_in_scheme(u8 byte) { return is_plain_in_url(byte) || byte == '+'; }

struct Url {
  Text scheme, netloc, path, query, fragment;
  bool is_invalid;  // every version of CPython raises ValueError
  bool is_unsure;   // its versions may disagree
};

// Checks the brackets in a netloc. Only an IPv6 address that is the whole host is sure to pass.
FN void check_brackets(Url& url) {
  Text netloc = url.netloc;
  int open = find_any(netloc, 0, '['), close = find_any(netloc, 0, ']');
  if (open == netloc.size || close == netloc.size) {
    url.is_invalid = open != close;
    return;
  }
  IpAddress address;
  url.is_unsure |= open != search_back(netloc, (u8)'@') + 1 || close < open ||
                   (close + 1 < netloc.size && netloc.data[close + 1] != ':') ||
                   !parse_ipv6(netloc.part(open + 1, close), address);
}

// Whether NFKC would make a delimiter of some character. builds/tables.py lists those.
FN bool hides_a_delimiter(Text netloc) {
  Text character, hiding{HIDDEN_DELIMITERS, HIDDEN_DELIMITERS_COUNT, false};
  if (netloc.narrow) return false;
  for (Characters characters{netloc}; characters.next(character);)
    if (character.size > 1 && search(hiding, character) >= 0) return true;
  return false;
}

// Cuts what follows the first `delimiter` off a text, and returns it.
FN Text cut_off(Text& text, u8 delimiter) {
  int at = find_any(text, 0, delimiter);
  Text rest = text.from(at + (at < text.size));
  text.size = at;
  return rest;
}

// Takes the scheme and its colon off a text, if it has one, and sets it in lower case.
FN bool take_scheme(ThreadState& thread, Text& text, Text& scheme) {
  int size = 0;
  while (size < text.size && is_in_scheme(text.data[size])) ++size;
  if (size == text.size || text.data[size] != ':' || !is_ascii_letter(text.data[0])) return true;
  Rewriter lower{{text.data, size, true}};
  for (int i = 0; i < size; ++i) {
    if (text.data[i] & 32) continue;
    if (!lower.cut(thread, i, i + 1, 1)) return false;
    lower.builder.put((u8)(text.data[i] | 32));
  }
  text = text.from(size + 1);
  return lower.finish(thread, scheme);
}

// urlsplit(). Unless `is_strict`, this CPython may keep spaces before a URL, and let a scheme start
// with a digit or a sign.
COLD bool split_url(ThreadState& thread, Text text, Text scheme, bool has_fragment, bool is_strict,
                    Url& out) {
  out = {scheme};
  for (int i = 0; i < scheme.size; ++i) out.is_unsure |= scheme.data[i] <= ' ';
  if (u8 first = text.data[0]; !is_strict && text.size > 0)
    out.is_unsure |= first <= ' ' || (is_in_scheme(first) && !is_ascii_letter(first));
  while (text.size > 0 && text.data[0] <= ' ') text = text.from(1);
  Rewriter unbroken{text};
  for (int at = 0; (at = find_any(text, at, '\t', '\n', '\r')) < text.size; ++at)
    if (!unbroken.cut(thread, at, at + 1, 0)) return false;
  if (!unbroken.finish(thread, text) || !take_scheme(thread, text, out.scheme)) return false;

  bool has_netloc = text.size > 1 && text.data[0] == '/' && text.data[1] == '/';
  int path_start = has_netloc ? find_any(text, 2, '/', '?', '#') : 0;
  out.netloc = text.part(has_netloc ? 2 : 0, path_start);
  out.path = text.from(path_start);
  out.fragment = has_fragment ? cut_off(out.path, '#') : text.part(0, 0);
  out.query = cut_off(out.path, '?');
  check_brackets(out);
  out.is_invalid |= hides_a_delimiter(out.netloc);
  return true;
}

// unquote_to_bytes().
COLD bool percent_decode(ThreadState& thread, Text text, Text& out) {
  Rewriter rewriter{encode(text)};
  for (int at = 0; (at = find_any(text, at, '%')) + 2 < text.size; ++at) {
    u32 high = hex_value(text.data[at + 1]), low = hex_value(text.data[at + 2]);
    if ((high | low) >= 16) continue;
    if (!rewriter.cut(thread, at, at + 3, 1)) return false;
    rewriter.builder.put((u8)(16 * high + low));
  }
  return rewriter.finish(thread, out);
}

// quote_from_bytes(). `space` is what a space becomes, or 0 if it is like any other byte.
COLD bool percent_encode(ThreadState& thread, Text text, Text safe, u8 space, Text& out) {
  auto digit = [](int value) { return (u8)(value + (value < 10 ? '0' : 'A' - 10)); };
  Rewriter rewriter{encode(text)};
  for (int at = 0; at < text.size; ++at) {
    u8 byte = text.data[at];
    bool is_replaced = byte == ' ' && space;
    if (is_plain_in_url(byte) || byte == '_' || byte == '~') continue;
    if (!is_replaced && byte < 0x80 && search_back(safe, byte) >= 0) continue;
    if (!rewriter.cut(thread, at, at + 1, 3)) return false;
    Builder& builder = rewriter.builder;
    builder.put(is_replaced ? space : (u8)'%');
    if (!is_replaced) builder.put(digit(byte >> 4)), builder.put(digit(byte & 15));
  }
  return rewriter.finish(thread, out);
}

}  // namespace gpmr
