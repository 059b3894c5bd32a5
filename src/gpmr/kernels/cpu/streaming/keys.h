// The key of a line, the partition that Hadoop would send it to, and the order of lines.
//
// Lines are ordered by the comparator's parts of their keys, then by their keys, and then by what
// follows. So only identical lines tie. streaming/keys.py has the same structures.
#pragma once
#include "cpu/streaming/text.h"

namespace gpmr {

// A part of a key, as `sort -k` names it. Numbers count from 1, and 0 means "to the end".
struct KeyPart {
  i64 first_field, first_byte, last_field, last_byte, is_numeric, is_reversed;
};

struct KeyRules {
  FieldCut end;
  const u8* field_separator;
  i64 field_separator_size;
  const KeyPart* compared;
  i64 compared_count;
  const KeyPart* hashed;
  i64 hashed_count;
  i64 hashes_fields;  // whether the partitioner is KeyFieldBasedPartitioner

  FN Text key_of(Text line) const { return line.part(0, end.find_in(line)); }

  // Returns the offset at which a field ends, or the key's size if it is the last or is missing.
  FN i64 end_of_field(Text key, i64 field) const {
    return FieldCut{field_separator, field_separator_size, field}.find_in(key);
  }

  // Returns the offset at which a field starts, which is past the key's end if it is missing.
  FN i64 start_of_field(Text key, i64 field) const {
    return field == 1 ? 0 : end_of_field(key, field - 1) + field_separator_size;
  }

  // Returns a part of the key. Its data is null if the key ends before it starts.
  FN Text part_of(Text key, const KeyPart& part) const {
    const i64 start = start_of_field(key, part.first_field) + part.first_byte - 1;
    if (start >= key.size) return {};
    i64 stop = key.size;
    if (part.last_field)
      stop = part.last_byte ? start_of_field(key, part.last_field) + part.last_byte
                            : end_of_field(key, part.last_field);
    return key.part(start, stop < start ? start : stop < key.size ? stop : key.size);
  }
};

// Java's bytes are signed.
FN u32 java_hash(Text text, u32 hash) {
  for (int at = 0; at < text.size; ++at) hash = 31 * hash + (i8)text.data[at];
  return hash;
}

// Returns `String.hashCode` of UTF-8 text, which goes by its UTF-16 units.
BULKY u32 java_string_hash(Text text) {
  u32 hash = 0;
  for (int at = 0; at < text.size;) {
    u32 code = text.data[at++];
    int more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc0;
    if (code >= 0x80) code &= 0x3f >> more;
    const bool is_whole = code < 0x80 && (more || text.data[at - 1] < 0x80);
    for (; more && at < text.size && text.data[at] >> 6 == 2; --more)
      code = code << 6 | (text.data[at++] & 0x3f);
    if (more || !is_whole) code = 0xfffd;
    if (code > 0xffff) hash = 31 * hash + 0xd7c0 + (code >> 10), code = 0xdc00 + code % 0x400;
    hash = 31 * hash + code;
  }
  return hash;
}

FN u32 partition_of(const KeyRules& rules, Text key, u32 partitions) {
  u32 hash = 0;
  if (!rules.hashes_fields) hash = java_hash(key, 1);
  else if (!rules.hashed_count) hash = java_string_hash(key);
  for (i64 n = 0; n < rules.hashed_count; ++n)
    hash = java_hash(rules.part_of(key, rules.hashed[n]), hash);
  return (hash & 0x7fffffff) % partitions;
}

// Appends text and a zero. Its own zeros and ones take two bytes, so what follows cannot matter
// unless the texts are equal.
FN void append_terminated(HeapBytes& code, Text text) {
  for (int at = 0;; ++at) {
    const int low = next_marked(text, at, [](Span span) { return span.below(2); });
    code.append(text.part(at, low));
    if ((at = low) == text.size) return code.append(u8(0));
    code.append(u8(1));
    code.append(u8(text.data[at] + 1));
  }
}

FN void invert_from(HeapBytes& code, i64 start) {
  for (i64 at = start; at < code.size; ++at) code.data[at] = ~code.data[at];
}

// Appends bytes that sort as the decimal number that the text starts with, or as zero.
BULKY void append_number(HeapBytes& code, Text text) {
  const auto skip = [&](int at, u8 last) {
    while (at < text.size && text.data[at] >= '0' && text.data[at] <= last) ++at;
    return at;
  };
  const bool is_negative = text.size && text.data[0] == '-';
  const int first = skip(is_negative, '0'), point = skip(first, '9');
  int stop = point < text.size && text.data[point] == '.' ? skip(point + 1, '9') : point;
  while (stop > point && text.data[stop - 1] <= '0') --stop;
  if (stop == first) return code.append(u8(2));
  code.append(u8(is_negative ? 1 : 3));
  const i64 start = code.size;
  int digits = point - first;
  for (; digits >= 255; digits -= 255) code.append(u8(255));
  code.append(u8(digits));
  code.append(text.part(first, stop));
  code.append(u8(0));
  if (is_negative) invert_from(code, start);
}

// Appends bytes that sort as the comparator orders the key. A missing part is the least.
FN void append_compared_parts(HeapBytes& code, const KeyRules& rules, Text key) {
  for (i64 n = 0; n < rules.compared_count; ++n) {
    const i64 start = code.size;
    const Text part = rules.part_of(key, rules.compared[n]);
    if (!part.data) code.append(u8(0));
    else if (rules.compared[n].is_numeric) append_number(code, part);
    else code.append(u8(1)), append_terminated(code, part);
    if (rules.compared[n].is_reversed) invert_from(code, start);
  }
}

// Appends bytes that sort as the line does.
FN void append_sort_code(HeapBytes& code, const KeyRules& rules, Text line, Text key) {
  append_compared_parts(code, rules, key);
  append_terminated(code, key);
  code.append(line.part(key.size, line.size));
}

// A line that is ready to be compared with others, in the order of their sort codes.
struct ComparedLine {
  Text line, key;
  HeapBytes parts;

  void set(const KeyRules& rules, Text text) {
    line = text, key = rules.key_of(text), parts.size = 0;
    append_compared_parts(parts, rules, key);
  }

  bool is_after(const ComparedLine& other) const {
    int order = parts.size ? compare_bytes(parts.text(), other.parts.text()) : 0;
    if (!order) order = compare_bytes(key, other.key);
    return (order ? order : compare_bytes(line, other.line)) > 0;
  }
};

}  // namespace gpmr
