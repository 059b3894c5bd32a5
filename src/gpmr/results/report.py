"""The report on a run, and how the reports of its steps add up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpmr.io.fs import paths
from gpmr.results.figures import Figures
from gpmr.results.trace import Bar, Trace

STAGES = ("read", "compile", "map", "reduce", "write")


@dataclass(frozen=True, kw_only=True)
class Report(Figures):
    """The record of what a run did and how long it took, as `Result.report` gives it.

    The figures are totals over all `steps`, unless they name the last. A step that feeds two others
    counts for each. The steps behind a `Result` or a cache belong to the run that made that.

    Attributes:
        records: The number of the last step's input records.
        pairs: The number of pairs that the last step's mapper gave.
        interpreted: The number of records and keys that ran in CPython, not in compiled code.
        skipped: The number of records and keys that failed under `on_error="skip"`.
        counters: The totals of `gpmr.counter`, by name.
        devices: The devices on which the mappers ran, such as `("cuda:0",)`.
        strategy: How the last step's pairs were reduced. For "auto", it is the strategy chosen.
        shuffled_bytes: The size of the pairs that went into the sort.
        spilled_bytes: The size of what was written to disk because it did not fit in memory.
        retries: The number of reads, tasks and steps that ran again after a failure.
        backups: The number of second attempts at tasks that were slow.
        resumed: The number of tasks that did not run, because a checkpoint had them.
        tiers: The number of records and keys that ran on the "gpu", in compiled code on the "cpu",
            and in "python". `tier_reasons` says why.
        seconds: The wall-clock time of `run()`.
        stages: The seconds in "read" (finding and opening the input), "compile", "map" (with
            reading the chunks, which overlaps it), "reduce" and "write" (of `output`). The rest
            of `seconds` is mostly starting workers and fetching their results.
        work: The seconds of all tasks, added up. If the last step is a scan, it is the number of
            the scan's fold operations instead.
        span: The part of `work` in the longest chain of tasks that depend on each other.

    Example:
        >>> job = gpmr.from_items(["a b", "b"]).map(lambda line: (len(line), 1))
        >>> report = job.reduce(gpmr.Sum()).run().report
        >>> report.records, report.pairs, report.skipped
        (2, 2, 0)
    """

    def save(self, path: paths.Path, *, overwrite: bool = False) -> None:
        """Write the report as one HTML page, with a timeline, that needs no other file.

        Args:
            path: The local file to write. It appears whole or not at all.
            overwrite: Whether to replace a file that exists. An earlier report is always replaced.

        Raises:
            OutputError: The file cannot be written, or exists and may not be replaced.
            UsageError: `path` is not a path.
        """
        from gpmr.results.page import save

        save(self, paths.path_of(path, "save() takes the path of a file"), overwrite=overwrite)


def combined(steps: Sequence[Report], around: Sequence[Bar] = ()) -> Report:
    """Return the report of consecutive steps, with the driver's own work `around` them."""
    last, trace = steps[-1], Trace(spells=list(around))
    for step in steps:
        trace.add(step._trace)
    trace.began = min([steps[0]._trace.began, *(bar.began for bar in around)])
    trace.ended = max([last._trace.ended, *(bar.ended for bar in around)])
    stages = {name: sum(step.stages[name] for step in steps) for name in STAGES}
    for bar in around:
        stages[bar.stage] += bar.ended - bar.began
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
        tiers=dict(_summed(step.tiers for step in steps)),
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
