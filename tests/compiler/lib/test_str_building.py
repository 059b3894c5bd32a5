"""Compiled code that makes strings, against CPython."""

import itertools
import math
import string
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.compiler.lib.test_str import needles, texts
from tests.helpers.exact import agree, stays_compiled

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")

TABLE = str.maketrans({"a": "xy", "é": None, "д": "d", "😀": 0x4E2D, "b": "é", ",": ""})
BYTE_TABLE = bytes.maketrans(b"ab", b"\xffa")

lines = st.text("ab+-' \"\\\n\r\v\x1c\x85\u2028ǅΣŉ\x7f\xad\U000e0001", max_size=12)
small = st.integers(-3, 12)
wholes = st.integers(-(2**63), 2**63 - 1) | st.integers(-2000, 2000)
reals = st.floats() | st.builds(lambda n, p: n / 10**p, st.integers(-(10**6), 10**6), small)


def edited(call):
    s, t, u, n = call
    replaced = s.replace(t, u), s.replace(t, u, n), s.removeprefix(t), s.removesuffix(t)
    padded = s.zfill(n), s.center(n), s.center(n, "é"), s.ljust(n, "."), s.rjust(n)
    changed = s + t, s * n, n * t, s.title(), s.capitalize(), s.swapcase(), repr(s), ascii(s)
    return (
        "|".join(replaced + padded + changed),
        (t.join(s.splitlines(n > 4)), s.count(t), s.count(t, n, -1), (s + t).rindex(t)),
        (s.isalnum(), s.isspace(), s.isupper(), s.islower(), s.istitle(), s.isascii()),
    )


@given(st.lists(st.tuples(texts | lines, needles, needles, small), min_size=10, max_size=20))
def test_editing_methods_agree_with_cpython(compiled, calls):
    stays_compiled(compiled, edited, calls)


def classified(s):
    flags = 0
    for holds in (s.isupper(), s.islower(), s.istitle(), s.isdecimal(), s.isnumeric()):
        flags = 2 * flags + holds
    changed = (s + "a" + s).title() + s.swapcase() + s.casefold() + repr(s) + chr(ord(s))
    return changed, flags + 32 * s.isalnum() + 64 * s.isprintable() + 128 * s.isspace()


def test_every_character(compiled):
    points = map(chr, range(sys.maxunicode + 1))
    rare = ("Cn", "Co", "Lo")
    kept = [
        c
        for c in points
        if unicodedata.category(c) != "Cs"
        if unicodedata.category(c) not in rare or c.isnumeric() or c.islower() or ord(c) % 97 == 0
    ]
    result = gpmr.from_items(kept).map(classified).run(compiled, strict=True)
    assert list(result.items()) == list(map(classified, kept))
    assert result.report.interpreted == 0


def recoded(call):
    s, data = call
    return (
        s.translate(TABLE),
        s.translate(str.maketrans("aд", "Aé", string.punctuation + "\u2019")),
        (data.translate(BYTE_TABLE), data.translate(None, b"a\x80"), data.count(128)),
        (s.encode("ascii", "ignore"), s.encode("cp1252", errors="replace"), bytes(s, "UTF8")),
        (data.decode("latin-1"), data.decode(errors="replace"), str(data, "utf-8", "ignore")),
        (data.decode("windows-1252", "replace"), len(data.decode("ascii", "ignore"))),
        (data.title(), data.isalnum(), repr(data), data.replace(b"", b"-", 3).center(9, b"\xe9")),
        b"|".join(s.encode().splitlines()),
    )


fragments = st.sampled_from(b"ab\x80\x81\x90\xa0\xbf\xc1\xc2\xe0\xe1\xed\xf0\xf1\xf4\xf5")


@given(st.lists(st.tuples(texts | lines, st.lists(fragments).map(bytes)), min_size=10, max_size=20))
def test_translating_and_encodings(compiled, calls):
    stays_compiled(compiled, recoded, calls)


def shown(call):
    n, x, s, width = call
    return (
        f"{n if n % 2 else None}{n > 0}{s!r:>9}|{x=}|{hex(n)}|{([n], (s,))}",
        f"{n:+08,d} {n:.1e} {s:é^{width}.3} {x:.{width}f}",
        "%s|%-7.2f|%+x|%05d%%|%4.2s" % (x, x, n, n > 0, s),  # noqa: UP031
        b"%d:%s" % (n, s.encode()),
        "{} {!a:{}} {k[1]} {{}}".format(n, s, width + 1, k=(x, n)),
    )


@given(st.lists(st.tuples(wholes, reals, texts, st.integers(0, 20)), min_size=10, max_size=30))
def test_format_templates_agree_with_cpython(compiled, calls):
    stays_compiled(compiled, shown, calls)


def formatted(call):
    return format(call[0], call[1])


def optional(*choices):
    return st.sampled_from(["", *choices])


specs = st.tuples(
    optional("", "<", "^", "0=", "é>", "*=", "0<", "<<"),
    optional("", *"+- "),
    optional("", "", "z", "#", "z#"),
    optional("0"),
    optional("1", "8", "9", "30"),
    optional("", *",_"),
    optional("", ".0", ".1", ".3", ".17", ".25"),
    optional(*"sdbxXoeEfFgG%"),
).map("".join)
EDGES = [0, -1, True, "", "aé", -(2**63), 0.0, -0.0, 0.5, 2.5, -0.04, 9.9996, 1e16, 1e-5, math.inf]


@given(st.lists(wholes | reals | texts, max_size=10), st.lists(specs, min_size=10, max_size=20))
def test_format_specs(compiled, values, batch):
    stays_compiled(compiled, formatted, list(itertools.product([*EDGES, *values], ["", *batch])))


def test_floats_are_rounded_correctly(compiled):
    powers = [2.0**n for n in range(-1074, 1024)] + [float(f"1e{n}") for n in range(-323, 309)]
    near = [math.nextafter(x, toward) for x in powers for toward in (0, math.inf)]
    ties = [n / 8 for n in range(100)] + [n / 1000 for n in range(1000)] + [1125.0, 9.5e22]
    calls = [(x, "") for x in EDGES + powers + near]
    calls += itertools.product(ties + powers[::40], [".0f", ".2f", ".2e", ".1100f"])
    stays_compiled(compiled, formatted, calls)


def test_odd_specs_are_left_to_cpython(compiled):
    calls = [(1234, spec) for spec in ("n", "c", "٣", "100000", ".", ",,", "d\0", "\0")]
    assert agree(compiled, formatted, calls + [(x, "") for x in EDGES]).interpreted == len(calls)


def grown(n):
    text = other = early = ""
    for i in range(n):
        text += str(i) + "," + str(-i)
        other = f"{other}é"
        if i % 2:
            text += ";"
        if i == 30:
            early = text
    return len(text), text[-30:], early + "!", len(other)


def test_a_string_grows_in_place(compiled):
    """Copying it each time would need far more room than a record is given."""
    assert agree(compiled, grown, [0, 5, 31, 40, 100_000]).interpreted == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s: (s.upper() % 1, 1), "a template that is computed"),
        (lambda s: ("{} {}".format(s), 1), "more fields"),  # noqa: F524
        (lambda s: (f"{s:d}", 1), "the format 'd'"),
        (lambda s: (s.encode("utf-16"), 1), "the encoding utf-16"),
    ],
)
def test_refusals_say_why(function, message):
    with pytest.raises(gpmr.CompileError, match=message):
        gpmr.from_items(["a"]).map(function).run(strict=True)
