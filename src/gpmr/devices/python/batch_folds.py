"""Folding plain numbers in CPython many at a time, which is far faster than a call for each."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from gpmr.model import folds
from gpmr.model.data import exact_sums
from gpmr.model.folds import Reducer
from gpmr.model.outcomes.partial import PartialResult

MAX_PENDING_VALUES = 1 << 20
"""The most values that may wait in lists before they are folded, which bounds their memory."""
NO_VALUE = object()
"""An object that no function emits."""

_States = Callable[[Collection[list[Any]]], Iterable[Any]]


class PendingValues:
    """A chunk's values by key, held to be folded in bulk for as long as they are plain.

    They are counted while each adds one, and then listed while they are all int or all float. No
    fold here can fail on those, so none needs to know their records.
    """

    def __init__(self, reducer: Reducer, out: PartialResult) -> None:
        self.counts: defaultdict[Any, int] = defaultdict(int)
        self.lists: defaultdict[Any, list[Any]] = defaultdict(list)
        self.unit: object = NO_VALUE
        """A value that the caller may add to `counts` itself, without a call of `take`."""
        self.class_: type | None = None
        """The class of the values that the caller may add to `lists` itself."""
        self._reducer = reducer
        self._out = out
        self._states = _states_for(reducer)

    def take(self, key: Any, value: Any) -> bool:
        """Hold a value, or return False. After a refusal it must not be called again."""
        class_, fold = type(value), type(self._reducer)
        is_one = class_ is int and value == 1
        if not self.class_ and (fold is folds.Count or (fold is folds.Sum and is_one)):
            self.unit = value if class_ is int or value is None else NO_VALUE
            self.counts[key] += 1
            return True
        if class_ is not self.class_:
            self.fold()
            if self.class_ or not self._states or class_ not in (int, float):
                return False
            self.unit, self.class_ = NO_VALUE, class_
        self.lists[key].append(value)
        return True

    def fold(self) -> None:
        """Fold the values that are held into the result."""
        states = dict(self.counts)
        if self._states:
            states.update(zip(self.lists, self._states(self.lists.values()), strict=True))
        self._out.metrics.pairs += sum(self.counts.values()) + sum(map(len, self.lists.values()))
        self.counts.clear()
        self.lists.clear()
        self._out.absorb(PartialResult(states=states), self._reducer)


def _states_for(reducer: Reducer) -> _States | None:
    """Return a function from lists of numbers to the fold's states, or None if there is none."""
    if not isinstance(reducer, folds.Several):
        return _STATES.get(type(reducer))
    parts = list(filter(None, map(_states_for, reducer.parts)))
    if len(parts) < len(reducer.parts):
        return None
    return lambda lists: zip(*(states(lists) for states in parts), strict=True)


def _extreme(choose: Callable[[Any], Any], fold: Reducer, numbers: list[Any]) -> Any:
    """Return the state of `Min` or `Max`, by the built-in function where that agrees.

    `min` and `max` depend on the order where a float is NaN, or a zero of either sign wins.
    """
    best = choose(numbers)
    is_sure = type(best) is int or (best and not any(map(math.isnan, numbers)))
    return best if is_sure else fold._state_of(numbers)


def _exact_total(numbers: list[Any]) -> tuple[Any, Any]:
    return (
        (sum(numbers), None) if type(numbers[0]) is int else (None, exact_sums.of_floats(numbers))
    )


_STATES: dict[type, _States] = {
    folds.Count: partial(map, len),
    folds.Sum: partial(map, sum),
    folds._SumInOrder: partial(map, sum),
    folds.Mean: lambda lists: zip(map(sum, lists), map(len, lists), strict=True),
    folds.ExactSum: partial(map, _exact_total),
    folds.ExactMean: lambda lists: zip(map(_exact_total, lists), map(len, lists), strict=True),
    folds.Min: partial(map, partial(_extreme, min, folds.Min())),
    folds.Max: partial(map, partial(_extreme, max, folds.Max())),
}
