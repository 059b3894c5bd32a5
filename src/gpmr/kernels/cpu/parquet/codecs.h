// The compression and checksums of Parquet's pages. All but Snappy are Arrow's own, from PyArrow's
// library. None accepts a page that Arrow would refuse.
#pragma once
#include <arrow/util/compression.h>
#include <arrow/util/crc32.h>

#include "cpu/parquet/snappy.h"

namespace gpmr {

class Codec {
  i64 type;
  std::unique_ptr<arrow::util::Codec> codec;

 public:
  explicit Codec(i64 type) : type(type) {
    auto made = arrow::util::Codec::Create(arrow::Compression::type(type));
    if (made.ok()) codec = made.MoveValueUnsafe();
  }

  // Decompresses a page. Returns false unless that gives exactly `size` bytes.
  bool unpack(const u8* in, i64 stored, u8* out, i64 size, bool is_compressed) {
    if (type == arrow::Compression::UNCOMPRESSED || !is_compressed)
      return stored == size && __builtin_memcpy(out, in, size);
    if (type == arrow::Compression::SNAPPY) return unpack_snappy(in, stored, out, size);
    return codec && codec->Decompress(stored, in, size, out).ValueOr(-1) == size;
  }
};

inline u32 checksum(const u8* data, i64 size) { return arrow::internal::crc32(0, data, size); }

}  // namespace gpmr
