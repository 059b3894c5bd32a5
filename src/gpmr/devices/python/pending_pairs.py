"""The pairs that CPython's loop holds back, so that C code can count or sum many at a time."""

from __future__ import annotations

from collections import Counter
from typing import Any

from gpmr.devices.python.batch_folds import PendingValues
from gpmr.model import folds
from gpmr.model.folds import Reducer
from gpmr.model.outcomes.partial import PartialResult

_NUMBERS = frozenset({int, float})


class PendingPairs(PendingValues):
    """Pending values, with a list of keys that are yet to be counted, and with tuples of numbers.

    It holds tuples for `Sum` or `Mean`, if the first value is one and while all are alike. A key's
    list then has the items of all its tuples, one after another.
    """

    def __init__(self, reducer: Reducer, out: PartialResult) -> None:
        super().__init__(reducer, out)
        self.classes: list[type] = []
        """The classes of the items of the tuples that the caller may add to `lists` itself."""
        self.uncounted: list[Any] = []
        """Where the caller may put the key of each pair whose value is `unit`."""
        self.counts = self._counter = Counter[Any]()  # type: ignore[assignment]
        self._may_hold_tuples = type(reducer) in (folds.Sum, folds.Mean)

    def count(self) -> None:
        """Count the keys in `uncounted`, and empty it."""
        self._counter.update(self.uncounted)
        self.uncounted.clear()

    def take(self, key: Any, value: Any) -> bool:
        if self.uncounted:
            self.count()
        classes = list(map(type, value)) if type(value) is tuple else []
        if self._may_hold_tuples and _NUMBERS.issuperset(classes):
            self.classes = classes
        self._may_hold_tuples = False
        if not self.classes:
            return super().take(key, value)
        if classes != self.classes:
            self.fold()
            return False
        self.lists[key] += value
        return True

    def fold(self) -> None:
        self.count()
        if not (width := len(self.classes)):
            super().fold()
            return
        lists = self.lists.values()
        counts = [len(items) // width for items in lists]
        totals = ([sum(items[at::width]) for items in lists] for at in range(width))
        states: Any = zip(*totals, strict=True)
        if type(self._reducer) is folds.Mean:
            states = zip(states, ((count,) * width for count in counts), strict=True)
        self._out.metrics.pairs += sum(counts)
        folded = PartialResult(states=dict(zip(self.lists, states, strict=True)))
        self.lists.clear()
        self._out.absorb(folded, self._reducer)
