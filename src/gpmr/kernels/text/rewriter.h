// Replaces parts of a text, from left to right. Nothing is copied until the first replacement.
#pragma once
#include "str/builder.h"
#include "str/code_points.h"

namespace gpmr {

// A method that returns bool returns false when scratch space runs out.
struct Rewriter {
  Text text;
  int done = 0;  // the offset up to which `builder` stands for the text
  Builder builder{};

  // Drops the bytes from `start` to `stop`, and makes room to put `size` others in their place.
  FN bool cut(ThreadState& thread, int start, int stop, i64 size) {
    if (!builder.reserve(thread, size + (text.size - done) - (stop - start))) return false;
    builder.put(text.part(done, start));
    done = stop;
    return true;
  }

  FN void put_code_point(u32 point) {
    visit_utf8(point, [&](u8 byte) { builder.put(byte); });
    builder.wide |= point >= 0x80;
  }

  FN bool finish(ThreadState& thread, Text& out) {
    out = text;
    if (done == 0) return true;
    builder.put(text.from(done));
    return builder.finish(thread, out);
  }
};

}  // namespace gpmr
