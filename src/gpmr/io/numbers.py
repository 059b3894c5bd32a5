"""Delimited text as a matrix of numbers, which is parsed once into a file and mapped."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from gpmr.io.text import TextSource
from gpmr.model import sources
from gpmr.model.errors import InputError, OutputError

_BLOCK = 4 << 20
_SHOWN = 80
_NUMBER = re.compile(r"[-+]?(\.?\d|inf(inity)?$|nan$)", re.IGNORECASE)
# A blank row, or a comment. A spreadsheet's #N/A or #DIV/0! is a cell, and must not vanish.
_IGNORED = re.compile(r"[\s,;]*$|\s*#(?!N/A|[A-Z/0_]+[!?]|#+\s*[,;\t])")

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
        try:
            with tempfile.TemporaryFile(prefix="gpmr-", dir=self.spill_dir) as stream:
                if (shape := self._parse_into(stream, files))[0]:
                    return np.memmap(stream, self.dtype, "r", shape=shape)
        except OSError as error:
            raise OutputError(
                f"cannot keep the parsed numbers: {error.strerror}; name another --spill-dir"
            ) from None
        return np.empty((0, 1), self.dtype)

    def _parse_into(self, stream: IO[bytes], files: list[str]) -> tuple[int, int]:
        width = count = 0
        for path in files:
            for block in self._blocks(path):
                if width and block.shape[1] != width:
                    raise InputError(
                        f"{path} has {block.shape[1]} columns, and the file before it {width}"
                    )
                width, count = block.shape[1], count + len(block)
                stream.write(block.data)
        stream.flush()
        return count, width

    def _blocks(self, path: str) -> Iterator[Any]:
        delimiter, trailing, width = None, None, 0
        for lines in filter(None, self._lines(path)):
            if is_first := trailing is None:
                number, first = lines[0]
                delimiter = next((mark for mark in "\t;," if mark in first.strip()), None)
                trailing = first[-1] if first[-1] in "\t;," else ""  # some programs end each cell
            if trailing:
                lines = [(n, line.removesuffix(trailing)) for n, line in lines]
            if is_first and not any(_NUMBER.match(c.strip(' "')) for c in first.split(delimiter)):
                self.notice(f"{path}, line {number}: {first[:_SHOWN]!r} is taken to be a header")
                _, header = lines.pop(0)
                width = len(header.split(delimiter)) if delimiter else 0
            if lines:
                width = width or len(lines[0][1].split(delimiter))
                yield self._parsed(path, lines, delimiter, width)

    def _lines(self, path: str) -> Iterator[list[_Line]]:
        number = 0
        for split in TextSource(path, self.encoding).splits(sources.Sizing(_BLOCK, _BLOCK, 1))[0]:
            data = split.load(sources.allocate).packed()[0].tobytes()
            try:
                lines = data.decode().replace("\r\n", "\n").replace("\r", "\n").split("\n")[:-1]
            except UnicodeDecodeError as error:
                line = number + 1 + data.count(b"\n", 0, error.start)
                raise InputError(
                    f"{path}, line {line}: the text is not UTF-8; name its --encoding"
                ) from None
            numbered = enumerate(lines, number + 1)
            yield [(n, line) for n, line in numbered if n > self.skip and not _IGNORED.match(line)]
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
        mark = "spaces" if delimiter is None else repr(delimiter)
        wanted = f"{width} {kind}s with {mark} between them" if width > 1 else f"a {kind}"
        raise InputError(
            f"{path}, line {lines[0][0]}: cannot read {texts[0][:_SHOWN]!r}; expected {wanted}. "
            "--skip passes over the first lines, and --columns chooses among the columns"
        )
