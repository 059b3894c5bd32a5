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
from gpmr.model.errors import OutOfMemory, PassingError, PerformanceWarning, SmallJobWarning
from gpmr.model.folds import Reducer
from gpmr.model.outcomes.partial import Tally
from gpmr.model.plan import Feed, NotPlain, Reduction, Scan, name_of
from gpmr.model.sources import Source
from gpmr.model.support import notices
from gpmr.model.support.frozen import frozen
from gpmr.results import export
from gpmr.results.report import STAGES, Report, combined
from gpmr.results.to_rows import Shards
from gpmr.results.trace import Timed, Trace
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Computed
from gpmr.tasks.base.context import Watch
from gpmr.tasks.pipeline import Shortcut

Last = Reduction | Scan | None

_LARGE_INPUT = 10_000
_RARE, _MOST = 0.001, 0.5
_MOST_SQUEEZES = 4
_PAUSES = (0.1, 1.0)


@frozen
class Wishes:
    """The arguments of `Pairs.run`."""

    skips: bool
    strict: bool
    watch: Watch
    shards: Shards | None = None
    checkpoint: str | None = None
    began: float = field(default_factory=time.perf_counter)


class Product(Protocol):
    """A step's pairs."""

    @property
    def source(self) -> Source: ...

    @property
    def computed(self) -> Computed: ...

    def __len__(self) -> int: ...


@dataclass
class Here:
    """Pairs in this process."""

    computed: Computed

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
class Figures:
    """A step's part of the report. Its `work` and `span` are those of its `parallel` seconds."""

    tally: Tally
    devices: set[str]
    strategy: str
    shuffled_bytes: int
    stages: dict[str, float]
    parallel: float
    work: float
    span: float
    operations: tuple[int, int] | None


class Run(ABC):
    def __init__(self, wishes: Wishes) -> None:
        self.wishes = wishes
        self.trace = Trace(wishes.began)
        """The events since the last step ended."""
        self._finished: list[tuple[Figures, Trace]] = []

    def step(self, feeds: list[Feed], last: Last) -> Any:
        """A `Product`. Only input that can be read twice lets it start again."""
        with Timed(self.trace, "compile"):
            shortcut = pipeline.shortcut_of(feeds, last)
        squeeze, pauses = 0, list(_PAUSES)
        while True:
            try:
                product, figures = self._attempt(feeds, last, shortcut, squeeze)
                break
            except NotPlain:
                shortcut = None
            except OutOfMemory:
                if (squeeze := squeeze + 1) > _MOST_SQUEEZES or not repeatable(feeds):
                    raise
                self.trace.retries["memory ran out"] += 1
            except PassingError as error:
                if error.tries or not pauses or not repeatable(feeds):
                    raise
                self.trace.retries["a read failed"] += 1
                time.sleep(pauses.pop(0))
        if figures.tally.retries:
            self.trace.retries["a read failed, or a Python worker died"] += figures.tally.retries
        self.trace.hand_backs, self.trace.title = figures.tally.reasons, _title(feeds, last)
        self._finished.append((figures, self.trace.cut()))
        _warn_of_hand_backs(figures.tally)
        return product

    def conclude(self, last: Any) -> tuple[Product, Report]:
        """Finish the last step's product, and report on the whole run."""
        with Timed(self.trace, "write" if self.wishes.shards else "gather"):
            product = self.finish(last)
        (figures, trace), ending = self._finished[-1], self.trace.cut()
        trace.add(ending)
        if tasks := [bar.ended - bar.began for bar in ending.bars if bar.outcome == "done"]:
            figures.parallel += ending.ended - ending.began
            figures.work += sum(tasks)
            figures.span += max(tasks)
        return product, self.report()

    def report(self) -> Report:
        """Report on the steps that have finished."""
        steps = [_report(*finished) for finished in self._finished]
        return combined(steps) if steps[1:] else steps[0]

    def source_of(self, product: Product, lodged: Callable[[], Source]) -> Source:
        """Of an earlier run's result. `lodged` is the same, to be kept by a cluster's workers."""
        return product.source

    @abstractmethod
    def finish(self, product: Any) -> Product:
        """Writes the last step's pairs if that is wanted, and makes them outlast the run."""

    @abstractmethod
    def _attempt(
        self, feeds: list[Feed], last: Last, shortcut: Shortcut | None, squeeze: int
    ) -> tuple[Any, Figures]: ...


def warn(message: str | None) -> None:
    if message is not None:
        notices.warn(message, PerformanceWarning)


def repeatable(feeds: list[Feed]) -> bool:
    return all(feed.source.repeatable() for feed in feeds)


def _title(feeds: list[Feed], last: Last) -> str:
    if isinstance(last, Scan):
        return f"scan with {last.fold!r}"
    names = [" + ".join(_name(feed.mapper) for feed in feeds if feed.mapper)]
    if last:
        names.append(_name(last.reducer) if last.reducer else "sort")
    return " → ".join(filter(None, names))


def _name(function: object) -> str:
    if isinstance(function, Reducer):
        return repr(function)
    return name_of(getattr(function, "function", function))


def _report(figures: Figures, trace: Trace) -> Report:
    tally, seconds, skips = figures.tally, trace.ended - trace.began, None
    stages = {name: figures.stages.get(name, 0.0) for name in STAGES}
    for spell in trace.spells:
        if spell.stage in stages:
            stages[spell.stage] += spell.ended - spell.began
    if tally.skips:
        from gpmr.results.skipped import SkipList

        skips = SkipList(tally.skips)
    serial = seconds - figures.parallel
    work, span = figures.operations or (serial + figures.work, serial + figures.span)
    return Report(
        records=tally.records,
        pairs=tally.pairs,
        interpreted=tally.interpreted,
        skipped=tally.skipped,
        counters=dict(sorted(tally.counters.items())),
        devices=tuple(sorted(figures.devices)),
        strategy=figures.strategy,
        shuffled_bytes=figures.shuffled_bytes,
        spilled_bytes=tally.spilled_bytes,
        retries=trace.retries.total(),
        backups=trace.backups,
        resumed=trace.resumed,
        seconds=seconds,
        stages=stages,
        work=work,
        span=span,
        _trace=trace,
        _skips=skips,
        _counts_operations=figures.operations is not None,
    )


def _warn_of_hand_backs(tally: Tally) -> None:
    """Warn if hand-backs slowed a large job, or took most of a small one, as in a trial run."""
    records, is_large = tally.records, tally.records >= _LARGE_INPUT
    handed = tally.reasons.total() if is_large else tally.redone
    if handed <= (_RARE if is_large else _MOST) * records:
        return
    reason, count = tally.reasons.most_common(1)[0]
    notices.warn(
        f"{handed:,} of {records:,} records were handed back to CPython, which is far slower; "
        f"{min(count, handed):,} of them for this reason: {reason}",
        PerformanceWarning if is_large else SmallJobWarning,
    )
