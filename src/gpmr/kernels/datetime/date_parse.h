// fromisoformat and strptime.
#pragma once
#include "datetime/calendar.h"
#include "datetime/date_names.h"
#include "str/text.h"

namespace gpmr {

// INVALID says that CPython is certain to raise ValueError, and UNSURE leaves the text to it.
enum Verdict { VALID, INVALID, UNSURE };

struct Moment {
  i64 local, offset;
  bool is_aware;
  Verdict verdict;
  // For time.strptime(), which repeats a weekday unchecked, and takes more times than datetime.
  int weekday;  // from 1, or 0 if none was read
  bool names_zone, may_be_no_datetime;
};

// A cursor over a date's text, with the fields found so far.
struct DateReader {
  Text rest;
  int year = 1900, month = 1, day = 1, hour = 0, minute = 0, second = 0, microsecond = 0;
  int offset_minutes = 0;
  bool is_aware = false;

  FN u8 peek(int at = 0) const { return at < rest.size ? rest.data[at] : 0; }
  FN bool sees_digit(int at = 0) const { return (u8)(peek(at) - '0') < 10; }

  FN bool skip(int bytes) {
    rest = rest.from(bytes);
    return true;
  }

  FN bool take(u8 byte) { return peek() == byte && skip(1); }

  FN bool digits(int count, int& out) {
    int value = 0;
    for (int i = 0; i < count; ++i) {
      if (!sees_digit(i)) return false;
      value = 10 * value + peek(i) - '0';
    }
    out = value;
    return skip(count);
  }

  // Reads up to six digits of a fraction of a second.
  FN bool fraction() {
    if (!sees_digit()) return false;
    microsecond = 0;
    for (int i = 0; i < 6; ++i) {
      int digit = 0;
      digits(1, digit);
      microsecond = 10 * microsecond + digit;
    }
    return true;
  }

  FN bool zone(bool needs_minutes) {
    is_aware = true;
    if (take('Z')) return true;
    int sign = take('+') ? 1 : take('-') ? -1 : 0, hours, minutes = 0;
    if (!sign || !digits(2, hours)) return false;
    if ((take(':') || needs_minutes || sees_digit()) && !digits(2, minutes)) return false;
    offset_minutes = sign * (60 * hours + minutes);
    return minutes < 60;
  }

  FN Moment finish() const {
    i64 days = 0, clock = 0;
    bool valid = make_date(year, month, day, days) && magnitude(offset_minutes) < 24 * 60 &&
                 make_time(hour, minute, second, microsecond, clock);
    return {days * DAY + clock, offset_minutes * MINUTE, is_aware, valid ? VALID : INVALID};
  }
};

FN Moment unread(bool is_certain) { return {0, 0, false, is_certain ? INVALID : UNSURE}; }

FN bool has_any(Text text, u8 a, u8 b, u8 c) {
  for (int i = 0; i < text.size; ++i)
    if (text.data[i] == a || text.data[i] == b || text.data[i] == c) return true;
  return false;
}

// fromisoformat(). ISO weeks, seconds in an offset, and the mistakes that some versions of CPython
// accept are left to it. `MaySpace` says that this version accepts a space before the offset.
template <bool HasTime, bool MaySpace>
COLD Moment parse_iso(Text text) {
  DateReader r{text};
  if (!r.digits(4, r.year)) return unread(true);
  bool dashes = r.take('-');
  if (!r.digits(2, r.month) || (dashes && !r.take('-')) || !r.digits(2, r.day))
    return unread(r.peek() != 'W');
  if (r.rest.size == 0) return r.finish();
  if (!HasTime) return unread(text.size != 10);
  r.skip(width_at(r.rest, 0));
  if (!r.digits(2, r.hour)) return unread(true);
  bool colons = r.peek() == ':';
  auto field = [&](int& out) {
    return (!colons || r.peek() == ':') && r.sees_digit(colons) && r.sees_digit(colons + 1) &&
           r.skip(colons) && r.digits(2, out);
  };
  if (field(r.minute) && field(r.second)) {
    if ((r.peek() == '.' || r.peek() == ',') && r.sees_digit(1)) {
      r.skip(1), r.fraction();
      while (r.sees_digit()) r.skip(1);
    } else if (MaySpace && r.rest.size > 1 && (r.peek(1) == '+' || r.peek(1) == '-')) {
      r.take(' ');
    }
  }
  if (Text tail = r.rest; tail.size > 0 && (!r.zone(false) || r.rest.size > 0))
    return unread(tail.data[0] == ' ' && !has_any(tail, 'Z', '+', '-'));
  return r.hour == 24 ? unread(false) : r.finish();
}

// time.fromisoformat(), of a time with colons and without a zone.
COLD Moment parse_iso_time(Text text) {
  DateReader r{text, 1970};
  if (!r.digits(2, r.hour)) return unread(r.peek() != 'T');
  bool is_read = r.take(':') && r.digits(2, r.minute);
  if (is_read && r.take(':')) is_read = r.digits(2, r.second) && (!r.take('.') || r.fraction());
  return is_read && r.rest.size == 0 && r.hour != 24 ? r.finish() : unread(false);
}

// strptime(). CPython turns the format into a regular expression. This follows that expression's
// first choice at each step, and is unsure after a mismatch if another choice might have matched.
struct FormatReader {
  DateReader r;
  int day_in_year = 0, half_of_day = 0, weekday = 0, zone_name = 0;
  bool of_twelve = false, has_slack = false, is_unsure = false;

  // Reads the longest number that lies within the limits.
  FN bool number(int most_digits, int least, int greatest, int& out) {
    is_unsure |= has_slack;
    int value = 0, taken = 0;
    for (int i = 0; i < most_digits && r.sees_digit(i); ++i) {
      value = 10 * value + r.peek(i) - '0';
      if (value >= least && value <= greatest) out = value, taken = i + 1;
    }
    has_slack = taken > 1;
    return taken > 0 && r.skip(taken);
  }

  FN bool exactly(int count, int& out) {
    is_unsure |= has_slack;
    has_slack = false;
    return r.digits(count, out);
  }

  // Reads one of some names, in any case. `out` is its position among them, from 1.
  FN bool name(int first, int count, bool is_short, int& out) {
    has_slack = false;
    u64 start = word_at(r.rest, 0) | 0x20 * EACH_BYTE;
    for (out = 1; out <= count; ++out) {
      Text wanted = date_name(first + out - 1, is_short);
      if ((start ^ (load8(wanted.data) | 0x20)) & low_bytes(wanted.size)) continue;
      if (wanted.size < 9 || (r.peek(8) | 0x20) == wanted.data[8]) return r.skip(wanted.size);
    }
    return false;
  }

  FN bool literal(u8 byte) {
    is_unsure |= has_slack && (u8)(byte - '0') < 10;
    has_slack = false;
    u8 either_case = (u8)((byte | 32) - 'a') < 26 ? 32 : 0;
    return r.rest.size > 0 && (r.peek() | either_case) == (byte | either_case) && r.skip(1);
  }

  FN bool spaces() {
    int before = r.rest.size;
    has_slack = false;
    r.rest = strip<true, true, false>(r.rest);
    return r.rest.size < before;
  }

  FN bool directive(u8 code) {
    switch (code) {
      case 'Y':
        return exactly(4, r.year);
      case 'y':
        return exactly(2, r.year) && (r.year += r.year < 69 ? 2000 : 1900);
      case 'm':
        return number(2, 1, 12, r.month);
      case 'b':
      case 'B':
        return name(MONTHS, 12, code == 'b', r.month);
      case 'd':
        return number(r.take(' ') ? 1 : 2, 1, 31, r.day);
      case 'j':
        return number(3, 1, 366, day_in_year);
      case 'a':
      case 'A':
        return name(WEEKDAYS, 7, code == 'a', weekday);
      case 'H':
      case 'I':
        of_twelve = code == 'I';
        is_unsure |= r.peek() == ' ';  // which newer versions take for a zero
        return number(2, of_twelve, of_twelve ? 12 : 23, r.hour);
      case 'p':
        return name(HALVES_OF_DAY, 2, false, half_of_day);
      case 'M':
        return number(2, 0, 59, r.minute);
      case 'S':
        return number(2, 0, 61, r.second);
      case 'f':
        is_unsure |= has_slack;
        has_slack = true;
        return r.fraction();
      case 'z':
        has_slack = false;
        if (!r.zone(true)) return false;
        return !(r.sees_digit(r.peek() == ':') && (is_unsure = true));  // it may have seconds
      case 'Z':
        return name(ZONES, 2, false, zone_name) || !(is_unsure = true);  // it may be the local one
      default:
        return literal(code);
    }
  }

  FN Moment finish(bool matched, Text text, Text format) {
    if (!matched || r.rest.size > 0)  // Unicode has more digits, and more cases
      return unread((matched || !is_unsure) && is_ascii(text) && is_ascii(format));
    if (of_twelve) r.hour = r.hour % 12 + (half_of_day == 2 ? 12 : 0);
    if (day_in_year && (r.month > 1 || r.day > 1)) return unread(false);
    Moment found = r.finish();
    if (day_in_year) found.local += (day_in_year - 1) * DAY;
    if (!is_datetime(found.local)) found = unread(true);
    found.weekday = weekday, found.names_zone = zone_name;
    found.may_be_no_datetime = r.second > 59 || day_in_year == 366 ||
                               magnitude(r.offset_minutes) >= 24 * 60 ||
                               (r.year == 1900 && r.month == 2 && r.day == 29);
    return found;
  }
};

// Returns whether a format has only the directives in `allowed`, each once, and not both kinds of
// zone.
FN bool is_readable_format(Text format, Text allowed) {
  u64 seen = 0;
  for (int i = 0; i < format.size; ++i) {
    if (format.data[i] != '%') continue;
    if (++i == format.size || search_back(allowed, format.data[i]) < 0) return false;
    u64 bit =
        format.data[i] == '%' ? 0 : 1ULL << ((format.data[i] == 'Z' ? 'z' : format.data[i]) - 'A');
    if (seen & bit) return false;
    seen |= bit;
  }
  return true;
}

// strptime() with a format that is not known while compiling. For a known one, the compiler writes
// out the steps.
COLD Moment parse_by_format(Text text, Text format, Text allowed) {
  if (!is_readable_format(format, allowed)) return unread(false);
  FormatReader reader{{text}};
  bool matched = true;
  for (Text rest = format; matched && rest.size > 0;) {
    if (space_at<true>(rest.data)) {
      matched = reader.spaces();
      rest = strip<true, true, false>(rest);
    } else {
      bool is_directive = rest.data[0] == '%';
      matched = is_directive ? reader.directive(rest.data[1]) : reader.literal(rest.data[0]);
      rest = rest.from(1 + is_directive);
    }
  }
  return reader.finish(matched, text, format);
}

}  // namespace gpmr
