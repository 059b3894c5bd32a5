"""The input of the commands that take numbers: their options, and opening the files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import gpmr
from gpmr.cli import options
from gpmr.cli.table_input import chosen_columns, has_flags, table_flags, text_options
from gpmr.devices.memory import machine
from gpmr.io.csv.matrix import NumberReader
from gpmr.io.csv.options import CsvOptions
from gpmr.io.fs import paths
from gpmr.io.memory import binary
from gpmr.io.memory.binary import is_npy
from gpmr.model.sources import shown_path
from gpmr.model.support.frozen import frozen

text_flags = options.together(table_flags, options.decimal, options.thousands)
row_flags = options.together(
    options.dtype,
    options.number("--width", minimum=1, help="The numbers in a row of raw binary."),
    options.columns,
    text_flags,
)


@frozen
class NumberInput:
    """A reader of `.npy` files, raw binary and delimited text, as a command's flags set it up."""

    spill_dir: str | None
    text: CsvOptions
    dtype: str | None = None
    width: int | None = None
    columns: list[int] | None = None

    @staticmethod
    def from_flags(
        job: options.JobOptions,
        dtype: str | None,
        width: int | None = None,
        columns: str | None = None,
        **flags: Any,
    ) -> NumberInput:
        """Return the reader for a command's options. `flags` are those of `text_flags`."""
        text = text_options(encoding=job.encoding, **flags)
        return NumberInput(job.spill_dir, text, dtype, width, chosen_columns(columns))

    def dataset(
        self, names: list[str], text_dtype: str = "float64", *, needs_rows: bool = False
    ) -> tuple[gpmr.Dataset, np.dtype[Any]]:
        """Return the rows of all the files, and the type of one row.

        A row of one number is that number, not a vector. Text is parsed as `text_dtype`. With
        `needs_rows`, an input without rows is an error.
        """
        found = paths.expand(names)
        if len(found) > 1 and (self.dtype or is_npy(found[0])):
            first = self.matrix(found[0])
            row = np.dtype((first.dtype, first.shape[1:] if first.shape[1] > 1 else ()))
            if not self.dtype and not all(map(is_npy, found)):
                raise gpmr.InputError(
                    f"{shown_path(found[0])} is a .npy file, but not all the others are"
                )
            return gpmr.read_binary(found, row), row
        array = (
            self.matrix(found[0], text_dtype)
            if len(found) == 1
            else self._parse_text(found, text_dtype)
        )
        if needs_rows and not len(array):
            raise gpmr.InputError(f"there are no rows in {', '.join(map(shown_path, names))}")
        array = array[:, 0] if array.shape[1] == 1 else array
        return gpmr.from_array(array), np.dtype((array.dtype, array.shape[1:]))

    def matrix(self, path: str, text_dtype: str = "float64", rows: int | None = None) -> Any:
        """Return one file's numbers as a memory-mapped array with two axes.

        Raw binary is cut into `rows` rows, or else into rows of `--width` numbers.
        """
        if not is_npy(path) and not self.dtype:
            if self.width:
                raise gpmr.UsageError("--width is for raw binary; name its --dtype too")
            return self._parse_text([path], text_dtype)
        if self.columns or has_flags(self.text):
            raise gpmr.UsageError(
                "--skip and --columns are for text, as are --header, --delimiter, --escape, "
                "--dialect, --decimal and --thousands"
            )
        array = binary.open_npy(path) if is_npy(path) else self._map_raw(path, rows)
        if array.ndim > 2 or array.dtype.kind not in "biuf":
            raise gpmr.InputError(
                f"{shown_path(path)} holds {array.dtype} of shape {array.shape}, "
                "not rows of numbers"
            )
        return array[:, None] if array.ndim == 1 else array

    def _map_raw(self, path: str, rows: int | None) -> Any:
        try:
            dtype = np.dtype(self.dtype)
        except TypeError:
            raise gpmr.UsageError(f"unknown --dtype {self.dtype!r}; try int32 or float64") from None
        if dtype.kind not in "biuf":
            raise gpmr.UsageError(f"--dtype must be a type of number, not {self.dtype!r}")
        count = binary.count_records(path, dtype.itemsize * (rows or self.width or 1))
        shape = (rows, count) if rows else (count, self.width or 1)
        return np.memmap(path, dtype, "r", shape=shape) if count else np.empty(shape, dtype)

    def _parse_text(self, found: list[str], dtype: str) -> Any:
        return NumberReader(dtype, self.columns, self.text, self.spill_dir, machine.cores()).read(
            found
        )


@contextmanager
def naming_rows() -> Iterator[None]:
    """Turn a mapper's `ValueError` into an `InputError` that names the row, counted from 1."""
    try:
        yield
    except gpmr.RecordError as error:
        if type(error.__cause__) is not ValueError or error.index is None:
            raise
        raise gpmr.InputError(f"row {error.index + 1} of the numbers: {error.__cause__}") from None
