"""What the engine needs from any input: a source is cut into splits, which load as chunks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from gpmr.model.errors import InputError
from gpmr.model.support.frozen import frozen
from gpmr.model.support.urls import without_secrets, without_secrets_in
from gpmr.model.types import Type

Bytes = NDArray[np.uint8]
Allocate = Callable[[int], Bytes]
"""Gives a buffer of that size, with readable padding behind it. It may reuse the last one."""

PADDING = 128
STDIN = "-"


def allocate(size: int) -> Bytes:
    return np.empty(size + PADDING, np.uint8)[:size]


def padded(data: Bytes) -> Bytes:
    """Pickling drops the padding."""
    (copy := allocate(len(data)))[:] = data
    return copy


def shown_path(path: str) -> str:
    return "standard input" if path == STDIN else without_secrets(path)


@frozen
class Layout:
    """How a chunk's records lie in memory. It is all that compiled code knows of the source."""

    has_trailer = False
    """Whether a table follows the text, at the next multiple of 8 bytes."""
    numbered = False
    """Whether the records have line numbers, for which the device counts each chunk's lines."""


@frozen
class Lines(Layout):
    """UTF-8 text in which every line ends with a newline, whose offset is the line's position."""

    decodes: ClassVar[bool] = True
    """If not, compiled code gets each line as bytes, and checks those that it uses."""


@frozen
class LocatedLines(Lines):
    """Lines, and behind them the table of kernels/runtime/line_locations.h. Only if `numbered` are they counted."""

    has_trailer = True

    numbered: bool = True


@frozen
class JsonLines(Lines):
    """Lines that each hold a JSON document, or nothing."""


@frozen
class WholeFiles(Layout):
    """Two packed strings for each file, its text and its name, and then what they refer to."""

    located: bool


@frozen
class ArrayRows(Layout):
    """The rows of a C-ordered array; `shape` is that of one."""

    dtype: str
    shape: tuple[int, ...]


@frozen
class Field:
    """`dtype` is a NumPy number's name, or "bytes", in which case `shape` is their count."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int


@frozen
class StructRows(Layout):
    """Records of `size` bytes, at any alignment. One field without a name is the record itself."""

    fields: tuple[Field, ...]
    size: int


@frozen
class PackedRows(Layout):
    """Objects as model/data/rows.py packs them. If they vary in size, each one's offset comes first."""

    type: Type


@frozen
class PairRows(Layout):
    """The pairs of a block, by the types of its two columns."""

    keys: tuple[Type, ...]
    values: tuple[Type, ...]


@frozen
class GroupRows(Layout):
    """A key and its values. With `ordered`, the same values in key order are a third argument."""

    keys: tuple[Type, ...]
    values: tuple[Type, ...]
    ordered: bool = False


@frozen
class Loaded(Layout):
    """Whatever the function of `from_chunks` gives. It has no records."""


@frozen
class Location:
    file: str | None = None
    line: int | None = None
    index: int | None = None
    key: str | None = None

    def __str__(self) -> str:
        if self.key is not None:
            return f"key {self.key}"
        if self.file is None:
            return f"record {self.index}"
        return shown_path(self.file) + ("" if self.line is None else f", line {self.line}")

    def hiding_secrets(self, text: str) -> str:
        """Return a text about the record here, which may quote a signed URL as its file."""
        is_secret = self.file and without_secrets(self.file) != self.file
        return without_secrets_in(text) if is_secret else text


class Chunk(ABC):
    """A split's records, in memory."""

    text_unit = "line"
    """What messages call the text that `decode` reads."""

    @abstractmethod
    def packed(self) -> tuple[Any, int]:
        """The records in their source's layout, and their extent: bytes for lines, else rows.

        They are bytes on the host or a GPU, an `Uploadable`, or else a block or groups.
        """

    @abstractmethod
    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        """The position and raw form of every record, or of those at ascending `positions`."""

    def prepare_records(self) -> None:  # noqa: B027
        """Does on a lane's thread what `records` would do on the one thread that runs CPython."""

    def decode(self, raw: Any) -> Any:
        """What the mapper is given. A failure here is that record's failure."""
        return raw

    def explain(self, error: Exception) -> str | None:
        """Return what an error from `decode` says about the input, or None to show a traceback."""
        if isinstance(error, UnicodeDecodeError):
            return (
                f"byte {error.start + 1} of the {self.text_unit} is not valid UTF-8; "
                "name the file's encoding, such as latin-1, with --encoding or encoding="
            )
        return str(error) if isinstance(error, InputError) else None

    def arguments(self, raw: Any) -> tuple[Any, ...]:
        return (self.decode(raw),)

    def table(self) -> Any:
        """For a source with fields, its rows as a `pyarrow.RecordBatch`."""
        raise NotImplementedError

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        """For located lines, the number of the first. It may wait for earlier chunks to be asked.

        The function counts the lines before a position, which a device does faster than the host.
        """
        raise NotImplementedError

    @abstractmethod
    def origin(self) -> tuple[str | None, int]:
        """The file and byte at which a text starts, or None and the number of the first record."""

    @abstractmethod
    def locator(self, position: int) -> Callable[[], Location]:
        """Finds a record's place later, since that may mean reading its file. It can be pickled."""


class Uploader(Protocol):
    """What an `Uploadable` may use of a lane's `LaunchQueue`, where the methods are documented."""

    space: Any

    def staging(self, size: int) -> Bytes: ...
    def send(self, data: Any, copies: None) -> Any: ...
    def allocate(self, size: int) -> Any: ...
    def run_checked(self, header: str, name: str, count: int, *arguments: Any) -> bool: ...


class Uploadable:
    """What `Chunk.packed` returns in place of bytes, if a plain copy to the device will not do."""

    on_host: Callable[[], Chunk]
    """Loads the same records as plain bytes. It is needed only if `upload` can return None."""

    def upload(self, queue: Uploader) -> Any:
        """Return the records in device memory, or None if only the host can decode them."""
        raise NotImplementedError


class Split(ABC):
    """A part of the input that any worker can load. `size` is in its source's unit."""

    size: int
    keepers: Sequence[str] = ()
    """The workers of a cluster that hold it in their cache, the latest last."""

    @abstractmethod
    def load(self, allocate: Allocate) -> Chunk: ...

    def load_for_compiled(self, allocate: Allocate) -> Chunk:
        """For a lane that stages it at once, and so can leave part of the work to its device."""
        return self.load(allocate)

    def copies(self) -> dict[str, Any] | None:
        """Where devices may keep this split between jobs, by their name, if it is cached."""
        return None

    def files(self) -> list[str]:
        """Those that loading it reads. Without any, it holds its records."""
        return []

    def held_bytes(self) -> int:
        """Of what it holds, if it was read from a stream."""
        return 0

    def survey(self) -> Callable[[], int] | None:
        """What must be counted before later splits can be loaded out of turn."""
        return None

    def surveyed(self, count: int) -> None:
        """Takes that count. The splits are told in order."""
        raise NotImplementedError

    def for_worker(self, worker: str) -> Split:
        """Return the form in which to send this split to a worker."""
        return self

    def wrapped(self, wrap: Callable[[Any], Split]) -> Split:
        return wrap(self)


@dataclass(eq=False)
class UnopenedSplit(Split):
    """Input that can only be cut by reading it, which the worker that takes it does."""

    size: int
    paths: list[str]
    open: Callable[[], Iterator[Split]]

    def load(self, allocate: Allocate) -> Chunk:
        return next(self.open()).load(allocate)

    def files(self) -> list[str]:
        return self.paths

    def wrapped(self, wrap: Callable[[Any], Split]) -> Split:
        return replace(self, open=partial(_each_wrapped, wrap, self.open))


def _each_wrapped(
    wrap: Callable[[Any], Split], open: Callable[[], Iterator[Split]]
) -> Iterator[Split]:
    return map(wrap, open())


@dataclass
class _PreloadedSplit(Split):
    chunk: Chunk
    size: int

    def load(self, allocate: Allocate) -> Chunk:
        return self.chunk


def sent_loaded(split: Split, chunk: Chunk | None = None) -> tuple[Any, ...]:
    """The `__reduce__` of a split that a Python worker could not load for itself."""
    return _PreloadedSplit, (chunk or split.load(allocate), split.size)


@frozen
class Sizing:
    """How to cut a source: `chunk_size` bytes if given, else enough splits for every lane.

    If only GPUs will map it, `resident` is the size for input that is already there, and `bulk`
    that for input in host memory, which then goes there without a copy of the lane's own. `rows`
    outranks all for sources of rows. With `apart`, no split has text from two files. `keep` gives
    the memory in which a cache holds a chunk, and `ahead` bounds what is read before its turn.
    `largest` is the most that a chunk may take where the input is costly to cut finer. `direct`
    is the size for a part of a file that goes to a GPU unread, if any may. If the splits are
    `spread` over workers, they are taken in any order and may be `UnopenedSplit`; `remote` workers are
    other processes.
    """

    chunk_size: int | None
    preferred: int
    lanes: int
    resident: int | None = None
    bulk: int | None = None
    rows: int | None = None
    apart: bool = False
    keep: Allocate = allocate
    ahead: int = 64 << 20
    largest: int = 0
    direct: int = 0
    spread: bool = False
    remote: bool = False

    def at_rest(self) -> Sizing:
        """For input that nothing has to read or copy, what matters is the number of launches."""
        if self.resident is None:
            return self
        return replace(self, chunk_size=self.chunk_size or self.resident)

    def units(self, total: int, unit_bytes: int, least: int) -> int:
        if size := self.chunk_size or self.bulk:
            return max(1, size // unit_bytes)
        spread = -(-total // (4 * self.lanes))
        return max(least, min(spread, self.preferred // unit_bytes))


class LazyIdentity:
    """Part of an identity that is too large to list."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = items


class Source(ABC):
    unit = "records"
    in_memory = False
    """Whether loading a split costs no more than a copy."""
    on_gpu = False
    can_stay_unread = False
    """Whether the host needs none of a chunk's bytes to have it mapped."""

    def repeatable(self) -> bool:
        """False if it can be read only once, as a pipe can."""
        return True

    def host_bytes(self) -> int | None:
        """Roughly, if that is quick to tell. None also for what is on a GPU, or may stay there."""
        return None

    def identity(self) -> Any:
        """Plain data that changes whenever the records may have. A checkpoint has its hash.

        A source that can be read only once has none.
        """
        raise NotImplementedError

    def common(self) -> Any:
        """Something that all its splits refer to, and that a worker needs only once."""
        return None

    def field_names(self) -> tuple[str, ...] | None:
        """A table's columns. Finding them may read the start of a file."""
        return None

    def projected(self, used: frozenset[int]) -> Source:
        """The same table, of which only these columns are read. The others' cells are None."""
        return self

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        """The splits in input order, and their total size if it is known."""
