"""What a job did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from gpmr.io.fs import paths
from gpmr.model.outcomes.skips import MOST_SKIPS
from gpmr.results.trace import Bar, Trace

if TYPE_CHECKING:
    from gpmr.results.skipped import SkipList, SkippedRecord

STAGES = ("read", "compile", "map", "reduce", "write")


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a run did. Its figures are totals over all `steps`, unless they name the last."""

    records: int
    """The last step's input records."""
    pairs: int
    """The pairs that the last step's mapper gave."""
    interpreted: int
    """Records and groups that ran in CPython."""
    skipped: int
    """Records and groups that failed under `on_error="skip"`."""
    counters: dict[str, int]
    """The totals of `gpmr.counter`, by name."""
    devices: tuple[str, ...]
    """Where the mappers ran, such as `("cuda:0",)`."""
    strategy: str
    """How the last step's pairs were reduced; what `"auto"` ended as."""
    shuffled_bytes: int = 0
    """The size of the pairs that went into the sort."""
    spilled_bytes: int = 0
    """What was written to disk because it did not fit in memory."""
    retries: int = 0
    """Reads, tasks and steps that ran again after a failure."""
    backups: int = 0
    """Second attempts at tasks that were slow."""
    resumed: int = 0
    """Tasks that a checkpoint had, and that did not run."""
    seconds: float
    """Wall-clock time."""
    stages: dict[str, float]
    """Seconds in `read`, `compile`, `map`, `reduce` and `write`.

    `read` is finding and opening the input. Chunks are read while others are mapped, within `map`.
    """
    work: float
    """The seconds of all tasks, added up; if the last step is a scan, its fold operations."""
    span: float
    """The same for the longest chain that depend on each other."""
    _trace: Trace = field(default_factory=Trace, repr=False, compare=False)
    _steps: tuple[Report, ...] = field(default=(), repr=False, compare=False)
    _skips: SkipList | None = field(default=None, repr=False, compare=False)
    _counts_operations: bool = field(default=False, repr=False, compare=False)

    @property
    def steps(self) -> tuple[Report, ...]:
        """A report for each step of the chain, in the order in which they ran."""
        return self._steps or (self,)

    @property
    def skipped_records(self) -> tuple[SkippedRecord, ...]:
        """The first thousand of the `skipped` records and keys, step by step in input order."""
        found = (record for step in self.steps if step._skips for record in step._skips.records)
        return tuple(islice(found, MOST_SKIPS))

    @property
    def parallelism(self) -> float:
        """Work over span: the most workers that the job could keep busy."""
        return self.work / self.span if self.span else 1.0

    def save(self, path: paths.Path, *, overwrite: bool = False) -> None:
        """Write one HTML page that needs no other file. It replaces an earlier report unasked."""
        from gpmr.results.page import save

        save(self, paths.path_of(path, "save() takes the path of a file"), overwrite=overwrite)


def combined(steps: Sequence[Report], around: Sequence[Bar] = ()) -> Report:
    """Add up the reports of some steps, and the driver's work `around` them."""
    last, trace = steps[-1], Trace(spells=list(around))
    for step in steps:
        trace.add(step._trace)
    trace.began = min([steps[0]._trace.began, *(spell.began for spell in around)])
    trace.ended = max([last._trace.ended, *(spell.ended for spell in around)])
    stages = {name: sum(step.stages[name] for step in steps) for name in STAGES}
    for spell in around:
        stages[spell.stage] += spell.ended - spell.began
    # Seconds and a scan's operations cannot be added, so an earlier scan counts as serial time.
    times = [(s.seconds,) * 2 if s._counts_operations else (s.work, s.span) for s in steps]
    work, span = (
        (last.work, last.span) if last._counts_operations else map(sum, zip(*times, strict=True))
    )
    return Report(
        records=last.records,
        pairs=last.pairs,
        interpreted=sum(step.interpreted for step in steps),
        skipped=sum(step.skipped for step in steps),
        counters=dict(sorted(_summed(step.counters for step in steps).items())),
        devices=tuple(sorted({device for step in steps for device in step.devices})),
        strategy=last.strategy,
        shuffled_bytes=sum(step.shuffled_bytes for step in steps),
        spilled_bytes=sum(step.spilled_bytes for step in steps),
        retries=trace.retries.total(),
        backups=trace.backups,
        resumed=trace.resumed,
        seconds=trace.ended - trace.began,
        stages=stages,
        work=work,
        span=span,
        _trace=trace,
        _steps=tuple(steps),
    )


def _summed(counters: Iterable[dict[str, int]]) -> Counter[str]:
    """Add with `update`, since `+` would drop the totals that are not positive."""
    total = Counter[str]()
    for more in counters:
        total.update(more)
    return total
