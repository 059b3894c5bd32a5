"""The input of the commands that take numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import gpmr
from gpmr.cli import printing
from gpmr.io import binary, paths
from gpmr.io.binary import is_npy
from gpmr.io.numbers import NumberReader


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
