// Encodes keys as bytes that compare as the keys do. model/data/encoding.py defines the encoding.
#pragma once
#include "runtime/bytes.h"
#include "runtime/numbers.h"
#include "runtime/rows.h"

namespace gpmr {

// devices/memory/sorting.py describes each type of key with these.
enum Token : u32 { END, NONE, INT, FLOAT, STR, BYTES, OPEN, CLOSE, ODD, DATE, NAIVE, AWARE, SPAN };

FN u64 rank_of(double x) {
  u64 bits = is_nan(x) ? 0x7ff8ULL << 48 : bits_of(x + 0.0);
  return bits ^ (((i64)bits >> 63) | TOP_BIT);
}

FN u64 rank_of(u64 word, bool is_float) {
  return is_float ? rank_of(from_bits(word)) : word ^ TOP_BIT;
}

// Adapts a function of single bytes to a `put`, which takes the low `bytes` of a number, highest
// first.
template <class Take>
struct ByBytes {
  Take take;

  FN void operator()(u64 number, int bytes = 1) {
    while (bytes--) take((u8)(number >> 8 * bytes));
  }
};

template <class Take>
FN ByBytes<Take> by_bytes(Take take) {
  return {take};
}

// Encodes a string. Bytes below 2 are escaped, so that a zero can end it.
template <class Put>
FN void put_text(Text text, bool escapes, Put& put) {
  for (int i = 0; i < text.size; i += 8) {
    int count = text.size - i < 8 ? text.size - i : 8;
    u64 word = load8(text.data + i);
    if (!escapes || !(mask_below(word, 2) & low_bytes(count))) {
      put(reversed_bytes(word) >> 8 * (8 - count), count);
      continue;
    }
    for (; count--; word >>= 8) (u8) word < 2 ? put(0x101 + (u8)word, 2) : put((u8)word);
  }
  if (escapes) put(0);
}

template <class Put>
FN void put_int(i64 number, Put& put) {
  int spare = 11 - leading_zeros(magnitude(number) | 1);  // the bits that a float cannot hold
  u64 rest = spare > 0 ? number & ((1LL << spare) - 1) : 0;
  put(2);
  put(rank_of((double)(number - (i64)rest)), 8);
  if (rest) {
    put(1);
    put(1 + (rest > 255));
    put(rest, 1 + (rest > 255));
  }
  put(0);
}

template <class Put>
FN void put_time(u32 token, i64 word, Put& put) {
  put(4);
  if (token == SPAN) {
    i64 days = whole_units(word, DAY);
    put((255ULL << 32) + (1LL << 31) + days, 5);
    put(word - (u64)days * DAY, 8);
    put(0, 2);
  } else {
    put((token == DATE ? word * DAY : word) + DAYS_BEFORE_1970 * DAY + (1LL << 62), 8);
    put(token - DATE, 3);
  }
}

struct Keys {
  Rows rows;
  const u32* tokens;  // where each type's tokens start, and then the tokens
  u64 one_type;       // if so, whatever only tells types apart is left out

  template <class Put>
  FN void encode(i64 row, Put&& put) const {
    const u64* field = rows.at(row);
    const u8* heap = (const u8*)field;
    for (const u32* token = tokens + tokens[rows.tag(row)]; *token != END; ++token) {
      if (*token == STR || *token == BYTES || *token == ODD) {
        Text text = text_at(*field++, heap);
        bool escapes = *token != ODD;
        if (escapes && !one_type) put(*token == STR ? 5 : 6);
        put_text(text, escapes, put);
      } else if (*token >= DATE) {
        if (one_type) {
          put(rank_of(*field, false), 8);
          if (*token == AWARE) put(0, 8);  // a code is as wide as its row
        } else {
          put_time(*token, *field, put);
        }
        field += 1 + (*token == AWARE);
      } else if (*token != INT && *token != FLOAT) {
        if (!one_type) put(*token == NONE ? 1 : *token == OPEN ? 7 : 0);
      } else if (one_type) {
        put(rank_of(*field++, *token == FLOAT), 8);
      } else if (*token == INT) {
        put_int(*field++, put);
      } else if (double x = from_bits(*field++); is_nan(x)) {
        put(3);
      } else {
        put(2);
        put(rank_of(x), 8);
        put(0);
      }
    }
  }
};

}  // namespace gpmr
