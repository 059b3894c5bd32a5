"""Seeded inputs. A large file repeats one piece of about 100 MB, far more than any cache holds."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

LATIN = "abcdefghijklmnopqrstuvwxyz"
CYRILLIC = "".join(map(chr, range(0x430, 0x450)))

PIECE = 1 << 22

_VOCABULARY = 43_000
_STATIONS = 413


def readings(path: Path, lines: int) -> Path:
    """`name;number` lines: 413 names of 3 to 14 letters, some accented, and one decimal."""
    random = np.random.default_rng(1)
    repeats = math.ceil(lines / 8_000_000)
    count = lines // repeats
    names = [word.title() for word in _words(random, LATIN * 8 + "éü", _STATIONS, 3, 14)]
    station = random.integers(0, _STATIONS, count)
    tenths = random.normal(random.uniform(-50, 300, _STATIONS)[station], 100)
    numbers = pa.array([f"{tenth / 10:.1f}\n" for tenth in range(-999, 1000)])
    chosen = numbers.take(np.clip(tenths.round().astype(int), -999, 999) + 999)
    return _write(path, _joined(pa.array(names).take(station), chosen, ";"), repeats)


def prose(path: Path, size: int, alphabet: str) -> Path:
    """43,000 words of 2 to 10 letters by Zipf's law, twelve to a line on average."""
    random = np.random.default_rng(2)
    words = _words(random, alphabet, _VOCABULARY, 2, 10)
    words.sort(key=lambda word: len(word) + random.normal(0, 2))  # common words tend to be short
    words = [word.title() if random.random() < 0.1 else word for word in words]
    weights = 1 / np.arange(1, _VOCABULARY + 1)
    weights /= weights.sum()
    repeats = math.ceil(size / 100e6)
    count = math.ceil(size / repeats / (weights @ [len(word.encode()) + 1 for word in words]))
    ends = np.zeros(count, np.int8)
    breaks = np.cumsum(random.integers(6, 19, count // 6 + 1))
    ends[breaks[breaks < count]] = ends[-1] = 1
    chosen = pa.array(words).take(random.choice(_VOCABULARY, count, p=weights))
    return _write(path, _joined(chosen, pa.array([" ", "\n"]).take(ends), ""), repeats)


def repeated(count: int, make: Callable[[Any, int], Any]) -> Any:
    """`count` rows, of which `make(random, n)` gives the first `PIECE`."""
    piece = make(np.random.default_rng(3), min(count, PIECE))
    whole = np.empty((count, *piece.shape[1:]), piece.dtype)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda at: np.copyto(whole[at : at + PIECE], piece[: count - at]),
                range(0, count, PIECE),
            )
        )
    return whole


def integers(count: int, below: int) -> Any:
    return np.random.default_rng(4).integers(0, below, count, np.int32)


def counted(numbers: Any) -> tuple[Any, Any]:
    return np.unique(numbers, return_counts=True)


def records(count: int) -> Any:
    """Rows of 100 bytes: a random key of 10, the row's own number in 8, and repeated filling."""
    rows = repeated(
        count, lambda random, n: np.frombuffer(random.bytes(100 * n), np.uint8).reshape(n, 100)
    )

    def mark(at: int) -> None:
        own = rows[at : at + PIECE]
        own[:, :10] = np.frombuffer(
            np.random.default_rng(at).bytes(10 * len(own)), np.uint8
        ).reshape(-1, 10)
        own[:, 10:18] = np.arange(at, at + len(own)).view(np.uint8).reshape(-1, 8)

    with ThreadPoolExecutor() as pool:
        list(pool.map(mark, range(0, count, PIECE)))
    return rows


def _words(random: Any, alphabet: str, count: int, shortest: int, longest: int) -> list[str]:
    found: dict[str, None] = {}
    while len(found) < count:
        letters = random.integers(0, len(alphabet), random.integers(shortest, longest + 1))
        found["".join(alphabet[letter] for letter in letters)] = None
    return list(found)


def _joined(left: Any, right: Any, separator: str) -> memoryview:
    lines = pc.binary_join_element_wise(left, right, separator)
    return memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def _write(path: Path, piece: memoryview, repeats: int) -> Path:
    with path.open("wb") as stream:
        for _ in range(repeats):
            stream.write(piece)
    return path
