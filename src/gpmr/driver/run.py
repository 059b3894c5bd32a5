"""One call of `Pairs.run`: its steps, when one starts again, and the report on them all."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from gpmr.devices.memory.block_source import BlockSource
from gpmr.io.memory import items
from gpmr.model import retries
from gpmr.model.errors import (
    OutOfMemory,
    PerformanceWarning,
    SmallJobWarning,
    TransientError,
    UsageError,
)
from gpmr.model.intrinsics import CounterFound
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import MapInput, NotPlain, StepEnd, Strategy
from gpmr.model.sources import Source
from gpmr.model.support import notices
from gpmr.model.support.frozen import frozen
from gpmr.results import export
from gpmr.results.report import STAGES, Report, combined
from gpmr.results.to_rows import Shards
from gpmr.results.trace import Timed, Trace
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.base.context import ProgressWatch
from gpmr.tasks.pipeline import ReducerRewrite

# A warning is given if more than this share of a step's records were handed back to CPython.
_MAX_HANDED_BACK_IF_LARGE, _MAX_HANDED_BACK_IF_SMALL = 0.001, 0.5
_MIN_LARGE_RECORDS = 10_000
_READS_TWICE = "Sum() of Counters needs an input that can be read twice; call cache() on it"


@frozen
class RunOptions:
    """The arguments of `Pairs.run`."""

    skips: bool
    strict: bool
    watch: ProgressWatch
    shards: Shards | None = None
    checkpoint: str | None = None
    has_state: bool = False
    """Whether a function keeps state, so that each record must be mapped once and in order."""
    began: float = field(default_factory=time.perf_counter)
    has_own_phases: bool = False
    """Whether the job calls `DistributedRun.step_of_phases`, even if there is only one worker."""


class StepResult(Protocol):
    """A step's pairs, wherever they lie."""

    @property
    def source(self) -> Source:
        """The pairs as the input of another step."""

    @property
    def computed(self) -> Blocks:
        """The pairs, in this process."""

    def __len__(self) -> int: ...


Outcome = tuple[StepResult, Report]
"""What a run gives: the last step's pairs, and the report on all steps."""


@dataclass
class LocalResult:
    """A step's pairs in this process."""

    computed: Blocks

    @cached_property
    def source(self) -> Source:
        computed = self.computed
        if computed.lists or not computed.blocks:
            batches = export.batches(computed)
            return items.ItemSource(p for batch in batches for p in zip(*batch, strict=True))
        return BlockSource(computed.space, computed.blocks)

    def __len__(self) -> int:
        return self.computed.count


@dataclass
class StepStats:
    """A step's figures for the report."""

    metrics: TaskMetrics
    devices: set[str]
    strategy: Strategy
    shuffled_bytes: int
    stages: dict[str, float]
    parallel: float
    """The seconds for which tasks were running. `work` and `span` cover only those."""
    work: float
    span: float
    operations: tuple[int, int] | None
    """A scan's work and span, in fold operations."""

    def add(self, later: StepStats) -> None:
        """Add the figures of a step that does more of this one's work, but not its records."""
        later.metrics.records = later.metrics.pairs = 0
        self.metrics.add(later.metrics)
        self.devices |= later.devices
        self.shuffled_bytes += later.shuffled_bytes
        for name, seconds in later.stages.items():
            self.stages[name] = self.stages.get(name, 0) + seconds
        self.parallel += later.parallel
        self.work += later.work
        self.span += later.span


class NeedsOrder(Exception):
    """The signal that a sum depends on the order of its values, which the run has not kept."""


class Run(ABC):
    """One call of `Pairs.run`. The caller runs each `step`, and then calls `conclude`."""

    def __init__(self, options: RunOptions, spill_dir: str | None) -> None:
        self.options = options
        self.spill_dir = spill_dir
        self.trace = Trace(options.began)
        """The events since the last step ended."""
        self.may_reorder = not options.has_state
        """Whether records may be mapped in another order than the plain loop's."""
        self.has_reordered = False
        self._depth = 0
        self._warns = True
        self._finished: list[tuple[StepStats, Trace]] = []

    @property
    def must_keep_order(self) -> bool:
        """Whether even the records that feed a sum must be in order.

        Their order shows in the list of those skipped, and a checkpoint has room for one plan.
        """
        return self.options.skips or self.options.checkpoint is not None or not self.may_reorder

    @property
    def last_records(self) -> int:
        """How many records the step that ended last has mapped."""
        return self._finished[-1][0].metrics.records

    @property
    def checkpoint_name(self) -> str | None:
        """What tells its checkpoint from all others, if it uses one."""
        return None

    @contextmanager
    def feeding(self) -> Iterator[None]:
        """Mark the steps that run within the block as giving the input of a later one."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def as_one_step(self, inputs: list[MapInput], last: StepEnd) -> Iterator[None]:
        """Report the steps within the block as the one that they stand for. The first maps."""
        with self._quietly() as finished:
            yield
        (stats, trace), *later = finished
        for more, events in later:
            stats.add(more)
            trace.add(events)
        trace.title = _title(inputs, last)
        self._finished.append((stats, trace))
        _warn_of_hand_backs(stats.metrics)

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Run steps that must compile and may skip nothing. If one fails, none is reported."""
        with self._quietly(strict=True, skips=False) as finished:
            yield
        self._finished += finished

    @contextmanager
    def without_skips(self) -> Iterator[None]:
        """Run steps in which a failure is an error, whatever `on_error` is."""
        outer, self.options = self.options, replace(self.options, skips=False)
        try:
            yield
        finally:
            self.options = outer

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """Run steps that only look at the input, and so show no progress and count for nothing."""
        with self._quietly(watch=lambda *_: nullcontext(lambda done: None)), self.feeding():
            yield

    @contextmanager
    def _quietly(self, **options: Any) -> Iterator[list[tuple[StepStats, Trace]]]:
        """Run the block's steps with some options changed, and list their figures apart."""
        outer = self._finished, self._warns, self.options
        self._finished, self._warns, self.options = [], False, replace(self.options, **options)
        try:
            yield self._finished
        finally:
            self._finished, self._warns, self.options = outer

    def step(self, inputs: list[MapInput], last: StepEnd) -> Any:
        """Run a step, and return an object whose `source` has its pairs.

        The step starts again without its rewrite if a value does not allow that. It also does after
        a transient error, a lack of memory, or a `Counter` in a sum, but only if its input can be
        read twice.
        """
        with Timed(self.trace, "compile"):
            rewrite = self._rewrite_of(inputs, last)
        backoff, pauses = 0, list(retries.STEP_PAUSES)
        while True:
            try:
                result, stats = self._attempt(inputs, last, rewrite, backoff)
                break
            except NotPlain:
                rewrite = None
            except CounterFound:
                if self.has_reordered:
                    raise NeedsOrder(_READS_TWICE) from None
                if not repeatable(inputs):
                    raise UsageError(_READS_TWICE) from None
                last = last.for_counters()
            except OutOfMemory:
                backoff += 1
                if backoff > retries.MAX_STEP_BACKOFFS or not self._can_restart(inputs):
                    raise
                self.trace.retries["memory ran out"] += 1
            except TransientError as error:
                if error.tries or not pauses or not self._can_restart(inputs):
                    raise
                self.trace.retries["a read failed"] += 1
                time.sleep(pauses.pop(0))
        if stats.metrics.retries:
            self.trace.retries["a read failed, or a Python worker died"] += stats.metrics.retries
        self.trace.hand_backs, self.trace.title = stats.metrics.reasons, _title(inputs, last)
        self.trace.to_cores = stats.metrics.to_cores
        self._finished.append((stats, self.trace.cut()))
        if self._warns:
            _warn_of_hand_backs(stats.metrics)
        return result

    def conclude(self, last: Any, commit: Callable[[StepResult], object] | None = None) -> Outcome:
        """Finish the last step's result, give it to `commit` if any, and report on the run."""
        with Timed(self.trace, "write" if self.options.shards or commit else "gather"):
            result = self.finish(last)
            if commit:
                commit(result)
        (stats, trace), ending = self._finished[-1], self.trace.cut()
        trace.add(ending)
        if tasks := [bar.ended - bar.began for bar in ending.bars if bar.outcome == "done"]:
            stats.parallel += ending.ended - ending.began
            stats.work += sum(tasks)
            stats.span += max(tasks)
        return result, self.report()

    def report(self) -> Report:
        """Report on the steps that have finished."""
        steps = [_report(*finished) for finished in self._finished]
        return combined(steps) if steps[1:] else steps[0]

    def source_of(self, result: StepResult, cached: Callable[[], Source]) -> Source:
        """Return an earlier run's result as input for this one.

        `cached` gives the same pairs as a source that a cluster's workers would keep.
        """
        return result.source

    def _rewrite_of(self, inputs: list[MapInput], last: StepEnd) -> ReducerRewrite | None:
        """Return the rewrite with which a step is first tried, if any."""
        return pipeline.rewrite_of(inputs, last)

    def _can_restart(self, inputs: list[MapInput]) -> bool:
        """Return whether a step that has failed may map its inputs again."""
        return repeatable(inputs)

    @abstractmethod
    def broadcast_limit(self) -> int:
        """Return the size in bytes of the largest side of a join that may be broadcast."""

    @abstractmethod
    def fetch(self, result: Any) -> Blocks:
        """Return the pairs of a small step's result, in a form that any worker can be given."""

    @abstractmethod
    def prefixes(self, source: Source) -> tuple[int, ...]:
        """Return each `MapInput.prefix` that is worth trying for a source's first records."""

    @abstractmethod
    def finish(self, result: Any) -> StepResult:
        """Write the last step's pairs if that is wanted, and make them outlast the run."""

    @abstractmethod
    def _attempt(
        self, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None, backoff: int
    ) -> tuple[Any, StepStats]:
        """Try a step once at a back-off level, and return its result and its figures."""


def warn(message: str | None) -> None:
    """Issue a `PerformanceWarning`, unless the message is None."""
    if message is not None:
        notices.warn(message, PerformanceWarning)


def repeatable(inputs: list[MapInput]) -> bool:
    """Return whether all the inputs can be read again."""
    return all(map_input.source.repeatable() for map_input in inputs)


def _title(inputs: list[MapInput], last: StepEnd) -> str:
    """Return a step's name in the report, such as "words → Sum()"."""
    mappers = " + ".join(filter(None, (map_input.mapper.title() for map_input in inputs)))
    return " → ".join(filter(None, [mappers, last.title()]))


def _report(stats: StepStats, trace: Trace) -> Report:
    metrics, seconds, skips = stats.metrics, trace.ended - trace.began, None
    stages = {name: stats.stages.get(name, 0.0) for name in STAGES}
    for bar in trace.spells:
        if bar.stage in stages:
            stages[bar.stage] += bar.ended - bar.began
    if metrics.skips:
        from gpmr.results.skipped import SkipList

        skips = SkipList(metrics.skips)
    serial = seconds - stats.parallel
    work, span = stats.operations or (serial + stats.work, serial + stats.span)
    return Report(
        records=metrics.records,
        pairs=metrics.pairs,
        interpreted=metrics.interpreted,
        skipped=metrics.skipped,
        counters=dict(sorted(metrics.counters.items())),
        devices=tuple(sorted(stats.devices)),
        strategy=stats.strategy.value,
        shuffled_bytes=stats.shuffled_bytes,
        spilled_bytes=metrics.spilled_bytes,
        retries=trace.retries.total(),
        backups=trace.backups,
        resumed=trace.resumed,
        tiers=metrics.tiers(),
        seconds=seconds,
        stages=stages,
        work=work,
        span=span,
        _trace=trace,
        _skips=skips,
        _counts_operations=stats.operations is not None,
    )


def _warn_of_hand_backs(metrics: TaskMetrics) -> None:
    """Warn if hand-backs slowed a large job, or took most of a small one, as in a trial run."""
    records, is_large = metrics.records, metrics.records >= _MIN_LARGE_RECORDS
    handed_back = metrics.reasons.total() if is_large else metrics.redone
    if (
        handed_back
        <= (_MAX_HANDED_BACK_IF_LARGE if is_large else _MAX_HANDED_BACK_IF_SMALL) * records
    ):
        return
    reason, count = metrics.reasons.most_common(1)[0]
    notices.warn(
        f"{handed_back:,} of {records:,} records were handed back to CPython, which is far slower; "
        f"{min(count, handed_back):,} of them for this reason: {reason}",
        PerformanceWarning if is_large else SmallJobWarning,
    )
