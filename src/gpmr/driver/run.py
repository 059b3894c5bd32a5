"""One call of `Pairs.run`: its steps, and what is done when one must start again."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from gpmr.devices.memory.block_source import BlockSource
from gpmr.io.memory import items
from gpmr.model import retries
from gpmr.model.errors import OutOfMemory, PerformanceWarning, SmallJobWarning, TransientError
from gpmr.model.outcomes.partial import TaskMetrics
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

_LARGE_INPUT = 10_000
_RARE, _MOST = 0.001, 0.5


@frozen
class RunOptions:
    """The arguments of `Pairs.run`."""

    skips: bool
    strict: bool
    watch: ProgressWatch
    shards: Shards | None = None
    checkpoint: str | None = None
    began: float = field(default_factory=time.perf_counter)


class StepResult(Protocol):
    """A step's pairs."""

    @property
    def source(self) -> Source: ...

    @property
    def computed(self) -> Blocks: ...

    def __len__(self) -> int: ...


Outcome = tuple[StepResult, Report]
"""What a run gives: the last step's pairs, and the report on all steps."""


@dataclass
class LocalResult:
    """Pairs in this process."""

    computed: Blocks

    @cached_property
    def source(self) -> Source:
        computed = self.computed
        if computed.lists or not computed.blocks:
            batches = export.batches(computed)
            return items.ItemSource(p for batch in batches for p in zip(*batch, strict=True))
        return BlockSource(computed.space, computed.blocks)

    def __len__(self) -> int:
        lists = self.computed.lists
        return len(lists[0]) if lists else sum(map(len, self.computed.blocks))


@dataclass
class StepStats:
    """A step's part of the report. Its `work` and `span` are those of its `parallel` seconds."""

    metrics: TaskMetrics
    devices: set[str]
    strategy: Strategy
    shuffled_bytes: int
    stages: dict[str, float]
    parallel: float
    work: float
    span: float
    operations: tuple[int, int] | None


class Run(ABC):
    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.trace = Trace(options.began)
        """The events since the last step ended."""
        self._finished: list[tuple[StepStats, Trace]] = []

    def step(self, inputs: list[MapInput], last: StepEnd) -> Any:
        """A `StepResult`. Only input that can be read twice lets it start again."""
        with Timed(self.trace, "compile"):
            rewrite = pipeline.rewrite_of(inputs, last)
        backoff, pauses = 0, list(retries.STEP_PAUSES)
        while True:
            try:
                product, stats = self._attempt(inputs, last, rewrite, backoff)
                break
            except NotPlain:
                rewrite = None
            except OutOfMemory:
                if (backoff := backoff + 1) > retries.MAX_STEP_BACKOFFS or not repeatable(inputs):
                    raise
                self.trace.retries["memory ran out"] += 1
            except TransientError as error:
                if error.tries or not pauses or not repeatable(inputs):
                    raise
                self.trace.retries["a read failed"] += 1
                time.sleep(pauses.pop(0))
        if stats.metrics.retries:
            self.trace.retries["a read failed, or a Python worker died"] += stats.metrics.retries
        self.trace.hand_backs, self.trace.title = stats.metrics.reasons, _title(inputs, last)
        self._finished.append((stats, self.trace.cut()))
        _warn_of_hand_backs(stats.metrics)
        return product

    def conclude(self, last: Any) -> Outcome:
        """Finish the last step's product, and report on the whole run."""
        with Timed(self.trace, "write" if self.options.shards else "gather"):
            product = self.finish(last)
        (stats, trace), ending = self._finished[-1], self.trace.cut()
        trace.add(ending)
        if tasks := [bar.ended - bar.began for bar in ending.bars if bar.outcome == "done"]:
            stats.parallel += ending.ended - ending.began
            stats.work += sum(tasks)
            stats.span += max(tasks)
        return product, self.report()

    def report(self) -> Report:
        """Report on the steps that have finished."""
        steps = [_report(*finished) for finished in self._finished]
        return combined(steps) if steps[1:] else steps[0]

    def source_of(self, product: StepResult, lodged: Callable[[], Source]) -> Source:
        """Of an earlier run's result. `lodged` is the same, to be kept by a cluster's workers."""
        return product.source

    @abstractmethod
    def finish(self, product: Any) -> StepResult:
        """Writes the last step's pairs if that is wanted, and makes them outlast the run."""

    @abstractmethod
    def _attempt(
        self, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None, backoff: int
    ) -> tuple[Any, StepStats]: ...


def warn(message: str | None) -> None:
    if message is not None:
        notices.warn(message, PerformanceWarning)


def repeatable(inputs: list[MapInput]) -> bool:
    return all(map_input.source.repeatable() for map_input in inputs)


def _title(inputs: list[MapInput], last: StepEnd) -> str:
    mappers = " + ".join(filter(None, (map_input.mapper.title() for map_input in inputs)))
    return " → ".join(filter(None, [mappers, last.title()]))


def _report(stats: StepStats, trace: Trace) -> Report:
    metrics, seconds, skips = stats.metrics, trace.ended - trace.began, None
    stages = {name: stats.stages.get(name, 0.0) for name in STAGES}
    for spell in trace.spells:
        if spell.stage in stages:
            stages[spell.stage] += spell.ended - spell.began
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
    records, is_large = metrics.records, metrics.records >= _LARGE_INPUT
    handed = metrics.reasons.total() if is_large else metrics.redone
    if handed <= (_RARE if is_large else _MOST) * records:
        return
    reason, count = metrics.reasons.most_common(1)[0]
    notices.warn(
        f"{handed:,} of {records:,} records were handed back to CPython, which is far slower; "
        f"{min(count, handed):,} of them for this reason: {reason}",
        PerformanceWarning if is_large else SmallJobWarning,
    )
