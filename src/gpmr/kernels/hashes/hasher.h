// The object behind `hashlib.md5()` and its like, which takes its input a piece at a time.
//
// An algorithm is a struct of its state. Its `absorb` takes one block of BLOCK bytes. Its `finish`
// takes the rest of the input and the size of the whole, and needs that rest to be over KEPT bytes
// if any block was absorbed.
#pragma once
#include "runtime/list.h"
#include "str/builder.h"

namespace gpmr {

FN u32 rotated(u32 word, int left) { return word << left | word >> (32 - left); }
FN u64 rotated(u64 word, int left) { return word << left | word >> (64 - left); }
FN u32 reversed_half(u32 word) { return reversed_bytes(word) >> 32; }
FN u32 load4(const u8* at) { return load8(at); }

template <class Algorithm>
struct Hasher {
  static constexpr int BLOCK = Algorithm::BLOCK, CAPACITY = BLOCK + Algorithm::KEPT;
  Algorithm state;
  i64 total, size;
  alignas(8) u8 rest[CAPACITY + 16];  // loads read past the end

  OUT_OF_LINE void update(Text data) {
    total += data.size;
    while (size + data.size > CAPACITY) {
      if (size == 0) {
        state.absorb(data.data);
        data = data.from(BLOCK);
        continue;
      }
      int missing = size < BLOCK ? BLOCK - size : 0;
      copy_bytes(rest + size, data.data, missing);
      state.absorb(rest);
      size += missing - BLOCK, data = data.from(missing);
      copy_bytes(rest, rest + BLOCK, size);
    }
    copy_bytes(rest + size, data.data, data.size);
    size += data.size;
  }

  FN auto finish() const { return Algorithm(state).finish({rest, (int)size, true}, total); }
};

template <class Algorithm>
FN bool make_hasher(ThreadState& thread, const Algorithm& state, Hasher<Algorithm>*& out) {
  if (!take(thread, 1, out)) return false;
  out->state = state, out->total = out->size = 0;
  return true;
}

template <class Algorithm>
FN bool copy_hasher(ThreadState& thread, const Hasher<Algorithm>* from, Hasher<Algorithm>*& out) {
  if (!make_hasher(thread, from->state, out)) return false;
  copy_bytes(out->rest, from->rest, from->size);
  out->total = from->total, out->size = from->size;
  return true;
}

// The bytes of a digest, as they lie in memory.
template <int HALVES>
struct Digest {
  u32 halves[HALVES];
};

// Returns the first `size` bytes of the digest of an algorithm whose `finish` gives a `Digest`.
template <class Algorithm>
BULKY bool digest_of(ThreadState& thread, const Hasher<Algorithm>* hasher, int size, Text& out) {
  auto digest = hasher->finish();
  if (!thread.reserve(sizeof digest)) return false;
  *(decltype(digest)*)thread.top() = digest;
  out = {thread.top(), size, true};
  thread.keep(size);
  return true;
}

// Absorbs the end of a message as MD5 and SHA do: a one bit, zeros, and the word `length`.
template <class Algorithm>
FN void absorb_padded(Algorithm& state, Text rest, u64 length) {
  u64 words[18] = {};
  for (int at = 0; at < rest.size; at += 8) words[at / 8] = word_at(rest, at);
  words[rest.size / 8] |= 0x80ULL << 8 * (rest.size % 8);
  int count = rest.size < 56 ? 8 : 16;
  words[count - 1] = length;
  for (int at = 0; at < count; at += 8) state.absorb((const u8*)(words + at));
}

}  // namespace gpmr
