// unicodedata.category, from a table that builds/tables.py takes from the running Python.
#pragma once
#include "category_data.h"
#include "runtime/bytes.h"

namespace gpmr {

FN Text category_of(u32 point) {
  int name = CATEGORY_ENTRIES[((const u16*)CATEGORY_PAGES)[point >> 7] << 7 | (point & 127)];
  return {CATEGORY_NAMES + 2 * name, 2, true};
}

}  // namespace gpmr
