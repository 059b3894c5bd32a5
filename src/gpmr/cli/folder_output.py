"""The options by which `-o` writes a folder of files, as `write_parquet` does."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

import gpmr
from gpmr.cli import options
from gpmr.io.fs import paths as fs_paths
from gpmr.io.fs import remote
from gpmr.io.write import formats
from gpmr.model.support.frozen import frozen

_KINDS = ("parquet", "csv", "jsonl", "text")
CODECS = {"gz": "gzip", "zst": "zstd", "bz2": "bz2", "xz": "xz"}
_MODES = ("new", "overwrite", "append", "replace_partitions")

folder_flags = options.together(
    click.option(
        "--output-format",
        metavar="FORMAT",
        help="Of a folder: parquet, csv, jsonl or text, perhaps with .gz or .zst. "
        "Default: by its ending, or parquet.",
    ),
    click.option("--partition-by", metavar="A,B,...", help="Columns whose values name subfolders."),
    click.option("--mode", type=click.Choice(_MODES), help="What to do with a folder's files."),
    click.option("--names", metavar="A,B,...", help="A name for each column of a folder."),
)


@frozen
class FolderFlags:
    """The folder that `-o` names, the format of its files, and the arguments of their writer."""

    folder: str
    kind: str
    arguments: dict[str, Any]

    @classmethod
    def of(
        cls,
        job: options.JobOptions,
        output_format: str | None,
        partition_by: str | None,
        mode: str | None,
        names: str | None,
        usual: str = "parquet",
    ) -> FolderFlags | None:
        """Return None unless the output is a folder: a URL, a name ending in /, or with flags.

        Its format is the `usual` one if neither a flag nor its name gives another.
        """
        folder, has_flags = job.output, any((output_format, partition_by, mode, names))
        if folder is None and has_flags:
            raise gpmr.UsageError("--output-format, --partition-by, --mode and --names need -o")
        if folder is None or not (has_flags or folder.endswith(os.sep) or remote.is_url(folder)):
            return None
        if job.overwrite and mode not in (None, "overwrite"):
            raise gpmr.UsageError(f"--overwrite goes against --mode {mode}; give one of them")
        kind, codec = formats.endings(folder.rstrip("/"))
        kind = {"txt": "text"}.get(kind, kind if kind in _KINDS else usual)
        if output_format:
            kind, _, codec = output_format.partition(".")
        if kind not in _KINDS or codec not in ("", *CODECS):
            raise gpmr.UsageError(
                f"--output-format is one of {', '.join(_KINDS)}, alone or with an ending such as "
                f".gz, not {output_format!r}"
            )
        arguments = {
            "partition_by": partition_by.split(",") if partition_by else (),
            "mode": mode or ("overwrite" if job.overwrite else "new"),
            "names": names.split(",") if names else None,
        }
        return cls(folder, kind, arguments | ({"compression": CODECS[codec]} if codec else {}))

    def write(self, pairs: gpmr.Dataset, engine: gpmr.Engine, **more: Any) -> gpmr.Report:
        """Run a job into the folder, with a progress bar if standard error is a terminal."""
        write = getattr(pairs, f"write_{self.kind}")
        report: gpmr.Report = write(
            self.folder, engine, progress=sys.stderr.isatty(), **self.arguments, **more
        )
        return report


def check_folder(folder: str, mode: str, format: str, inputs: list[str]) -> None:
    """Raise what writing a folder would, for a command that first runs other jobs."""
    from gpmr.io.folders import checks, journal, stores

    store = stores.store_at(folder)
    with store.explaining():
        if store.is_file():
            raise gpmr.OutputError(f"{store.shown} is a file; name a folder")
        contents = journal.glance(store, in_full=False)
        if mode == "new" and contents.files:
            raise gpmr.OutputError(f"{store.shown} is not empty; name another, or give --overwrite")
        names = {name: path for path in fs_paths.expand(inputs) for name in store.names_of(path)}
    checks.check_inputs(store, names, contents.files)
    checks.check_mode(store, contents, mode, format, ())
