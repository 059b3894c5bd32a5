// One pass over some cells, and the passes that make flat columns.
#pragma once
#include "arrow/cells.h"
#include "runtime/decimal.h"

namespace gpmr {

// Its work is `size` units, such as cells or bytes, which are cut into parts for the threads.
struct Pass {
  i64 op, size;
  CellView cells;
  i64 count;  // of the cells
  Extent extent;
  i64 a, b;      // the op's own arguments
  i64* sums;     // where each cell's elements start, counted from sums[0]
  u64* tallies;  // zeros at first, which the host reads afterwards
  u8* out;

  FN i64 offset(i64 index) const { return sums[index] - sums[0]; }

  // Returns the cell that has an element. It is `low` or later, and often one of the next few.
  FN i64 owner(i64 element, i64 low) const {
    for (int tries = 0; tries < 4; ++tries, ++low)
      if (offset(low + 1) > element) return low;
    i64 high = low;
    for (i64 step = 4; high < count - 1 && offset(high + 1) <= element; step *= 4)
      low = high + 1, high = high + step < count ? high + step : count - 1;
    while (low < high) {
      i64 middle = (low + high) / 2;
      offset(middle + 1) > element ? high = middle : low = middle + 1;
    }
    return low;
  }
};

// Marks the cells whose first word has the value `b` under the mask `a`, 32 of them for each unit.
// With `by_tag`, their rows' tags are tested instead. Tallies their number, and ~first.
FN void mark(const Pass& pass, i64 start, i64 stop, bool by_tag) {
  u64 marked = 0;
  for (i64 unit = start; unit < stop; ++unit) {
    u32 bits = 0;
    for (i64 i = 32 * unit; i < 32 * unit + 32 && i < pass.count; ++i) {
      const u64* at = pass.cells[i].at;
      u64 word = by_tag ? pass.cells.rows.tag(i) : at && pass.a ? *at : 0;
      bits |= (u32)(at && (word & pass.a) == pass.b) << (i & 31);
    }
    if (bits && !marked) fetch_max(pass.tallies + 1, ~(32 * unit + trailing_zeros(bits)));
    marked += popcount(bits);
    ((u32*)pass.out)[unit] = bits;
  }
  if (marked) fetch_add(pass.tallies, marked);
}

// Copies the first word of each cell, from the cell `a` on.
FN void copy_words(const Pass& pass, i64 start, i64 stop) {
  for (i64 i = start; i < stop; ++i) {
    const u64* at = pass.cells[pass.a + i].at;
    ((u64*)pass.out)[i] = at ? *at : 0;
  }
}

FN void locate(const Pass& pass, i64 start, i64 stop) {
  for (i64 i = start; i < stop; ++i) ((Cell*)pass.out)[i] = pass.cells[i];
}

// Writes the sizes that become `sums`. Tallies their total, the largest, and whether any failed.
FN void measure(const Pass& pass, i64 start, i64 stop) {
  i64 total = 0, largest = 0;
  if (start == 0) pass.sums[0] = 0;
  for (i64 i = start; i < stop; ++i) {
    Cell cell = pass.cells[i];
    i64 size = cell.at ? pass.extent.size(cell) : 0;
    if (size < 0) fetch_or(pass.tallies + 2, 1);
    pass.sums[i + 1] = size;
    total += size, largest = size > largest ? size : largest;
  }
  if (total) fetch_add(pass.tallies, total), fetch_max(pass.tallies + 1, largest);
}

FN void write_offsets(const Pass& pass, i64 start, i64 stop) {
  const i64 first = pass.sums[0];
  for (i64 i = start; i < stop; ++i) ((i32*)pass.out)[i] = pass.sums[i] - first;
}

// Copies `size` bytes, and may overwrite others among the first `room`.
FN void copy_bytes(u8* to, const u8* from, i64 size, i64 room) {
  i64 at = 0;
  for (; at < size && at + 8 <= room; at += 8) {
    u64 word = load8(from + at);
#pragma GCC unroll 8  // so that a CPU stores the word at once
    for (int i = 0; i < 8; ++i) to[at + i] = word >> 8 * i;
  }
  for (; at < size; ++at) to[at] = from[at];
}

// Writes the `size` bytes that a JSON string stands for, at any address and with none beyond them.
COLD void copy_unescaped(u8* to, Text source, i64 size) {
  const u8* limit = to + size;
  for (const u8 *at = source.data, *end = at + source.size; at < end;) {
    int plain = before_escape(source, at).size;
    copy_bytes(to, at, plain, limit - to), to += plain, at += plain;
    if (at < end) take_escape(at, end, [&](u8 byte) { *to++ = byte; });
  }
}

// Copies all the cells' elements end to end. Its units are elements, so that threads share a long
// cell evenly. Only a string with escapes is written whole, by the thread that has its start.
FN void copy_elements(const Pass& pass, i64 start, i64 stop) {
  const i64 unit = pass.extent.unit;
  for (i64 at = start, i = 0; at < stop; ++i) {
    Cell cell = pass.cells[i = pass.owner(at, i)];
    i64 skipped = at - pass.offset(i), end = pass.offset(i + 1) < stop ? pass.offset(i + 1) : stop;
    if (!pass.extent.is_escaped(cell))
      copy_bytes(pass.out + unit * at, pass.extent.data(cell) + unit * skipped, unit * (end - at),
                 unit * (stop - at));
    else if (!skipped)
      copy_unescaped(pass.out + at, source_of(cell.json()), pass.offset(i + 1) - at);
    at = end;
  }
}

// Lists the items of all the cells. Its units are items. Those of JSON that cannot be found without
// the ones before them are all listed by the thread that has the first.
FN void list_items(const Pass& pass, i64 start, i64 stop) {
  Cell* out = (Cell*)pass.out;
  for (i64 at = start, i = 0; at < stop; ++i) {
    Cell cell = pass.cells[i = pass.owner(at, i)];
    i64 first = pass.offset(i), last = pass.offset(i + 1), end = last < stop ? last : stop;
    const JsonNode* node = cell.json().node;
    bool is_json = pass.extent.kind == JSON_ITEMS;
    if (!is_json || node->size() == last - first + 1) {
      const u8* items = is_json ? (const u8*)(node + 1) : pass.extent.data(cell);
      for (i64 item = at; item < end; ++item)
        out[item] = {(const u64*)(items + pass.extent.unit * (item - first)), cell.heap};
    } else if (at == first) {
      const int is_object = node++->kind() == JSON_OBJECT;
      for (i64 item = first; item < last; ++item, node = node[is_object].after())
        out[item] = Cell::of({cell.heap, node});
    }
    at = end;
  }
}

// Writes the steps to the item `a` of each list that is long enough.
FN void find_item(const Pass& pass, i64 start, i64 stop) {
  for (i64 i = start; i < stop; ++i) {
    Cell cell = pass.cells[i];
    i64 step = 0;
    if (cell.at && pass.extent.size(cell) > pass.a)
      step =
          (const u64*)(pass.extent.data(cell) + pass.extent.unit * pass.a) - pass.cells.base(i).at;
    ((i32*)pass.out)[i] = step;
  }
}

FN Dec decimal_in(Cell cell) { return {(i64)cell.at[0], (i64)cell.at[1], (i64)cell.at[2]}; }

// Tallies the most digits that any decimal has before its point, and after it.
FN void count_digits(const Pass& pass, i64 start, i64 stop) {
  int before = 0, after = 0;
  for (i64 i = start; i < stop; ++i) {
    Cell cell = pass.cells[i];
    if (!cell.at) continue;
    Dec number = decimal_in(cell);
    const u64 high = number.magnitude_high(), low = number.magnitude_low();
    int whole = 1 + number.exponent;
    for (u64 upper = 0, lower = 10; upper < high || (upper == high && lower <= low); ++whole)
      upper = 10 * upper + high_product(lower, 10), lower *= 10;
    before = whole > before ? whole : before;
    after = -number.exponent > after ? -number.exponent : after;
  }
  fetch_max(pass.tallies, before), fetch_max(pass.tallies + 1, after);
}

// Writes each decimal at the scale `a`, as `WORDS` words of two's complement.
template <int WORDS>
FN void scale_decimals(const Pass& pass, i64 start, i64 stop) {
  for (i64 i = start; i < stop; ++i) {
    Cell cell = pass.cells[i];
    Dec number = cell.at ? decimal_in(cell) : Dec(0, (int)-pass.a);
    u64 words[WORDS] = {(u64)number.low, (u64)number.upper()};
    for (int w = 2; w < WORDS; ++w) words[w] = number.upper() >> 63;
    for (int zeros = number.exponent + pass.a; zeros > 0;) {
      u64 factor = 1, carry = 0;
      for (int n = 0; n < 19 && zeros > 0; ++n, --zeros) factor *= 10;
      for (int w = 0; w < WORDS; ++w) {
        u64 low = words[w] * factor + carry;
        carry = high_product(words[w], factor) + (low < carry);
        words[w] = low;
      }
    }
    for (int w = 0; w < WORDS; ++w) ((u64*)pass.out)[WORDS * i + w] = words[w];
  }
}

}  // namespace gpmr
