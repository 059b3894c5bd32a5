"""What the parts of a run share: its settings, its rows, and the rule for timing.

A time is the median of up to `repeats` runs, which end once they have taken `timing.PATIENCE`. So
slow work is timed once. An untimed run comes first, to compile and to fill buffers and caches.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.rows import Row, Time, duration
from benchmarks.harness.timing import PATIENCE, say, timed

Call = Callable[[], Any]


@dataclass
class Bench:
    """The first of `devices` is the GPU if there is one. `folder` is emptied after each part."""

    folder: Path
    scale: float
    repeats: int
    devices: list[str]
    with_peers: bool
    rows: list[Row]
    failures: list[str]

    @property
    def device(self) -> str:
        return self.devices[0]

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def scaled(self, count: float, least: int = 64) -> int:
        return max(least, int(count * self.scale))

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure is noted, and the run goes on."""
        try:
            yield
        except Exception as error:
            say(traceback.format_exc())
            self.failures.append(f"{what}: {type(error).__name__}: {error}".partition("\n")[0])

    def measure(
        self,
        work: str,
        device: str,
        run: Call,
        *,
        size: int | None = None,
        warm: Call | None = None,
        runs: int = 1,
    ) -> tuple[Row, Any]:
        """gpmr's row and answer. `warm` replaces the untimed run, and `runs` multiplies repeats."""
        (warm or run)()
        seconds, answer = timed(run, runs * self.repeats, PATIENCE)
        stages = dict(getattr(getattr(answer, "report", None), "stages", {}))
        return self.add(Row(work, device, seconds, size, figures=stages)), answer

    def add(self, row: Row) -> Row:
        self.rows.append(row)
        figures = ", ".join(f"{name} {number:.4g}" for name, number in row.figures.items())
        say(f"{row.work}, {row.device}: {duration(row.seconds)}  {figures}")
        return row

    def time(self, name: str, run: Call, warm: Call | None = None) -> tuple[Time, Any]:
        """The time and the answer of a peer or a floor, which get half of the patience."""
        (warm or run)()
        seconds, answer = timed(run, self.repeats, PATIENCE / 2)
        say(f"  {name}: {duration(seconds)}")
        return Time(name, seconds), answer
