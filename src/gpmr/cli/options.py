"""The options that commands share, and the engine and input that they describe."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import typer

import gpmr
from gpmr.cli import printing
from gpmr.io import binary, paths
from gpmr.io import output as files
from gpmr.io.binary import is_npy
from gpmr.io.numbers import NumberReader

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or globs.")]
Device = Annotated[str, typer.Option(help="auto, cuda, cuda:N, cpu or python.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="Past this, pairs go to disk.")]
DeviceMemory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Past this on a GPU, pairs go to the host.")
]
SpillDir = Annotated[str | None, typer.Option(metavar="FOLDER", help="Where on disk they go.")]
Output = Annotated[
    str | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write tab-separated rows here."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Let -o replace a file.")]
Encoding = Annotated[str | None, typer.Option(help="The input's encoding, if it is not UTF-8.")]
Dtype = Annotated[
    str | None, typer.Option(help="Read raw binary numbers of this type, such as int32.")
]
Width = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The numbers in a row of raw binary.")
]
Skip = Annotated[int, typer.Option(min=0, metavar="N", help="Pass over a text's first N lines.")]
Columns = Annotated[
    str | None, typer.Option(metavar="1,2,...", help="Read only these columns of a text.")
]


@dataclass(frozen=True)
class Job:
    device: str
    memory: str | None
    device_memory: str | None
    spill_dir: str | None
    output: str | None
    overwrite: bool

    def engine(self, *, writes_rows: bool = True) -> gpmr.Engine:
        if self.output is not None:
            check = files.check_destination if writes_rows else files.check_room
            check(self.output, overwrite=self.overwrite)
        sizes = {"memory": self.memory, "device_memory": self.device_memory}
        return gpmr.Engine(self.device, spill_dir=self.spill_dir, **sizes)  # type: ignore[arg-type]

    def show(self, header: list[str], rows: Iterable[tuple[Any, ...]]) -> None:
        printing.show(header, rows, self.output, overwrite=self.overwrite)


def run(pairs: gpmr.Pairs, engine: gpmr.Engine) -> gpmr.Result:
    return pairs.run(engine, progress=sys.stderr.isatty())


@dataclass(frozen=True)
class Numbers:
    """How to read `.npy` files, raw binary and delimited text."""

    dtype: str | None
    width: int | None
    skip: int
    columns: str | None
    encoding: str | None
    spill_dir: str | None

    def dataset(
        self, names: list[str], text_dtype: str = "float64"
    ) -> tuple[gpmr.Dataset, np.dtype[Any]]:
        """The rows, and the type of one. A row of one number is that number."""
        found = paths.expand(names)
        if len(found) > 1 and (self.dtype or is_npy(found[0])):
            first = self.matrix(found[0])
            row = np.dtype((first.dtype, first.shape[1:] if first.shape[1] > 1 else ()))
            if not self.dtype and not all(map(is_npy, found)):
                raise gpmr.InputError(f"{found[0]} is a .npy file, but not all the others are")
            return gpmr.read_binary(found, row), row
        array = (
            self.matrix(found[0], text_dtype) if len(found) == 1 else self._text(found, text_dtype)
        )
        array = array[:, 0] if array.shape[1] == 1 else array
        return gpmr.from_array(array), np.dtype((array.dtype, array.shape[1:]))

    def matrix(self, path: str, text_dtype: str = "float64", rows: int | None = None) -> Any:
        """Mapped from its file. Raw binary has `rows` rows, or else rows of the width."""
        if not is_npy(path) and not self.dtype:
            if self.width:
                raise gpmr.UsageError("--width is for raw binary; name its --dtype too")
            return self._text([path], text_dtype)
        if self.skip or self.columns:
            raise gpmr.UsageError("--skip and --columns are for text")
        array = binary.open_npy(path) if is_npy(path) else self._raw(path, rows)
        if array.ndim > 2 or array.dtype.kind not in "biuf":
            raise gpmr.InputError(
                f"{path} holds {array.dtype} of shape {array.shape}, not rows of numbers"
            )
        return array[:, None] if array.ndim == 1 else array

    def _raw(self, path: str, rows: int | None) -> Any:
        try:
            dtype = np.dtype(self.dtype)
        except TypeError:
            raise gpmr.UsageError(f"unknown --dtype {self.dtype!r}; try int32 or float64") from None
        if dtype.kind not in "biuf":
            raise gpmr.UsageError(f"--dtype must be a type of number, not {self.dtype!r}")
        count = binary.count_records(path, dtype.itemsize * (rows or self.width or 1))
        shape = (rows, count) if rows else (count, self.width or 1)
        return np.memmap(path, dtype, "r", shape=shape) if count else np.empty(shape, dtype)

    def _text(self, found: list[str], dtype: str) -> Any:
        chosen = None
        if self.columns is not None:
            cells = self.columns.replace(" ", "").split(",")
            if not all(cell.isdecimal() and int(cell) for cell in cells):
                raise gpmr.UsageError(
                    f"--columns takes numbers from 1, such as 1,3, not {self.columns!r}"
                )
            chosen = [int(cell) - 1 for cell in cells]

        def notice(message: str) -> None:
            printing.complain("note", message)

        return NumberReader(dtype, self.skip, chosen, self.encoding, self.spill_dir, notice).read(
            found
        )
