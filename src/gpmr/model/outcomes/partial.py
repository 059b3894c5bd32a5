"""What workers give back: folded pairs as Python objects, the report's figures, and failures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from gpmr.model.data import keys
from gpmr.model.errors import RecordError, UsageError
from gpmr.model.folds import Count, Reducer, Sum
from gpmr.model.outcomes.skips import MOST_SKIPS, Skip
from gpmr.model.sources import Location

_NUMBERS = int, float


@dataclass
class FoldedPairs:
    """Distinct canonical keys in key order, and each one's fold state."""

    keys: list[Any]
    states: list[Any]


@dataclass
class RecordFailure:
    """An exception that a function raised on a record or group."""

    cause: BaseException
    trace: str
    """The traceback, as text."""
    text: str
    """The record, as messages show it."""
    locate: Callable[[], Location]


class RecordFailed(Exception):
    """The exception that carries a `RecordFailure` out of its task.

    Only the earliest is `located`, since that may read a file.
    """

    def __init__(self, function: str, failure: RecordFailure) -> None:
        super().__init__(function, failure)
        self.function = function
        self.failure = failure

    def located(self) -> RecordError:
        """Return the error that the user sees, with the record's place and no URL's secrets."""
        failure, where = self.failure, self.failure.locate()
        text, trace = where.hiding_secrets(failure.text), where.hiding_secrets(failure.trace)
        message = f"{where}: {self.function} failed on {text}\n{trace}"
        error = RecordError(message, where.file, where.line, where.index, text)
        error.__cause__ = failure.cause
        return error


@dataclass
class TaskMetrics:
    """The figures that tasks add up for the report."""

    counters: Counter[str] = field(default_factory=Counter)
    records: int = 0
    pairs: int = 0
    interpreted: int = 0
    skipped: int = 0
    spilled_bytes: int = 0
    retries: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """How many records were handed back, by the reason."""
    redone: int = 0
    """The input records that compiled code handed back, and on which CPython did not fail."""
    skips: list[Skip] = field(default_factory=list)
    """The first of the skipped records, in input order."""

    def to_json(self) -> dict[str, Any]:
        """Return its fields as a checkpoint's journal holds them."""
        return vars(self) | {"skips": [skip.for_storing() for skip in self.skips]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> TaskMetrics:
        """Rebuild the metrics from a journal. Older checkpoints lack some fields."""
        metrics = cls(**fields)
        metrics.counters, metrics.reasons = Counter(metrics.counters), Counter(metrics.reasons)
        metrics.skips = list(map(Skip._make, metrics.skips))
        return metrics

    def add(self, other: TaskMetrics) -> None:
        """Add another task's figures, keeping the skipped records that come first in the input."""
        if other.reasons or other.counters:  # this runs for every chunk
            self.reasons.update(other.reasons)
            self.counters.update(other.counters)
        if other.skips:
            self.skips = sorted(self.skips + other.skips, key=attrgetter("task"))[:MOST_SKIPS]
        self.redone += other.redone
        self.records += other.records
        self.pairs += other.pairs
        self.interpreted += other.interpreted
        self.skipped += other.skipped
        self.spilled_bytes += other.spilled_bytes
        self.retries += other.retries

    def number_skips(self, task: int) -> None:
        """Give the skipped records their task's number, by which `add` keeps them in order."""
        self.skips = [skip._replace(task=task) for skip in self.skips]

    def wants_skips(self, task: int) -> bool:
        """Return whether a record that this task skips could be among the first."""
        skips = self.skips
        return len(skips) < MOST_SKIPS or task < skips[-1].task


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
        adds = type(reducer) in (Count, Sum)
        for key, state in pairs:
            earlier = states.get(key)
            try:
                if earlier is None:
                    states[key] = state
                elif adds and type(earlier) is type(state) in _NUMBERS:  # thrice as fast as a call
                    states[key] = earlier + state
                else:
                    states[key] = merge(earlier, state)
            except Exception as error:
                raise fold_error(reducer, error, f" for key {key!r}") from error


def fold_error(reducer: Reducer, error: Exception, where: str = "") -> UsageError:
    """Return the error for values that a fold cannot take. `where` may name their key."""
    return UsageError(f"{reducer!r} cannot fold the values{where}: {error}")


@contextmanager
def folding(reducer: Reducer) -> Iterator[None]:
    """Turn the errors that unsuitable values cause within the block into a `fold_error`."""
    try:
        yield
    except (TypeError, ValueError, ArithmeticError) as error:
        raise fold_error(reducer, error) from error
