"""`gpmr dedup`: remove the exact and near duplicates from a corpus."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import click

import gpmr
from gpmr import apps
from gpmr.apps._dedup import NotADocument, without
from gpmr.cli import options, printing
from gpmr.cli.folder_output import CODECS, check_folder
from gpmr.cli.input_formats import common_format
from gpmr.io.fs import paths as fs_paths
from gpmr.io.write import formats
from gpmr.model.sources import Location
from gpmr.model.support.urls import without_query
from gpmr.results.folders.files import FileFormat
from gpmr.results.folders.line_files import PlainTextFiles

_FORMATS = ("jsonl", "parquet")


class _JsonTexts(PlainTextFiles):
    """JSON Lines whose records are the lines themselves, so that no byte of a document changes."""

    kind: ClassVar[str] = "jsonl"


@options.command(output="Write the documents that are kept here. Required.", metavar="FOLDER")
@options.paths
@click.option("--text-field", default="text", metavar="NAME", help="The field to compare.")
@click.option("--removed", metavar="FILE", help="List the documents removed, and for which.")
@click.option("--id-field", metavar="NAME", help="What names them there. Default: the position.")
@options.number("--shingle", minimum=1, default=5, help="The words in a shingle.")
@options.number("--bands", minimum=1, default=14, help="More bands remove more.")
@options.number("--rows", minimum=1, default=8, help="The hashes in a band. More remove fewer.")
@options.number("--seed", default=0, help="What the hash functions are drawn from.")
@click.option("--format", type=click.Choice(_FORMATS), help="The input's. Default: by its ending.")
@click.option(
    "--compression",
    metavar="NAME",
    help="The output's, such as zstd or none. Default: the first file's, or snappy for Parquet.",
)
def dedup(
    job: options.JobOptions,
    paths: list[str],
    text_field: str,
    removed: str | None,
    id_field: str | None,
    format: str | None,
    compression: str | None,
    **minhash: Any,
) -> None:
    """Remove exact and near duplicates from JSON Lines or Parquet."""
    if (folder := job.output) is None:
        raise click.UsageError("Missing option '-o'.")
    if id_field is not None and removed is None:
        raise gpmr.UsageError("--id-field needs --removed")
    format = format or _format_of(paths)
    files, mode = _files(format, compression, paths), "overwrite" if job.overwrite else "new"
    _check_removed(removed, folder, paths)
    check_folder(folder, mode, format, paths)
    records, documents = _read(paths, format, job.encoding)
    listing, progress = replace(job, output=removed), sys.stderr.isatty()
    with listing.engine() as engine, _without_tracebacks(format):
        found = apps.dedup(
            documents, text=text_field, label=id_field, engine=engine, progress=progress, **minhash
        )
        pairs = None if removed is None else found.removed.run(engine)
        kept = without(records, found._firsts)
        kept._job(folder, (), mode, {"progress": progress}).formatted(files).run(engine)
    if pairs is not None:
        listing.show_result(pairs, ["removed", "kept"])
    counts = [(found.kept_count, found.removed_count)]
    printing.show(["kept", "removed"], counts, None, overwrite=False)


def parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg} (character {error.pos + 1})"
        raise NotADocument(f"the line is not one whole JSON document: {problem}") from None


def is_filled(line: str) -> bool:
    return bool(line.strip(" \t\r"))


@contextmanager
def _without_tracebacks(format: str) -> Iterator[None]:
    """Report a bad document by its place alone, since no function of the user's has failed."""
    try:
        yield
    except gpmr.RecordError as error:
        if not isinstance(error.__cause__, NotADocument):
            raise
        unit = "row" if format == "parquet" else "line"
        place = f"{Location(error.file)}, {unit} {error.line}"
        raise gpmr.InputError(f"{place}: {error.__cause__}") from None


def _read(paths: list[str], format: str, encoding: str | None) -> tuple[gpmr.Dataset, gpmr.Dataset]:
    """Return the records to write, and the documents that they hold."""
    if format == "parquet":
        return (rows := gpmr.read_parquet(paths)), rows
    text = gpmr.read_text(paths, encoding=encoding)
    lines = (text if text._source.repeatable() else text.cache()).filter(is_filled)
    return lines, lines.transform(parsed)


def _format_of(paths: list[str]) -> str:
    """Return the format that the files' endings give. An unknown ending means JSON Lines."""
    if (format := common_format(paths)) == "csv":
        raise gpmr.UsageError("dedup reads JSON Lines or Parquet; for CSV, use gpmr.apps.dedup")
    return format.replace("text", "jsonl")


def _files(format: str, compression: str | None, paths: list[str]) -> FileFormat:
    """Return the format of the output's files."""
    if format == "parquet":
        from gpmr.io.write import parquet
        from gpmr.results.folders.parquet_files import ParquetFiles

        codecs = {name: name for name in parquet.CODECS if name}
        return ParquetFiles(_codec(codecs | {"none": None}, compression or "snappy"))
    _, ending = formats.endings(without_query(fs_paths.expand(paths)[0]))
    endings = {name: ending for ending, name in CODECS.items()} | {"none": ""}
    return _JsonTexts(_codec(endings, compression or CODECS.get(ending, "none")), "\n")


def _codec(known: dict[str, Any], name: str) -> Any:
    if name not in known:
        raise gpmr.UsageError(f"--compression is one of {', '.join(known)} here, not {name!r}")
    return known[name]


def _check_removed(removed: str | None, folder: str, paths: list[str]) -> None:
    """Refuse a list of removals that would be taken for output, or would replace an input."""
    if removed is None:
        return
    if (file := Path(removed).resolve()).is_relative_to(Path(folder).resolve()):
        raise gpmr.UsageError("--removed must name a file outside the folder of -o")
    if file.exists() and any(Path(path).resolve() == file for path in fs_paths.expand(paths)):
        raise gpmr.UsageError(f"--removed would replace the input {removed}; name another file")
