"""The `re` module's functions, patterns and matches, against CPython's."""

import re
from re import IGNORECASE, sub

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.helpers.plain import check, check_function, lines_of

LOG = re.compile(
    r'(?P<host>\S+) \S+ \S+ \[([^\]]+)\] "(?P<verb>[A-Z]+) (?P<url>\S+)(?: (HTTP/[\d.]+))?" '
    r'(\d{3}) (\d+|-)(?: "((?:[^"\\]|\\.)*)" "((?:[^"\\]|\\.)*)")?$'
)
PAIR = re.compile(r"(?P<name>\w+)=(?P<number>\d+)?")
find_gaps = re.compile(r"\s*").finditer

# The Kelvin sign, the long s and the dotless i have ASCII letters as their other case.
LETTERS = "aabbkK\u212asſıİ_1٣ \néÉж€𐐀𐐨"
TEXTS = st.lists(
    st.lists(st.sampled_from([*LETTERS, "=", "=12", ",", "ab", "é" * 9, "a" * 17])).map("".join),
    min_size=20,
)


def test_words_and_requests(compiled, real_data):
    def found(line):
        if m := LOG.match(line):
            yield m["url"], int(m.group(6))
        else:
            for word in re.findall(r"\w+", line):
                yield word, 1

    for path in (real_data / "text/30774-0.txt", real_data / "logs/access.log"):
        lines = lines_of(path.read_bytes().decode("utf-8-sig"))
        assert check(compiled, lines, found, dataset=gpmr.read_text(path)).interpreted == 0


def of_a_match(text):
    if not (m := PAIR.search(text, 1, len(text) + 1 - len(text) % 3)):
        return "none", 0
    named = m.groupdict("-")
    try:
        chosen = m[len(text) % 4] or ""
    except IndexError:
        chosen = "no such group"
    parts = [m.group(), *m.group("name", 1), m.groups("")[1], named["number"], m.lastgroup or ""]
    return "|".join([*parts, chosen, *named.values()]), m.start() + 99 * m.span("number")[1]


def of_all_matches(text):
    gaps = find_gaps(text)
    first = next(gaps).end()
    parts = [str(part) for part in re.split(r"(,)|=|\b", text, maxsplit=len(text) % 5 - 1)]
    parts += [name + "~" + number for name, number in PAIR.findall(text)]
    return "|".join(parts), first + sum(m.start() * m.end() for m in gaps)


def replaced(text):
    text, count = PAIR.subn(r"\g<number>\n\1", text, count=len(text) % 3)
    text = sub(r"^[ks]|i$", lambda m: m[0] + "!", text, flags=IGNORECASE | re.M)
    data = re.sub(rb"\xc3[\x80-\xbf]|\W", b"?" * (count + 1), text.encode())
    return data.decode(), count


def every_call(text):
    return of_a_match(text), of_all_matches(text), replaced(text)


@given(TEXTS)
def test_functions_and_methods(compiled, texts):
    check_function(compiled, every_call, ["", "xa=1,b=,é=٣", *(text for text in texts if text)])


TRICKY = (
    re.compile(r"(?i)(\w)\1|(?<=é)\B"),
    re.compile(r"(?:(a)|b|)*?(?!b)(k|$)"),
    re.compile(r"((?:a|ab)+){2}b"),
    re.compile(r"(\w++|\s*+)(?:ab)*+=(?>1|12)"),
    re.compile(r"(?i)\b(ab|abb|ask|bk|é|ééé|ka|si|sk|жa)"),
)


def marked(text):
    for number, pattern in enumerate(TRICKY):
        yield (text, number, pattern.sub(r"<\g<0>|\1>", text)), 1


@given(TEXTS)
def test_backtracking_finds_cpythons_groups(compiled, texts):
    assert check(compiled, [text[:40] for text in texts], marked).interpreted == 0


def test_only_a_runaway_is_handed_back(compiled):
    def lengths(line):
        if line.startswith("!"):
            return "runaway", len(re.findall(r"(a+)+b", line))
        address, path = re.search(r"\w+@\w+", line), re.fullmatch(r"(?:a|ab)*c|.*?(z)", line)
        return "fine", len(re.split(r"\s*,\s*", line)) + bool(address) + 2 * bool(path)

    fine = ["ab" * 5000 + "c", "a" * 5000 + " @", " " * 5000 + "z,z", "a, " * 30_000 + "a@b"]
    assert check(compiled, [*fine, "!aaab"], lengths).interpreted == 0
    one_start, many_starts = "!" + "a" * 22 + " b", "!" + ("a" * 16 + " ab ") * 40
    assert check(compiled, [one_start, many_starts], lengths).interpreted == 2


def test_a_new_pattern_is_a_new_program(compiled):
    def finder(pattern):
        return lambda line: (bool(re.match(pattern, line)), 1)

    for pattern in ("a", "("):
        report = check(compiled, ["a", "b"], finder(pattern), skip=True)
        assert report.skipped == 2 * (pattern == "(")


@pytest.mark.parametrize(
    ("mapper", "reason"),
    [
        (lambda line: (bool(re.match(line, "a")), 1), "a pattern that is computed"),
        (lambda line: (bool(re.match(rb"a", line)), 1), "a bytes pattern on str"),
        (lambda line: (bool(re.match(rb"(?L)\w", line.encode())), 1), "re.LOCALE"),
        (lambda line: (bool(re.match(r"(?!(a)b)", line)), 1), "write (?:...) there"),
        (lambda line: (bool(re.match(r"(?!(?!(a)))", line)), 1), "write (?:...) there"),
        (lambda line: (bool(re.match(r"(?:(a)|b)*+", line)), 1), "possessive repeat"),
        (lambda line: (bool(re.search(r"(?a:\W)", line)), 1), "to the whole pattern"),
        (lambda line: (re.match(r"(?:(a)|(b))*", line).lastindex, 1), "the last group"),
    ],
)
def test_explains_what_does_not_compile(mapper, reason):
    assert reason in gpmr.from_items(["a"]).map(mapper).reduce(gpmr.Sum()).explain()
