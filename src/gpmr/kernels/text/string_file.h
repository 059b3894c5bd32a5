// The lines of an io.StringIO, with their ends.
#pragma once
#include "text/scanning.h"

namespace gpmr {

template <bool EndsAtReturns>
struct NewlineSplitter {
  Text rest;

  FN bool next(Text& out) {
    int end = find_any(rest, 0, '\n', EndsAtReturns ? '\r' : '\n');
    end += end + 1 < rest.size && rest.data[end] == '\r' && rest.data[end + 1] == '\n';
    out = rest.part(0, end + (end < rest.size));
    rest = rest.from(out.size);
    return out.size > 0;
  }
};

}  // namespace gpmr
