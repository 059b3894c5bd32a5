"""The folds, as CPython runs them. compiler/folds.py gives each the same meaning in C++.

A fold lifts each value to a state, merges states in any order, and finishes the last one. The state
None stands for no values, which is how all but `Count` skip None.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpmr.model import keys
from gpmr.model.errors import UsageError


class Reducer(ABC):
    """The base of the built-in folds. The methods are private because users hold its subclasses."""

    @abstractmethod
    def _lift(self, value: Any) -> Any: ...

    @abstractmethod
    def _combine(self, a: Any, b: Any) -> Any: ...

    def _finish(self, state: Any) -> Any:
        return state

    def _finish_all(self, states: list[Any]) -> list[Any]:
        return list(map(self._finish, states))

    def _merge(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return self._combine(a, b)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Count(Reducer):
    """The number of values, None included."""

    def _lift(self, value: Any) -> Any:
        return 1

    def _combine(self, a: Any, b: Any) -> Any:
        return a + b


@dataclass(slots=True)
class Average:
    total: Any
    count: int


class _Elementwise(Reducer):
    """Adds numbers, and tuples and arrays element by element."""

    def _leaf(self, total: Any, count: int) -> Any:
        """The state of `count` numbers that add up to `total`."""
        return total

    def _lift(self, value: Any) -> Any:
        if type(value) is int:
            return self._leaf(value, 1)
        if value is None:
            return None
        if isinstance(value, tuple):
            return tuple(map(self._lift, value))
        if isinstance(value, np.ndarray):  # as objects, integers cannot wrap
            return self._leaf(value.astype(np.float64 if value.dtype.kind == "f" else object), 1)
        try:
            return self._leaf(0 + _plain(value), 1)
        except TypeError:
            raise TypeError(f"it takes numbers, not {type(value).__name__}") from None

    def _combine(self, a: Any, b: Any) -> Any:
        if isinstance(a, tuple) or isinstance(b, tuple):
            if type(a) is not type(b) or len(a) != len(b):
                raise TypeError("the values must be all numbers, or all tuples of one length")
            return tuple(map(self._merge, a, b))
        if isinstance(a, Average):
            return Average(a.total + b.total, a.count + b.count)
        return a + b


class Sum(_Elementwise):
    """The sum of the values: exact for integers, and 0 if all are None."""

    def _finish(self, state: Any) -> Any:
        if isinstance(state, tuple):
            return tuple(map(self._finish, state))
        return 0 if state is None else _narrowed(state)

    def _finish_all(self, states: list[Any]) -> list[Any]:
        if set(map(type, states)) <= {int, float}:  # such a sum is already its result
            return states
        return super()._finish_all(states)


class Mean(_Elementwise):
    """The mean of the values, or None if all are None."""

    def _leaf(self, total: Any, count: int) -> Any:
        return Average(total, count)

    def _finish(self, state: Any) -> Any:
        if isinstance(state, tuple):
            return tuple(map(self._finish, state))
        return None if state is None else _narrowed(state.total / state.count)


class _Extreme(Reducer):
    """Gives the same answer in any order: NaN wins, and ties are broken by type and sign."""

    _least: bool

    def _lift(self, value: Any) -> Any:
        return _plain(value)

    def _combine(self, a: Any, b: Any) -> Any:
        if a < b:
            return a if self._least else b
        if b < a:
            return b if self._least else a
        if isinstance(a, float) and isinstance(b, float):
            if math.isnan(a) or math.isnan(b):
                return math.nan
            return a if (math.copysign(1, a) < 0) == self._least else b
        if a != b and isinstance(a, tuple):  # they differ where one holds NaN
            return (
                a
                if (keys.order(keys.canonical(a)) < keys.order(keys.canonical(b))) == self._least
                else b
            )
        if a != b:
            return a if isinstance(a, float) else b
        return b if isinstance(a, float) or isinstance(b, bool) else a


class Min(_Extreme):
    """The least value: NaN if any is NaN, and None if all are None."""

    _least = True


class Max(_Extreme):
    """The greatest value: NaN if any is NaN, and None if all are None."""

    _least = False


class Several(Reducer):
    """A tuple of folds, each of which sees the whole value."""

    def __init__(self, parts: tuple[Reducer, ...]) -> None:
        self.parts = parts

    def _lift(self, value: Any) -> Any:
        return tuple(part._lift(value) for part in self.parts)

    def _combine(self, a: Any, b: Any) -> Any:
        return tuple(part._merge(x, y) for part, x, y in zip(self.parts, a, b, strict=True))

    def _finish(self, state: Any) -> Any:
        return tuple(part._finish(x) for part, x in zip(self.parts, state, strict=True))

    def __repr__(self) -> str:
        return repr(self.parts)


def as_reducer(given: object) -> Reducer:
    if isinstance(given, Reducer):
        return given
    if isinstance(given, tuple) and given:
        return Several(tuple(map(as_reducer, given)))
    if isinstance(given, type) and issubclass(given, Reducer):
        raise UsageError(f"reduce() takes a fold, not its class: write {given.__name__}()")
    raise UsageError(
        f"reduce() takes Sum(), Count(), Min(), Max(), Mean() or a tuple of them, not {given!r}"
    )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _narrowed(total: Any) -> Any:
    """An array of Python numbers as an ordinary one, unless its integers are past 64 bits."""
    if not isinstance(total, np.ndarray) or total.dtype != object:
        return total
    exact = all(isinstance(number, int) for number in total.flat)
    try:
        return total.astype(np.int64 if exact else np.float64)
    except OverflowError:
        return total
