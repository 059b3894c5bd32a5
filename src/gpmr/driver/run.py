"""One call of `Pairs.run`: its steps, and what is done when one must start again."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from gpmr.devices.chunks import BlockSource
from gpmr.io import memory
from gpmr.model import notices
from gpmr.model.errors import OutOfMemory, PassingError, PerformanceWarning
from gpmr.model.frozen import frozen
from gpmr.model.partial import Tally
from gpmr.model.plan import Feed, NotPlain, Reduction, Scan
from gpmr.model.sources import Source
from gpmr.results import export
from gpmr.results.report import Report
from gpmr.results.sheets import Shards
from gpmr.results.trace import Trace
from gpmr.tasks import pipeline
from gpmr.tasks.job import Watch
from gpmr.tasks.pipeline import Shortcut
from gpmr.tasks.storing import Computed

Last = Reduction | Scan | None

_LARGE_INPUT = 10_000
_RARE = 0.001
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
            return memory.ItemSource(p for batch in batches for p in zip(*batch, strict=True))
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
    seconds: float = field(init=False)


class Run(ABC):
    def __init__(self, wishes: Wishes) -> None:
        self.wishes = wishes
        self.trace = Trace()
        self._figures: Figures | None = None

    def step(self, feeds: list[Feed], last: Last) -> Any:
        """A `Product`. Only input that can be read twice lets it start again."""
        began, shortcut = time.perf_counter(), pipeline.shortcut_of(feeds, last)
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
        self._figures, figures.seconds = figures, time.perf_counter() - began
        if figures.tally.retries:
            self.trace.retries["a read failed, or a Python worker died"] += figures.tally.retries
        self.trace.hand_backs += figures.tally.reasons
        warn(_complaint(figures.tally))
        return product

    def report(self) -> Report:
        own, trace = self._figures, self.trace
        assert own is not None
        tally, serial, trace.ended = own.tally, own.seconds - own.parallel, time.perf_counter()
        work, span = own.operations or (serial + own.work, serial + own.span)
        return Report(
            records=tally.records,
            pairs=tally.pairs,
            interpreted=tally.interpreted,
            skipped=tally.skipped,
            counters=dict(sorted(tally.counters.items())),
            devices=tuple(sorted(own.devices)),
            strategy=own.strategy,
            shuffled_bytes=own.shuffled_bytes,
            spilled_bytes=tally.spilled_bytes,
            retries=trace.retries.total(),
            backups=trace.backups,
            resumed=trace.resumed,
            seconds=own.seconds,
            stages={name: own.stages.get(name, 0.0) for name in ("compile", "map", "reduce")},
            work=work,
            span=span,
            _trace=trace,
        )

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


def _complaint(tally: Tally) -> str | None:
    """Why the job was slow, if hand-backs made it so."""
    handed, records = tally.reasons.total(), tally.records
    if records < _LARGE_INPUT or handed <= _RARE * records:
        return None
    reason, count = tally.reasons.most_common(1)[0]
    return (
        f"{handed:,} of {records:,} records were handed back to CPython, which is far slower; "
        f"{count:,} of them for this reason: {reason}"
    )
