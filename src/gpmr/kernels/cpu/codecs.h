// The compression and checksums of Parquet's pages. They are Arrow's own, from PyArrow's library,
// so they accept no page that Arrow would refuse.
#pragma once
#include <arrow/util/compression.h>
#include <arrow/util/crc32.h>

#include "runtime/base.h"

namespace gpmr {

class Codec {
  bool is_none;
  std::unique_ptr<arrow::util::Codec> codec;

 public:
  explicit Codec(i64 type) : is_none(type == arrow::Compression::UNCOMPRESSED) {
    auto made = arrow::util::Codec::Create(arrow::Compression::type(type));
    if (made.ok()) codec = made.MoveValueUnsafe();
  }

  // Decompresses a page. Returns false unless that gives exactly `size` bytes.
  bool unpack(const u8* in, i64 stored, u8* out, i64 size, bool is_compressed) {
    if (is_none || !is_compressed) return stored == size && __builtin_memcpy(out, in, size);
    return codec && codec->Decompress(stored, in, size, out).ValueOr(-1) == size;
  }
};

inline u32 checksum(const u8* data, i64 size) { return arrow::internal::crc32(0, data, size); }

}  // namespace gpmr
