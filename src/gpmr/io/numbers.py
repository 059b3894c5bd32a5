"""Delimited text as a matrix of numbers, which is parsed once into a file and mapped."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpmr.io.text import TextSource
from gpmr.model import sources
from gpmr.model.errors import InputError, OutputError

_BLOCK = 4 << 20
_SHOWN = 80
_NUMBER = re.compile(r"[-+]?(\.?\d|inf(inity)?$|nan$)", re.IGNORECASE)

_Line = tuple[int, str]


@dataclass
class NumberReader:
    """`columns` count from 0. `notice` hears of each line that is taken for a header."""

    dtype: str
    skip: int
    columns: list[int] | None
    encoding: str | None
    spill_dir: str | None
    notice: Callable[[str], object]

    def read(self, files: list[str]) -> Any:
        width = count = 0
        try:
            with tempfile.TemporaryFile(prefix="gpmr-", dir=self.spill_dir) as stream:
                for path in files:
                    for block in self._blocks(path):
                        if width and block.shape[1] != width:
                            raise InputError(
                                f"{path} has {block.shape[1]} columns, and the file before it {width}"
                            )
                        width, count = block.shape[1], count + len(block)
                        stream.write(block.data)
                stream.flush()
                return (
                    np.memmap(stream, self.dtype, "r", shape=(count, width))
                    if count
                    else np.empty((0, 1), self.dtype)
                )
        except OSError as error:
            raise OutputError(
                f"cannot keep the parsed numbers: {error.strerror}; name another --spill-dir"
            ) from None

    def _blocks(self, path: str) -> Iterator[Any]:
        delimiter, width, is_first = None, 0, True
        for lines in self._lines(path):
            if lines and is_first:
                (number, first), is_first = lines[0], False
                delimiter = next((mark for mark in "\t;," if mark in first.strip()), None)
                if not any(_NUMBER.match(cell.strip(' "')) for cell in first.split(delimiter)):
                    self.notice(
                        f"{path}, line {number}: {first[:_SHOWN]!r} is taken to be a header"
                    )
                    width = len(first.split(delimiter)) if delimiter else 0
                    lines = lines[1:]
            if lines:
                width = width or len(lines[0][1].split(delimiter))
                yield self._parsed(path, lines, delimiter, width)

    def _lines(self, path: str) -> Iterator[list[_Line]]:
        number = 0
        for split in TextSource(path, self.encoding).splits(sources.Sizing(_BLOCK, _BLOCK, 1))[0]:
            data = split.load(sources.allocate).packed()[0].tobytes()
            try:
                lines = data.decode().split("\n")[:-1]
            except UnicodeDecodeError as error:
                line = number + 1 + data.count(b"\n", 0, error.start)
                raise InputError(
                    f"{path}, line {line}: the text is not UTF-8; name its --encoding"
                ) from None
            numbered = enumerate((line.removesuffix("\r") for line in lines), number + 1)
            yield [
                (n, line)
                for n, line in numbered
                if n > self.skip and line.strip()[:1] not in ("", "#")
            ]
            number += len(lines)

    def _parsed(self, path: str, lines: list[_Line], delimiter: str | None, width: int) -> Any:
        """A bad line is found by halving."""
        texts = [text for _, text in lines]
        try:
            block = np.loadtxt(
                texts, self.dtype, None, delimiter, usecols=self.columns, ndmin=2, quotechar='"'
            )
            if self.columns is None:
                fits = block.shape == (len(lines), width)
            else:
                fits = len(block) == len(lines) and all(
                    '"' in t or len(t.split(delimiter)) == width for t in texts
                )
            if fits:
                return np.ascontiguousarray(block)
        except (ValueError, OverflowError):
            pass
        if len(lines) > 1:
            halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            return np.concatenate([self._parsed(path, half, delimiter, width) for half in halves])
        kind = "whole number" if self.dtype == "int64" else "number"
        wanted = (
            f"{width} {kind}s with {'spaces' if delimiter is None else repr(delimiter)} between them"
            if width > 1
            else f"a {kind}"
        )
        raise InputError(
            f"{path}, line {lines[0][0]}: cannot read {texts[0][:_SHOWN]!r}; expected {wanted}. "
            "--skip passes over the first lines, and --columns chooses among the columns"
        )
