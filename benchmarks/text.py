"""Statistics and word count, from text files."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gpmr
from benchmarks import data, peers, processes
from benchmarks.timing import Row, print_table, target, timed
from gpmr import apps
from gpmr.devices import discovery

Job = Callable[[gpmr.Dataset], gpmr.Pairs]


def lowered(lines: gpmr.Dataset) -> gpmr.Pairs:
    return lines.map(processes.lowered_words).reduce(gpmr.Sum())


def rows_of(result: gpmr.Result) -> peers.Rows:
    if result.report.interpreted:
        raise SystemExit(f"{result.report.interpreted} records ran in CPython")
    rows = [(key, *value) if isinstance(value, tuple) else (key, value) for key, value in result]
    return [row[1:] if row[0] is None else row for row in rows]


def agree(a: peers.Rows, b: peers.Rows) -> bool:
    """Floats are added in any order, so means may differ in their last digits."""
    return len(a) == len(b) and all(
        math.isclose(x, y, rel_tol=1e-9, abs_tol=1e-9) if isinstance(x, float) else x == y
        for left, right in zip(sorted(a), sorted(b), strict=True)
        for x, y in zip(left, right, strict=True)
    )


class TextBenchmark:
    def __init__(self, folder: Path, scale: float, repeats: int, *, with_peers: bool) -> None:
        self.folder, self.repeats, self.with_peers = folder, repeats, with_peers
        self.devices = ["cuda", "cpu"] if discovery.gpus().found else ["cpu"]
        self.readings = data.readings(folder / "readings.txt", int(1e9 * scale))
        self.few_readings = data.readings(folder / "few.txt", int(1e9 * scale / 14))
        self.latin = data.prose(folder / "latin.txt", int(4e9 * scale), data.LATIN)
        self.russian = data.prose(folder / "russian.txt", int(4e9 * scale), data.CYRILLIC)
        self.page = data.prose(folder / "page.txt", 2000, data.LATIN)
        os.sync()  # or writing back would compete with the first measurements
        self.seconds: dict[tuple[str, str], float] = {}
        self.rates: dict[tuple[str, str], float] = {}
        self.targets: list[Row] = []

    def run(self) -> list[Row]:
        self.throughput()
        self.ratios()
        self.whole_processes()
        return self.targets

    def throughput(self) -> None:
        works: list[tuple[str, Path, Job, str | None]] = [
            ("Statistics", self.readings, apps.stats, "stats"),
            ("Word count", self.latin, apps.wordcount, "words"),
            ("Word count, Russian", self.russian, apps.wordcount, None),
            ("With `lower()`", self.latin, lowered, None),
            ("With `lower()`, Russian", self.russian, lowered, None),
        ]
        bare = peers.BareCopy() if "cuda" in self.devices else None
        for work, path, job, peer_work in works:
            if bare:
                bare.from_file(path)
                self._time(work, "read and copy", path, partial(bare.from_file, path), self.repeats)
            answers = []
            for device in self.devices:
                for resident, repeats in self._runs(device, compared=peer_work is not None):
                    answers.append(
                        self._time_gpmr(work, device, path, job, repeats, resident=resident)
                    )
            if peer_work and self.with_peers:
                for name, run in peers.installed(peer_work).items():
                    run(self.page if peer_work == "words" else self.few_readings)
                    answers.append(self._time(work, name, path, partial(run, path), 1))
            if not all(agree(answers[0], other) for other in answers[1:]):
                raise SystemExit(f"{work}: the answers differ")
        engines = list(dict.fromkeys(engine for _, engine in self.seconds))
        rows = [
            [f"{work}, {path.stat().st_size / 1e9:.1f} GB", *(self._cell(work, e) for e in engines)]
            for work, path, _, _ in works
        ]
        print_table("Seconds (GB/s); all answers agree", ["Work", *engines], rows)

    def ratios(self) -> None:
        for work, on_gpu in (("Statistics", 15), ("Word count", 30)):
            times = [
                s for (w, e), s in self.seconds.items() if w == work and e in ("polars", "duckdb")
            ]
            for device in self.devices if times else ():
                ratio = min(times) / self.seconds[work, device]
                goal = on_gpu if device == "cuda" else 2
                self._target(
                    f"{work}, {device}, against the faster peer",
                    f"{goal}×",
                    f"{ratio:.1f}×",
                    ratio >= goal,
                )
        if "cuda" in self.devices:
            share = self.rates["Statistics", "cuda"] / self.rates["Statistics", "read and copy"]
            self._target(
                "Statistics, cuda, against read and copy", "80%", f"{share:.0%}", share >= 0.8
            )
            share = self.rates["Word count, Russian", "cuda"] / self.rates["Word count", "cuda"]
            self._target(
                "Russian, cuda, against the ASCII byte rate", "50%", f"{share:.0%}", share >= 0.5
            )

    def whole_processes(self) -> None:
        rows = []
        for device in self.devices:
            peaks = []
            for name, path in (
                ("stats", self.few_readings),
                ("stats", self.readings),
                ("wordcount", self.latin),
            ):
                cache = Path(tempfile.mkdtemp(dir=self.folder))
                arguments = [name, str(path), "--device", device]
                (cold, _), (warm, peak) = (processes.command(arguments, cache) for _ in range(2))
                work = f"`gpmr {name}`, {path.stat().st_size / 1e9:.1f} GB"
                rows.append([work, device, f"{cold:.2f}", f"{warm:.2f}", f"{peak / 1e6:.0f}"])
                peaks.append(peak)
            small, large = peaks[:2]
            flat = large < min(2e9, 1.1 * small)
            self._target(
                f"Host memory, {device}, 14 times the input",
                "flat, under 2 GB",
                f"{small / 1e6:.0f} to {large / 1e6:.0f} MB",
                flat,
            )
            seconds = processes.new_mapper(
                device, self.page, Path(tempfile.mkdtemp(dir=self.folder))
            )
            self._target(
                f"A new mapper, {device}, cold cache", "under 2 s", f"{seconds:.2f} s", seconds < 2
            )
        print_table(
            "Whole process",
            ["Work", "Device", "Cold cache, s", "Warm cache, s", "Peak memory, MB"],
            rows,
        )

    def _runs(self, device: str, *, compared: bool) -> list[tuple[bool, int]]:
        """Whether the input is resident, and how often to time it. The slower CPU gets fewer."""
        if device == "cuda":
            return [(False, self.repeats), (True, self.repeats)]
        return [(False, min(self.repeats, 3)), (True, 1)] if compared else [(False, 1)]

    def _time_gpmr(
        self, work: str, device: str, path: Path, job: Job, repeats: int, *, resident: bool
    ) -> peers.Rows:
        """A first run, which is not timed, compiles the job and fills buffers and caches."""
        lines = gpmr.read_text(path).cache() if resident else gpmr.read_text(path)
        with gpmr.Engine(device) as engine:
            run = partial(job(lines).run, engine, strict=True)
            run()
            return rows_of(self._time(work, device + " resident" * resident, path, run, repeats))

    def _time(
        self, work: str, engine: str, path: Path, run: Callable[[], Any], repeats: int
    ) -> Any:
        seconds, answer = timed(f"{work}, {engine}", run, repeats)
        self.seconds[work, engine] = seconds
        self.rates[work, engine] = path.stat().st_size / 1e9 / seconds
        return answer

    def _cell(self, work: str, engine: str) -> str:
        if (work, engine) not in self.seconds:
            return ""
        return f"{self.seconds[work, engine]:.3g} ({self.rates[work, engine]:.3g})"

    def _target(self, what: str, goal: str, measured: str, met: bool) -> None:
        self.targets.append(target(what, goal, measured, met))
