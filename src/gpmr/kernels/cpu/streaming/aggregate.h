// The reducer `aggregate`, on sorted lines whose keys start with the name of a function.
//
// As a combiner it writes lines that it can read again. It passes floats on, so that they are added
// in one order however the input was cut.
#pragma once
#include <stdio.h>
#include <strings.h>

#include "cpu/streaming/sorting.h"

namespace gpmr {

constexpr i64 UNKNOWN_FUNCTION = -2, NOT_AN_INTEGER = -3, NOT_A_FLOAT = -4, TOO_LARGE = -5;

FN Text without_spaces(Text text) {
  while (text.size && text.data[0] <= ' ') text = text.part(1, text.size);
  while (text.size && text.data[text.size - 1] <= ' ') --text.size;
  return text;
}

// Returns 0 or an error. Sums have 128 bits, so a combiner's may be longer than a mapper's numbers.
BULKY i64 read_integer(Text text, __int128& number) {
  text = without_spaces(text);
  const int first = text.size && (text.data[0] == '-' || text.data[0] == '+');
  if (first == text.size) return NOT_AN_INTEGER;
  number = 0;
  for (int at = first; at < text.size; ++at) {
    if (u8(text.data[at] - '0') > 9) return NOT_AN_INTEGER;
    if (number >> 120) return TOO_LARGE;
    number = 10 * number + (text.data[at] - '0');
  }
  if (text.data[0] == '-') number = -number;
  return 0;
}

BULKY void append_integer(HeapBytes& out, __int128 number) {
  u8 digits[41], *stop = digits + sizeof digits, *at = stop;
  unsigned __int128 rest = number < 0 ? -(unsigned __int128)number : number;
  for (; rest >> 64; rest /= 10) *--at = '0' + rest % 10;
  for (u64 low = rest; low || at == stop; low /= 10) *--at = '0' + low % 10;
  if (number < 0) *--at = '-';
  out.append(at, stop - at);
}

// Appends a float as Java spells it: the fewest digits that identify it, with an exponent unless it
// is from 0.001 up to 10 million.
BULKY void append_java_double(HeapBytes& out, double number) {
  const auto put = [&](const char* text) { out.append(text, strlen(text)); };
  if (number != number) return put("NaN");
  if (bits_of(number) >> 63) put("-"), number = -number;
  if (number == __builtin_inf()) return put("Infinity");
  char text[32];
  int last = number < __DBL_MIN__ ? 1 : 14;  // the number of digits after the first
  for (;; ++last) {
    snprintf(text, sizeof text, "%.*e", last, number);
    if (strtod(text, nullptr) == number) break;
  }
  const int exponent = atoi(text + last + 3);
  const bool is_plain = exponent >= -3 && exponent < 7;
  const char* digits = text + 1;
  text[1] = text[0];
  while (last && digits[last] == '0') --last;
  const int units = is_plain ? exponent : 0;  // the index of the digit before the point
  for (int n = units < 0 ? units : 0; n <= last || n <= units + 1; ++n) {
    out.append(u8(n >= 0 && n <= last ? digits[n] : '0'));
    if (n == units) put(".");
  }
  if (!is_plain) put("E"), append_integer(out, exponent);
}

struct Aggregation {
  enum Function { SUM, MAX, MIN, FLOAT_SUM, TEXT_MAX, TEXT_MIN, DISTINCT, HISTOGRAM, NONE };

  const KeyRules* rules;
  Text output_separator;
  bool combines;
  Function function;
  bool is_first;
  __int128 integer;
  double total;
  HeapBytes key, value, out;
  HeapBytes tallies, refs;  // of a histogram: each value follows its count, and has a StringRef

  // Takes the next line, and returns 0 or an error.
  i64 add(Text line) {
    const Text own = rules->key_of(line);
    const Text text = line.part(own.size + (own.size < line.size ? rules->end.size : 0), line.size);
    if (function == NONE || !equal(own, key.text())) {
      end_key();
      if (!start_key(own)) return UNKNOWN_FUNCTION;
    }
    const bool was_first = is_first;
    is_first = false;
    if (function <= MIN) return add_integer(text, was_first);
    if (function == FLOAT_SUM) return add_float(line, without_spaces(text));
    if (function == HISTOGRAM) return add_tally(text);
    if (!was_first && (function == TEXT_MIN || equal(text, value.text()))) return 0;
    value.size = 0, value.append(text), ++integer;
    if (function == DISTINCT && combines) out.append(line.data, line.size + 1);
    return 0;
  }

  bool start_key(Text own) {
    static const char* const NAMES[] = {
        "LongValueSum:",   "LongValueMax:",   "LongValueMin:",   "DoubleValueSum:",
        "StringValueMax:", "StringValueMin:", "UniqValueCount:", "ValueHistogram:"};
    key.size = tallies.size = refs.size = 0, integer = 0, total = 0, is_first = true;
    key.append(own);
    for (int n = 0; n < NONE; ++n) {
      const int size = strlen(NAMES[n]);
      if (own.size >= size && !strncasecmp((const char*)own.data, NAMES[n], size))
        return function = Function(n), true;
    }
    return false;
  }

  i64 add_integer(Text text, bool was_first) {
    __int128 number;
    if (i64 error = read_integer(text, number)) return error;
    if (function == SUM) return __builtin_add_overflow(integer, number, &integer) ? TOO_LARGE : 0;
    if (was_first || (function == MAX ? number > integer : number < integer)) integer = number;
    return 0;
  }

  i64 add_float(Text line, Text text) {
    if (!text.size) return NOT_A_FLOAT;
    char* stop;
    total += strtod((const char*)text.data, &stop);
    if (combines) out.append(line.data, line.size + 1);
    return (const u8*)stop == text.data + text.size ? 0 : NOT_A_FLOAT;
  }

  // Takes a value, which a tab and a count may follow.
  i64 add_tally(Text text) {
    __int128 count = 1;
    if (const int tab = search_back(text, u8('\t')); tab >= 0) {
      if (i64 error = read_integer(text.part(tab + 1, text.size), count)) return error;
      text.size = tab;
    }
    if (count != (i64)count) return TOO_LARGE;
    const StringRef* last = refs.size ? (const StringRef*)(refs.data + refs.size) - 1 : nullptr;
    if (last && equal(text, tallied(*last))) return add_count(*last, count) ? 0 : TOO_LARGE;
    const i64 small = count;
    tallies.append(&small, sizeof small);
    const StringRef ref{StringSorter::prefix_of(text.data, text.size), (u64)tallies.size,
                        (u64)text.size};
    tallies.append(text);
    if (!(tallies.has_failed |= tallies.size >> 33)) refs.append(&ref, sizeof ref);
    return 0;
  }

  Text tallied(StringRef ref) const { return {tallies.data + ref.offset, (int)ref.size}; }
  i64 count_of(StringRef ref) const { return load8(tallies.data + ref.offset - 8); }

  bool add_count(StringRef ref, i64 more) {
    const bool overflows = __builtin_add_overflow(count_of(ref), more, &more);
    memcpy(tallies.data + ref.offset - 8, &more, sizeof more);
    return !overflows;
  }

  void start_line() {
    const Text own = key.text();
    out.append(combines ? own : own.part(search(own, {(const u8*)":", 1}) + 1, own.size));
    out.append(combines ? rules->end.mark() : output_separator);
  }

  void end_key() {
    const bool is_passed_on = combines && (function == FLOAT_SUM || function == DISTINCT);
    if (function == HISTOGRAM) {
      end_histogram();
    } else if (function != NONE && !is_passed_on) {
      start_line();
      if (function == FLOAT_SUM) append_java_double(out, total);
      else if (function == TEXT_MAX || function == TEXT_MIN) out.append(value.text());
      else append_integer(out, integer);
      out.append(u8('\n'));
    }
    function = NONE;
  }

  // Writes the number of different values, and the least, median, greatest and mean of their counts
  // and the standard deviation. A count may keep equal values apart, so they are sorted again.
  void end_histogram() {
    const i64 count = refs.size / sizeof(StringRef);
    if (!count || !refs.reserve(refs.size)) return;
    StringRef* all = (StringRef*)refs.data;
    refs.has_failed |= !StringSorter(tallies.data, all, all + count).sort(count, 0);
    i64 kinds = 0, *counts = (i64*)(all + count);
    for (i64 n = 0; n < count; ++n)
      if (kinds && equal(tallied(all[n]), tallied(all[kinds - 1])))
        add_count(all[kinds - 1], count_of(all[n]));
      else all[kinds++] = all[n];
    for (i64 n = 0; n < kinds; ++n) {
      integer += counts[n] = count_of(all[n]);
      if (!combines) continue;
      start_line(), out.append(tallied(all[n])), out.append(u8('\t'));
      append_integer(out, counts[n]), out.append(u8('\n'));
    }
    if (combines) return;
    qsort(counts, kinds, sizeof(i64), [](const void* a, const void* b) {
      return (*(const i64*)a > *(const i64*)b) - (*(const i64*)a < *(const i64*)b);
    });
    const double mean = (double)integer / kinds;
    for (i64 n = 0; n < kinds; ++n) total += (counts[n] - mean) * (counts[n] - mean);
    start_line();
    const i64 figures[] = {kinds, counts[0], counts[kinds / 2], counts[kinds - 1]};
    for (i64 figure : figures) append_integer(out, figure), out.append(u8('\t'));
    append_java_double(out, mean), out.append(u8('\t'));
    append_java_double(out, sqrt(total / kinds)), out.append(u8('\n'));
  }
};

// Returns a new aggregation, or null without memory. Its arguments must outlive it.
extern "C" Aggregation* gpmr_open_aggregation(const KeyRules* rules, const u8* separator, i64 size,
                                              i64 combines) {
  auto state = (Aggregation*)calloc(1, sizeof(Aggregation));
  if (state) *state = {rules, {separator, (int)size}, combines != 0, Aggregation::NONE};
  return state;
}

// Takes the next lines, or ends the last key if there are none. Returns the size of the output that
// waits. After an error it returns that, with the offset of the line in `failed_at`.
extern "C" i64 gpmr_aggregate(Aggregation* state, const u8* text, i64 size, i64* failed_at) {
  if (!size) state->end_key();
  for (const u8* at = text; at < text + size && !state->key.has_failed;) {
    const Text line = line_from(at, text + size);
    if (i64 error = state->add(line)) return *failed_at = at - text, error;
    at += line.size + 1;
  }
  const bool has_failed = state->key.has_failed || state->value.has_failed ||
                          state->out.has_failed || state->tallies.has_failed ||
                          state->refs.has_failed;
  return has_failed ? NO_MEMORY : state->out.size;
}

extern "C" void gpmr_take_aggregates(Aggregation* state, u8* out) {
  memcpy(out, state->out.data, state->out.size);
  state->out.size = 0;
}

extern "C" void gpmr_close_aggregation(Aggregation* state) {
  free(state->key.data), free(state->value.data), free(state->out.data);
  free(state->tallies.data), free(state->refs.data), free(state);
}

}  // namespace gpmr
