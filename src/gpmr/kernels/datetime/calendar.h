// Dates as days since 1970, and datetimes and timedeltas as microseconds. As in runtime/numbers.h,
// a function that returns bool returns false where CPython would raise or need more than 64 bits.
#pragma once
#include "runtime/numbers.h"

namespace gpmr {

constexpr i64 FIRST_DAY = -DAYS_BEFORE_1970, LAST_DAY = 2932896;

FN bool is_date(i64 days) { return days >= FIRST_DAY && days <= LAST_DAY; }
FN bool is_datetime(i64 time) { return time >= FIRST_DAY * DAY && time < (LAST_DAY + 1) * DAY; }
FN i64 day_of(i64 time) { return whole_units(time, DAY); }
FN i64 clock_of(i64 time) { return time - (u64)day_of(time) * DAY; }
FN int weekday_of(i64 days) { return (u32)(days - FIRST_DAY) % 7; }
FN bool is_leap(u32 year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }

struct Civil {
  int year, month, day;
};

// Both directions count years from March, so that a leap day is the last of its year.
constexpr int DAYS_SINCE_MARCH_OF_YEAR_0 = 719468;

FN i64 days_of(Civil date) {
  u32 year = date.year - (date.month < 3), month = (date.month + 9) % 12;
  u32 days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5;
  return (i64)days + date.day - 1 - DAYS_SINCE_MARCH_OF_YEAR_0;
}

FN Civil civil_of(i64 days) {
  u32 quarters = 4 * (u32)(days + DAYS_SINCE_MARCH_OF_YEAR_0) + 3;
  u32 in_century = quarters % 146097 | 3, in_year = in_century % 1461 / 4;
  int year = 100 * (quarters / 146097) + in_century / 1461, month = (5 * in_year + 2) / 153;
  int day = in_year - (153 * month + 2) / 5 + 1;
  return {year + (month >= 10), month + (month >= 10 ? -9 : 3), day};
}

FN bool make_date(i64 year, i64 month, i64 day, i64& out) {
  if (year < 1 || year > 9999 || month < 1 || month > 12 || day < 1) return false;
  out = days_of({(int)year, (int)month, (int)day});
  return day <= (month == 2 ? 28 + is_leap(year) : 30 + ((month + month / 8) & 1));
}

FN bool make_time(i64 hour, i64 minute, i64 second, i64 microsecond, i64& out) {
  if ((u64)hour > 23 || (u64)minute > 59 || (u64)second > 59) return false;
  out = hour * HOUR + minute * MINUTE + second * SECOND + (u64)microsecond;
  return (u64)microsecond < SECOND;
}

// Returns the day of the year, counted from 0.
FN int day_in_year(i64 days) { return days - days_of({civil_of(days).year, 1, 1}); }

// An ISO week belongs to the year of its Thursday.
FN i64 thursday_of(i64 days) { return days - weekday_of(days) + 3; }
FN int iso_year_of(i64 days) { return civil_of(thursday_of(days)).year; }
FN int iso_week_of(i64 days) { return day_in_year(thursday_of(days)) / 7 + 1; }

FN bool make_iso_date(i64 year, i64 week, i64 weekday, i64& out) {
  if (!make_date(year, 1, 4, out) || week < 1 || week > 53 || weekday < 1 || weekday > 7)
    return false;
  out += 7 * (week - 1) + weekday - 1 - weekday_of(out);
  return is_date(out) && iso_year_of(out) == year;
}

// Adds up the arguments of timedelta(). As in CPython, what is less than a microsecond is gathered
// apart and rounded once.
struct Duration {
  i64 whole;
  double rest;

  FN bool take(i64 amount, i64 unit) {
    return multiply(amount, unit, amount) && add(whole, amount, whole);
  }

  FN bool take(double amount, i64 unit) {
    i64 units;
    if (!truncate(amount, units) || !take(units, unit)) return false;
    double part = (amount - trunc(amount)) * unit;
    rest += part - trunc(part);
    return take((i64)part, 1);
  }

  FN bool finish(i64& out) const {
    double nearest = rint(rest);
    if (fabs(nearest - rest) == 0.5 && (whole & 1)) nearest = 2 * rest - nearest;
    return add(whole, (i64)nearest, out);
  }
};

FN bool from_timestamp(i64 seconds, i64& out) {
  return multiply(seconds, SECOND, out) && is_datetime(out);
}

FN bool from_timestamp(double seconds, i64& out) {
  if (!(fabs(seconds) < 1e12)) return false;
  out = (i64)seconds * SECOND + (i64)rint((seconds - trunc(seconds)) * 1e6);
  return is_datetime(out);
}

// Returns a * b * 2^exponent / divisor, rounded half to even by long division, or -1 past 62 bits.
COLD i64 nearest_ratio(u64 a, u64 b, int exponent, u64 divisor) {
  u64 high = high_product(a, b), low = a * b, halves = 0, rest = 0;
  for (int left = 129 + exponent; left > 0; --left) {
    if (halves >> 62) return -1;
    rest = 2 * rest + (high >> 63);
    high = 2 * high + (low >> 63), low *= 2;
    halves = 2 * halves + (rest >= divisor);
    if (rest >= divisor) rest -= divisor;
  }
  return halves / 2 + ((halves & 1) && (rest | high | low | (halves & 2)));
}

template <bool Divides>
FN bool scale_span(i64 span, double by, i64& out) {
  if (!is_finite(by) || (Divides && by == 0)) return false;
  u64 digits = ldexp(fabs(mantissa_of(by)), 53);
  int exponent = exponent_of(by) - 53;
  i64 size = Divides ? nearest_ratio(magnitude(span), 1, -exponent, digits)
                     : nearest_ratio(magnitude(span), digits, exponent, 1);
  out = (span < 0) != (by < 0) ? -size : size;
  return size >= 0;
}

FN bool divide_span(i64 span, i64 by, i64& out) {
  if (!floor_divide(span, by, out)) return false;
  u64 rest = magnitude(span - (u64)out * by);
  out += 2 * rest + (out & 1) > magnitude(by);
  return true;
}

}  // namespace gpmr
