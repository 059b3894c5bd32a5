// The layout of a spool, which holds the pairs of records that ran in any order until they are put
// in input order. devices/emit/spooling.py mirrors it.
#pragma once
#include "runtime/base.h"

namespace gpmr {

// The header of one pair. The words of its key follow, and then those of its value.
struct SpooledPair {
  u32 next;  // the offset in the spool of the record's next pair
  u32 shape, key_words, value_words;

  static constexpr int WORDS = 2;
};

// A linked list of pairs, with their total sizes.
struct PairChain {
  u32 first, last;  // offsets in the spool
  i64 pairs, key_words, value_words;
};

struct SpooledRecord {
  PairChain pairs, counts;
  i64 stop;
};

}  // namespace gpmr
