"""The folds that choose among a key's values. `_of` is compiled like any user's helper."""

from __future__ import annotations

import math
import numbers
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpmr.model.data import keys
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer
from gpmr.model.intrinsics import across, picked, plain, same_key, uniform


class Selection(Reducer):
    """Only a scan uses its state, which is the list of values."""

    _in_any_order = False
    _needs_all = True
    _thins = False
    """Whether a few of some values can stand in for them all."""

    @abstractmethod
    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any: ...

    def _start(self) -> Any:
        return []

    def _lift(self, value: Any) -> Any:
        return [plain(value)]

    def _merge(self, a: Any, b: Any) -> Any:
        return self._thinned(sorted(a + b, key=keys.rank)) if self._thins else a + b

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        """Return those of some sorted values that can stand in for all, with ties kept in order."""
        return self._of(ordered, ordered)

    def _finish(self, state: Any) -> Any:
        return self._of(state, sorted(state, key=keys.rank) if self._needs_sorting else state)


class Collect(Selection):
    """A list of the values in input order, None included."""

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return list(values)


class Distinct(Selection):
    """A list of the different values, in the order of keys."""

    _needs_sorting = _thins = True

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return picked(ordered, _changes(ordered))


class Top(Selection):
    """A list of the `n` largest values in the order of keys, largest first."""

    _needs_sorting = _thins = True

    def __init__(self, n: int) -> None:
        self._n = _count("Top", n)

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        last = len(ordered) - 1
        return picked(ordered, range(last, max(last - self._n, _nones(ordered) - 1), -1))

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        return picked(ordered, range(max(len(ordered) - self._n, _nones(ordered)), len(ordered)))

    def __repr__(self) -> str:
        return f"Top({self._n})"


class Sample(Selection):
    """A list of `n` of the values, or all if there are fewer, each as likely, in input order.

    Which positions are taken depends on the seed and the number of values alone.
    """

    def __init__(self, n: int, seed: int = 0) -> None:
        if not isinstance(seed, int | np.integer):
            raise UsageError(f"Sample() takes an integer as its seed, not {seed!r}")
        self._n: int = _count("Sample", n)
        self._seed: int = int(seed) % 2**63

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return picked(values, _draws(values, self._n, self._seed))

    def __repr__(self) -> str:
        return f"Sample({self._n}, seed={self._seed})"


class Quantiles(Selection):
    """A tuple with the exact quantile for each of `qs`, interpolated as `numpy.quantile` does."""

    _needs_sorting = True

    def __init__(self, qs: Iterable[float]) -> None:
        given = list(qs) if isinstance(qs, Iterable) else []
        if not given or not all(isinstance(q, numbers.Real) and 0 <= float(q) <= 1 for q in given):
            raise UsageError(f"Quantiles() takes a list of numbers from 0 to 1, not {qs!r}")
        self._qs = tuple(map(float, given))

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        first = _nones(ordered)
        if first == len(ordered):
            return None
        return across(lambda q: _quantile(ordered, first, q), self._qs)

    def __repr__(self) -> str:
        return f"Quantiles({list(self._qs)})"


def _count(name: str, n: Any) -> int:
    if not isinstance(n, numbers.Integral) or int(n) < 0:
        raise UsageError(f"{name}() takes a count of 0 or more, not {n!r}")
    return min(int(n), 2**62)


def _nones(ordered: Sequence[Any]) -> int:
    count = 0
    while count < len(ordered) and ordered[count] is None:
        count += 1
    return count


def _changes(ordered: Sequence[Any]) -> Iterator[int]:
    first = _nones(ordered)
    for position in range(first, len(ordered)):
        if position == first or not same_key(ordered[position - 1], ordered[position]):
            yield position


def _draws(values: Sequence[Any], wanted: int, seed: int) -> Iterator[int]:
    """Knuth's selection sampling."""
    left = 0
    for value in values:
        left += value is not None
    for position, value in enumerate(values):
        if value is not None and wanted:
            if uniform(seed, left) * left < wanted:
                wanted -= 1
                yield position
            left -= 1


def _quantile(ordered: Sequence[Any], first: int, q: float) -> float:
    last = len(ordered) - 1
    if math.isnan(ordered[last]):
        return math.nan
    place = q * (last - first)
    part = place - int(place)
    low = float(ordered[first + int(place)])
    high = float(ordered[min(first + int(place) + 1, last)])
    if part == 0 or low == high:
        return low
    if math.isinf(high - low):
        return low * (1 - part) + high * part
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)
