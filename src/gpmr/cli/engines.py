"""The engine of a command, which sees to its checkpoint and its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import gpmr
from gpmr.api.trial import Part
from gpmr.driver.run import Run, Wishes


class CommandEngine(gpmr.Engine):
    """It may run several jobs. Each has a folder in the checkpoint, and the last the report."""

    def __init__(
        self, device: str, checkpoint: str | None, report: str | None, overwrite: bool, **more: Any
    ) -> None:
        if checkpoint == "" or report == "":
            raise gpmr.UsageError("--checkpoint and --report each take a path")
        if report is not None:
            from gpmr.results import page

            page.check_room(report, overwrite=overwrite)
        super().__init__(device.split(","), **more)
        self._overwrite = overwrite
        self._checkpoint = checkpoint
        self._report = report
        self._jobs = 0
        self._last: gpmr.Report | None = None

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        if self._report is not None and self._last and details[0] is None:
            self._last.save(self._report, overwrite=self._overwrite)

    def _run(
        self, carry_out: Callable[[Run], gpmr.Result], parts: Iterable[Part], wishes: Wishes
    ) -> gpmr.Result:
        self._jobs += 1
        if self._checkpoint is not None:
            wishes = replace(wishes, checkpoint=os.path.join(self._checkpoint, str(self._jobs)))
        result = super()._run(carry_out, parts, wishes)
        self._last = result.report
        return result
