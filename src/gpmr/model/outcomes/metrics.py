"""The figures that tasks count for the report. Checkpoints store them by their fields' names."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from gpmr.model.outcomes.skips import MAX_SKIPS, Skip


def _no_counts() -> Counter[str]:
    """Return an empty `Counter` without its slow `__init__`, since each chunk needs several."""
    return Counter.__new__(Counter)


@dataclass
class TaskMetrics:
    """The figures that tasks add up for the report."""

    counters: Counter[str] = field(default_factory=_no_counts)
    records: int = 0
    pairs: int = 0
    interpreted: int = 0
    skipped: int = 0
    spilled_bytes: int = 0
    retries: int = 0
    reasons: Counter[str] = field(default_factory=_no_counts)
    """How many records were handed back, by the reason."""
    redone: int = 0
    """The input records that compiled code handed back, and on which CPython did not fail."""
    skips: list[Skip] = field(default_factory=list)
    """The first of the skipped records, in input order."""
    compiled: Counter[str] = field(default_factory=_no_counts)
    """How many records and keys compiled code finished, by the tier of their worker's device."""
    to_cores: Counter[str] = field(default_factory=_no_counts)
    """How many of those a GPU passed to the cores, by the reason."""

    def to_json(self) -> dict[str, Any]:
        """Return its fields as a checkpoint's journal holds them."""
        return vars(self) | {"skips": [skip.for_storing() for skip in self.skips]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> TaskMetrics:
        """Rebuild the metrics from a journal. Older checkpoints lack some fields."""
        metrics = cls(**fields)
        for name in ("counters", "reasons", "compiled", "to_cores"):
            setattr(metrics, name, Counter(getattr(metrics, name)))
        metrics.skips = list(map(Skip._make, metrics.skips))
        return metrics

    def add(self, other: TaskMetrics) -> None:
        """Add another task's figures, keeping the skipped records that come first in the input."""
        for tier, count in other.compiled.items():
            self.compiled[tier] += count
        if other.reasons or other.counters or other.to_cores:  # this runs for every chunk
            self.to_cores.update(other.to_cores)
            self.reasons.update(other.reasons)
            self.counters.update(other.counters)
        if other.skips:
            self.skips = sorted(self.skips + other.skips, key=attrgetter("task"))[:MAX_SKIPS]
        self.redone += other.redone
        self.records += other.records
        self.pairs += other.pairs
        self.interpreted += other.interpreted
        self.skipped += other.skipped
        self.spilled_bytes += other.spilled_bytes
        self.retries += other.retries

    def tiers(self) -> dict[str, int]:
        """Return how many records and keys each tier has run."""
        moved = self.to_cores.total()
        on_gpu, on_cpu = self.compiled["gpu"] - moved, self.compiled["cpu"] + moved
        return {"gpu": on_gpu, "cpu": on_cpu, "python": self.interpreted}

    def number_skips(self, task: int) -> None:
        """Give the skipped records their task's number, by which `add` keeps them in order."""
        self.skips = [skip._replace(task=task) for skip in self.skips]

    def wants_skips(self, task: int) -> bool:
        """Return whether a record that this task skips could be among the first."""
        skips = self.skips
        return len(skips) < MAX_SKIPS or task < skips[-1].task
