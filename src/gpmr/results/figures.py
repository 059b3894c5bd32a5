"""The data of a report, apart from `Report.save`, so that the page can import it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from gpmr.model.outcomes.skips import MAX_SKIPS
from gpmr.results.trace import Trace

if TYPE_CHECKING:
    from gpmr.results.skipped import SkipList, SkippedRecord


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The fields and properties of `gpmr.Report`, whose docstring describes each field."""

    records: int
    pairs: int
    interpreted: int
    skipped: int
    counters: dict[str, int]
    devices: tuple[str, ...]
    strategy: str
    shuffled_bytes: int = 0
    spilled_bytes: int = 0
    retries: int = 0
    backups: int = 0
    resumed: int = 0
    tiers: dict[str, int] = field(default_factory=dict)
    seconds: float
    stages: dict[str, float]
    work: float
    span: float
    _trace: Trace = field(default_factory=Trace, repr=False, compare=False)
    _steps: tuple[Self, ...] = field(default=(), repr=False, compare=False)
    _skips: SkipList | None = field(default=None, repr=False, compare=False)
    _counts_operations: bool = field(default=False, repr=False, compare=False)
    """Whether `work` and `span` count a scan's operations, not seconds."""

    @property
    def steps(self) -> tuple[Self, ...]:
        """A report for each step of the chain, in the order in which they ran."""
        return self._steps or (self,)

    @property
    def skipped_records(self) -> tuple[SkippedRecord, ...]:
        """The first 1,000 that were `skipped`: by step, records in input order and then keys."""
        found = (record for step in self.steps if step._skips for record in step._skips.records)
        return tuple(islice(found, MAX_SKIPS))

    @property
    def tier_reasons(self) -> dict[str, dict[str, int]]:
        """For "cpu" and "python", how many records a faster tier left to it, by the reason."""
        trace = self._trace
        return {
            "cpu": dict(trace.to_cores.most_common()),
            "python": dict(trace.hand_backs.most_common()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Fill in what a report that an earlier version pickled lacks."""
        vars(self).update({"tiers": {}} | state)
        vars(self._trace).setdefault("to_cores", Counter())

    @property
    def parallelism(self) -> float:
        """The ratio of `work` to `span`: the most workers that the job could keep busy."""
        return self.work / self.span if self.span else 1.0
