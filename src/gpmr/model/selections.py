"""The folds that choose among all of a key's values. `_of` is compiled like a user's helper."""

from __future__ import annotations

import math
import numbers
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpmr.model.data import keys
from gpmr.model.data.stand_ins import for_order
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer
from gpmr.model.intrinsics import across, picked, plain, precedes, same_key, uniform
from gpmr.model.summarising import sketches


class Selection(Reducer):
    """A fold that needs a key's values together. Only a scan uses its state, a list of them."""

    _in_any_order = False
    _needs_all = True
    _thins = False
    """Whether some of the values can be dropped early, by `_thinned`, with the same result."""

    @abstractmethod
    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any: ...

    def _start(self) -> Any:
        return []

    def _lift(self, value: Any) -> Any:
        return [plain(value)]

    def _merge(self, a: Any, b: Any) -> Any:
        return self._thinned(self._in_order(a + b)) if self._thins else a + b

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        """Return those of the values, sorted if it needs that, that the result can depend on."""
        return self._of(ordered, ordered)

    def _finish(self, state: Any) -> Any:
        return self._of(state, self._in_order(state))

    def _in_order(self, values: list[Any]) -> list[Any]:
        return sorted(values, key=keys.rank) if self._needs_sorting else values


class Collect(Selection):
    """A fold that gives a list of the values in input order, None included.

    Each list must fit in memory.

    Example:
        >>> pairs = gpmr.from_items([("a", 3), ("a", None), ("a", 1)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Collect()).run().to_dict()
        {'a': [3, None, 1]}
    """

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return list(values)


class Distinct(Selection):
    """A fold that gives a list of the different values other than None, in ascending order.

    Values are compared and ordered as keys are.

    Example:
        >>> pairs = gpmr.from_items([("a", 3), ("a", 1), ("a", 3)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Distinct()).run().to_dict()
        {'a': [1, 3]}
    """

    _needs_sorting = _thins = True

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return picked(ordered, _distinct_positions(ordered))


class CountDistinct(Selection):
    """A fold that gives the number of different values other than None, compared as keys are.

    Args:
        error: If given, the number is estimated by a HyperLogLog sketch, whose size for each key is
            fixed: about `1 / error**2` registers. This is the relative standard error, from 0.001
            to 0.5, so about 19 in 20 estimates are within twice as much. An estimate depends only
            on the set of values, and is the same on every device and in every run.

    Raises:
        UsageError: `error` is not a number in that range.

    Example:
        >>> pairs = gpmr.from_items([("a", 3), ("a", 1), ("a", 3)]).map(lambda pair: pair)
        >>> pairs.reduce((gpmr.CountDistinct(), gpmr.CountDistinct(error=0.01))).run().to_dict()
        {'a': (2, 2)}
    """

    _needs_sorting = _thins = True
    _bits: int | None = None
    """A sketch has 2 to this power registers."""

    def __new__(cls, *, error: float | None = None) -> CountDistinct:
        return super().__new__(cls if error is None else _Sketch)

    def __init__(self, *, error: float | None = None) -> None:
        if error is None:
            return
        if not isinstance(error, numbers.Real) or not 0.001 <= float(error) <= 0.5:
            raise UsageError(f"CountDistinct() takes an error from 0.001 to 0.5, not {error!r}")
        self._error, self._bits = float(error), sketches.bits_for(error)

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return sum(1 for _ in _distinct_positions(ordered))

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        return picked(ordered, _distinct_positions(ordered))


class _Sketch(CountDistinct):
    """A `CountDistinct` with an error. Of the values, it keeps one for each register in use."""

    _needs_sorting = False
    _bits: int
    _error: float

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        used = total = 0
        for rank, _ in _registers(values, self._bits).values():
            used, total = used + 1, total + sketches.terms(rank)[1]
        return sketches.estimate((used, total), self._bits)

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        return picked(ordered, [at for _, at in _registers(ordered, self._bits).values()])

    def __repr__(self) -> str:
        return f"CountDistinct(error={self._error})"


class Top(Selection):
    """A fold that gives a list of the largest values other than None, largest first.

    Values are ordered as keys are, so a tuple such as `(score, name)` can carry other data.

    Args:
        n: The most values to keep for each key.
        key: `key(value)` returns what a value is ordered by. Ties then stay in input order.

    Raises:
        UsageError: `n` is not an integer of 0 or more, or `key` is not a function.

    Example:
        >>> pairs = gpmr.from_items([("a", 1), ("a", 3), ("a", 2)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Top(2)).run().to_dict()
        {'a': [3, 2]}
        >>> pairs.reduce(gpmr.Top(2, key=lambda n: n % 2)).run().to_dict()
        {'a': [1, 3]}
    """

    _needs_sorting = _thins = True

    def __new__(cls, n: int = 0, key: Callable[[Any], Any] | None = None) -> Top:
        return super().__new__(cls if key is None else _TopByKey)

    def __init__(self, n: int, key: Callable[[Any], Any] | None = None) -> None:
        self._n = checked_count("Top", n)
        if key is not None:
            if not callable(key):
                raise UsageError(f"Top() takes a function as `key`, not {key!r}")
            self._functions = (key,)

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        last = len(ordered) - 1
        return picked(ordered, range(last, max(last - self._n, _count_nones(ordered) - 1), -1))

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        return picked(
            ordered, range(max(len(ordered) - self._n, _count_nones(ordered)), len(ordered))
        )

    def __repr__(self) -> str:
        return f"Top({self._n})"


class _TopByKey(Top):
    """A `Top` with a key. It needs no sorted values, so it can stand beside folds that do."""

    _needs_sorting = False

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return picked(values, _best_positions(values, self._n, self._functions[0]))

    def _thinned(self, ordered: Sequence[Any]) -> Any:
        return self._of(ordered, ordered)

    def __repr__(self) -> str:
        return f"Top({self._n}, key={getattr(self._functions[0], '__name__', '...')})"


class Bottom(Selection):
    """A fold that gives a list of the `n` least values other than None, least first."""

    _needs_sorting = _thins = True

    def __init__(self, n: int) -> None:
        self._n = n

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        first = _count_nones(ordered)
        return picked(ordered, range(first, min(first + self._n, len(ordered))))

    def __repr__(self) -> str:
        return f"Bottom({self._n})"


class Sample(Selection):
    """A fold that gives a random sample of the values other than None, as a list in input order.

    Each value is equally likely to be taken. Which positions are taken depends only on the seed
    and the number of values, so the sample is the same on every device and in every run.

    Args:
        n: The size of the sample. A key with fewer values keeps them all.
        seed: An integer that chooses the sample.

    Raises:
        UsageError: `n` is not an integer of 0 or more, or `seed` is not an integer.
    """

    def __init__(self, n: int, seed: int = 0) -> None:
        if not isinstance(seed, int | np.integer):
            raise UsageError(f"Sample() takes an integer as its seed, not {seed!r}")
        self._n: int = checked_count("Sample", n)
        self._seed: int = int(seed) % 2**63

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return picked(values, _sampled_positions(values, self._n, self._seed))

    def __repr__(self) -> str:
        return f"Sample({self._n}, seed={self._seed})"


class Quantiles(Selection):
    """A fold that gives a tuple of exact quantiles, interpolated as `numpy.quantile` does.

    Values that are None are skipped, and the result is None if all are. Every quantile is NaN if
    any value is.

    Args:
        qs: The quantiles, each from 0 to 1. The median is 0.5.

    Raises:
        UsageError: `qs` is not a list of one or more such numbers.

    Example:
        >>> pairs = gpmr.from_items([("a", 1), ("a", 2), ("a", 4)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Quantiles([0.5, 0.75])).run().to_dict()
        {'a': (2.0, 3.0)}
    """

    _needs_sorting = True

    def __init__(self, qs: Iterable[float]) -> None:
        given = list(qs) if isinstance(qs, Iterable) else []
        if not given or not all(isinstance(q, numbers.Real) and 0 <= float(q) <= 1 for q in given):
            raise UsageError(f"Quantiles() takes a list of numbers from 0 to 1, not {qs!r}")
        self._qs = tuple(map(float, given))

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        first = _count_nones(ordered)
        if first == len(ordered):
            return None
        return across(lambda q: _quantile(ordered, first, q), self._qs)

    def __repr__(self) -> str:
        return f"Quantiles({list(self._qs)})"


def checked_count(name: str, n: Any) -> int:
    """Return how many values the function `name` is asked to select, or raise `UsageError`."""
    if not isinstance(n, numbers.Integral) or int(n) < 0:
        raise UsageError(f"{name}() takes a count of 0 or more, not {n!r}")
    return min(int(n), 2**62)


def _count_nones(ordered: Sequence[Any]) -> int:
    """Count the values that are None, which sort first."""
    count = 0
    while count < len(ordered) and ordered[count] is None:
        count += 1
    return count


def _distinct_positions(ordered: Sequence[Any]) -> Iterator[int]:
    """Yield the position of the first of each different value that is not None."""
    first = _count_nones(ordered)
    for position in range(first, len(ordered)):
        if position == first or not same_key(ordered[position - 1], ordered[position]):
            yield position


def _registers(values: Sequence[Any], bits: int) -> dict[int, tuple[int, int]]:
    """Return the greatest rank in each of a sketch's registers, and the position of its value."""
    registers: dict[int, tuple[int, int]] = {}
    for position, value in enumerate(values):
        if value is not None:
            register, rank = sketches.placed(value, bits)
            if register not in registers or registers[register][0] < rank:
                registers[register] = rank, position
    return registers


def _best_positions(values: Sequence[Any], n: int, key: Callable[[Any], Any]) -> list[int]:
    """Return the positions of the `n` values with the greatest keys, ties in their order."""
    best: list[tuple[Any, int]] = []
    for position in range(len(values) if n else 0):
        if (value := values[position]) is None:
            continue
        rank = for_order(key(value))
        if len(best) == n:
            if not precedes(best[-1][0], rank):
                continue
            best.pop()
        low, high = 0, len(best)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if precedes(best[middle][0], rank) else (middle + 1, high)
        best.insert(low, (rank, position))
    return [position for _, position in best]


def _sampled_positions(values: Sequence[Any], wanted: int, seed: int) -> Iterator[int]:
    """Yield the positions of a sample of the values, by Knuth's selection sampling."""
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
    """Return a quantile of the sorted values from position `first` on."""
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
