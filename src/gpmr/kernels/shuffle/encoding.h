// Encodes keys as bytes that compare as the keys do. model/data/encoding.py defines the encoding.
#pragma once
#include "datetime/zone_names.h"
#include "runtime/bytes.h"
#include "runtime/numbers.h"
#include "runtime/rows.h"

namespace gpmr {

// devices/memory/sorting.py describes each type of key with these.
enum Token : u32 { END, NONE, INT, FLOAT, STR, BYTES, OPEN, CLOSE, ODD, DATE, NAIVE, AWARE, SPAN };
constexpr u32 TIME = 13, ZONED = 14;  // ZONED is followed by the ZoneNames
constexpr u32 LITERAL = 256;          // the token for a byte of a class's name is this much more
// A ragged key's loops and branches. Each is followed by numbers, which count tokens or words:
//   EACH n, an item's n tokens, NEXT n   a tuple of any length
//   ONE_OF, a jump for each member       a union; each member ends with SKIP, its padding, a jump
enum Control : u32 { EACH = 15, NEXT, ONE_OF, SKIP };
constexpr int DEEPEST_LONG_TUPLE = 5;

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

// Adapts a function of words likewise. They make a code: a key's encoding in big-endian words, so
// that its bits count from the top of the first. `finish` pads the last with zeros.
template <class Take>
struct ByWords {
  Take take;
  u64 word = 0;
  int filled = 0;  // of its bytes

  FN void operator()(u64 number, int bytes = 1) {
    number <<= 8 * (8 - bytes);
    word |= number >> 8 * filled;
    if ((filled += bytes) < 8) return;
    take(word);
    filled -= 8;
    word = filled ? number << 8 * (bytes - filled) : 0;
  }

  FN void finish() {
    if (filled) take(word);
  }
};

template <class Take>
FN ByWords<Take> by_words(Take take) {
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
  } else if (token == TIME) {
    put(0xffff00, 3);
    put(rank_of(word, false), 8);
  } else {
    put((token == DATE ? word * DAY : word) + DAYS_BEFORE_1970 * DAY + (1LL << 62), 8);
    put(token - DATE, 3);
  }
}

template <class Put>
FN void put_zoned(Zoned moment, const ZoneNames& names, Put& put) {
  put(4);
  put(moment.place() + DAYS_BEFORE_1970 * DAY + (1LL << 62), 8);
  put(AWARE - DATE + moment.is_at_a_change(), 3);
  if (!moment.is_at_a_change()) return;
  u8 text[LONGEST_CHANGE_TEXT];
  int size = write_change(moment, names, text);
#pragma unroll 1
  for (int i = -1; i <= size; ++i) put(i < 0 ? 5 : i < size ? text[i] : 0);
}

// A build for decimals starts with decimal/keys.h, whose overload of this is the closer one. Others
// never call it, and are spared its time and registers.
constexpr u32 DECIMAL_TOKEN = 20;
struct Dec;

template <class Put>
FN void put_decimal(const void*, bool, Put&) {}

struct Keys {
  Rows rows;
  const u32* tokens;  // where each type's tokens start, and then the tokens
  u64 one_type;       // if so, whatever only tells types apart is left out

  template <class Put>
  FN void encode(i64 row, Put&& put) const {
    const u64* field = rows.at(row);
    const u8* heap = (const u8*)field;
    struct Loop {
      const u64* after;
      u64 left;
    } loops[DEEPEST_LONG_TUPLE];
    int depth = -1;
    const u32* token = tokens + tokens[rows.tag(row)];
    if (PREFETCH_ROWS && *token == INT && token[1] == END && !one_type)
      return put_int(*field, put);  // for which a CPU's compiler then knows where each byte goes
    for (; *token != END; ++token) {
      if (*token >= LITERAL) {
        if (!one_type) put(*token - LITERAL);
      } else if (*token == STR || *token == BYTES || *token == ODD) {
        Text text = text_at(*field++, heap);
        bool escapes = *token != ODD;
        if (escapes && !one_type) put(*token == STR ? 5 : 6);
        put_text(text, escapes, put);
      } else if (*token == EACH) {
        put(7);
        loops[++depth] = {field + 1, *field >> 32};
        field = (const u64*)(heap + (u32)*field);
        token += 1 + token[1];
      } else if (*token == NEXT) {
        if (loops[depth].left--) {
          token -= 1 + token[1];
        } else {
          put(0);
          field = loops[depth--].after, ++token;
        }
      } else if (*token == ONE_OF) {
        token += token[1 + *field++];
      } else if (*token == SKIP) {
        field += token[1], token += 2 + token[2];
      } else if (*token == ZONED) {
        put_zoned(*(const Zoned*)field, *(const ZoneNames*)(token + 1), put);
        field += 3, token += sizeof(ZoneNames) / 4;
      } else if (*token == DECIMAL_TOKEN) {
        put_decimal((const Dec*)field, one_type, put);
        field += 3;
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

  FN u64 hash(i64 row) const {
    u64 state = 0xCBF29CE484222325ULL;
    encode(row, by_bytes([&](u8 byte) { state = (state ^ byte) * 0x100000001B3ULL; }));
    return scrambled(state);
  }
};

}  // namespace gpmr
