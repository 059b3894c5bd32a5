"""Regular expressions over text, and a group-by over tables, from file to result."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gpmr
from benchmarks import data, peers, queries
from benchmarks.text import agree, rows_of
from benchmarks.timing import Row, print_row, print_table, target, timed
from gpmr import apps
from gpmr.devices import discovery

_SIZE = 4e9
_WARM_UP = 100_000
_QUICK = 2.5
"""A peer that takes fewer seconds is timed again, as its first run is the slowest."""


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in re.findall(r"\w+", line):
        yield word, 1


def revenue(sale: Any) -> tuple[str, float]:
    return sale.city, sale.quantity * sale.price


def totals(sales: gpmr.Dataset) -> gpmr.Pairs:
    return sales.map(revenue).reduce((gpmr.Sum(), gpmr.Count()))


def prose(path: Path, size: int) -> Path:
    return data.prose(path, size, data.LATIN, punctuated=True)


@dataclass(frozen=True)
class Goal:
    """`device` is to be at least `ratio` times as fast as the fastest of `rivals`."""

    device: str
    rivals: tuple[str, ...]
    ratio: float


@dataclass(frozen=True)
class Work:
    title: str
    make: Callable[[Path, int], Path]
    job: Callable[[Path], gpmr.Pairs]
    goals: tuple[Goal, ...]


COPY = "read and copy"
CPU_LEVEL, GPU_LEVEL = Goal("cpu", ("duckdb",), 1), Goal("cuda", ("duckdb",), 1)
GPU_TENFOLD = Goal("cuda", ("duckdb", "polars"), 10)

WORKS = {
    "urls": Work(
        "Requests per URL",
        data.access_log,
        lambda path: apps.urls(gpmr.read_text(path)),
        (GPU_TENFOLD, CPU_LEVEL),
    ),
    "findall": Work(
        "Word count by `re.findall`",
        prose,
        lambda path: gpmr.read_text(path).map(words).reduce(gpmr.Count()),
        (GPU_TENFOLD, CPU_LEVEL),
    ),
    "grep": Work(
        "grep",
        prose,
        lambda path: apps.grep(gpmr.read_text(path), queries.RARE),
        (Goal("cuda", (COPY,), 0.8), CPU_LEVEL),
    ),
    "parquet": Work(
        "Group-by over Parquet",
        data.sales_parquet,
        lambda path: totals(gpmr.read_parquet(path)),
        (GPU_LEVEL,),
    ),
    "csv": Work(
        "Group-by over CSV", data.sales_csv, lambda path: totals(gpmr.read_csv(path)), (GPU_LEVEL,)
    ),
}


class FileBenchmark:
    """Each row is printed once it is measured. What fails is noted, and the rest goes on."""

    PARTS = tuple(WORKS)

    def __init__(
        self, folder: Path, scale: float, repeats: int, *, with_peers: bool, with_cpu: bool
    ) -> None:
        self.folder, self.size, self.with_peers = folder / "files", int(_SIZE * scale), with_peers
        self.repeats = {"cuda": repeats} if discovery.gpus().found else {}
        if with_cpu or not self.repeats:
            self.repeats["cpu"] = min(repeats, 3)
        self.failures: list[str] = []

    def run(self, parts: list[str]) -> list[Row]:
        if parts:
            print_table("From file to result", ["Work", "Engine", "Seconds", "GB/s"], [])
        targets = []
        for part in parts:
            self.folder.mkdir()
            seconds = self._measure(part)
            shutil.rmtree(self.folder)  # before the system spends time on writing it back
            targets += _targets(WORKS[part], seconds)
        return targets

    def _measure(self, part: str) -> dict[str, float]:
        work = WORKS[part]
        path = work.make(self.folder / "input", self.size)
        size = sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())
        seconds: dict[str, float] = {}
        answers: dict[str, peers.Rows] = {}

        def note(engine: str, spent: float) -> None:
            seconds[engine] = spent
            title = f"{work.title}, {size / 1e9:.1f} GB"
            print_row([title, engine, f"{spent:.3g}", f"{size / 1e9 / spent:.3g}"])

        def measure(engine: str, run: Callable[[], Any], repeats: int) -> Any:
            spent, answer = timed(f"{work.title}, {engine}", run, repeats)
            note(engine, spent)
            return answer

        if "cuda" in self.repeats and path.is_file():
            copy = partial(peers.BareCopy().from_file, path)
            copy()
            measure(COPY, copy, self.repeats["cuda"])
        for device, repeats in self.repeats.items():
            try:
                with gpmr.Engine(device) as engine:
                    run = partial(_finished, work, path, engine)
                    run()  # which compiles the job, and fills buffers and caches
                    answers[device] = rows_of(measure(device, run, repeats))
            except (gpmr.Error, SystemExit) as error:
                self._fail(work, device, str(error))
        if self.with_peers:
            small = work.make(self.folder / "small", _WARM_UP)
            for name, query in queries.installed(part).items():
                query(small)
                run_peer = partial(query, path)
                spent, answers[name] = timed(f"{work.title}, {name}", run_peer, 1)
                note(name, timed(name, run_peer, 3)[0] if spent < _QUICK else spent)
        for name, answer in answers.items():
            if not agree(answer, answers[first := next(iter(answers))]):
                self._fail(work, name, f"the answer differs from that of {first}")
        return seconds

    def _fail(self, work: Work, engine: str, why: str) -> None:
        self.failures.append(f"{work.title}, {engine}: {why}")
        print_row([work.title, engine, "failed: " + why.partition("\n")[0], ""])


def _finished(work: Work, path: Path, engine: gpmr.Engine) -> gpmr.Result:
    """Opening the input is timed too, since a table's reader looks at it first."""
    return work.job(path).run(engine, strict=True)


def _targets(work: Work, seconds: dict[str, float]) -> Iterator[Row]:
    for goal in work.goals:
        if goal.device in seconds and (rivals := [r for r in goal.rivals if r in seconds]):
            rival = min(rivals, key=seconds.__getitem__)
            ratio = seconds[rival] / seconds[goal.device]
            what = f"{work.title}, {goal.device}, against {rival}"
            yield target(what, f"{goal.ratio:g}× as fast", f"{ratio:.2f}×", ratio >= goal.ratio)
