// The header of a Parquet page, in Thrift's compact protocol.
#pragma once
#include "formats/pages.h"

namespace gpmr {

// A reader of Thrift structs whose fields are all known, and in order. It reads up to 16 bytes past
// `end`.
struct Thrift {
  enum Type { STOP, YES, NO, I32 = 5, I64, BINARY = 8, STRUCT = 12 };

  const u8 *at, *end;

  // Calls `field` with each field's number and type, and returns false as soon as that does.
  template <class Field>
  bool fields(u32 required, Field field) {
    for (int number = 0; at < end;) {
      int step = *at >> 4, type = *at++ & 15;
      if (!step) return type == STOP && !required;
      if ((number += step) > 30 || !field(number, type)) return false;
      required &= ~(1u << number);
    }
    return false;
  }

  bool integer(int type, i32& out) {
    u64 zigzag = varint(at);
    out = zigzag >> 1 ^ -(zigzag & 1);
    return type == I32 && zigzag >> 32 == 0;
  }

  bool natural(int type, i32& out) { return integer(type, out) && out >= 0; }

  static bool truth(int type, bool& out) {
    out = type == YES;
    return type == YES || type == NO;
  }

  bool skip_plain_struct(int type) {
    return type == STRUCT && fields(0, [&](int, int type) {
             if (type != I64 && type != BINARY) return type == YES || type == NO;
             u64 number = varint(at);
             if (number >> 32 || (type == BINARY && (i64)number > end - at)) return false;
             if (type == BINARY) at += number;
             return true;
           });
  }
};

struct PageHeader {
  enum Kind { DATA_V1 = 0, DICTIONARY = 2, DATA_V2 = 3 };
  enum Encoding { PLAIN = 0, PLAIN_DICTIONARY = 2, RLE = 3, RLE_DICTIONARY = 8 };

  i32 kind = -1, size, stored_size, checksum, count, encoding;
  i32 level_encoding = RLE, nulls, levels_size = 0;
  bool has_checksum = false, is_compressed = true;

  bool is_plain_dictionary() const { return encoding == PLAIN || encoding == PLAIN_DICTIONARY; }

  bool read(Thrift& in) {
    bool has_details = false;
    auto field = [&](int number, int type) {
      if (number == 1) return in.natural(type, kind);
      if (number == 2) return in.natural(type, size);
      if (number == 3) return in.natural(type, stored_size);
      if (number == 4) return has_checksum = in.integer(type, checksum);
      if (type != Thrift::STRUCT) return false;
      return has_details = (number == 5 && kind == DATA_V1 && read_data(in)) ||
                           (number == 7 && kind == DICTIONARY && read_dictionary(in)) ||
                           (number == 8 && kind == DATA_V2 && read_data_v2(in));
    };
    return in.fields(first(3), field) && has_details;
  }

 private:
  static u32 first(int fields) { return (2u << fields) - 2; }

  bool read_data(Thrift& in) {
    i32 unused;
    i32* numbers[] = {&count, &encoding, &level_encoding, &unused};
    return in.fields(first(4), [&](int number, int type) {
      return number <= 4 ? in.natural(type, *numbers[number - 1]) : in.skip_plain_struct(type);
    });
  }

  bool read_dictionary(Thrift& in) {
    bool is_sorted;
    return in.fields(first(2), [&](int number, int type) {
      if (number > 2) return Thrift::truth(type, is_sorted);
      return in.natural(type, number == 1 ? count : encoding);
    });
  }

  bool read_data_v2(Thrift& in) {
    i32 rows, repetitions_size;
    i32* numbers[] = {&count, &nulls, &rows, &encoding, &levels_size, &repetitions_size};
    auto field = [&](int number, int type) {
      if (number <= 6) return in.natural(type, *numbers[number - 1]);
      return number == 7 ? Thrift::truth(type, is_compressed) : in.skip_plain_struct(type);
    };
    return in.fields(first(6), field) && rows == count && repetitions_size == 0;
  }
};

}  // namespace gpmr
