// Ranges, lists and arrays, and Python's rules for indices and slices.
#pragma once
#include "runtime/numbers.h"

namespace gpmr {

// Evenly spaced elements. Those of a range are the numbers themselves; all others are addresses,
// and the compiler knows what lies there.
struct Sequence {
  u64 first, step;
  i64 length;
  const u8* heap;  // a list's strings and inner lists, or the (length, step) of each inner axis

  FN u64 at(i64 index) const { return first + index * step; }
};

template <class T>
FN T read(u64 address) {
  return *(const T*)address;
}

// Unlike an integer, a pointer still lets the compiler keep a local variable in registers.
template <class T>
FN T read(u8* address) {
  return *(const T*)address;
}

// A field of a record need not be aligned.
template <class T>
FN T read_unaligned(u64 address) {
  union {
    u64 word;
    T value;
  } both{load8((const u8*)address)};
  return both.value;
}

FN i64 fewer(i64 a, i64 b) { return a < b ? a : b; }

FN u64 steps_between(i64 start, i64 stop, i64 step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  u64 distance = step > 0 ? (u64)stop - start : (u64)start - stop;
  return (distance - 1) / magnitude(step) + 1;
}

FN bool make_range(i64 start, i64 stop, i64 step, Sequence& out) {
  if (step == 0) return false;
  out = {(u64)start, (u64)step, (i64)steps_between(start, stop, step), nullptr};
  return out.length >= 0;
}

FN bool in_range(i64 number, Sequence range) {
  i64 first = range.first, step = range.step;
  if (step > 0 ? number < first : number > first) return false;
  u64 distance = step > 0 ? (u64)number - first : (u64)first - number;
  return distance % magnitude(step) == 0 && distance / magnitude(step) < (u64)range.length;
}

FN bool step_fits(Sequence range, i64 step) { return multiply(range.step, step, step); }

FN Sequence array_at(u64 address, const u8* axes) {
  return {address, ((const u64*)axes)[1], ((const i64*)axes)[0], axes + 16};
}

FN Sequence list_at(u64 packed, const u8* heap, u64 step) {
  return {(u64)heap + (u32)packed, step, (i64)(packed >> 32), heap};
}

FN bool resolve_index(i64 index, i64 length, i64& out) {
  out = index < 0 ? index + length : index;
  return (u64)out < (u64)length;
}

FN i64 clamp_bound(i64 bound, i64 length, bool backwards) {
  if (bound < 0) return bound + length < 0 ? -(i64)backwards : bound + length;
  return bound >= length ? length - backwards : bound;
}

// An omitted bound arrives as LARGEST or SMALLEST, whichever lies at that end.
FN Sequence slice(Sequence all, i64 start, i64 stop, i64 step) {
  start = clamp_bound(start, all.length, step < 0);
  stop = clamp_bound(stop, all.length, step < 0);
  return {all.at(start), all.step * step, (i64)steps_between(start, stop, step), all.heap};
}

}  // namespace gpmr
