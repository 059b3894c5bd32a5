// Keys as bytes that compare as the keys do. model/encoding.py defines them.
#pragma once
#include "bytes.h"
#include "numbers.h"
#include "rows.h"

namespace gpmr {

// devices/sorting.py describes each type of key with these.
enum Token : u32 { END, NONE, INT, FLOAT, STR, BYTES, OPEN, CLOSE, ODD, DATE, NAIVE, AWARE, SPAN };

FN u64 rank_of(double x) {
  u64 bits = is_nan(x) ? 0x7ff8ULL << 48 : bits_of(x + 0.0);
  return bits ^ (((i64)bits >> 63) | TOP_BIT);
}

FN u64 rank_of(u64 word, bool is_float) {
  return is_float ? rank_of(from_bits(word)) : word ^ TOP_BIT;
}

template <class Put>
FN void put_number(u64 number, int bytes, Put& put) {
  while (bytes--) put((u8)(number >> 8 * bytes));
}

template <class Put>
FN void put_int(i64 number, Put& put) {
  int spare = 11 - leading_zeros(magnitude(number) | 1);  // the bits that a float cannot hold
  u64 rest = spare > 0 ? number & ((1LL << spare) - 1) : 0;
  put(2);
  put_number(rank_of((double)(number - (i64)rest)), 8, put);
  if (rest) {
    put(1);
    put(1 + (rest > 255));
    put_number(rest, 1 + (rest > 255), put);
  }
  put(0);
}

template <class Put>
FN void put_time(u32 token, i64 word, Put& put) {
  put(4);
  if (token == SPAN) {
    i64 days = whole_units(word, DAY);
    put_number((255ULL << 32) + (1LL << 31) + days, 5, put);
    put_number(word - (u64)days * DAY, 8, put);
    put_number(0, 2, put);
  } else {
    put_number((token == DATE ? word * DAY : word) + DAYS_BEFORE_1970 * DAY + (1LL << 62), 8, put);
    put_number(token - DATE, 3, put);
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
        for (int i = 0; i < text.size; ++i) {
          if (escapes && text.data[i] < 2) put(1);
          put(text.data[i] + (escapes && text.data[i] < 2));
        }
        if (escapes) put(0);
      } else if (*token >= DATE) {
        if (one_type) {
          put_number(rank_of(*field, false), 8, put);
          if (*token == AWARE) put_number(0, 8, put);  // a code is as wide as its row
        } else {
          put_time(*token, *field, put);
        }
        field += 1 + (*token == AWARE);
      } else if (*token != INT && *token != FLOAT) {
        if (!one_type) put(*token == NONE ? 1 : *token == OPEN ? 7 : 0);
      } else if (one_type) {
        put_number(rank_of(*field++, *token == FLOAT), 8, put);
      } else if (*token == INT) {
        put_int(*field++, put);
      } else if (double x = from_bits(*field++); is_nan(x)) {
        put(3);
      } else {
        put(2);
        put_number(rank_of(x), 8, put);
        put(0);
      }
    }
  }
};

}  // namespace gpmr
