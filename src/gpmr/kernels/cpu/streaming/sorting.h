// Partitions and sorts a buffer of lines, by a radix sort of seven bytes at a time.
#pragma once
#include "cpu/streaming/keys.h"

namespace gpmr {

// A string being sorted. `prefix` has seven of its bytes, and then how many of its bytes are left
// from there, or GOES_ON if there are more than those.
struct StringRef {
  u64 prefix;
  u64 offset : 33, size : 31;
};

class StringSorter {
 public:
  static constexpr int STEP = 7, GOES_ON = 8;

  // The strings lie at offsets from `base`. `spare` is as long as `strings`.
  StringSorter(const u8* base, StringRef* strings, StringRef* spare)
      : base_(base), strings_(strings), spare_(spare) {}
  ~StringSorter() { free(stack_.data); }

  static FN u64 prefix_of(const u8* at, int left) {
    return reversed_bytes(load_first(at, left < STEP ? left : STEP)) |
           (left < GOES_ON ? left : GOES_ON);
  }

  // Sorts the strings, whose prefixes are from byte `depth` on. Returns false without memory.
  bool sort(i64 count, int depth) {
    add({0, count, depth});
    while (stack_.size) {
      Group group;
      memcpy(&group, stack_.data + (stack_.size -= sizeof group), sizeof group);
      split(group);
    }
    return !stack_.has_failed;
  }

 private:
  static constexpr int MAX_INSERTED = 20, MAX_BITS = 11;

  // Strings that agree before byte `depth`.
  struct Group {
    i64 start, count;
    int depth;
  };

  FN Text rest_of(StringRef string, int depth) const {
    return {base_ + string.offset + depth, (int)string.size - depth};
  }

  FN void add(Group group) {
    if (group.count > MAX_INSERTED) return stack_.append(&group, sizeof group);
    StringRef* strings = strings_ + group.start;
    const int next = group.depth + STEP;
    for (i64 n = 1; n < group.count; ++n) {
      const StringRef moved = strings[n];
      i64 at = n;
      for (; at && strings[at - 1].prefix > moved.prefix; --at) strings[at] = strings[at - 1];
      if ((u8)moved.prefix == GOES_ON)
        for (; at && strings[at - 1].prefix == moved.prefix &&
               compare_bytes(rest_of(strings[at - 1], next), rest_of(moved, next)) > 0;
             --at)
          strings[at] = strings[at - 1];
      strings[at] = moved;
    }
  }

  // Loads the prefixes at the group's depth.
  void reload(Group group) {
    StringRef* strings = strings_ + group.start;
    for (i64 n = 0; n < group.count; ++n) {
      if (n + PREFETCH_ROWS < group.count)
        prefetch(rest_of(strings[n + PREFETCH_ROWS], group.depth).data);
      const Text rest = rest_of(strings[n], group.depth);
      strings[n].prefix = prefix_of(rest.data, rest.size);
    }
  }

  // Returns how many bytes from the group's depth on are the same in all its strings.
  int shared_bytes(Group group) const {
    const Text first = rest_of(strings_[group.start], group.depth);
    int shared = first.size;
    for (i64 n = 1; n < group.count && shared; ++n) {
      const Text other = rest_of(strings_[group.start + n], group.depth);
      const int most = shared < other.size ? shared : other.size;
      for (shared = 0; shared < most && load8(first.data + shared) == load8(other.data + shared);)
        shared += 8;
      if (shared > most) shared = most;
    }
    return shared;
  }

  // Deals a group out by the highest bits in which its prefixes differ.
  void split(Group group) {
    StringRef *strings = strings_ + group.start, *spare = spare_ + group.start;
    u64 differing = 0;
    for (int tries = 0;; ++tries) {
      for (i64 n = 1; n < group.count; ++n) differing |= strings[n].prefix ^ strings[0].prefix;
      if (differing) break;
      if ((u8)strings[0].prefix != GOES_ON) return;
      group.depth += STEP;
      if (tries) group.depth += shared_bytes(group);
      reload(group);
    }
    const int wanted = 65 - leading_zeros(group.count), top = 64 - leading_zeros(differing);
    const int bits = wanted < MAX_BITS ? wanted : MAX_BITS, shift = top > bits ? top - bits : 0;
    const u32 mask = (1 << bits) - 1;
    u32 ends[1 << MAX_BITS];
    memset(ends, 0, sizeof(u32) << bits);
    for (i64 n = 0; n < group.count; ++n) ++ends[strings[n].prefix >> shift & mask];
    for (u32 digit = 0, total = 0; digit <= mask; ++digit) {
      const u32 count = ends[digit];
      ends[digit] = total, total += count;
    }
    for (i64 n = 0; n < group.count; ++n)
      spare[ends[strings[n].prefix >> shift & mask]++] = strings[n];
    memcpy(strings, spare, group.count * sizeof(StringRef));
    for (u32 digit = 0, start = 0; digit <= mask; start = ends[digit++])
      if (ends[digit] - start > 1) add({group.start + start, ends[digit] - start, group.depth});
  }

  const u8* base_;
  StringRef *strings_, *spare_;
  HeapBytes stack_{};
};

// Returns whether the lines sort as their own bytes do: no byte is below the keys' separator.
BULKY bool sort_as_they_are(const KeyRules& rules, const u8* text, i64 size) {
  const u8 separator = rules.end.separator[0];
  if (rules.compared_count || rules.end.size > 1 || separator > '\n') return false;
  u64 low = 0;
  i64 at = 0;
  for (; at + Span::SIZE <= size; at += Span::SIZE) low |= Span(text + at).below(separator);
  for (; at < size; ++at) low |= text[at] < separator;
  return !low;
}

// Sorts `count` lines, and writes those of each partition that has any as a row of bytes
// (model/data/rows.py). `totals` starts as zeros, and gets each partition's lines and bytes. `refs`
// has room for twice the lines. Returns the size of the rows, or NO_MEMORY.
extern "C" i64 gpmr_sort_lines(const KeyRules* rules, const u8* text, i64 size, i64 count,
                               i64 partitions, StringRef* refs, i64 (*totals)[2], u8* out) {
  const bool is_plain = sort_as_they_are(*rules, text, size);
  HeapBytes codes{};  // each follows the `Text` of its line
  if (!is_plain) codes.reserve(size + count * (sizeof(Text) + 1 + 8 * rules->compared_count));
  const u8* at = text;
  for (i64 n = 0; n < count && !codes.has_failed; ++n) {
    const Text line = line_from(at, text + size);
    const Text key = is_plain && partitions == 1 ? line : rules->key_of(line);
    Text code = line;
    u64 offset = at - text;
    if (!is_plain) {
      codes.append(&line, sizeof line);
      offset = codes.size;
      append_sort_code(codes, *rules, line, key);
      if (codes.has_failed |= codes.size >> 33 || (codes.size - offset) >> 31) break;
      code = {codes.data + offset, int(codes.size - offset)};
    }
    const u64 partition = partitions > 1 ? partition_of(*rules, key, partitions) : 0;
    const u64 prefix = partitions > 1 ? partition << 8 | StringSorter::GOES_ON
                                      : StringSorter::prefix_of(code.data, code.size);
    refs[n] = {prefix, offset, (u64)code.size};
    ++totals[partition][0], totals[partition][1] += line.size + 1;
    at += line.size + 1;
  }
  const u8* base = is_plain ? text : codes.data;
  const int depth = partitions > 1 ? -StringSorter::STEP : 0;  // the partition comes first
  if (codes.has_failed || !StringSorter(base, refs, refs + count).sort(count, depth))
    return free(codes.data), NO_MEMORY;

  const auto line_of = [&](i64 n) {
    Text line{base + refs[n].offset, (int)refs[n].size};
    if (!is_plain) memcpy(&line, line.data - sizeof line, sizeof line);
    return line;
  };
  u8* to = out;
  for (i64 partition = 0, n = 0; partition < partitions; ++partition) {
    if (!totals[partition][0]) continue;
    *(u64*)to = pack_text({to + 8, (int)totals[partition][1], true}, to);
    to += 8;
    for (const i64 stop = n + totals[partition][0]; n < stop; ++n) {
      if (n + 2 * PREFETCH_ROWS < count) {
        if (!is_plain) prefetch(base + refs[n + 2 * PREFETCH_ROWS].offset - sizeof(Text));
        const Text later = line_of(n + PREFETCH_ROWS);
        prefetch(later.data), prefetch(later.data + later.size);
      }
      const Text line = line_of(n);
      if (line.size < 16) memcpy(to, line.data, 16);
      else memcpy(to, line.data, line.size + 1);
      to += line.size + 1;
    }
    while ((to - out) % 8) *to++ = 0;
  }
  free(codes.data);
  return to - out;
}

}  // namespace gpmr
