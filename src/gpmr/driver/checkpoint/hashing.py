"""A hash of Python objects that is the same in every process. Checkpoints store it."""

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

from gpmr.io.memory.arrays import is_on_gpu, on_host
from gpmr.model.folds import Fold, Reducer, parts_of
from gpmr.model.sources import Lazy

_FLAT = frozenset({type(None), bool, float, complex, str, bytes, range, type(...)})
_PIECE = 16 << 20


class Hasher(ABC):
    """Hashes data by its value. Each version of the fingerprint says how code counts."""

    def __init__(self) -> None:
        self._state = hashlib.sha256()
        self._open: dict[int, int] = {}
        """The depth of each thing that is being hashed, which ends a cycle."""

    def digest(self, thing: Any) -> str:
        """Return the hash of one object, without changing this hasher."""
        own = copy(self)
        own._state = hashlib.sha256()
        own._add(thing)
        return own._state.hexdigest()

    @abstractmethod
    def _code(self, thing: FunctionType | ModuleType | type) -> Iterator[Any]:
        """Yield what a function, a module or a class counts by."""

    def _add(self, thing: Any) -> None:
        if type(thing) in _FLAT:
            self._text(ascii(thing))
        elif type(thing) is int:
            self._text(hex(thing))
        elif id(thing) in self._open:
            self._text(f"again {self._open[id(thing)]}")
        else:
            self._open[id(thing)] = len(self._open)
            self._text("(")
            for part in self._parts(thing):
                self._add(part)
            self._text(")")
            del self._open[id(thing)]

    def _text(self, text: str) -> None:
        self._state.update(f"{text};".encode())

    def _parts(self, thing: Any) -> Iterator[Any]:
        if type(thing) in (list, tuple):
            yield type(thing).__name__
            yield from thing
        elif type(thing) is dict:
            yield "dict"
            yield from (part for item in thing.items() for part in item)
        elif type(thing) in (set, frozenset):
            yield "set"
            yield from sorted(map(self.digest, thing))
        elif isinstance(thing, np.ndarray) or (is_on_gpu(thing) and hasattr(thing, "get")):
            yield from self._array(thing)
        elif isinstance(thing, FunctionType | ModuleType | type):
            yield from self._code(thing)
        elif isinstance(thing, Reducer):
            yield repr(thing)
            yield [(p._first, p._functions) for p in parts_of(thing) if isinstance(p, Fold)]
        else:
            yield from _other(thing)

    def _array(self, array: Any) -> Iterator[Any]:
        yield str(array.dtype), array.shape
        if array.dtype.hasobject or not array.ndim:
            yield array.tolist()
            return
        step = max(1, _PIECE * len(array) // max(1, array.nbytes))
        for at in range(0, len(array), step):
            self._state.update(on_host(array[at : at + step]).tobytes())


def _other(thing: Any) -> Iterator[Any]:
    if isinstance(thing, BuiltinFunctionType | np.ufunc):
        yield thing.__name__
        if not isinstance(owner := getattr(thing, "__self__", None), ModuleType):
            yield owner
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names, thing.co_consts
    elif isinstance(thing, partial):
        yield thing.func, thing.args, thing.keywords
    elif isinstance(thing, MethodType | staticmethod | classmethod):
        yield thing.__func__, getattr(thing, "__self__", None)
    elif isinstance(thing, property):
        yield thing.fget
    elif isinstance(thing, re.Pattern):
        yield thing.pattern, int(thing.flags)
    elif dataclasses.is_dataclass(thing) and type(thing).__module__.startswith("gpmr."):
        # What a later release adds with a default leaves the hash as it was.
        values = ((field, getattr(thing, field.name)) for field in dataclasses.fields(thing))
        yield {field.name: value for field, value in values if value is not field.default}
    elif isinstance(thing, Lazy):
        yield from thing.items
    else:
        yield type(thing), getattr(thing, "__dict__", {}).get("__wrapped__")
        reduced: Any = ()
        with suppress(Exception):  # such as a lock, which holds no data
            reduced = thing.__reduce_ex__(4)
        for part in reduced[1:] if isinstance(reduced, tuple) else [reduced]:
            yield list(part) if isinstance(part, Iterator) else part
