"""cloudpickle, mended for functions that are compiled and for classes that come back."""

from __future__ import annotations

import io
import marshal
import pickle
from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import Any
from weakref import WeakSet

Reduce = Callable[[Any], Any]

_originals: WeakSet[type] = WeakSet()
_copies: WeakSet[type] = WeakSet()


def dumps(thing: Any, reduce: Reduce | None = None, buffers: list[Any] | None = None) -> bytes:
    """`reduce` may take the place of an object's `__reduce__`. Arrays may go into `buffers`."""
    stream, aside = io.BytesIO(), None if buffers is None else buffers.append
    pickler = _pickler()(stream, pickle.HIGHEST_PROTOCOL, aside)
    pickler.own = reduce
    pickler.dump(thing)
    return stream.getvalue()


@cache
def _pickler() -> Any:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        own: Reduce | None

        def reducer_override(self, thing: Any) -> Any:
            if self.own and (reduced := self.own(thing)) is not NotImplemented:
                return reduced
            if isinstance(thing, CodeType):  # cloudpickle drops the file's name
                return marshal.loads, (marshal.dumps(thing),)
            reduced = super().reducer_override(thing)
            if not (isinstance(thing, type) and isinstance(reduced, tuple) and len(reduced) == 6):
                return reduced
            if thing not in _copies:
                _originals.add(thing)
            return *reduced[:5], partial(_fill, reduced[5])

    return Pickler


def _fill(set_state: Callable[[type, Any], object], class_: type, state: Any) -> None:
    """A class that went out by value must not get its copy's methods when that comes back."""
    if class_ not in _originals:
        _copies.add(class_)
        set_state(class_, state)
