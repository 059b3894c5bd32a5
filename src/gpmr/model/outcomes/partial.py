"""Fold states as Python objects, and how those of several tasks merge into a result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import add
from typing import Any

from gpmr.model.data import keys
from gpmr.model.folds import Count, Mean, Reducer, Sum
from gpmr.model.outcomes.failures import fold_error, folding
from gpmr.model.outcomes.metrics import TaskMetrics

_NUMBERS = frozenset({int, float})


@dataclass
class FoldedPairs:
    """Distinct canonical keys in key order, and each one's fold state."""

    keys: list[Any]
    states: list[Any]


@dataclass
class PartialResult:
    """The fold states that accumulating some of a step's records has given, as Python objects."""

    blocks: list[FoldedPairs] = field(default_factory=list)
    """The states that were read from hash tables."""
    states: dict[Any, Any] = field(default_factory=dict)
    """The states that CPython folded, by key."""
    metrics: TaskMetrics = field(default_factory=TaskMetrics)

    def absorb(self, other: PartialResult, reducer: Reducer) -> None:
        """Merge in the states of another partial result, but not its metrics."""
        self.blocks += other.blocks
        if self.states:
            self._merge_pairs(iter(other.states.items()), reducer)
        else:
            self.states.update(other.states)

    def unordered(self) -> tuple[list[Any], list[Any]]:
        """Return the keys, which may repeat, and their states."""
        parts = [*self.blocks, FoldedPairs(list(self.states), list(self.states.values()))]
        return [k for p in parts for k in p.keys], [s for p in parts for s in p.states]

    def restore_keys(self) -> None:
        """Make the keys canonical again after unpickling, which makes a new object of each NaN."""
        if not set(map(type, self.states)) <= {str, bytes, int}:
            self.states = {keys.canonical(key): state for key, state in self.states.items()}

    def finish(self, reducer: Reducer) -> tuple[list[Any], list[Any]]:
        """Return the keys in order, and the fold's result for each."""
        if len(self.blocks) == 1 and not self.states:
            whole = self.blocks[0]
        else:
            while self.blocks:
                block = self.blocks.pop(0)
                self._merge_pairs(zip(block.keys, block.states, strict=True), reducer)
            ordered = self._sorted_keys(reducer)
            whole = FoldedPairs(ordered, [self.states[key] for key in ordered])
        with folding(reducer):
            return whole.keys, reducer._finish_all(whole.states)

    def _sorted_keys(self, reducer: Reducer) -> list[Any]:
        """Return the sorted keys, after merging those that only pickling has made unequal.

        That befalls a time at which clocks change, since Python compares its zone by identity.
        """
        if (order := keys.order_for(self.states)) is None:
            return sorted(self.states)
        firsts: dict[Any, Any] = {}
        for key in list(self.states):
            if (first := firsts.setdefault(order(key), key)) is not key:
                self._merge_pairs(iter([(first, self.states.pop(key))]), reducer)
        return [firsts[rank] for rank in sorted(firsts)]

    def _merge_pairs(self, pairs: Iterator[tuple[Any, Any]], reducer: Reducer) -> None:
        states, merge = self.states, reducer._merge
        adds = type(reducer) in (Count, Mean, Sum)
        for key, state in pairs:
            earlier = states.get(key)
            try:
                if earlier is None:
                    states[key] = state
                elif adds and type(earlier) is type(state) in _NUMBERS:  # thrice as fast as a call
                    states[key] = earlier + state
                elif adds and _are_alike_tuples(earlier, state):
                    states[key] = tuple(map(add, earlier, state))
                else:
                    states[key] = merge(earlier, state)
            except Exception as error:
                raise fold_error(reducer, error, f" for key {key!r}") from error


def _are_alike_tuples(a: Any, b: Any) -> bool:
    """Return whether both are tuples of as many plain numbers."""
    are_tuples = type(a) is type(b) is tuple
    return are_tuples and len(a) == len(b) and _NUMBERS.issuperset(map(type, a + b))
