// What a line must contain to matter to a job; see cpu/feeds/sieve.h and compiler/core/sieve.py.
#pragma once
#include "runtime/bytes.h"
#include "runtime/thread.h"

namespace gpmr {

// A test of the byte at an offset: with the `ignored` bits set, it must equal `value`.
struct ByteProbe {
  u8 offset, ignored, value;
};

// Three bytes of some text, which rule out nearly every place where that text is not.
struct Needle {
  static constexpr int REACH = 32;  // offsets are less, so that probes stay in a buffer's padding

  ByteProbe probes[3];

  FN bool equals(const Needle& other) const {
    for (int i = 0; i < sizeof probes; ++i)
      if (((const u8*)probes)[i] != ((const u8*)other.probes)[i]) return false;
    return true;
  }
};

struct Needles {
  static constexpr int MOST = 8;  // as in compiler/core/sieve.py

  Needle all[MOST];
  int count = 0;
  u32 path = 0;  // a bit for the outcome of each test that depends on the line in another way
  int tests = 0;

  FN bool either() { return path >> tests++ % 32 & 1; }

  // Adds a needle, or returns false if there are too many. If it is sought in a line whose case has
  // been changed, its letters may have `any_case`, or stem from any character outside ASCII.
  FN bool add(Needle needle, bool any_case) {
    if (!any_case) return insert(needle);
    for (ByteProbe& probe : needle.probes) probe.ignored |= 32, probe.value |= 32;
    ByteProbe wide{0, 0x7F, 0xFF};
    return insert(needle) && insert({{wide, wide, wide}});
  }

  // Does the same for a text's first, middle and last bytes. An empty text is in every line.
  FN bool add(Text text, bool any_case) {
    int last = (text.size < Needle::REACH ? text.size : Needle::REACH) - 1;
    Needle needle{};
    for (int i = 0; i < 3 && last >= 0; ++i) {
      int at = last * i / 2;
      at += at < last && text.data[at] >= 0xC0;  // the letters of one script share their first byte
      needle.probes[i] = {(u8)at, 0, text.data[at]};
    }
    return last >= 0 && add(needle, any_case);
  }

  FN bool insert(Needle needle) {
    for (int i = 0; i < count; ++i)
      if (all[i].equals(needle)) return true;
    if (count == MOST) return false;
    all[count++] = needle;
    return true;
  }
};

// Collects a job's needles, and returns whether no path has an effect for a line without them.
template <class Job>
FN bool find_needles(ThreadState& thread, Needles& needles) {
  constexpr int MOST_TESTS = 8;
  for (int longest = 0; needles.path >> longest == 0; ++needles.path) {
    needles.tests = 0;
    if (!Job::passes_over(thread, needles) || needles.tests > MOST_TESTS) return false;
    if (needles.tests > longest) longest = needles.tests;
  }
  return needles.count > 0;
}

}  // namespace gpmr
