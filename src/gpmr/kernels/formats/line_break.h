// The byte that stands for a newline within a quoted cell; see BREAK in model/delimited.py.
#pragma once
#include "runtime/base.h"

namespace gpmr {

constexpr u8 LINE_BREAK = 0xFF;

}  // namespace gpmr
