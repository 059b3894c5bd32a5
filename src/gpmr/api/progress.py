"""The `progress` argument of `run()`: a bar on standard error, or the user's function."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = bool | Callable[[int, int | None], object] | None


@contextmanager
def watching(progress: Progress, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Show progress during the block, which is given a function to call with the amount done."""
    if callable(progress):
        yield lambda done: progress(done, total)
    elif not progress:
        yield lambda done: None
    else:
        from rich import progress as bars
        from rich.console import Console

        amounts = (
            [bars.DownloadColumn(), bars.TransferSpeedColumn()]
            if unit == "bytes"
            else [bars.MofNCompleteColumn()]
        )
        columns = [
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            *amounts,
            bars.TimeRemainingColumn(),
        ]
        console = Console(stderr=True)
        if console.is_jupyter:  # there Rich would need ipywidgets, and a line redrawn does as well
            console = Console(stderr=True, force_jupyter=False, force_terminal=True, width=80)
        with bars.Progress(*columns, "left", console=console, transient=True) as bar:
            task = bar.add_task("", total=total)
            yield lambda done: bar.update(task, completed=done)
