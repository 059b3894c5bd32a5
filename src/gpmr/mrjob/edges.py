"""What a protocol does to the pairs on their way from one task to the next.

mrjob writes each pair as a line, and groups the lines by their text up to a tab. Where it is known
what reading such a line gives, the pair is stored in its own types, and no line is made.

A task takes *records* from its `Reader`, and gives its pairs to a `Writer`. All their methods are
in the subset, so they are compiled with the user's own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from gpmr.model.data.stand_ins import for_order
from gpmr.model.support.frozen import frozen
from gpmr.mrjob.intrinsics import (
    as_json,
    detached,
    json_values,
    key_from,
    stored_pairs,
    stored_terms,
)

Pair = tuple[Any, Any]
Read = Callable[[bytes], Pair]
Write = Callable[[Any, Any], bytes]


class Reader(Protocol):
    def pair(self, record: Any) -> Pair:
        """Return the key and value that a task is given for a record."""


class Writer(Protocol):
    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        """Yield the pairs that stand for those which a task gives."""


@frozen
class TextReader:
    """Lines as `TextValueProtocol` reads them, which have been decoded already."""

    def pair(self, record: str) -> Pair:
        return None, record.rstrip("\r")


@frozen
class EncodedReader:
    """Lines for any other protocol, which takes the bytes that they were decoded from."""

    read: Read

    def pair(self, record: str) -> Pair:
        return self.read(bytes_of(record).rstrip(b"\r"))


def bytes_of(line: str) -> bytes:
    """Return the bytes of a line of the input."""
    return line.encode("utf-8", "surrogateescape")


def read_uncached(protocol: Any, line: bytes) -> Pair:
    """Read a line as a protocol that remembers its last key would, but without changing it."""
    key, value = line.split(b"\t", 1)
    return protocol._loads(key), protocol._loads(value)


@frozen
class LineEdge:
    """Pairs as lines. A stored pair is the text before the first tab, and the line: its record."""

    write: Write
    read: Read

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        for key, value in pairs:
            for line in self.write(key, value).split(b"\n"):
                yield keyed(line)

    def pair(self, record: bytes) -> Pair:
        return self.read(record.rstrip(b"\r"))

    def line(self, record: bytes) -> bytes:
        """Return the line by which mrjob would sort a record."""
        return record

    def key(self, stored: Any, values: Sequence[Any]) -> Any:
        """Return the key that a reducer is given for a group of stored pairs."""
        return self.pair(values[0])[0]

    def values(self, values: Sequence[Any]) -> Iterator[Any]:
        """Return the iterator that a reducer is given for a group of stored pairs."""
        return (self.pair(line)[1] for line in values)


def keyed(line: bytes) -> Pair:
    """Return the stored pair of a `LineEdge` for a line."""
    return line.partition(b"\t")[0], line


@frozen
class TypedEdge:
    """Pairs that come back as they were, as through `pickle`. A stored pair is its own record."""

    protocol: Any
    is_json = False

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        return stored_pairs(self.protocol, self.is_json, pairs)

    def pair(self, record: Pair) -> Pair:
        return self.key(record[0], ()), self.value(record[1])

    def line(self, record: Pair) -> bytes:
        line: bytes = self.protocol.write(self.key(record[0], ()), record[1])
        return line

    def key(self, stored: Any, values: Sequence[Any]) -> Any:
        return key_from(self.protocol, self.is_json, stored)

    def value(self, stored: Any) -> Any:
        return stored

    def values(self, values: Sequence[Any]) -> Iterator[Any]:
        return iter(values)


class JsonEdge(TypedEdge):
    """Pairs that come back as through JSON, which has no tuples, and only strings as keys."""

    is_json = True

    def value(self, stored: Any) -> Any:
        return as_json(self.protocol, stored)

    def values(self, values: Sequence[Any]) -> Iterator[Any]:
        return json_values(self.protocol, values)


Edge = LineEdge | TypedEdge


@frozen
class TermWriter:
    """The writer for an edge whose values are folded by `Sum`, which takes more than `sum` does."""

    edge: TypedEdge

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        return stored_terms(self.edge.protocol, self.edge.is_json, pairs)


@frozen
class OrderedWriter:
    """The writer for a `JsonEdge` whose values are compared as they are stored.

    It leaves no lists beside tuples, since JSON does not tell them apart.
    """

    edge: JsonEdge

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        for key, value in self.edge.written(pairs):
            yield key, for_order(value)


@frozen
class _PairOutput:
    """The last task's pairs as they are, but for tuples in place of lists in their keys."""

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        for key, value in pairs:
            yield for_order(key), detached(value)


PAIR_OUTPUT = _PairOutput()


@frozen
class LineOutput:
    """The last task's pairs as lines of text, with None for each key."""

    write: Write

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        for key, value in pairs:
            for line in self.write(key, value).split(b"\n"):
                yield as_output(line)


@frozen
class DeferredOutput:
    """The last task's pairs as values, if the protocol that makes them lines cannot be compiled."""

    lines: LineOutput

    def written(self, pairs: Iterable[Any]) -> Iterator[Pair]:
        for key, value in pairs:
            yield None, detached((key, value))

    def lines_of(self, stored: Pair) -> Iterator[Pair]:
        """Return what a `LineOutput` would have given in the place of one of its pairs."""
        return self.lines.written([stored[1]])


def as_output(line: bytes) -> Pair:
    """Return the pair of a `LineOutput` for a line."""
    return None, line.decode("utf-8", "surrogateescape")
