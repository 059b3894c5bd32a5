"""What the parts of a run share: its settings, its rows, and the rule for timing.

A time is the median of up to `repeats` runs, which end once they have used up
`timing.TIME_BUDGET_SECONDS`. So slow work is timed once. An untimed run comes first, to compile and
to fill buffers and caches.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.harness.rows import Row, Time, duration
from benchmarks.harness.timing import TIME_BUDGET_SECONDS, log, timed

Call = Callable[[], Any]


@dataclass
class Bench:
    """The settings of one part of a run, and the lists to which it adds rows and failures.

    The first of `devices` is the GPU if there is one. `folder` is removed after the part.
    """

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

    @property
    def with_torch(self) -> bool:
        """Whether PyTorch on the GPU is among the peers."""
        return self.on_gpu and self.with_peers and find_spec("torch") is not None

    def scaled(self, count: float, minimum: int = 64) -> int:
        """Return a full-size count multiplied by the run's scale."""
        return max(minimum, int(count * self.scale))

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Record an exception in the block as a failure, and let the run go on."""
        try:
            yield
        except Exception as error:
            log(traceback.format_exc())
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
        """Time gpmr, add a row for it, and return the row and the answer.

        `warm` replaces the untimed run, and `runs` multiplies the number of repeats.
        """
        (warm or run)()
        seconds, answer = timed(run, runs * self.repeats, TIME_BUDGET_SECONDS)
        stages = dict(getattr(getattr(answer, "report", None), "stages", {}))
        return self.add(Row(work, device, seconds, size, figures=stages)), answer

    def add(self, row: Row) -> Row:
        """Add a row to the run, log it and return it."""
        self.rows.append(row)
        figures = ", ".join(f"{name} {number:.4g}" for name, number in row.figures.items())
        log(f"{row.work}, {row.device}: {duration(row.seconds)}  {figures}")
        return row

    def time(self, name: str, run: Call, warm: Call | None = None) -> tuple[Time, Any]:
        """Time a peer or a floor in half the time budget, and return its time and answer."""
        (warm or run)()
        seconds, answer = timed(run, self.repeats, TIME_BUDGET_SECONDS / 2)
        log(f"  {name}: {duration(seconds)}")
        return Time(name, seconds), answer
