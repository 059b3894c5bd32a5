// Writes Python objects as the rows of model/data/rows.py. The caller, which is
// compiler/lib/collections/native_rows.py, holds the interpreter lock and passes CPython's
// functions, so that none of CPython's headers is needed.
#pragma once
#include "runtime/writer.h"

namespace gpmr {

struct Object;

struct Interpreter {
  Object* (*next)(Object*);
  void (*release)(Object*);
  Object* (*class_of)(Object*);
  void (*clear_error)();
  i64 (*as_int)(Object*, int*);
  double (*as_float)(Object*);
  const u8* (*as_utf8)(Object*, i64*);
  i64 (*str_length)(Object*);
  int (*as_bytes)(Object*, const u8**, i64*);
  i64 (*tuple_length)(Object*);
  Object* (*tuple_item)(Object*, i64);
};

// A type. The parts of a tuple or a union follow it.
struct TypeNode {
  enum Kind : i64 { NONE, INT, FLOAT, STR, BYTES, TUPLE, UNION } kind;
  Object* python_class;
  i64 parts, width, nodes;  // the last includes those of its parts
};

struct ObjectWriter {
  const Interpreter& python;
  Writer row;
  i64 room;  // in words, from the row's start

  FN void put(i64 at, u64 word) {
    if (at < room) row.row[at] = word;
  }

  // An object's bytes have no padding to read into, so they are not copied by words.
  FN bool put_text(i64 at, const u8* data, i64 size, bool narrow) {
    i64 first = row.reserve((size + 7) / 8);
    if (size && row.used <= room) {
      row.row[row.used - 1] = 0;
      __builtin_memcpy(row.row + first, data, size);
    }
    put(at, 8 * first | (u64)size << 32 | (u64)narrow << 63);
    return row.used < 1 << 28;
  }

  FN bool is_of(const TypeNode* type, Object* object, Object* python_class) const {
    return python_class == type->python_class &&
           (type->kind != TypeNode::TUPLE || python.tuple_length(object) == type->parts);
  }

  // Writes an object's fixed words from `at` on. Returns false if it is not of the type.
  bool write(const TypeNode* type, Object* object, i64 at) {
    Object* python_class = python.class_of(object);
    python.release(python_class);
    if (type->kind == TypeNode::UNION) {
      const TypeNode* either = type++;
      i64 index = 0;
      for (; !is_of(type, object, python_class); type += type->nodes)
        if (++index == either->parts) return false;
      for (i64 word = 1 + type->width; word < either->width; ++word) put(at + word, 0);
      put(at++, index);
    } else if (!is_of(type, object, python_class)) {
      return false;
    }
    const u8* data;
    i64 size;
    int overflow = 0;
    switch (type->kind) {
      case TypeNode::INT:
        put(at, python.as_int(object, &overflow));
        return !overflow;
      case TypeNode::FLOAT:
        put(at, bits_of(python.as_float(object)));
        return true;
      case TypeNode::STR:
        if (!(data = python.as_utf8(object, &size))) return python.clear_error(), false;
        return put_text(at, data, size, size == python.str_length(object));
      case TypeNode::BYTES:
        python.as_bytes(object, &data, &size);
        return put_text(at, data, size, true);
      case TypeNode::TUPLE:
        size = type++->parts;
        for (i64 i = 0; i < size; ++i, at += type->width, type += type->nodes)
          if (!write(type, python.tuple_item(object, i), at)) return false;
        return true;
      default:
        return true;
    }
  }
};

// Writes `count` objects of an iterator, and returns how many of them had the type. Rows past the
// `capacity` are only measured. `offsets` gets the end of each row, unless it is null.
extern "C" i64 gpmr_write_objects(const Interpreter* python, const TypeNode* type, Object* iterator,
                                  i64 count, u64* words, i64 capacity, i64* offsets) {
  for (i64 i = 0, used = 0; i < count; ++i) {
    Object* object = python->next(iterator);
    if (!object) return i;
    ObjectWriter writer{*python, {words + used, type->width}, capacity - used};
    bool fits = writer.write(type, object, 0);
    python->release(object);
    if (!fits) return i;
    used += writer.row.used;
    if (offsets) offsets[i + 1] = used;
  }
  return count;
}

}  // namespace gpmr
