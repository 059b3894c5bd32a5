// Copies pairs from spools into the columns of a block; see devices/emit/spooling.py.
#pragma once
#include "map/spool.h"
#include "runtime/parallel.h"
#include "runtime/rows.h"

namespace gpmr {

// One record's chain, and where in the block its first pair goes.
struct PlacedChain {
  const u64* spool;
  u64 first;
  i64 pairs, row, key_start, value_start;
};

// A team copies one record's pairs.
struct Unspool {
  Team team;
  const PlacedChain* chains;
  Rows keys, values;

  FN void operator()(GridStride items) const {
    for (i64 item : items) {
      PlacedChain chain = chains[team.row(item)];
      for (u64 at = chain.first; chain.pairs > 0; --chain.pairs, ++chain.row) {
        SpooledPair pair = *(const SpooledPair*)(chain.spool + at);
        const u64* key = chain.spool + at + SpooledPair::WORDS;
        copy(item, key, pair.key_words, keys, chain.row, chain.key_start);
        copy(item, key + pair.key_words, pair.value_words, values, chain.row, chain.value_start);
        if (keys.tags && team.leads(item)) keys.tags[chain.row] = pair.shape;
        at = pair.next;
      }
    }
  }

  FN void copy(i64 item, const u64* from, i64 words, const Rows& to, i64 row, i64& start) const {
    for (i64 word : team.part(item, words)) to.data[start + word] = from[word];
    start += words;
    if (!to.offsets || !team.leads(item)) return;
    to.offsets[row + 1] = start;
    if (row == 0) to.offsets[0] = 0;
  }
};
KERNEL(Unspool)

}  // namespace gpmr
