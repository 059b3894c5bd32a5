"""For each app, an input that can grow, and a check of the answer in NumPy or plain Python.

Apps that fold into few keys read hard links to one file. The others get more keys as well.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpmr
from benchmarks.baselines import array_peers, file_peers
from benchmarks.harness import checks, data, documents
from benchmarks.harness.checks import run_compiled
from gpmr import apps
from gpmr.apps._urls import REQUEST

_TEXT_BYTES = 6e8
_PIECE_BYTES = 4_000_000
_STEPS = 3


class Case(NamedTuple):
    """An app on one input: the input's bytes, a function to run, and a check of the answer."""

    size: int
    run: Callable[[gpmr.Engine], Any]
    is_right: Callable[[Any], object]


class InputMaker(NamedTuple):
    """A maker of inputs that are `times` their base size, in an empty `folder`."""

    folder: Path
    scale: float
    times: int

    def count(self, count: float) -> int:
        """Return a base count, scaled and multiplied by `times`."""
        return max(64, int(count * self.scale)) * self.times

    def repeating(self, piece: Any, size: float, links: int) -> tuple[Path, int]:
        """Fill the folder with links to a file that repeats a piece; return it and the repeats."""
        piece = memoryview(piece).cast("B")
        repeats = max(1, round(size * self.scale / links / len(piece)))
        first = self.folder.parent / "repeated"
        if not first.exists():
            data.write(first, piece, repeats)
        for number in range(links * self.times):
            os.link(first, self.folder / f"{number:03}")
        return self.folder, repeats

    def text(self, make: Callable[[Path, int], Path], size: float, links: int = 8) -> RepeatedText:
        """Return a text input that repeats a piece written by `make(path, size)`."""
        piece = make(
            self.folder.parent / "piece", int(min(_PIECE_BYTES, size * self.scale / links))
        )
        folder, repeats = self.repeating(piece.read_bytes(), size, links)
        return RepeatedText(
            folder, piece.read_text("utf-8").splitlines(), repeats * links * self.times
        )

    def array(self, array: Any) -> Any:
        """Write an array to a file, and return a memory map of it."""
        array.tofile(path := self.folder / "array")
        return np.memmap(path, array.dtype, "r", shape=array.shape)


class RepeatedText(NamedTuple):
    """A folder of text that holds `repeats` copies of `lines`."""

    folder: Path
    lines: list[str]
    repeats: int

    def case(self, app: Callable[[gpmr.Dataset], gpmr.Pairs], expected: checks.Answer) -> Case:
        """Return the case that runs an app on this text and expects those rows."""
        run = partial(run_compiled, app(gpmr.read_text(self.folder)))
        return Case(
            data.size_of(self.folder), run, lambda r: checks.agree(checks.as_rows(r), expected)
        )

    def counted(self, keys: Any) -> checks.Answer:
        """Return the counts of keys in the whole text, given the keys of one copy."""
        return [(key, count * self.repeats) for key, count in Counter(keys).items()]


_prose = partial(data.prose, alphabet=data.LATIN)


def _wordcount(make: InputMaker) -> Case:
    text = make.text(_prose, _TEXT_BYTES)
    return text.case(apps.wordcount, text.counted(" ".join(text.lines).split()))


def _stats(make: InputMaker) -> Case:
    text = make.text(lambda path, size: data.readings(path, size // 14), _TEXT_BYTES)
    groups = defaultdict(list)
    for name, _, number in (line.partition(";") for line in text.lines):
        groups[name].append(float(number))
    expected = [
        (name, min(xs), sum(xs) / len(xs), max(xs), len(xs) * text.repeats)
        for name, xs in groups.items()
    ]
    return text.case(apps.stats, expected)


def _grep(make: InputMaker) -> Case:
    text = make.text(_prose, _TEXT_BYTES)
    expected = [(line,) for line in text.lines if file_peers.RARE in line] * text.repeats
    return text.case(partial(apps.grep, pattern=file_peers.RARE), expected)


def _urls(make: InputMaker) -> Case:
    text = make.text(data.access_log, _TEXT_BYTES)
    requests = filter(None, map(REQUEST.match, text.lines))
    return text.case(apps.urls, text.counted(request[1] for request in requests))


def _index(make: InputMaker) -> Case:
    text = make.text(_prose, 2e8, links=2)
    files = list(map(str, data.files_in(text.folder)))
    counts = text.counted(re.findall(r"\w+", " ".join(text.lines).lower()))

    def is_right(result: gpmr.Result) -> bool:
        return result.to_dict() == {w: [(f, n // len(files)) for f in files] for w, n in counts}

    job = apps.index(gpmr.read_text(text.folder, located=True))
    return Case(data.size_of(text.folder), partial(run_compiled, job), is_right)


def _count(make: InputMaker) -> Case:
    numbers = make.array(data.integers(make.count(6e7), make.count(3e7)))
    job = apps.count(gpmr.read_binary(numbers.filename, numbers.dtype))

    def is_right(result: gpmr.Result) -> bool:
        keys, counts = result.to_numpy()
        return (
            (keys[:-1] < keys[1:]).all()
            and counts.sum() == len(numbers)
            and keys @ counts == numbers.sum(dtype=np.int64)
        )

    return Case(numbers.nbytes, partial(run_compiled, job), is_right)


def _sort(make: InputMaker) -> Case:
    records = make.array(data.records(make.count(2e6)))
    job = apps.sort(gpmr.read_binary(records.filename, "V100"), key_size=10)
    return Case(
        records.nbytes,
        partial(run_compiled, job),
        lambda r: checks.is_sorted(records, r.to_arrow()),
    )


def _edges(make: InputMaker, count: float, degree: int) -> tuple[Any, gpmr.Dataset]:
    count = make.count(count)
    edges = make.array(data.integers(2 * count, count // degree).reshape(-1, 2))
    return edges, gpmr.read_binary(edges.filename, [("source", "i4"), ("target", "i4")])


def _backlinks(make: InputMaker) -> Case:
    edges, dataset = _edges(make, 16e6, 16)

    def is_right(result: gpmr.Result) -> bool:
        targets, sources = (column.combine_chunks() for column in result.to_arrow().columns)
        owners = np.repeat(targets.to_numpy(), sources.value_lengths().to_numpy())
        expected, _ = data.counted(np.asarray(edges).view(np.int64))
        return np.array_equal(owners << 32 | sources.flatten().to_numpy(), expected)

    return Case(edges.nbytes, partial(run_compiled, apps.backlinks(dataset)), is_right)


def _pagerank(make: InputMaker) -> Case:
    edges, dataset = _edges(make, 8e6, 128)

    def is_right(ranking: apps.Ranking) -> bool:
        ranks = array_peers.numpy_pagerank(edges, _STEPS)
        return np.allclose(ranking.ranks, ranks, rtol=1e-9, atol=0)

    return Case(edges.nbytes, lambda e: apps.pagerank(dataset, rounds=_STEPS, engine=e), is_right)


def _dedup(make: InputMaker) -> Case:
    corpus = documents.corpus(make.folder / "documents", make.count(1e8))

    def run(engine: gpmr.Engine) -> gpmr.Result:
        return apps.dedup(gpmr.read_jsonl(corpus.path), engine=engine).removed.run(engine)

    return Case(corpus.size, run, lambda removed: corpus.finds_planted_pairs(removed.to_numpy()[0]))


def _kmeans(make: InputMaker) -> Case:
    points = data.points(max(1000, min(1 << 18, make.count(1e6) // make.times)))
    folder, _ = make.repeating(points, 2e8, links=2)
    expected = centres = points[:32].astype(np.float64)
    for _ in range(_STEPS - 1):  # the last step only measures
        expected = array_peers.numpy_kmeans(points, expected)

    def run(engine: gpmr.Engine) -> apps.Clustering:
        dataset = gpmr.read_binary(folder, ("f4", 4))
        return apps.kmeans(dataset, centres=centres, max_steps=_STEPS, engine=engine)

    return Case(data.size_of(folder), run, lambda found: np.allclose(found.centres, expected))


def _linreg(make: InputMaker) -> Case:
    points = data.points_by_a_line(min(1 << 19, make.count(3e7) // make.times))
    folder, _ = make.repeating(points, _TEXT_BYTES, links=8)
    return Case(
        data.size_of(folder),
        lambda engine: apps.linreg(gpmr.read_binary(folder, ("f4", 2)), engine=engine),
        lambda fit: np.allclose([*fit.coefficients, fit.intercept], array_peers.numpy_line(points)),
    )


def _matmul(make: InputMaker) -> Case:
    """Return a product whose left matrix grows. That matrix and the result are memory maps."""
    side = max(8, round(4096 * make.scale**0.25))
    a = make.array(data.matrix(make.count(4e7 / side), side, 1))
    b, out = (
        data.matrix(side, side, 2),
        np.memmap(make.folder / "out", a.dtype, "w+", shape=a.shape),
    )
    out[:] = 0  # or the first run would pay for the file's pages, and a slow one is timed once
    return Case(
        a.nbytes,
        lambda engine: apps.matmul(a, b, out=out, engine=engine),
        lambda product: checks.is_product(product, a, b),
    )


CASES = {
    case.__name__.lstrip("_"): case
    for case in (
        *(_count, _sort, _index, _backlinks, _pagerank, _kmeans),
        *(_dedup, _matmul, _linreg, _wordcount, _stats, _grep, _urls),
    )
}


def _weighted(pair: tuple[int, tuple[int, int]]) -> tuple[None, tuple[int, int]]:
    amount, weight = pair[1]
    return None, (1, amount * weight)


def skewed_join(maker: InputMaker, size: int) -> Case:
    """Return a join whose left side has `size` bytes at its base size. Half its rows have key 0.

    The right side has a row for each key, and an eighth of the bytes, so it is not broadcast.
    """
    count = size // 16 * maker.times
    random, keys = np.random.default_rng(4), count // 8
    left = np.empty(count, [("key", "i8"), ("value", "i8")])
    left["key"] = random.integers(0, keys, count) * random.integers(0, 2, count, np.int8)
    left["value"] = random.integers(0, 1 << 40, count)
    right = np.empty(keys, left.dtype)
    right["key"] = random.permutation(keys)
    right["value"] = right["key"] % 7 + 1
    terms = left["value"] * (left["key"] % 7 + 1)
    expected = [(None, (count, (int((terms >> 20).sum()) << 20) + int((terms % 2**20).sum())))]
    sides = []
    for name, rows in (("left", left), ("right", right)):
        rows.tofile(maker.folder / name)
        sides.append(gpmr.read_binary(maker.folder / name, rows.dtype).map(lambda row: row))
    job = sides[0].join(sides[1]).map(_weighted).reduce(gpmr.Sum())
    return Case(
        16 * (count + keys), partial(run_compiled, job), lambda found: list(found) == expected
    )
