"""Compiled str and bytes against CPython."""

import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.helpers.plain import check, check_function

ALPHABET = "aAbZ19 ,\t\n\0\x1c\x85\xa0\u2003\u3000\u2019éßİΣσд中²😀"
texts = st.text(ALPHABET, max_size=30) | st.text("ab ,", max_size=40) | st.text(max_size=20)
needles = st.text("ab ,д中", max_size=2) | st.text(ALPHABET, max_size=3)
indices = st.integers(-12, 12) | st.sampled_from([2**63 - 1, -(2**63), 40, -40])


def cases(call):
    s = call[0]
    return s.lower(), s.upper(), s.isalpha(), s.isdigit(), len(s), bool(s)


def strips(call):
    s, t = call[0], call[1]
    return s.strip(), s.lstrip(), s.rstrip(), s.strip(t), s.lstrip(t), s.rstrip(t)


def searches(call):
    s, t, i, j = call
    return (
        (
            s.find(t),
            s.rfind(t),
            s.find(t, i),
            s.find(t, i, j),
            s.rfind(t, i, j),
            t in s,
            t not in s,
        ),
        (s.startswith(t), s.endswith(t), s.startswith(t, i), s.endswith(t, i, j)),
        (s.startswith((t, s[1:2])), s == t, s != t, s < t, s >= t),
    )


def partitions(call):
    return call[0].partition(call[1]), call[0].rpartition(call[1])


def slices(call):
    s, _, i, j = call
    return s[i:], s[:j], s[i:j], s[::-1], s[i:j:2], s[i:j:-3], s[:: j or 1]


def elements(call):
    s, _, i, _ = call
    return s[i], ord(s[i : i + 1 or None])


def word_pieces(record):
    row, (s, _, i, _) = record
    for n, word in enumerate(s.split()):
        yield (row, 0, n, word), 1
    for n, word in enumerate(s.split(None, i)):
        yield (row, 1, n, word), 1
    for n, word in enumerate(s.rsplit(maxsplit=i)):
        yield (row, 2, n, word), 1


def field_pieces(record):
    row, (s, t, i, _) = record
    for n, field in enumerate(s.split(t, i)):
        yield (row, 0, n, field), 1
    for n, field in enumerate(s.rsplit(t, i)):
        yield (row, 1, n, field), 1


def listed_pieces(record):
    row, (s, t, i, j) = record
    words = s.split()
    for n, word in enumerate(words[i:j]):
        yield (row, n, word), len(words)
    yield (row, words[i], t in words), 1
    first, second = s.split(t)
    yield (row, first, second), 1


def characters(record):
    for n, character in enumerate(record[1][0]):
        yield (record[0], n, character), 1


calls = st.lists(st.tuples(texts, needles, indices, indices), min_size=1, max_size=30)
both = pytest.mark.parametrize("encoded", [False, True], ids=["str", "bytes"])


def prepared(batch, encoded):
    return [(s.encode(), t.encode(), i, j) for s, t, i, j in batch] if encoded else batch


@both
@pytest.mark.parametrize("function", [cases, strips, searches, partitions, slices, elements])
@given(batch=calls)
def test_methods_agree_with_cpython(compiled, function, encoded, batch):
    check_function(compiled, function, prepared(batch, encoded))


@both
@pytest.mark.parametrize("mapper", [word_pieces, field_pieces, listed_pieces, characters])
@given(batch=calls)
def test_split_pieces_agree_with_cpython(compiled, mapper, encoded, batch):
    report = check(compiled, list(enumerate(prepared(batch, encoded))), mapper, skip=True)
    assert report.interpreted == report.skipped


@pytest.mark.parametrize("function", [searches, slices, elements])
def test_every_small_index(compiled, function):
    bounds = range(-5, 6)
    batch = list(itertools.product(["", "aba", "дaд", "中😀ab"], ["", "a", "д"], bounds, bounds))
    check_function(compiled, function, batch)


@pytest.mark.large
def test_every_code_point(compiled):
    def changed(s):
        spaced = len(s.split()) != 1 or not s.strip()
        return (s.lower(), s.upper(), s.isalpha(), s.isdigit(), spaced, ord(s)), 1

    points = [chr(n) for n in range(sys.maxunicode + 1) if not 0xD800 <= n < 0xE000]
    job = gpmr.from_items(points).map(changed).reduce(gpmr.Count())
    result = job.run(compiled, strict=True)
    assert {key for key, _ in result.items()} == {changed(s)[0] for s in points}
    assert result.report.interpreted == 0


def test_final_sigma(compiled):
    words = ["".join(t) for n in range(5) for t in itertools.product("Σa '\u0345ʰ1", repeat=n)]
    check_function(compiled, lambda word: word.lower(), words)


def test_decoding_agrees_with_cpython(compiled):
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf4\xf5"
    tails = [bytes(t) for n in range(4) for t in itertools.product(edges, repeat=n)]
    samples = [
        b"abcdefg"[:n] + tail + end
        for tail in tails
        for n, end in ((0, b""), (5, b"\x80"), (6, b"z"), (7, b""))
    ]
    with pytest.warns(gpmr.PerformanceWarning, match="not valid UTF-8"):
        check_function(compiled, lambda data: (len(data.decode()), data.decode().encode()), samples)


def test_lone_surrogates_are_handed_back(compiled):
    report = check(compiled, ["a b", "c \ud800"], lambda s: (s.split()[1], 1))
    assert report.interpreted == 1


@pytest.mark.parametrize("word", ["Ab", "Éé", "中文"])
def test_long_lines_stay_compiled(compiled, write, word):
    def bigrams(line):
        words = line.lower().split()
        for first, second in zip(words, words[1:], strict=False):  # noqa: RUF007
            yield (first.upper(), second), 1

    lines = [" ".join(f"{word}{n % 50}" for n in range(size)) for size in (3, 300, 20_000) * 5]
    dataset = gpmr.read_text(write("\n".join(lines)))
    assert check(compiled, lines, bigrams, dataset=dataset).interpreted == 0
