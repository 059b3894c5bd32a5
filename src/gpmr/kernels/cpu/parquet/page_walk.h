// Reads Parquet's pages on the host, and lists the pieces from which formats/pages.h makes columns.
// Numbers and indices stay encoded. Nulls, booleans and strings are converted here to the form of
// formats/columns.h. For a GPU, plain numbers in Snappy also stay compressed.
//
// It accepts only what is plainly valid. For anything else it returns false, and Arrow then reads
// the pages or says what is wrong.
#pragma once
#include <fcntl.h>

#include "cpu/parquet/codecs.h"
#include "cpu/parquet/page_input.h"
#include "formats/column.h"
#include "runtime/utf8.h"

namespace gpmr {

// io/parquet/pages.py has these three too, and writes them.
enum Form : i64 { NUMBERS, TRUTHS, TEXTS };

struct Part {  // a column in one row group
  i64 rows, start, size;
  i64 codec;  // as Arrow numbers them
};

struct Leaf {
  i64 entry;  // in the table of columns
  Form form;
  i64 stored, width;  // a value's bytes in the pages and in the columns
  i64 is_big_endian;
  i64 is_optional;
  i64 has_nulls;  // by the footer. If not, compiled code does not look for ranks
  i64 parts;      // that follow it. Without any, each row has the plain value `cell`, or null
  const u8* cell;
  i64 cell_size;
};

// Calls `each` with every run, where it starts, and how many of `count` numbers it has.
template <class Each>
bool each_run(Bytes runs, int bits, i64 count, Each each) {
  const u8* at = runs.at;
  while (count > 0) {
    if (at >= runs.end) return false;
    HybridRun run(at, bits);
    if (run.count == 0 || run.count >> 31 || run.size > runs.end - run.data) return false;
    if (!run.is_packed && (run.count > count || run.repeated() >> bits)) return false;
    if (!each(run, at, run.count < count ? run.count : count)) return false;
    at = run.end(), count -= run.count;
  }
  return at == runs.end;
}

class PageWalk {
  static constexpr i64 LARGEST_SIZE = 0x7fffffff - MARGIN;
  // A GPU takes far longer over one page than a core does, and gains by taking many at once.
  static constexpr i64 LARGEST_PACKED_PAGE = 400 << 10;

  PageInput input;
  const i64 rows;
  u8* const pages;
  const i64 capacity;
  i64 used = 0, expanded = 0;  // bytes of the pages and of the columns
  Buffer<Piece> pieces;
  const bool leaves_packed;
  Buffer<PackedPage> packed;
  Buffer<u8> levels_only;  // a page that stays packed, of which the host has only the levels

  Leaf leaf;
  Column column;
  Bitmap validity, truths;
  Buffer<u32> offsets;  // of texts. Each page has one more than it has texts
  i64 values;           // so far. Nulls have none
  i64 dictionary, entries;

  // Allocates aligned bytes among the pages, or returns none if the buffer is full.
  Bytes allocate(i64 size) {
    i64 start = (used + 7) & ~7;
    if (size > capacity - start) return {};
    used = start + size;
    return {pages + start, pages + used};
  }

  // Allocates aligned bytes among the columns, and returns their offset.
  i64 place(i64 size) {
    i64 start = expanded;
    expanded += (size + 7) & ~7;
    return start;
  }

  bool add_pieces(Piece piece, i64 count) {
    for (; count > 0; count -= Piece::MOST) {
      piece.count = count < Piece::MOST ? count : Piece::MOST;
      if (!pieces.push(piece)) return false;
      piece.from += Piece::MOST * piece.stored, piece.to += Piece::MOST * piece.width;
      piece.dictionary += Piece::MOST;
    }
    return true;
  }

  // Adds pieces that copy aligned bytes of the pages to the columns, and gives their offset there.
  bool pass_on(Bytes own, u64& offset) {
    offset = place(own.size());
    Piece words{u32(own.at - pages), u32(offset), 0, 0, 0, 0, PLAIN, 0, 8, 8};
    return add_pieces(words, (own.size() + 7) / 8);
  }

  bool pass_on(const void* data, i64 size, u64& offset) {
    Bytes own = allocate(size);
    return own.at && (!size || __builtin_memcpy(own.at, data, size)) && pass_on(own, offset);
  }

  Piece piece_at(const u8* from, Coding coding, i64 first_entry, int bits = 0) const {
    Piece piece{};
    piece.from = from - pages;
    piece.to = (leaf.form == TEXTS ? column.indices : column.values) + values * leaf.width;
    piece.dictionary = first_entry, piece.entries = entries;
    piece.coding = coding, piece.bits = bits, piece.stored = leaf.stored, piece.width = leaf.width;
    piece.is_big_endian = leaf.is_big_endian;
    return piece;
  }

  static bool read_bits(Bytes runs, i64 count, Bitmap& out) {
    return each_run(runs, 1, count, [&](const HybridRun& run, const u8*, i64 own) {
      out.add(run.is_packed ? run.data : nullptr, *run.data, own);
      return true;
    });
  }

  // Validates a dictionary's string, which stands for many rows and so is worth checking here.
  void check_entry(Text text) {
    if (!decode(text, text)) column.checked = UNCHECKED;
    if (!text.narrow && column.checked == ALL_ASCII) column.checked = ALL_UTF8;
  }

  // Reads length-prefixed strings, and closes the gaps that the lengths leave. They must be the
  // last bytes of the pages.
  bool read_texts(Bytes page, i64 count, bool is_dictionary) {
    u8 *start = pages + ((page.at - pages) & ~7), *end = start;
    if (count > page.size() / 4 || !offsets.reserve(offsets.count + count + 1)) return false;
    for (Bytes text; count > 0; --count) {
      if (!page.take_prefixed(text)) return false;
      offsets.items[offsets.count++] = expanded + (end - start);
      if (is_dictionary) check_entry({text.at, (int)text.size()});
      __builtin_memmove(end, text.at, text.size());
      end += text.size();
    }
    offsets.items[offsets.count++] = expanded + (end - start);
    used = end - pages;
    u64 seen = 0, offset;
    for (u8* at = start; at < end; at += 8) seen |= load8(at) & low_bytes(end - at);
    if (!is_dictionary && seen & HIGH_BITS) column.checked = UNCHECKED;
    return page.size() == 0 && pass_on({start, end}, offset);
  }

  bool read_dictionary(Bytes page, i64 count) {
    entries = count;
    dictionary = leaf.form == TEXTS ? offsets.count : page.at - pages;
    if (leaf.form == TEXTS) return read_texts(page, count, true);
    return leaf.form == NUMBERS && page.size() == count * leaf.stored;
  }

  bool read_indices(Bytes page, i64 count) {
    if (page.size() == 0) return count == 0;
    int bits = *page.at++;
    Piece piece = piece_at(page.at, leaf.form == TEXTS ? NUMBERED : LOOKED_UP, dictionary, bits);
    auto cut = [&](const HybridRun&, const u8* at, i64 own) {
      for (i64 taken = 0; taken < own;) {
        if (piece.count == 0) piece.from = at - pages, piece.skip = taken;
        i64 more =
            own - taken < Piece::MOST - piece.count ? own - taken : Piece::MOST - piece.count;
        taken += more, piece.count += more;
        if (piece.count < Piece::MOST) break;
        if (!pieces.push(piece)) return false;
        piece.to += Piece::MOST * piece.width, piece.count = 0;
      }
      return true;
    };
    return bits <= 32 && each_run(page, bits, count, cut) && (!piece.count || pieces.push(piece));
  }

  bool read_plain(Bytes page, i64 count) {
    if (leaf.form == TEXTS) {
      Piece numbers = piece_at(pages, COUNTED, offsets.count);
      return read_texts(page, count, false) && add_pieces(numbers, count);
    }
    if (leaf.form == NUMBERS)
      return page.size() == count * leaf.stored && add_pieces(piece_at(page.at, PLAIN, 0), count);
    if (page.size() != (count + 7) / 8) return false;
    truths.add(page.at, false, count);
    return true;
  }

  bool read_values(Bytes page, int encoding, i64 count) {
    if (encoding == PageHeader::PLAIN) return read_plain(page, count);
    if (Bytes runs; encoding == PageHeader::RLE && leaf.form == TRUTHS)
      return page.take_prefixed(runs) && page.size() == 0 && read_bits(runs, count, truths);
    bool is_coded =
        encoding == PageHeader::RLE_DICTIONARY || encoding == PageHeader::PLAIN_DICTIONARY;
    return is_coded && entries >= 0 && read_indices(page, count);
  }

  bool read_data(const PageHeader& header, Bytes page) {
    bool is_v2 = header.kind == PageHeader::DATA_V2;
    i64 count = header.count;
    if (Bytes levels; leaf.is_optional) {
      if (header.level_encoding != PageHeader::RLE) return false;
      if (!(is_v2 ? page.take(header.levels_size, levels) : page.take_prefixed(levels)))
        return false;
      if (!read_bits(levels, count, validity)) return false;
      count = validity.set - values;
    } else if (header.levels_size) {
      return false;
    }
    if (is_v2 && header.nulls != header.count - count) return false;
    if (!read_values(page, header.encoding, count)) return false;
    values += count;
    return true;
  }

  // Returns the next page as it is stored, or null.
  const u8* next_page(PageHeader& header) {
    const u8* stored = input.next(header);
    if (!stored || header.levels_size > header.size || header.levels_size > header.stored_size)
      return nullptr;
    bool is_damaged =
        header.has_checksum && checksum(stored, header.stored_size) != (u32)header.checksum;
    return is_damaged ? nullptr : stored;
  }

  // Returns a page decompressed, or no bytes.
  Bytes unpacked(Codec& codec, const PageHeader& header, const u8* stored) {
    Bytes page = allocate(header.size);
    if (!page.at) return {};
    i64 levels = header.levels_size;  // which are never compressed
    __builtin_memcpy(page.at, stored, levels);
    bool is_whole = codec.unpack(stored + levels, header.stored_size - levels, page.at + levels,
                                 page.size() - levels, header.is_compressed);
    return is_whole ? page : Bytes{};
  }

  // A page that has hardly shrunk is long literals, which the host copies quickly.
  bool stays_packed(const Part& part, const PageHeader& header) const {
    bool is_snappy = part.codec == arrow::Compression::SNAPPY && header.is_compressed;
    return leaves_packed && is_snappy && leaf.form == NUMBERS &&
           header.encoding == PageHeader::PLAIN && header.size <= LARGEST_PACKED_PAGE &&
           header.stored_size < header.size - header.size / 8;
  }

  // Reads a data page's levels, and leaves the rest for the device to decompress.
  bool read_packed(const PageHeader& header, const u8* stored) {
    if (!levels_only.reserve(header.size)) return false;
    Bytes page{levels_only.items, levels_only.items + header.size};
    u8* start = page.at + header.levels_size;
    __builtin_memcpy(page.at, stored, header.levels_size);
    SnappyStream stream{stored + header.levels_size, stored + header.stored_size, start, start,
                        page.end};
    if (!stream.begin()) return false;
    Bytes own = allocate(stream.in_end - stream.in);
    if (!own.at) return false;
    __builtin_memcpy(own.at, stream.in, own.size());
    bool packs_levels = leaf.is_optional && header.kind != PageHeader::DATA_V2;
    if (packs_levels && !(stream.reach(4) && stream.reach(4LL + (u32)load8(start)))) return false;
    i64 to = place(page.end - start), first = pieces.count;
    if (!read_data(header, page)) return false;
    for (Piece* piece = pieces.items + first; piece < pieces.items + pieces.count; ++piece)
      piece->from += to - (start - pages), piece->is_unpacked_here = true;
    return packed.push({u32(own.at - pages), u32(own.size()), u32(to), u32(page.end - start)});
  }

  bool read_part(const Part& part) {
    input.seek(part.start, part.size);
    entries = -1;
    Codec codec(part.codec);
    for (i64 left = part.rows; left > 0;) {
      PageHeader header;
      const u8* stored = next_page(header);
      if (!stored) return false;
      if (header.kind == PageHeader::DICTIONARY) {
        if (!header.is_plain_dictionary() || entries >= 0 || left < part.rows) return false;
        Bytes page = unpacked(codec, header, stored);
        if (!page.at || !read_dictionary(page, header.count)) return false;
        continue;
      }
      if (header.count == 0 || header.count > left) return false;
      if (stays_packed(part, header)) {
        if (!read_packed(header, stored)) return false;
      } else if (Bytes page = unpacked(codec, header, stored);
                 !page.at || !read_data(header, page)) {
        return false;
      }
      left -= header.count;
    }
    return input.has_ended();
  }

  // Copies a list to the end of the pages, and gives its offset there.
  template <class T>
  bool append(const Buffer<T>& list, i64& offset) {
    Bytes own = allocate(list.count * sizeof(T));
    offset = own.at - pages;
    return own.at && (!list.count || __builtin_memcpy(own.at, list.items, own.size()));
  }

  // Reads a constant column, as a dictionary of one entry and one packed run of indices that take
  // no bits.
  bool read_cell() {
    if (!leaf.cell) return true;
    Bytes entry = allocate(leaf.cell_size);
    if (!entry.at || !__builtin_memcpy(entry.at, leaf.cell, leaf.cell_size)) return false;
    if (!read_dictionary(entry, 1)) return false;
    Bytes page = allocate(6);
    if (!page.at) return false;
    page.at[0] = 0;
    for (int i = 0; i < 5; ++i) page.at[1 + i] = (2 * rows >> 7 * i & 0x7f) | (i < 4) << 7;
    if (!read_indices(page, rows)) return false;
    values = rows;
    return true;
  }

  bool pass_on_nulls() {
    i64 words = rows / 64 + 1;
    Bytes ranks = allocate(4 * words);
    if (!ranks.at) return false;
    for (i64 word = 0, before = 0; word < words; before += popcount(validity.words.items[word++]))
      ((u32*)ranks.at)[word] = before;
    return pass_on(ranks, column.ranks) &&
           pass_on(validity.words.items, 8 * words, column.validity);
  }

  bool read_column(const Part* parts) {
    column = {}, values = offsets.count = 0;
    if (leaf.is_optional && !validity.clear(rows)) return false;
    if (leaf.form == TRUTHS && !truths.clear(rows)) return false;
    if (leaf.form == NUMBERS) column.values = place(rows * leaf.width), column.data = leaf.width;
    if (leaf.form == TEXTS) column.indices = place(rows * leaf.width), column.checked = ALL_ASCII;
    if (!leaf.parts && !read_cell()) return false;
    for (i64 at = 0; at < leaf.parts; ++at)
      if (!read_part(parts[at])) return false;
    column.length = leaf.form != TEXTS ? rows : offsets.count ? offsets.count - 1 : 0;
    if (values < rows && !(leaf.has_nulls && pass_on_nulls())) return false;
    if (leaf.form == TRUTHS) return pass_on(truths.words.items, (values + 7) / 8, column.values);
    return leaf.form == NUMBERS || pass_on(offsets.items, 4 * offsets.count, column.values);
  }

 public:
  struct Outcome {
    i64 size, pieces_at, pieces, packed_at, packed, expanded;
  };

  PageWalk(int file, i64 rows, u8* pages, i64 size, bool leaves_packed)
      : input(file),
        rows(rows),
        pages(pages),
        capacity((size < LARGEST_SIZE ? size : LARGEST_SIZE) - MARGIN),
        leaves_packed(leaves_packed) {}

  bool run(i64 columns, const i64* plan, const i64* plan_end, Outcome& out) {
    Bytes table = allocate(columns * sizeof(Column));
    if (u64 start; !table.at || !pass_on(table, start)) return false;
    __builtin_memset(table.at, 0, table.size());
    while (plan < plan_end) {
      leaf = *(const Leaf*)plan;
      const Part* parts = (const Part*)((const Leaf*)plan + 1);
      if (!read_column(parts)) return false;
      ((Column*)table.at)[leaf.entry] = column;
      plan = (const i64*)(parts + leaf.parts);
    }
    if (!append(pieces, out.pieces_at) || !append(packed, out.packed_at)) return false;
    out.size = used, out.pieces = pieces.count, out.packed = packed.count, out.expanded = expanded;
    return expanded <= LARGEST_SIZE;
  }
};

// The plan is each Leaf, followed by its Parts. The file must still have the size that it had.
extern "C" bool gpmr_walk_pages(const char* path, i64 file_size, i64 columns, i64 rows,
                                const i64* plan, i64 plan_size, u8* pages, i64 size, bool for_gpu,
                                PageWalk::Outcome* out) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  bool is_read =
      lseek(file, 0, SEEK_END) == file_size &&
      PageWalk(file, rows, pages, size, for_gpu).run(columns, plan, plan + plan_size / 8, *out);
  close(file);
  return is_read;
}

}  // namespace gpmr
