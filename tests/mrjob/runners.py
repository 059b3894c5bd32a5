"""Runs a job under mrjob's own inline or local runner, and under gpmr, for comparison."""

from collections import Counter
from typing import NamedTuple

from gpmr.api.dataset import Pairs
from gpmr.mrjob import planning
from gpmr.mrjob.loading import LoadedJob


class Output(NamedTuple):
    """A job's lines in sorted order, and its counters over all steps."""

    lines: list[bytes]
    counters: dict[str, int]


def of_mrjob(class_, paths, args=(), runner="inline"):
    job = class_(["-r", runner, "--no-conf", "--num-cores", "1", *args, *map(str, paths)])
    with job.make_runner() as running:
        running.run()
        lines, counters = b"".join(running.cat_output()).split(b"\n")[:-1], Counter()
        for step in running.counters():
            for group, counts in step.items():
                counters.update({f"{group},{name}": count for name, count in counts.items()})
    return Output(sorted(lines), dict(counters))


def as_lines(class_, paths, args=()):
    """Return the job that `gpmr run` would run."""
    given = planning.JobInput(list(map(str, paths)))
    return Pairs(planning.step_of(LoadedJob(class_, args), given, as_lines=True))


def of_gpmr(engine, class_, paths, args=(), **options):
    result = as_lines(class_, paths, args).run(engine, **options)
    lines = sorted(line.encode(errors="surrogateescape") for _, line in result)
    return Output(lines, result.report.counters)
