"""Finding the record that kills a Python worker.

A watched worker notes, in a file that outlasts it, which record it is at and how many pairs and
counts that has given. If it dies twice at one record, the next run lets that record give as much,
and then fails it as if it had raised.
"""

from __future__ import annotations

import mmap
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from gpmr.devices.python import interpreter
from gpmr.model import counters
from gpmr.model.errors import DeviceError
from gpmr.model.plan import Udf
from gpmr.model.sources import Chunk

_NOTE = struct.Struct("qq")
_NOWHERE = -1
_MOST_UNEXPLAINED = 4


class _Enough(BaseException):
    """Not an `Exception`, which the user's function might catch."""


@dataclass
class CrashWatch:
    path: str
    fatal: dict[int, int] = field(default_factory=dict)
    """By a record's position, how much it gives before it would kill the worker."""
    _deaths: Counter[int] = field(default_factory=Counter)

    def note_death(self) -> None:
        with open(self.path, "r+b") as file:
            position, given = _NOTE.unpack(file.read())
            file.seek(0)
            file.write(_NOTE.pack(_NOWHERE, 0))
        self._deaths[position] += 1
        if position != _NOWHERE and self._deaths[position] == 2:
            self.fatal[position] = given
        if self._deaths.total() - 2 * len(self.fatal) >= _MOST_UNEXPLAINED:
            raise DeviceError("a Python worker died again and again; it may have run out of memory")

    def over(self, udf: Udf, chunk: Chunk) -> tuple[Udf, Any]:
        """In the worker."""
        with open(self.path, "r+b") as file:
            note = memoryview(mmap.mmap(file.fileno(), _NOTE.size)).cast("q")

        def check() -> None:
            if self.fatal.get(note[0]) == note[1]:
                raise _Enough

        def mapper(*arguments: Any) -> Iterator[Any]:
            def count(name: str, amount: int) -> None:
                assert outer is not None
                outer(name, amount)
                note[1] += 1
                check()

            outer = counters.listener.get()
            counters.listener.set(count)
            try:
                check()
                for pair in interpreter.pairs_in(udf.mapper(*arguments)):
                    yield pair
                    note[1] += 1
                    check()
            except _Enough:
                raise DeviceError(_DIED) from None
            finally:
                counters.listener.set(outer)

        return replace(udf, mapper=mapper, label=udf.name), _Noted(chunk, note)


_DIED = (
    "the worker died each time that it ran on this record; it may crash or run out of memory "
    'there. on_error="skip" passes over such records'
)


class _Noted:
    """It passes for the chunk."""

    def __init__(self, chunk: Chunk, note: Any) -> None:
        self._chunk = chunk
        self._note = note

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        note = self._note
        for position, raw in self._chunk.records(positions):
            note[0], note[1] = position, 0
            yield position, raw
            note[0] = _NOWHERE

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method: Callable[..., Any] = getattr(self._chunk, name)
        return method


@contextmanager
def watched() -> Iterator[CrashWatch]:
    with tempfile.NamedTemporaryFile(prefix="gpmr-") as file:
        file.write(_NOTE.pack(_NOWHERE, 0))
        file.flush()
        yield CrashWatch(file.name)
