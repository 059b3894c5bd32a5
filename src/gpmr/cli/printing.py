"""Rows for a terminal, a pipe or a file, and messages for standard error."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, starmap
from numbers import Number
from typing import Any

import gpmr
from gpmr.io.fs import prefetch
from gpmr.io.write import encoders, formats, row_batches
from gpmr.io.write.row_batches import Numeral, RowBatches
from gpmr.model.errors import OutputError

_WIDEST = 48
_LINES = 1 << 14


def show(
    header: list[str], rows: Iterable[tuple[Any, ...]], path: str | None, *, overwrite: bool
) -> None:
    show_sheet(row_batches.of_rows(header, rows), path, overwrite=overwrite)


def show_sheet(sheet: RowBatches, path: str | None, *, overwrite: bool) -> None:
    if path is not None:
        formats.write_file(path, formats.format_of(path), sheet, overwrite=overwrite)
    elif sys.stdout.isatty():
        rows = (row for piece in sheet.pieces for row in zip(*piece.lists(), strict=True))
        _to_terminal(_aligned(sheet.names, rows))
    else:
        encode = encoders.tab_separated(sheet.names, for_file=False)
        show_bytes(prefetch.mapped(encode, sheet.pieces), None, overwrite=overwrite)


def show_lines(lines: Iterable[str], path: str | None, *, overwrite: bool) -> None:
    def pieces(rest: Iterator[str]) -> Iterator[bytes]:
        while batch := list(islice(rest, _LINES)):
            yield "\n".join([*batch, ""]).encode(errors="surrogateescape")

    if is_for_parquet(path):
        show(["line"], zip(lines), path, overwrite=overwrite)
    elif path is None and sys.stdout.isatty():
        _to_terminal("\t".join(map(harmless, line.split("\t"))) + "\n" for line in lines)
    else:
        show_bytes(pieces(iter(lines)), path, overwrite=overwrite)


def show_bytes(pieces: Iterable[Any], path: str | None, *, overwrite: bool) -> None:
    if path is not None:
        formats.write_bytes(path, pieces, overwrite=overwrite)
        return
    with printing():
        sys.stdout.flush()
        sys.stdout.buffer.writelines(pieces)


def is_for_parquet(path: str | None) -> bool:
    """Lines from a CSV or JSON Lines file are in that format already, but none are Parquet."""
    return path is not None and formats.endings(path)[0] == "parquet"


def _to_terminal(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with printing():
        sys.stdout.writelines(lines)


@contextmanager
def printing() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`, which Click ends quietly
        raise
    except OSError as error:
        raise OutputError(f"cannot write to standard output: {error.strerror}") from None


def summarise(result: gpmr.Result, unit: str = "lines") -> None:
    if sys.stderr.isatty():
        report = result.report
        print(
            f"{report.records:,} {unit}, {len(result):,} keys, "
            f"{report.seconds:.2f} s on {', '.join(report.devices)}",
            file=sys.stderr,
        )


def complain(kind: str, message: object) -> None:
    print("\n".join(map(harmless, f"gpmr: {kind}: {message}".split("\n"))), file=sys.stderr)


def note(message: str) -> None:
    complain("note", message)


def _aligned(header: list[str], rows: Iterable[tuple[Any, ...]]) -> list[str]:
    """Numbers after the first column are set to the right. Rich's tables are slow past a page."""
    from rich.cells import cell_len

    def padded(at: int, name: str, *cells: Any) -> list[str]:
        texts = [harmless(str(cell)) for cell in (name, *cells)]
        width = min(_WIDEST, max(map(cell_len, texts)))
        if at and all(isinstance(cell, Number | Numeral | None) for cell in cells):
            return [text.rjust(width) for text in texts]
        is_last = at == len(header) - 1
        return texts if is_last else [text + " " * (width - cell_len(text)) for text in texts]

    columns = starmap(padded, zip(range(len(header)), header, *rows, strict=True))
    return ["  ".join(row) + "\n" for row in zip(*columns, strict=True)]


def harmless(text: str) -> str:
    """Control characters in the data must not reach the terminal as commands."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" else c for c in text)
