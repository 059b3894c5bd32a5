"""The command that counts words."""

from __future__ import annotations

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing


@o.command()
@o.paths
@o.top("Only the N commonest.")
def wordcount(job: o.JobOptions, paths: list[str], top: int | None) -> None:
    """Count words, as str.split gives them. The commonest come first."""
    with job.engine() as engine:
        result = o.run(apps.wordcount(gpmr.read_text(paths, encoding=job.encoding)), engine)
    job.show(["word", "count"], result.top(len(result) if top is None else top))
    printing.summarise(result)
