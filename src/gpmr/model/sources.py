"""What the engine needs from any input: a source is cut into splits, which load as chunks.

A `Source` describes the whole input, a `Split` is a part that has not been read, and a `Chunk` is a
split in memory. A chunk serves its records in two forms: packed, as its source's `Layout`
describes, for compiled code, and one by one for CPython. Both name a record by its position, so
that compiled code can hand it back.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from gpmr.model.errors import InputError
from gpmr.model.stored import as_in_version_1
from gpmr.model.support.frozen import frozen
from gpmr.model.support.stable_hash import stable_hash
from gpmr.model.support.urls import without_secrets, without_secrets_in
from gpmr.model.types import Type

Bytes = NDArray[np.uint8]
Allocate = Callable[[int], Bytes]
"""Returns a buffer of that size, with readable padding after it. It may reuse the last one."""

PADDING = 128
"""The bytes after a buffer that kernels may read, since they load whole words and vectors."""
LONG_RECORD_BYTES = 1 << 10
"""The mean size from which records count as long: too few in a chunk to keep a GPU busy."""
STDIN = "-"


def has_long_lines(sample: bytes) -> bool:
    """Return whether the lines in a sample of text have `LONG_RECORD_BYTES` on average."""
    return sample.count(b"\n") * LONG_RECORD_BYTES <= len(sample)


def allocate(size: int) -> Bytes:
    """Return a new buffer, with `PADDING` after it."""
    return np.empty(size + PADDING, np.uint8)[:size]


def padded(data: Bytes) -> Bytes:
    """Return a copy with `PADDING` after it, which pickling drops."""
    (copy := allocate(len(data)))[:] = data
    return copy


def shown_path(path: str) -> str:
    """Return a path as messages show it, without a URL's secrets."""
    return "standard input" if path == STDIN else without_secrets(path)


@frozen
class Layout:
    """How a chunk's records lie in memory, which is all that compiled code knows of a source.

    A layout is part of the key of a compiled program, and its fields are hashed into checkpoints.
    """

    has_records = True
    """Whether `map` can take it, and not only `map_chunks`."""
    has_trailer = False
    """Whether a table follows the text, at the next multiple of 8 bytes."""
    numbered = False
    """Whether the records have line numbers, for which the device counts each chunk's lines."""

    def identity(self) -> Layout:
        """Return the layout as checkpoints hash it, which must not change as more types compile."""
        return self

    def as_arrays(self, data: Any, extent: int, space: Any) -> tuple[Any, int]:
        """Return packed bytes in a memory space as `map_chunks` takes them, and their records."""
        raise NotImplementedError


@frozen
class Lines(Layout):
    """UTF-8 text in which every line ends with a newline, whose offset is the line's position."""

    decodes: ClassVar[bool] = True
    """Whether compiled code gets each line as str. If not, it checks the bytes that it uses."""

    def as_arrays(self, data: Any, extent: int, space: Any) -> tuple[Any, int]:
        ends = space.find_byte(data, extent, ord("\n"))[:-1]
        offsets = space.xp.concatenate([space.xp.zeros(1, np.int64), ends + 1])
        return (data[:extent], offsets), len(ends)


@frozen
class LocatedLines(Lines):
    """Lines that know their file and offset, by the table of kernels/runtime/line_locations.h."""

    has_trailer = True

    numbered: bool = True


@frozen
class JsonLines(Lines):
    """Lines that each hold a JSON document, or nothing."""


@frozen
class PlacedLines(Lines):
    """Lines with the table of `LocatedLines`, whose offsets are places; see `Chunk.place`."""

    has_trailer = True


@frozen
class PlacedJsonLines(PlacedLines, JsonLines):
    """Such lines that each hold a JSON document, or nothing."""


@frozen
class WholeFiles(Layout):
    """Two packed strings for each file, its text and its name, and then the bytes of them all."""

    located: bool


@frozen
class TextRecords(Layout):
    """Records of several lines: a word with the offset of a table, their bytes, and that table.

    The table has a row of words for each record. The first is its packed text. If it is `located`,
    the others are its file's packed name, its offset and, if `has_lines`, its line.
    """

    located: bool
    has_lines: bool

    @property
    def columns(self) -> int:
        """The number of columns in the table."""
        return 1 + 2 * self.located + self.has_lines


@frozen
class ArrayRows(Layout):
    """The rows of a C-ordered array; `shape` is that of one row."""

    dtype: str
    shape: tuple[int, ...]

    def as_arrays(self, data: Any, extent: int, space: Any) -> tuple[Any, int]:
        return data.view(self.dtype).reshape(extent, *self.shape), extent


@frozen
class Field:
    """A field of a binary record, `offset` bytes from its start.

    `dtype` is the name of a NumPy number, or "bytes", in which case `shape` holds their count.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int

    def column(self, rows: Any) -> Any:
        """Return this field of every row of a 2-D array of bytes."""
        dtype = np.dtype(np.uint8 if self.dtype == "bytes" else self.dtype)
        size = dtype.itemsize * int(np.prod(self.shape))
        cells = rows[:, self.offset : self.offset + size].copy()  # even one row may be unaligned
        return cells.view(dtype).reshape(len(rows), *self.shape)


@frozen
class StructRows(Layout):
    """Records of `size` bytes, at any alignment. One field without a name is the record itself."""

    fields: tuple[Field, ...]
    size: int

    def as_arrays(self, data: Any, extent: int, space: Any) -> tuple[Any, int]:
        rows = data.reshape(extent, self.size)
        columns = {field.name: field.column(rows) for field in self.fields}
        return columns.get("", columns), extent


@frozen
class PackedRows(Layout):
    """Objects as model/data/rows.py packs them, after a table of offsets if their sizes vary."""

    type: Type
    inferred: Type | None = field(default=None, compare=False)
    """The objects' own type, if `type` may have loosened it."""

    def identity(self) -> Layout:
        return PackedRows(as_in_version_1(self.inferred or self.type))


@frozen
class PairRows(Layout):
    """The pairs of a block, by the types of its two columns."""

    keys: tuple[Type, ...]
    values: tuple[Type, ...]

    @classmethod
    def of(cls, block: Any) -> PairRows:
        return cls(block.keys.types, block.values.types)


@frozen
class GroupRows(Layout):
    """A key and its values. With `ordered`, the same values in key order are a third argument."""

    keys: tuple[Type, ...]
    values: tuple[Type, ...]
    ordered: bool = False


@frozen
class UserChunks(Layout):
    """Whatever the function of `from_chunks` returns."""

    has_records = False


@frozen
class Location:
    """Where a record is, for messages: a file and line, a number from 0, or the repr of a key.

    A record in a partition has none of these.
    """

    file: str | None = None
    line: int | None = None
    index: int | None = None
    key: str | None = None

    def __str__(self) -> str:
        if self.key is not None:
            return f"key {self.key}"
        if self.file is None:
            return "in a partition" if self.index is None else f"record {self.index}"
        return shown_path(self.file) + ("" if self.line is None else f", line {self.line}")

    def hiding_secrets(self, text: str) -> str:
        """Return a text about this record, with its secrets starred if its file is a signed URL."""
        is_secret = self.file and without_secrets(self.file) != self.file
        return without_secrets_in(text) if is_secret else text


class Chunk(ABC):
    """A split's records, in memory."""

    text_unit = "line"
    """What messages call the text that `decode` reads."""

    @abstractmethod
    def packed(self) -> tuple[Any, int]:
        """Return the records in their source's layout, and their extent.

        The records are bytes on the host or a GPU, an `Uploadable`, a `Block` or `Groups`. The
        extent is in bytes for lines, and otherwise in rows.
        """

    @abstractmethod
    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        """Yield the position and raw form of every record, or of those at ascending `positions`."""

    def detached(self) -> Chunk:
        """Return a chunk whose records a function may change, without changing the input."""
        return self

    def prepare_records(self) -> None:  # noqa: B027
        """Do slow work for `records` on a lane's thread, and not on the one that runs CPython."""

    def decode(self, raw: Any) -> Any:
        """Turn a raw record into the mapper's argument. An error here is that record's failure."""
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
        """Return all the arguments of the function for a raw record. A group has more than one."""
        return (self.decode(raw),)

    def table(self) -> Any:
        """Return the rows as a `pyarrow.RecordBatch`. Only a source with fields supports this."""
        raise NotImplementedError

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        """Return the number of the first line. Only a layout that is `numbered` needs this.

        It may wait until earlier chunks have been asked. `lines_before` counts the lines before a
        position, which a device does faster than the host.
        """
        raise NotImplementedError

    @abstractmethod
    def origin(self) -> tuple[str | None, int]:
        """Return a text's file and first byte, or else None and the first record's number."""

    def place(self, position: int) -> int:
        """Return a number for a record that is the same however the input is cut, for sampling.

        That holds only for a source from `Source.placed` or io/text/placed.py.
        """
        file, first = self.origin()
        return (0 if file is None else stable_hash(file)) + first + position

    @abstractmethod
    def locator(self, position: int) -> Callable[[], Location]:
        """Return a picklable function that finds a record's `Location`, which may read its file."""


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
    def load(self, allocate: Allocate) -> Chunk:
        """Read the split, into memory from `allocate` if it needs a buffer."""

    def load_for_compiled(self, allocate: Allocate) -> Chunk:
        """Load it for a lane that uploads it at once, and so can leave some work to the device."""
        return self.load(allocate)

    def copies(self) -> dict[str, Any] | None:
        """Return the dict in which devices keep a cached split's bytes by their name, or None."""
        return None

    def files(self) -> list[str]:
        """Return the files that loading reads. A split without any holds its records itself."""
        return []

    def held_bytes(self) -> int:
        """Return the size of the data that it holds, if it was read from a stream."""
        return 0

    def survey(self) -> Callable[[], int] | None:
        """Return a function that counts its lines, if later splits need that to load unordered."""
        return None

    def surveyed(self, count: int) -> None:
        """Take the result of the function from `survey`. The splits are told in input order."""
        raise NotImplementedError

    def for_worker(self, worker: str) -> Split:
        """Return the form in which to send this split to a worker."""
        return self

    def wrapped(self, wrap: Callable[[Any], Split]) -> Split:
        """Return `wrap(self)`. A stand-in for other splits defers that until it has them."""
        return wrap(self)


@dataclass(eq=False)
class UnopenedSplit(Split):
    """Input that can be cut only by reading it. The worker that takes it calls `open`."""

    size: int
    paths: list[str]
    open: Callable[[], Iterator[Split]]

    def load(self, allocate: Allocate) -> Chunk:
        return next(self.open()).load(allocate)

    def files(self) -> list[str]:
        return self.paths

    def wrapped(self, wrap: Callable[[Any], Split]) -> Split:
        return replace(self, open=partial(_each_wrapped, wrap, self.open))


@dataclass(eq=False)
class StreamedSplit(UnopenedSplit):
    """Streams that are read in order, and take about `memory` bytes while they are open.

    `open` may be given an `Allocate`. Each split is then read into that memory, where it must be
    mapped before the same thread takes another.
    """

    open: Callable[..., Iterator[Split]]
    memory: int = 0


def _each_wrapped(
    wrap: Callable[[Any], Split], open: Callable[..., Iterator[Split]], *arguments: Any
) -> Iterator[Split]:
    return map(wrap, open(*arguments))


@dataclass
class PreloadedSplit(Split):
    """A split that travels to another process as its chunk."""

    chunk: Chunk
    size: int

    def load(self, allocate: Allocate) -> Chunk:
        return self.chunk


def pickle_as_loaded(split: Split, chunk: Chunk | None = None) -> tuple[Any, ...]:
    """Return the `__reduce__` value for a split that a Python worker could not load for itself."""
    return PreloadedSplit, (chunk or split.load(allocate), split.size)


@frozen
class Sizing:
    """How a source should be cut into splits. Sizes are in bytes."""

    chunk_size: int | None
    """The user's size for a split. Without it, there should be enough splits for every lane."""
    preferred: int
    """The size that suits the device, for input that is large enough."""
    lanes: int
    resident: int | None = None
    """If only GPUs will map it, the size for input that is already on one."""
    bulk: int | None = None
    """If only GPUs will map it, the size for input in host memory, which skips the lane's buffer.
    """
    rows: int | None = None
    """The number of rows in a split. For a source of rows, it outranks every size."""
    apart: bool = False
    """Whether no split may have text from two files."""
    keep: Allocate = allocate
    """Allocates the memory in which a cache holds a chunk."""
    ahead: int = 64 << 20
    """The most that may be read before its turn."""
    largest: int = 0
    """The most that a chunk may take, where the input is costly to cut finer."""
    direct: int = 0
    """The size for a part of a file that goes to a GPU unread by the host, or 0 if none may."""
    long: int = 0
    """The most for a split of text with long lines, or 0 to cut such text like any other."""
    distributed: bool = False
    """Whether several workers take the splits, in any order. They may then be `UnopenedSplit`."""
    remote: bool = False
    """Whether the workers are other processes."""
    interleaved: bool = False
    """Whether lanes take turns at several streams, so that splits may be `StreamedSplit`."""
    cores: int = 1
    """How many threads of one worker may unpack at once."""

    def for_resident_input(self) -> Sizing:
        """Return the sizing for input that needs no read or copy, where only launches cost time."""
        if self.resident is None:
            return self
        return replace(self, chunk_size=self.chunk_size or self.resident)

    def units(self, total: int, unit_bytes: int, least: int) -> int:
        """Return how many of `total` units a split should have.

        Without a fixed size, each lane gets about four splits, of at least `least` units.
        """
        if size := self.chunk_size or self.bulk:
            return max(1, size // unit_bytes)
        spread = -(-total // (4 * self.lanes))
        return max(least, min(spread, self.preferred // unit_bytes))


class LazyIdentity:
    """A part of a source's identity that is too large to list, and so is hashed as it is read."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = items


class Source(ABC):
    """A job's whole input, which can be cut into splits."""

    unit = "records"
    """What the sizes of its splits count, as a progress bar shows it."""
    in_memory = False
    """Whether loading a split costs no more than a copy."""
    on_gpu = False
    """Whether its records are already on a GPU."""
    can_stay_unread = False
    """Whether a chunk can be mapped without the host reading its bytes."""
    can_interleave = False
    """Whether `splits` may be given a sizing that is `interleaved`."""

    def repeatable(self) -> bool:
        """Return False if it can be read only once, like a pipe."""
        return True

    def host_bytes(self) -> int | None:
        """Return its rough size, or None if that is slow to tell, or it is or may stay on a GPU."""
        return None

    def rough_bytes(self) -> int | None:
        """Return its rough size wherever it lies, or None if that is slow to tell."""
        return self.host_bytes()

    def identity(self) -> Any:
        """Return plain data that changes whenever the records may have, for a checkpoint's hash.

        A source that can be read only once has none.
        """
        raise NotImplementedError

    def input_names(self) -> list[str]:
        """Return the paths, globs or URLs that it reads, as the user gave them."""
        return []

    def common(self) -> Any:
        """Return an object that all its splits refer to, so that a worker gets it only once."""
        return None

    def user_code(self) -> list[Any]:
        """Return objects that lead to the user's classes and functions among the records."""
        return []

    def field_names(self) -> tuple[str, ...] | None:
        """Return the columns' names if it is a table. This may read the start of a file."""
        return None

    def arrow_schema(self) -> Any:
        """Return the `pyarrow.Schema` with which its rows are stored, or None if they have none."""
        return None

    def projected(self, used: frozenset[int]) -> Source:
        """Return the same table with only the `used` columns read. The others' cells are None."""
        return self

    def placed(self) -> Source | None:
        """Return a source of the same records whose chunks have places, or None if it has none."""
        return None

    def whole(self, sizing: Sizing, max_bytes: int) -> Split | None:
        """Return all the records as one split, if they are in memory and take at most so much."""
        return None

    @abstractmethod
    def layout(self) -> Layout:
        """Return the layout of every chunk's packed records."""

    @abstractmethod
    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        """Return the splits in input order, and their total size if it is known."""
