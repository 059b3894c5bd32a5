"""What a job did."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Report:
    """`Result.report`. For chained steps, it describes the last."""

    records: int
    """Input records."""
    pairs: int
    """Pairs that the mapper gave."""
    interpreted: int
    """Records that ran in CPython."""
    skipped: int
    """Records that failed under `on_error="skip"`."""
    counters: dict[str, int]
    """The totals of `gpmr.counter`, by name."""
    devices: tuple[str, ...]
    """Where the mapper ran, such as `("cuda:0",)`."""
    strategy: str
    """How pairs were reduced."""
    seconds: float
    """Wall-clock time."""
    stages: dict[str, float]
    """Seconds in `compile`, `map` (with reading) and `reduce`."""
    work: float
    """The seconds of all tasks, added up."""
    span: float
    """The seconds of the longest chain of tasks that depend on each other."""

    @property
    def parallelism(self) -> float:
        """Work over span: the most workers that the job could keep busy."""
        return self.work / self.span if self.span else 1.0
