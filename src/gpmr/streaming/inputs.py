"""The input: how it is cut into splits, each for one mapper, and the bytes that the mapper gets.

The cuts depend only on the files and the job's properties. So a mapper that keeps state gives the
same lines on any machine. As in Hadoop, no split has two files, and a compressed file is one split.
If the job allows it, the worker cuts that into pieces as it unpacks it.
"""

from __future__ import annotations

import codecs
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import attrgetter

import numpy as np

from gpmr.io.fs import compression, paths, remote, signatures
from gpmr.io.text import line_numbers
from gpmr.io.text.encodings import FIRST_LINE_BYTES, Decoding
from gpmr.io.unpack.files import Allowance, UnpackedFile
from gpmr.io.unpack.readers import ByteReader, LocalBytes
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import STDIN, Bytes, shown_path
from gpmr.model.support.frozen import frozen
from gpmr.model.support.urls import without_secrets
from gpmr.streaming import lines
from gpmr.streaming.jobconf import JobConf

# By default there are this many splits, unless that makes them too small to repay a process, or
# larger than Hadoop's.
_WANTED_SPLITS = 128
_MIN_SPLIT_BYTES, _MAX_SPLIT_BYTES = 8 << 20, 128 << 20
_READ_BYTES, _REMOTE_READ_BYTES = 1 << 20, 8 << 20
_HEAD_BYTES = 16 << 10
_NEWLINE, _RETURN = b"\n\r"
_WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE
_BRACES = re.compile(r"\{([^{}]*)\}")


@frozen
class InputSplit:
    """The lines of a file that start from byte `start` up to `stop`."""

    path: str
    start: int
    stop: int
    file_size: int
    given: bytes | None = None
    """What the mapper gets in place of those lines, if it has been read already."""
    lines_before: int = 0
    """With `given`, the number of the file's earlier lines."""

    @property
    def size(self) -> int:
        return self.stop - self.start

    def files(self) -> list[str]:
        """Return the files that a worker reads for it."""
        return [self.path] if self.given is None else []

    def properties(self) -> dict[str, object]:
        """Return what its mapper is told of it."""
        path = self.path if self.path == STDIN or "://" in self.path else os.path.abspath(self.path)
        return {
            "mapreduce.map.input.file": without_secrets(path),
            "mapreduce.map.input.start": self.start,
            "mapreduce.map.input.length": self.size,
        }


@frozen
class InputFormat:
    """How files are cut and read. Sizes of 0 are not set."""

    maps: int = 0
    min_bytes: int = 0
    max_bytes: int = 0
    lines_per_map: int = 0
    """For NLineInputFormat, the lines of each split."""
    offset_separator: bytes | None = None
    """For NLineInputFormat, what is between each line's offset and the line, if it gets one."""
    is_verbatim: bool = False
    """Whether mappers get every byte, with returns and byte order marks."""
    cuts_streams: bool = False
    """Whether a compressed file or a pipe may have several mappers."""

    @staticmethod
    def of(conf: JobConf, *, by_lines: bool) -> InputFormat:
        """Return the format that a job's properties describe."""
        has_offsets = by_lines and not conf.is_true("stream.map.input.ignoreKey", False)
        separator = conf.separator("stream.map.input.field.separator", may_be_empty=True)
        return InputFormat(
            conf.number("mapreduce.job.maps", 0),
            conf.number("mapreduce.input.fileinputformat.split.minsize", 0),
            conf.number("mapreduce.input.fileinputformat.split.maxsize", 0),
            by_lines * conf.number("mapreduce.input.lineinputformat.linespermap", 1, minimum=1),
            separator if has_offsets else None,
            "textinputformat.record.delimiter" in conf,
            conf.is_true("gpmr.split.compressed", False) and not by_lines,
        )

    def piece_bytes(self, split: InputSplit) -> int:
        """Return the size of the pieces into which a worker cuts a split, or 0 if it does not."""
        size = max(self.min_bytes, min(_MIN_SPLIT_BYTES, self.max_bytes or _MIN_SPLIT_BYTES))
        return size * (self.cuts_streams and split.size == split.file_size)

    def advice(self, splits: list[InputSplit], cores: int) -> str | None:
        """Return what a user who has not chosen the splits should know about them, if anything."""
        if self.maps or self.lines_per_map or self.cuts_streams:
            return None
        for path, more in Counter(split.path for split in splits if split.start).most_common(1):
            return (
                f"{shown_path(path)} was shared among {more + 1} mappers. If a mapper must see a "
                "whole file, as for its header, add -D mapreduce.job.maps=1"
            )
        largest = max(splits, key=attrgetter("size"))
        if largest.size > _MIN_SPLIT_BYTES and 2 * len(splits) <= cores and not self.min_bytes:
            return (
                f"{shown_path(largest.path)} had only one mapper. If mappers need not see whole "
                "files, -D gpmr.split.compressed=true lets all cores share it"
            )
        return None

    def splits(self, names: list[str]) -> list[InputSplit]:
        """Find the files that the values of `-input` stand for, and cut them."""
        files = paths.expand([path for name in names for path in _paths_in(name)])
        if self.lines_per_map:
            return [split for path in files for split in self._cut_by_lines(path)]
        sizes = dict(zip(files, paths.inspect_all(paths.size_of, files), strict=True))
        total = sum(sizes[path] or 0 for path in files)
        size = min(max(total // _WANTED_SPLITS, _MIN_SPLIT_BYTES), _MAX_SPLIT_BYTES)
        if self.maps:
            size = min(-(-total // self.maps), _MAX_SPLIT_BYTES if self.maps > 1 else total)
        size = max(1, self.min_bytes, min(size, self.max_bytes or size))
        cuts = paths.inspect_all(lambda path: self._cut(path, sizes[path] or 0, size), files)
        return [split for cut in cuts for split in cut]

    def _cut(self, path: str, file_size: int, size: int) -> list[InputSplit]:
        count = -(-file_size // size)
        if count < 2 or not self._is_divisible(path):
            return [InputSplit(path, 0, file_size, file_size)]
        bounds = (file_size * n // count for n in range(count + 1))
        return [InputSplit(path, start, stop, file_size) for start, stop in pairwise(bounds)]

    def _is_divisible(self, path: str) -> bool:
        read = partial(paths.read, path, 0)
        if compression.format_of(read(compression.HEAD_BYTES), path):
            return False
        return self.is_verbatim or not _inspect(path, read)

    def _cut_by_lines(self, path: str) -> Iterator[InputSplit]:
        """Cut a file that lists work, and so is small, into splits that hold their lines."""
        reader = UnpackedFile(path, Allowance()).reader()
        _inspect(path, reader.peek)
        text, numbered = b"".join(reader.blocks(_READ_BYTES)), []
        for match in re.finditer(rb"(?!\Z)([^\r\n]*)(?:\r\n?|\n|\Z)", text):
            line = match[1] if match.start() else match[1].removeprefix(codecs.BOM_UTF8)
            if self.offset_separator is not None:
                line = b"%d%b%b" % (match.start(), self.offset_separator, line)
            numbered.append((match.start(), match.end(), line + b"\n"))
        for at in range(0, len(numbered), self.lines_per_map):
            starts, stops, given = zip(*numbered[at : at + self.lines_per_map], strict=True)
            yield InputSplit(path, starts[0], stops[-1], len(text), b"".join(given), at)


class SplitFeed:
    """The bytes of one split on their way to a mapper, and how far they have got.

    Unless `is_verbatim`, a byte order mark is dropped and each line ends with a newline alone.
    `retry` calls a read, and again if that may help. `advance` is told how many more of the file's
    own bytes have been read.
    """

    def __init__(
        self,
        split: InputSplit,
        allowance: Allowance,
        retry: Callable[[Callable[[], int]], int],
        advance: Callable[[int], None],
        *,
        is_verbatim: bool,
    ) -> None:
        self.lines = 0
        """How many lines have been given."""
        self._split = split
        self._allowance = allowance
        self._retry = retry
        self._advance = advance
        self._is_verbatim = is_verbatim
        self._start = split.start

    def place(self) -> str:
        """Return the file and the lines that have been given, for a message."""
        path, lines, before = self._split.path, self.lines, self._split.lines_before
        if self._split.given is None:
            before = line_numbers.lines_before(path, [self._start])[self._start]
        numbers = f", lines {before + 1:,} to {before + lines:,}" if lines > 1 else ""
        return shown_path(path) + (numbers or f", line {before + 1:,}" * lines)

    def buffers(self) -> Iterator[Bytes]:
        """Yield the text in buffers, each of which is valid only until the next is taken."""
        is_ended = True
        for text in filter(len, self._blocks()):
            self.lines += lines.count(text)
            is_ended = text[-1] == _NEWLINE
            yield text
        if not is_ended:
            self.lines += 1
            yield np.frombuffer(b"\n", np.uint8)

    def pieces(self, size: int) -> Iterator[InputSplit]:
        """Read the text, and yield it as splits of up to `size` bytes unless a line is longer."""
        reader, before = ByteReader(map(np.copy, self.buffers())), 0
        while text := reader.read(size):
            while not (end := text.rfind(b"\n") + 1):
                text += reader.read(len(text))
            reader.unread(text[end:])
            yield replace(self._split, given=text[:end], lines_before=before)
            before += lines.count(np.frombuffer(text, np.uint8))

    def _blocks(self) -> Iterator[Bytes]:
        split, returns_end_lines = self._split, False
        if split.given is not None:
            yield np.frombuffer(split.given, np.uint8)
            return
        file: UnpackedFile | LocalBytes
        if is_whole := split.size == split.file_size:
            file = UnpackedFile(split.path, self._allowance)
            reader, consumed = file.reader(), 0
        else:
            self._start = consumed = self._next_line(split.start)
            file = LocalBytes(split.path, self._start, self._next_line(split.stop))
            fill = file.fill
            reader = ByteReader(lambda into: self._retry(partial(fill, into)))
        if not (self._is_verbatim or split.start):
            returns_end_lines = is_whole and _inspect(split.path, reader.peek)
            reader.unread(reader.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8))
        buffer = sources.allocate(_REMOTE_READ_BYTES if remote.is_url(split.path) else _READ_BYTES)
        while size := reader.read_into(buffer):
            if size == len(buffer) and buffer[-1] == _RETURN:  # a newline may follow
                reader.unread(b"\r")
                size -= 1
            self._advance(file.consumed - consumed)
            text, consumed = buffer[:size], file.consumed
            if not self._is_verbatim:
                text = lines.unify_newlines(text, returns_end_lines=returns_end_lines)
            yield text

    def _next_line(self, offset: int) -> int:
        """Return where the first line from `offset` on starts."""
        path, end, at, size = self._split.path, self._split.file_size, offset - 1, _HEAD_BYTES
        while 0 <= at < end - 1:
            if (found := paths.read(path, at, min(size, end - at)).find(b"\n")) >= 0:
                return at + found + 1
            at, size = at + size, min(4 * size, _REMOTE_READ_BYTES)
        return end if offset else 0


def _inspect(path: str, read_head: Callable[[int], bytes]) -> bool:
    """Return whether returns end a file's lines. Raise `InputError` if it has no lines of bytes."""
    signatures.refuse_unless_text(path, head := read_head(_HEAD_BYTES))
    if head.startswith(_WIDE_MARKS):
        raise InputError(
            f"{shown_path(path)} is in UTF-16 or UTF-32, in which a newline is not one byte; "
            "convert it first, as with `iconv -f utf-16 -t utf-8`"
        )
    return Decoding(None).returns_end_lines(head if b"\n" in head else read_head(FIRST_LINE_BYTES))


def _paths_in(name: str) -> list[str]:
    """Return the paths in one value of `-input`, which may list several, as in `a,logs/{b,c}`."""
    if os.path.lexists(name) or (remote.is_url(name) and "?" in name):
        return [name]
    if len(listed := re.split(r",(?![^{]*\})", name)) > 1:
        return [path for one in listed if one for path in _paths_in(one)]
    if braces := _BRACES.search(name):
        before, after = name[: braces.start()], name[braces.end() :]
        return [path for one in braces[1].split(",") for path in _paths_in(before + one + after)]
    return [local_path(name)]


def local_path(name: str) -> str:
    """Return a path without Hadoop's `file:`, or any other name as it is."""
    return re.sub(r"^file:(//)?(?=/)", "", name)
