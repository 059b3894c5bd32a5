"""`gpmr index`: build an inverted index."""

from __future__ import annotations

import gpmr
from gpmr import apps
from gpmr.cli import options
from gpmr.model.support.urls import without_secrets


@options.command()
@options.paths
def index(job: options.JobOptions, paths: list[str]) -> None:
    """Build an inverted index. A row has a word in lower case, a file that has it, and a count."""
    with job.engine() as engine:
        result = options.run(
            apps.index(gpmr.read_text(paths, encoding=job.encoding, located=True)), engine
        )
    rows = ((word, without_secrets(file), n) for word, postings in result for file, n in postings)
    job.show(["word", "file", "count"], rows)
