// Expands Parquet's pages into the columns of formats/columns.h. The host has cut them into pieces,
// and has checked everything but the indices into dictionaries; see cpu/parquet/page_walk.h.
#pragma once
#include "runtime/parallel.h"

namespace gpmr {

// Reads a varint: seven bits to a byte, the lowest first. After five bytes it stops, and returns a
// number past 32 bits.
FN u64 varint(const u8*& at) {
  u64 number = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    u8 byte = *at++;
    number |= (u64)(byte & 0x7f) << shift;
    if (byte < 0x80) return number;
  }
  return 1ULL << 35;
}

// One run of Parquet's hybrid encoding: a number that repeats, or numbers of `bits` bits each.
struct HybridRun {
  const u8* data;
  i64 count, size;
  bool is_packed;

  FN HybridRun(const u8* at, int bits) {
    u64 header = varint(at);
    data = at;
    is_packed = header & 1;
    count = (header >> 1) * (is_packed ? 8 : 1);
    size = is_packed ? (header >> 1) * bits : (bits + 7) / 8;
  }

  FN const u8* end() const { return data + size; }
  FN u64 repeated() const { return load8(data) & low_bytes(size); }
};

enum Coding : u8 {
  PLAIN,      // values, one after another
  LOOKED_UP,  // runs of indices into the values at the offset `dictionary`
  NUMBERED,   // runs of indices of texts, whose numbers start at `dictionary`
  COUNTED,    // texts, each of which has the next number
};

// Some consecutive values, which one team of threads expands.
struct Piece {
  static constexpr int MOST = 1024;

  u32 from, to;  // offsets in the pages and in the columns
  u32 skip;      // what earlier pieces take of the run at `from`
  u32 count;
  u32 dictionary, entries;
  Coding coding;
  u8 bits;                // of an index
  u8 stored, width;       // a value's bytes in the pages and in the columns
  bool is_big_endian;     // as a decimal's coefficient can be, which is signed and of any length
  bool is_unpacked_here;  // `from` is then in the columns, where cuda/snappy.h has put its page
};

// The elements of a page in Snappy, and the place among the columns for what they give.
struct PackedPage {
  u32 from, stored, to, size;
};

struct TwoWords {
  u64 low, high;
};

// Each of these reads a value of `size` bytes, in a page or in its dictionary.
template <class T>
struct LittleEndian {
  static FN T plain(const u8* at, int) { return load8(at); }
  static FN T entry(const u8* at, int) { return *(const T*)at; }
};

template <class T>
struct BigEndian {
  static FN T entry(const u8* at, int size) { return plain(at, size); }

  static FN T plain(const u8* at, int size) {
    u64 first = (i64)reversed_bytes(load8(at)) >> 8 * (sizeof(T) - size);
    if constexpr (sizeof(T) == 8) {
      return first;
    } else {
      return {reversed_bytes(load8(at + size - 8)), first};
    }
  }
};

struct ExpandPages {
  Team team;
  const u8* pages;
  const Piece* pieces;
  u8* columns;
  u64* damaged;  // set by an index that is outside its dictionary

  FN void operator()(GridStride items) const {
    for (i64 item : items) {
      const Piece piece = pieces[team.row(item)];
      if (piece.coding == COUNTED || piece.coding == NUMBERED) {
        number_texts(piece, item);
      } else if (piece.is_big_endian) {
        if (piece.width == 16) expand<TwoWords, BigEndian>(piece, item);
        if (piece.width == 8) expand<u64, BigEndian>(piece, item);
      } else {
        if (piece.width == 8) expand<u64>(piece, item);
        if (piece.width == 4) expand<u32>(piece, item);
        if (piece.width == 2) expand<u16>(piece, item);
        if (piece.width == 1) expand<u8>(piece, item);
      }
    }
  }

  FN void number_texts(const Piece piece, i64 item) const {
    u32* out = (u32*)(columns + piece.to);
    if (piece.coding == COUNTED) {
      for (i64 i : team.part(item, piece.count)) out[i] = piece.dictionary + i;
    } else {
      unpack(piece, item, out, [=](u64 index) { return piece.dictionary + index; });
    }
  }

  template <class T, template <class> class Order = LittleEndian>
  FN void expand(const Piece piece, i64 item) const {
    T* out = (T*)(columns + piece.to);
    const u8* from = (piece.is_unpacked_here ? columns : pages) + piece.from;
    const u8* entries = pages + piece.dictionary;
    const int size = piece.stored;
    if (piece.coding == PLAIN) {
      for (i64 i : team.part(item, piece.count)) out[i] = Order<T>::plain(from + i * size, size);
    } else {
      unpack(piece, item, out,
             [=](u64 index) { return Order<T>::entry(entries + index * size, size); });
    }
  }

  // Decodes dictionary indices. Every thread of the team reads each run's header, and then its own
  // share of the run.
  template <class T, class Entry>
  FN void unpack(const Piece piece, i64 item, T* out, Entry entry) const {
    const u8* at = pages + piece.from;
    const u64 mask = (1ULL << piece.bits) - 1;
    for (i64 left = piece.count, skip = piece.skip; left > 0; skip = 0) {
      HybridRun run(at, piece.bits);
      i64 count = run.count - skip < left ? run.count - skip : left;
      if (run.is_packed) {
        for (i64 i : team.part(item, count)) {
          u64 bit = (skip + i) * piece.bits, index = load8(run.data + bit / 8) >> bit % 8 & mask;
          if (index >= piece.entries) return void(*damaged = 1);
          out[i] = entry(index);
        }
      } else {
        if (run.repeated() >= piece.entries) return void(*damaged = 1);
        T value = entry(run.repeated());
        for (i64 i : team.part(item, count)) out[i] = value;
      }
      at = run.end(), out += count, left -= count;
    }
  }
};
KERNEL(ExpandPages)

}  // namespace gpmr
