"""A hash of Python objects that is the same in every process.

Checkpoints store it, so any change to what is hashed, or in what order, stops them from resuming.
"""

from __future__ import annotations

import dataclasses
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.closures import origins
from gpmr.io.memory.arrays import is_on_gpu, on_host
from gpmr.model.data.side import LookupTable
from gpmr.model.folds import Fold, Reducer, parts_of
from gpmr.model.plan import Strategy
from gpmr.model.sources import LazyIdentity

_HASHED_BY_REPR = frozenset({type(None), bool, float, complex, str, bytes, range, type(...)})
_ARRAY_PIECE_BYTES = 16 << 20  # copied to the host at once


class Hasher(ABC):
    """A hash of data by its value. Each version of the fingerprint says how code counts."""

    def __init__(self) -> None:
        self._state = hashlib.sha256()
        self._open: dict[int, int] = {}
        """The depth of each object that is being hashed, by its id, which ends a cycle."""

    def digest(self, obj: Any) -> str:
        """Return the hash of one object, without changing this hasher."""
        hasher = copy(self)
        hasher._state = hashlib.sha256()
        hasher._add(obj)
        return hasher._state.hexdigest()

    @abstractmethod
    def _code(self, obj: FunctionType | ModuleType | type) -> Iterator[Any]:
        """Yield what a function, a module or a class counts by."""

    def _add(self, obj: Any) -> None:
        if type(obj) in _HASHED_BY_REPR:
            self._text(ascii(obj))
        elif type(obj) is int:
            self._text(hex(obj))
        elif type(obj) is Strategy:  # checkpoints know it by its text
            self._add(obj.value)
        elif id(obj) in self._open:
            self._text(f"again {self._open[id(obj)]}")
        else:
            self._open[id(obj)] = len(self._open)
            self._text("(")
            for part in self._parts(obj):
                self._add(part)
            self._text(")")
            del self._open[id(obj)]

    def _text(self, text: str) -> None:
        self._state.update(f"{text};".encode())

    def _parts(self, obj: Any) -> Iterator[Any]:
        """Yield the objects by which a compound object counts."""
        if type(obj) in (list, tuple):
            yield type(obj).__name__
            yield from obj
        elif type(obj) is dict:
            yield "dict"
            yield from (part for item in obj.items() for part in item)
        elif type(obj) in (set, frozenset):
            yield "set"
            yield from sorted(map(self.digest, obj))
        elif isinstance(obj, np.ndarray) or (is_on_gpu(obj) and hasattr(obj, "get")):
            yield from self._array(obj)
        elif isinstance(obj, FunctionType | ModuleType | type):
            yield from self._code(obj)
        elif isinstance(obj, LookupTable):  # whose blocks are cut anew by every run
            yield "lookup"
            yield from (part for item in obj.items() for part in item)
        elif isinstance(obj, Reducer):
            yield repr(obj)
            yield [(p._first, p._functions) for p in parts_of(obj) if isinstance(p, Fold)]
        else:
            yield from _parts_of_other(obj)

    def _array(self, array: Any) -> Iterator[Any]:
        yield str(array.dtype), array.shape
        if array.dtype.hasobject or not array.ndim:
            yield array.tolist()
            return
        step = max(1, _ARRAY_PIECE_BYTES * len(array) // max(1, array.nbytes))
        for at in range(0, len(array), step):
            self._state.update(on_host(array[at : at + step]).tobytes())


def _parts_of_other(obj: Any) -> Iterator[Any]:
    """Yield what an object that is no container counts by: failing all else, its pickle."""
    if isinstance(obj, BuiltinFunctionType | np.ufunc):
        yield obj.__name__
        if not isinstance(owner := getattr(obj, "__self__", None), ModuleType):
            yield owner
    elif isinstance(obj, CodeType):
        yield obj.co_code, obj.co_names, obj.co_consts
    elif isinstance(obj, partial):
        yield obj.func, obj.args, obj.keywords
    elif isinstance(obj, MethodType | staticmethod | classmethod):
        yield obj.__func__, getattr(obj, "__self__", None)
    elif isinstance(obj, property):
        yield obj.fget
    elif isinstance(obj, re.Pattern):
        yield obj.pattern, int(obj.flags)
    elif dataclasses.is_dataclass(obj) and origins.of(type(obj)) is origins.Origin.GPMR:
        # What a later release adds with a default leaves the hash as it was.
        values = ((field, getattr(obj, field.name)) for field in dataclasses.fields(obj))
        yield {field.name: value for field, value in values if value is not field.default}
    elif isinstance(obj, LazyIdentity):
        yield from obj.items
    else:
        yield type(obj), getattr(obj, "__dict__", {}).get("__wrapped__")
        reduced: Any = ()
        with suppress(Exception):  # such as a lock, which holds no data
            reduced = obj.__reduce_ex__(4)
        for part in reduced[1:] if isinstance(reduced, tuple) else [reduced]:
            yield list(part) if isinstance(part, Iterator) else part
