"""`gpmr count`: how often each integer occurs."""

from __future__ import annotations

from typing import Any

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.number_input import Numbers, text_flags


@o.command()
@o.paths
@o.top("Only the N commonest.")
@o.together(o.dtype, o.columns, text_flags)
def count(job: o.JobOptions, paths: list[str], top: int | None, **reading: Any) -> None:
    """How often each integer occurs, in ascending order."""
    with job.engine() as engine:
        numbers, row = Numbers.of(job, **reading).dataset(paths, "int64")
        if row.shape or row.kind == "f":
            found = (
                f"{row.shape[0]} columns; in a text, choose with --columns" if row.shape else row
            )
            raise gpmr.InputError(f"count takes one column of integers, not {found}")
        result = o.run(apps.count(numbers), engine)
    job.show(["number", "count"], result.items() if top is None else result.top(top))
    printing.summarise(result, "numbers")
