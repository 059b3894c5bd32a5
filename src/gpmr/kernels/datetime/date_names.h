// The English names of months, weekdays and the like.
#pragma once
#include "runtime/bytes.h"

namespace gpmr {

enum FirstName { MONTHS = 0, WEEKDAYS = 12, HALVES_OF_DAY = 19, ZONES = 21 };

alignas(8) DATA u8 DATE_NAMES[][16] = {
    "January",   "February", "March",    "April",    "May",    "June",    "July",      "August",
    "September", "October",  "November", "December", "Monday", "Tuesday", "Wednesday", "Thursday",
    "Friday",    "Saturday", "Sunday",   "Am",       "Pm",     "Utc",     "Gmt",       ""};

FN Text date_name(int index, bool is_short) {
  const u8* name = DATE_NAMES[index];
  u64 ends = mask_equal(load8(name), 0);
  return {name, is_short ? 3 : ends ? first_in(ends) : 8 + (name[8] != 0), true};
}

}  // namespace gpmr
