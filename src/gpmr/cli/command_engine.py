"""The engine of a command, which applies `--checkpoint` and `--report` to all of its jobs."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import gpmr
from gpmr.api.cpu_first import Part
from gpmr.api.progress import watching
from gpmr.devices.python import debuggers
from gpmr.devices.python.inline import INLINE
from gpmr.driver.run import Outcome, Run, RunOptions
from gpmr.results.report import combined
from gpmr.results.trace import DRIVER, Bar


class CommandEngine(gpmr.Engine):
    """An engine for a command that may run several jobs.

    Each job gets a numbered folder within the checkpoint, and all share one report.
    """

    def __init__(
        self, device: str, checkpoint: str | None, report: str | None, overwrite: bool, **more: Any
    ) -> None:
        if checkpoint == "" or report == "":
            raise gpmr.UsageError("--checkpoint and --report each take a path")
        if report is not None:
            from gpmr.results import page

            page.check_path(report, overwrite=overwrite)
        super().__init__(device.split(","), **more)
        self._overwrite = overwrite
        self._checkpoint = checkpoint
        self._report = report
        self._jobs_started = 0
        self._steps: list[gpmr.Report] = []
        self._began = time.perf_counter()
        self._succeeded_at: float | None = None

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        if debuggers.is_quit(details[1]):
            sys.exit(1)
        if details[0] is None:
            self._succeeded_at = time.perf_counter()

    def save_report(self) -> None:
        """Write the report's page, if one was asked for and the jobs succeeded.

        Call this once the command has written its output. The time before the first job counts as
        reading, and the time since the engine was closed as writing.
        """
        if self._report is None or self._succeeded_at is None or not self._steps:
            return
        reading = Bar(DRIVER, "read", self._began, self._steps[0]._trace.began)
        writing = Bar(DRIVER, "write", self._succeeded_at, time.perf_counter())
        whole = combined(self._steps, [reading, writing])
        whole.save(self._report, overwrite=self._overwrite)

    def _run(
        self, execute: Callable[[Run], Outcome], parts: Iterable[Part], options: RunOptions
    ) -> Outcome:
        self._jobs_started += 1
        if self._checkpoint is not None:
            folder = os.path.join(self._checkpoint, str(self._jobs_started))
            options = replace(options, checkpoint=folder)
        if self._names == [INLINE]:  # a bar would be drawn over a debugger's prompt
            options = replace(options, watch=partial(watching, False))
        pairs, report = super()._run(execute, parts, options)
        if self._report is not None:
            self._steps += report.steps
        return pairs, report
