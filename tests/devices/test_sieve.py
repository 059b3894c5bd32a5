"""A core passes over the lines that cannot matter, and gives what running each line would."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from gpmr import apps
from gpmr.compiler.program import compile_emitting
from gpmr.devices.cpu import CpuSpace
from gpmr.model.plan import Udf
from gpmr.model.sources import Lines
from tests.helpers import plain

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")

WORD, WORDS = "needle", ["needle", "иголка", "k"]
PIECES = [
    *("needle", "NEEDLE", "needl", "nexdle", "иголка", "ИГОЛКА", "kiss", "\u212ai\u017fs", "İ"),
    *("ab", "12", " ", "-", "€", "😀", "x" * 61, "hay " * 40),
]
LINES = st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=40)


def literal(line):
    if "needle" in line:
        yield line, 1


def captured(line):
    if WORD not in line.strip():
        return
    for word in line.split():
        yield word, 1


def any_of(line):
    return (len(line), 1) if any(word in line for word in WORDS) else None


def lowered(line):
    if "kis" in line.lower() or "SS" in line.upper():
        yield line, 1


def methods(line):
    size = len(line)
    if line.startswith("ab") or line.find("12") > 0 or line.count("€") or line == "-":
        yield size, 1


def in_bytes(line):
    if b"\xd0\xb8\xd0" in line.encode():
        yield line, 1


def matches(line):
    for match in re.finditer(r"ne+dle|иго(лка)?", line):
        yield match[0], 1


def guarded(line):
    line = line.strip()
    if not line or line.startswith("-"):
        return
    if len(line) > 8 and "needle" in line:
        yield line, 1


def long_or_found(line):
    if "needle" in line or len(line) > 60:
        yield line, 1


def inverted(line):
    if "needle" not in line:
        yield line, 1


def counts_the_rest(line):
    if "needle" in line:
        yield line, 1
    else:
        gpmr.counter("others")


def raises_for_the_rest(line):
    yield line[line.index("needle") :], 1


def fails_before(line):
    if line[0] == "n" and "needle" in line:
        yield line, 1


def joins_first(line):
    if "abab" in line.replace(" ", ""):
        yield line, 1


def changes_in_a_loop(line):
    text = "hay"
    for _ in range(2):
        if "hay" not in text:
            yield line, 1
        text = line


SIEVED = [literal, captured, any_of, lowered, methods, in_bytes, matches, guarded]
OTHERS = [long_or_found, inverted, counts_the_rest, raises_for_the_rest, fails_before, joins_first]


@pytest.fixture(scope="module")
def cpu():
    with gpmr.Engine("cpu") as engine:
        yield engine


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sieve") / "lines.txt"

    def read_lines(lines, ending=b"\n", **options):
        data = (line if isinstance(line, bytes) else line.encode() for line in lines)
        path.write_bytes(b"".join(line + ending for line in data))
        return gpmr.read_text(path, encoding="utf-8", **options)

    return read_lines


def has_sieve(mapper):
    return compile_emitting(Udf(mapper), Lines()).has_sieve


def test_which_mappers_are_proved():
    assert [mapper for mapper in SIEVED if not has_sieve(mapper)] == []
    assert list(filter(has_sieve, [fails_before, joins_first, lambda line: (line, 1)])) == []


@pytest.mark.parametrize("mapper", [*SIEVED, *OTHERS, changes_in_a_loop])
@given(lines=LINES, ending=st.sampled_from([b"\n", b"\r\n"]))
def test_a_fold_gives_the_plain_loops_answer(cpu, read, mapper, lines, ending):
    report = plain.check(cpu, lines, mapper, dataset=read(lines, ending), skip=True)
    if mapper is counts_the_rest:
        assert report.counters.get("others", 0) == sum("needle" not in line for line in lines)


@pytest.mark.parametrize(
    ("pattern", "ignore_case"),
    [
        ("needle", False),
        ("kiss", True),
        ("иголка", True),
        (r"\d\d-|€|(?:ab){2}", False),
        (r"^\w*(?<=ab)x{40}$", False),
        (r"(?!needle)need", False),
    ],
)
@given(lines=LINES, invert=st.booleans())
def test_grep_selects_the_same_lines(cpu, read, pattern, ignore_case, lines, invert):
    search = re.compile(pattern, re.IGNORECASE * ignore_case).search
    job = apps.grep(read(lines), pattern, ignore_case=ignore_case, invert=invert)
    result = job.run(cpu, strict=True)
    assert list(result) == [(None, line) for line in lines if bool(search(line)) != invert]
    assert result.report.records == len(lines)


@given(lines=LINES, word=st.sampled_from(["", "e", "\n", "e\nn", "и", "😀", "x" * 70, *PIECES]))
def test_a_captured_string_may_be_anything(cpu, read, lines, word):
    job = read(lines).filter(lambda line: word in line).transform(len)
    assert job.collect(cpu) == [len(line) for line in lines if word in line]


@pytest.mark.parametrize("fold", [None, gpmr.Count()])
def test_only_the_lines_that_may_match_are_run(cpu, read, fold, monkeypatch):
    """On the other lines the pattern would backtrack so much that they are handed back."""
    monkeypatch.setattr(CpuSpace, "runs_in_order", True)  # which --like-a-gpu turns off
    lines = ["a" * 22, "aa-needle", "a" * 23]
    job = read(lines).filter(lambda line: len(line) > 2 and re.match(r"(a+)+-needle", line))
    result = (job.key_by(len).reduce(fold) if fold else job.key_by(len)).run(cpu, strict=True)
    assert (result.report.pairs, result.report.interpreted) == (1, 0)


@pytest.mark.parametrize("share", [1, 2, 5, 1000])
def test_lines_are_counted_and_numbered_at_any_density(compiled_device, read, share):
    """One chunk has them all, so that the buffer for pairs and the table fill up and pause."""
    lines = [f"{'hay' if n % share else 'needle'} {n}" for n in range(180_000)]
    expected = [(n + 1, line) for n, line in enumerate(lines) if n % share == 0]
    with gpmr.Engine(compiled_device, chunk_size="8MB") as engine:
        plain.check(engine, lines, literal, dataset=read(lines))
        job = apps.grep(read([*lines, b"\xff"], located=True), "needle", numbered=True)
        found = job.run(engine, on_error="skip")
    assert [value for _, value in found] == expected
    assert (found.report.records, found.report.skipped) == (len(lines) + 1, 1)


BAD = [
    *(b"\x80", b"\xc0\x80", b"\xc1\xbf", b"\xc2", b"\xe0\x9f\x80", b"\xe2\x82", b"\xed\xa0\x80"),
    *(b"\xf0\x8f\x80\x80", b"\xf0\x9f\x98", b"\xf4\x90\x80\x80", b"\xf5\x80\x80\x80", b"\xff"),
    *(b"\xc2\x80\x80", b"\xf8\x88\x80\x80\x80"),
]
GOOD = [
    chr(point).encode() for point in (0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0x10000, 0x10FFFF, 0x41)
]


def test_invalid_text_is_found_in_lines_without_the_needle(cpu, read):
    lines = [
        b"x" * before + text + b"y" * after
        for text in (*GOOD, *BAD)
        for before in range(70)
        for after in (0, 1)
    ]
    lines.append(b"needle")
    job = read(lines).map(literal)
    for pairs in (job, job.reduce(gpmr.Count())):
        report = pairs.run(cpu, on_error="skip").report
        assert (report.records, report.skipped, report.pairs) == (len(lines), 140 * len(BAD), 1)
        with pytest.raises(gpmr.RecordError, match="not valid UTF-8") as raised:
            pairs.run(cpu)
        assert raised.value.line == 140 * len(GOOD) + 1
