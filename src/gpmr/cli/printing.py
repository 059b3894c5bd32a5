"""Rows for a terminal, a pipe or a file, and messages for standard error."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import gpmr
from gpmr.io import output, tsv
from gpmr.model.errors import OutputError

_WIDEST = 48


def show(
    header: list[str], rows: Iterable[tuple[Any, ...]], path: str | None, *, overwrite: bool
) -> None:
    if path is not None:
        output.write_text(path, tsv.format_rows(rows, for_file=True), overwrite=overwrite)
        return
    terminal = sys.stdout.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if terminal else "utf-8", errors="backslashreplace")
    with printing():
        sys.stdout.writelines(
            _aligned(header, rows) if terminal else tsv.format_rows(rows, for_file=False)
        )


@contextmanager
def printing() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`, which Typer ends quietly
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


def _aligned(header: list[str], rows: Iterable[tuple[Any, ...]]) -> list[str]:
    """The first column is text and the others are numbers. Rich's tables are slow past a page."""
    from rich.cells import cell_len

    table = [header, *([harmless(str(cell)) for cell in row] for row in rows)]
    widths = [min(_WIDEST, max(map(cell_len, column))) for column in zip(*table, strict=True)]
    return [
        "  ".join([name + " " * (widths[0] - cell_len(name)), *map(str.rjust, numbers, widths[1:])])
        + "\n"
        for name, *numbers in table
    ]


def harmless(text: str) -> str:
    """Control characters in the data must not reach the terminal as commands."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" else c for c in text)
