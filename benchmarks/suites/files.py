"""Jobs from file to result: regular expressions over text, and a group-by over tables.

The file is in the page cache and the engine has started. Opening the input is timed, since a
table's reader looks at it first. No record runs in CPython.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gpmr
from benchmarks.baselines import file_peers, floors
from benchmarks.baselines.race import race
from benchmarks.harness import checks, data
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import Answer, require
from benchmarks.harness.rows import Row
from gpmr import apps

_INPUT_BYTES = 4e9
_SAMPLE_SIZE = 100_000


@dataclass
class Input:
    """A generated input, and a small `sample` like it on which the CPU and the peers warm up."""

    path: Path
    sample: Path
    pattern: str = ""
    """The files that are read, if they lie in folders within `path`."""

    @staticmethod
    def generate(
        bench: Bench, make: Callable[[Path, int], Path], amount: float = _INPUT_BYTES
    ) -> Input:
        """Call `make(path, amount)` for the sample and for the scaled input."""
        whole = bench.scaled(amount)
        sample = make(bench.folder / "sample", min(whole, _SAMPLE_SIZE))
        return Input(make(bench.folder / "input", whole), sample)

    @property
    def files(self) -> list[Path]:
        return sorted(self.path.glob(self.pattern)) if self.pattern else data.files_in(self.path)

    @property
    def size(self) -> int:
        return sum(map(data.size_of, self.files))


@dataclass
class Measurement:
    """The rows of one job, by device, and the answer that they share."""

    rows: dict[str, Row]
    answer: Answer

    def add_peers(
        self, bench: Bench, query: str, data_set: Input, only: Sequence[str] = ()
    ) -> None:
        """Time the peers' versions of a query, check their answers and add them to each row."""
        if not bench.with_peers:
            return
        for time, answer in race(query, data_set.path, data_set.sample, bench.repeats, only):
            require(answer is None or checks.agree(answer, self.answer), time.name)
            for row in self.rows.values():
                row.peers.append(time)

    def aim_to_beat(self, name: str | None = None, **times: float) -> None:
        """Add the target of beating a peer, by the factor given under each device's name."""
        for device in times.keys() & self.rows.keys():
            self.rows[device].aim_to_beat(times[device], name)

    @property
    def winner(self) -> list[str]:
        """A list of the fastest peer, or an empty one. Only it runs the variants of this job."""
        peer = next(iter(self.rows.values())).peer
        return [peer.name] if peer else []


def measure(
    bench: Bench,
    work: str,
    data_set: Input,
    job: Callable[[Path], gpmr.Pairs],
    answer_of: Callable[[gpmr.Result], Answer] = checks.as_rows,
    *,
    shuffles: bool = False,
) -> Measurement:
    """Time a job from file to result on each device, and check that the answers agree.

    The CPU warms up on the input's sample. A job that `shuffles` warms up on the whole input,
    since a large shuffle builds kernels that a small one does not need.
    """

    def run(path: Path, engine: gpmr.Engine) -> gpmr.Result:
        return checks.run_compiled(job(path), engine)

    rows, answers = {}, []
    for device in bench.devices:
        with gpmr.Engine(device) as engine:
            on_sample = device == "cpu" and not shuffles
            warm = partial(run, data_set.sample, engine) if on_sample else None
            rows[device], result = bench.measure(
                work, device, partial(run, data_set.path, engine), size=data_set.size, warm=warm
            )
        rows[device].floor = floors.reading(bench, device, *data_set.files)
        answers.append(answer_of(result))
        del result
    require(checks.agree(answers[0], answers[-1]), f"{work}, the GPU against the CPU")
    return Measurement(rows, answers[0])


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in re.findall(r"\w+", line):
        yield word, 1


def revenue(sale: Any) -> tuple[str, float]:
    return sale.city, sale.quantity * sale.price


def urls(bench: Bench) -> None:
    """Time counting the requests for each URL in an access log."""
    data_set = Input.generate(bench, data.access_log)
    found = measure(
        bench, "Requests per URL", data_set, lambda path: apps.urls(gpmr.read_text(path))
    )
    found.add_peers(bench, "urls", data_set)
    found.aim_to_beat(cuda=10)
    found.aim_to_beat("DuckDB", cpu=1)


def findall(bench: Bench) -> None:
    """Time a word count whose words come from a regular expression."""

    def job(path: Path) -> gpmr.Pairs:
        return gpmr.read_text(path).map(words).reduce(gpmr.Count())

    data_set = Input.generate(bench, _punctuated)
    found = measure(bench, "Word count by `re.findall`", data_set, job)
    found.add_peers(bench, "findall", data_set)
    found.aim_to_beat(cuda=10)
    found.aim_to_beat("DuckDB", cpu=1)


def grep(bench: Bench) -> None:
    """Time a search for three letters that are on about one line in 2,000."""
    data_set = Input.generate(bench, _punctuated)
    found = measure(
        bench, "grep", data_set, lambda p: apps.grep(gpmr.read_text(p), file_peers.RARE)
    )
    found.add_peers(bench, "grep", data_set)
    found.aim_to_beat("ripgrep", cpu=2)
    if bench.on_gpu:
        found.rows["cuda"].aim_at_floor(0.95)


def parquet(bench: Bench) -> None:
    """Time a group-by over a folder of Parquet files."""
    _group_by(bench, "Parquet", data.sales_parquet, gpmr.read_parquet)


def csv(bench: Bench) -> None:
    """Time a group-by over a CSV file."""
    _group_by(bench, "CSV", data.sales_csv, gpmr.read_csv)


def _group_by(bench: Bench, format: str, make: Any, read: Callable[[Path], gpmr.Dataset]) -> None:
    def job(path: Path) -> gpmr.Pairs:
        return read(path).map(revenue).reduce((gpmr.Sum(), gpmr.Count()))

    data_set = Input.generate(bench, make)
    found = measure(bench, f"Group-by over {format}", data_set, job)
    found.add_peers(bench, format.lower(), data_set)
    found.aim_to_beat("DuckDB", cuda=1)


def _punctuated(path: Path, size: int) -> Path:
    return data.prose(path, size, data.LATIN, punctuated=True)
