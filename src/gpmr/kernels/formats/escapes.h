// The escape character within the quoted cells of delimited text.
#pragma once
#include "runtime/base.h"

namespace gpmr {

// Returns whether an odd number of escapes stand before a quote within a cell. An escape of zero
// means that there is none. The cell's opening quote ends the search.
FN bool is_escaped(const u8* quote, u8 escape) {
  bool odd = false;
  while (escape && *--quote == escape) odd = !odd;
  return odd;
}

}  // namespace gpmr
