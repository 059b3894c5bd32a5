"""`gpmr sort`: sort lines, binary records or numbers, and write them without escapes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import gpmr
from gpmr import apps
from gpmr.apps._sort import sort_binary
from gpmr.cli import options, printing
from gpmr.cli.number_input import NumberInput
from gpmr.io.fs import paths as fs_paths
from gpmr.io.memory.binary import is_npy
from gpmr.io.write import encoders
from gpmr.results import tables

_BYTES_PER_WRITE = 8 << 20  # fewer writes against more memory


@options.command(output="Write here.")
@options.paths
@options.flag("--records", help="Sort binary records, not lines.")
@options.number("--record-size", minimum=1, metavar="BYTES", help="Of a record. Default: 100.")
@options.number(
    "--key-size", minimum=1, metavar="BYTES", help="Of the key at its start. Default: 10."
)
@options.dtype
def sort(
    job: options.JobOptions,
    paths: list[str],
    record_size: int | None,
    key_size: int | None,
    dtype: str | None,
    *,
    records: bool,
) -> None:
    """Sort lines by code point, binary records by their keys, or a column of numbers."""
    is_binary = bool(records or record_size or key_size)
    if is_binary and job.output is None and sys.stdout.isatty():
        raise gpmr.UsageError("binary records are not for a terminal; name a file with -o")
    of_numbers = not is_binary and bool(dtype or is_npy(fs_paths.expand(paths)[0]))
    with job.engine(writes_rows=of_numbers) as engine:
        if is_binary:
            pairs = sort_binary(paths, record_size, key_size)
        elif of_numbers:
            numbers, row = NumberInput.from_flags(job, dtype).dataset(paths)
            if row.shape:
                raise gpmr.InputError(f"sort takes one column of numbers, not {row.shape[0]}")
            pairs = apps.sort(numbers)
        else:
            pairs = apps.sort(gpmr.read_text(paths, encoding=job.encoding))
        result = options.run(pairs, engine)
    if of_numbers:
        job.show(["number"], ((key,) for key, _ in result.items()))
    elif is_binary and printing.is_for_parquet(job.output):
        job.show_result(result)
    elif printing.is_for_parquet(job.output) or (job.output is None and sys.stdout.isatty()):
        job.show_lines(line for line, _ in result.items())
    else:
        printing.show_bytes(
            _output_bytes(result, is_binary=is_binary), job.output, overwrite=job.overwrite
        )


def _output_bytes(result: gpmr.Result, *, is_binary: bool) -> Iterator[Any]:
    """Yield the sorted records in large buffers, without a Python object for each record."""
    for piece in tables.pieces(result._computed, _BYTES_PER_WRITE):
        yield encoders.joined([piece["key"], piece["value"] if is_binary else b"\n"])
