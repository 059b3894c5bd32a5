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
from benchmarks.harness import checks, data
from benchmarks.harness.checks import finished
from gpmr import apps
from gpmr.apps._urls import REQUEST

_TEXT = 6e8
_PIECE = 4_000_000
_STEPS = 3


class Case(NamedTuple):
    size: int
    run: Callable[[gpmr.Engine], Any]
    is_right: Callable[[Any], object]


class Maker(NamedTuple):
    """It makes inputs of `times` a size, in an empty `folder`."""

    folder: Path
    scale: float
    times: int

    def count(self, count: float) -> int:
        return max(64, int(count * self.scale)) * self.times

    def repeating(self, piece: Any, size: float, links: int) -> tuple[Path, int]:
        """A folder of links to one file that repeats the piece, and how often the file does."""
        piece = memoryview(piece).cast("B")
        repeats = max(1, round(size * self.scale / links / len(piece)))
        first = self.folder.parent / "repeated"
        if not first.exists():
            data.write(first, piece, repeats)
        for number in range(links * self.times):
            os.link(first, self.folder / f"{number:03}")
        return self.folder, repeats

    def text(self, make: Callable[[Path, int], Path], size: float, links: int = 8) -> Text:
        piece = make(self.folder.parent / "piece", int(min(_PIECE, size * self.scale / links)))
        folder, repeats = self.repeating(piece.read_bytes(), size, links)
        return Text(folder, piece.read_text("utf-8").splitlines(), repeats * links * self.times)

    def array(self, array: Any) -> Any:
        """The same, in a file."""
        array.tofile(path := self.folder / "array")
        return np.memmap(path, array.dtype, "r", shape=array.shape)


class Text(NamedTuple):
    folder: Path
    lines: list[str]
    repeats: int

    def case(self, app: Callable[[gpmr.Dataset], gpmr.Pairs], expected: checks.Answer) -> Case:
        run = partial(finished, app(gpmr.read_text(self.folder)))
        return Case(
            data.size_of(self.folder), run, lambda r: checks.agree(checks.flattened(r), expected)
        )

    def counted(self, keys: Any) -> checks.Answer:
        return [(key, count * self.repeats) for key, count in Counter(keys).items()]


_prose = partial(data.prose, alphabet=data.LATIN)


def _wordcount(make: Maker) -> Case:
    text = make.text(_prose, _TEXT)
    return text.case(apps.wordcount, text.counted(" ".join(text.lines).split()))


def _stats(make: Maker) -> Case:
    text = make.text(lambda path, size: data.readings(path, size // 14), _TEXT)
    groups = defaultdict(list)
    for name, _, number in (line.partition(";") for line in text.lines):
        groups[name].append(float(number))
    expected = [
        (name, min(xs), sum(xs) / len(xs), max(xs), len(xs) * text.repeats)
        for name, xs in groups.items()
    ]
    return text.case(apps.stats, expected)


def _grep(make: Maker) -> Case:
    text = make.text(_prose, _TEXT)
    expected = [(line,) for line in text.lines if file_peers.RARE in line] * text.repeats
    return text.case(partial(apps.grep, pattern=file_peers.RARE), expected)


def _urls(make: Maker) -> Case:
    text = make.text(data.access_log, _TEXT)
    requests = filter(None, map(REQUEST.match, text.lines))
    return text.case(apps.urls, text.counted(request[1] for request in requests))


def _index(make: Maker) -> Case:
    text = make.text(_prose, 2e8, links=2)
    files = list(map(str, data.files_in(text.folder)))
    counts = text.counted(re.findall(r"\w+", " ".join(text.lines).lower()))

    def is_right(result: gpmr.Result) -> bool:
        return result.to_dict() == {w: [(f, n // len(files)) for f in files] for w, n in counts}

    job = apps.index(gpmr.read_text(text.folder, located=True))
    return Case(data.size_of(text.folder), partial(finished, job), is_right)


def _count(make: Maker) -> Case:
    numbers = make.array(data.integers(make.count(2e7), make.count(1e7)))
    job = apps.count(gpmr.read_binary(numbers.filename, numbers.dtype))

    def is_right(result: gpmr.Result) -> bool:
        keys, counts = result.to_numpy()
        return (
            (keys[:-1] < keys[1:]).all()
            and counts.sum() == len(numbers)
            and keys @ counts == numbers.sum(dtype=np.int64)
        )

    return Case(numbers.nbytes, partial(finished, job), is_right)


def _sort(make: Maker) -> Case:
    records = make.array(data.records(make.count(2e6)))
    job = apps.sort(gpmr.read_binary(records.filename, "V100"), key_size=10)
    return Case(
        records.nbytes, partial(finished, job), lambda r: checks.is_sorted(records, r.to_arrow())
    )


def _edges(make: Maker, count: float, degree: int) -> tuple[Any, gpmr.Dataset]:
    count = make.count(count)
    edges = make.array(data.integers(2 * count, count // degree).reshape(-1, 2))
    return edges, gpmr.read_binary(edges.filename, [("source", "i4"), ("target", "i4")])


def _backlinks(make: Maker) -> Case:
    edges, dataset = _edges(make, 4e6, 16)

    def is_right(result: gpmr.Result) -> bool:
        targets, sources = (column.combine_chunks() for column in result.to_arrow().columns)
        owners = np.repeat(targets.to_numpy(), sources.value_lengths().to_numpy())
        expected, _ = data.counted(np.asarray(edges).view(np.int64))
        return np.array_equal(owners << 32 | sources.flatten().to_numpy(), expected)

    return Case(edges.nbytes, partial(finished, apps.backlinks(dataset)), is_right)


def _pagerank(make: Maker) -> Case:
    edges, dataset = _edges(make, 2e6, 32)

    def is_right(ranking: apps.Ranking) -> bool:
        sources, targets = np.array(edges.T, np.int64, order="C")
        degrees = np.bincount(sources, minlength=len(ranking.nodes))
        ranks = np.full(len(degrees), 1 / len(degrees))
        for _ in range(_STEPS):
            votes = np.bincount(targets, (ranks / np.maximum(degrees, 1))[sources], len(ranks))
            ranks = (0.15 + 0.85 * ranks[degrees == 0].sum()) / len(ranks) + 0.85 * votes
        return np.allclose(ranking.ranks, ranks, rtol=1e-9, atol=0)

    return Case(edges.nbytes, lambda e: apps.pagerank(dataset, rounds=_STEPS, engine=e), is_right)


def _kmeans(make: Maker) -> Case:
    points = data.points(max(1000, min(1 << 18, make.count(1e6) // make.times)))
    folder, _ = make.repeating(points, 2e8, links=2)
    expected = centres = points[:32].astype(np.float64)
    for _ in range(_STEPS - 1):  # the last step only measures
        expected = array_peers.numpy_kmeans(points, expected)

    def run(engine: gpmr.Engine) -> apps.Clustering:
        dataset = gpmr.read_binary(folder, ("f4", 4))
        return apps.kmeans(dataset, centres=centres, max_steps=_STEPS, engine=engine)

    return Case(data.size_of(folder), run, lambda found: np.allclose(found.centres, expected))


def _linreg(make: Maker) -> Case:
    points = data.points_by_a_line(min(1 << 19, make.count(3e7) // make.times))
    folder, _ = make.repeating(points, _TEXT, links=8)
    return Case(
        data.size_of(folder),
        lambda engine: apps.linreg(gpmr.read_binary(folder, ("f4", 2)), engine=engine),
        lambda fit: np.allclose([*fit.coefficients, fit.intercept], array_peers.numpy_line(points)),
    )


def _matmul(make: Maker) -> Case:
    """The left matrix grows. It and the product are memory maps."""
    side = max(8, round(4096 * make.scale**0.25))
    a = make.array(data.matrix(make.count(4e7 / side), side, 1))
    b, out = (
        data.matrix(side, side, 2),
        np.memmap(make.folder / "out", a.dtype, "w+", shape=a.shape),
    )
    return Case(
        a.nbytes,
        lambda engine: apps.matmul(a, b, out=out, engine=engine),
        lambda product: checks.is_product(product, a, b),
    )


CASES = {
    case.__name__.lstrip("_"): case
    for case in (
        *(_count, _sort, _index, _backlinks, _pagerank, _kmeans),
        *(_matmul, _linreg, _wordcount, _stats, _grep, _urls),
    )
}
