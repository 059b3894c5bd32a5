"""A hash of functions, what they read, and data, that is the same in every process.

A function counts by its source without comments or layout, so that a checkpoint outlasts moving it
in its file. A library's function counts by the text of its module, and is not followed further.
"""

from __future__ import annotations

import ast
import dataclasses
import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.compiler import scopes, source
from gpmr.compiler.values import Unsupported
from gpmr.io.arrays import is_on_gpu, on_host
from gpmr.model.folds import Fold, Reducer, parts_of
from gpmr.model.sources import Lazy

_FLAT = frozenset({type(None), bool, float, complex, str, bytes, range, type(...)})
_PIECE = 16 << 20


def of(thing: Any) -> str:
    return _digest(thing, {})


def _digest(thing: Any, open_: dict[int, int]) -> str:
    hasher = _Hasher(open_)
    hasher.add(thing)
    return hasher.state.hexdigest()


class _Hasher:
    def __init__(self, open_: dict[int, int]) -> None:
        self.state = hashlib.sha256()
        self._open = open_
        """The depth of each thing that is being hashed, which ends a cycle."""

    def add(self, thing: Any) -> None:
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
                self.add(part)
            self._text(")")
            del self._open[id(thing)]

    def _text(self, text: str) -> None:
        self.state.update(f"{text};".encode())

    def _parts(self, thing: Any) -> Iterator[Any]:
        if type(thing) in (list, tuple):
            yield type(thing).__name__
            yield from thing
        elif type(thing) is dict:
            yield "dict"
            yield from (part for item in thing.items() for part in item)
        elif type(thing) in (set, frozenset):
            yield "set"
            yield from sorted(_digest(item, self._open) for item in thing)
        elif isinstance(thing, np.ndarray) or is_on_gpu(thing):
            yield from self._array(thing)
        elif isinstance(thing, FunctionType):
            yield from _function(thing)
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
            self.state.update(on_host(array[at : at + step]).tobytes())


def _function(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    closure = [scopes.outside(function, name) for name in code.co_freevars]
    yield closure
    if source.is_standard(function) or (function.__module__ or "").startswith("gpmr."):
        yield code.co_name
        return
    if source.is_installed(function):
        yield code.co_name, source.text_of(code)
        return
    try:
        yield ast.unparse(source.as_written(function))
    except Unsupported:
        yield code
    yield function.__defaults__, function.__kwdefaults__
    steps = [step for inner in source.nested_codes(code) for step in dis.get_instructions(inner)]
    names = sorted({name for inner in source.nested_codes(code) for name in inner.co_names})
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    things = {n: function.__globals__[n] for n in sorted(read & function.__globals__.keys())}
    yield things
    for module in (*things.values(), *closure):
        if isinstance(module, ModuleType) and _is_users(module.__name__):
            yield {name: vars(module)[name] for name in names if name in vars(module)}


def _other(thing: Any) -> Iterator[Any]:
    if isinstance(thing, ModuleType | BuiltinFunctionType | np.ufunc):
        yield thing.__name__
        if not isinstance(owner := getattr(thing, "__self__", None), ModuleType):
            yield owner
    elif isinstance(thing, type):
        yield thing.__name__
        for base in thing.__mro__:
            own = vars(base).items() if _is_users(base.__module__) else ()
            yield {n: v for n, v in own if not n.startswith(("__", "_abc")) or callable(v)}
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


def _is_users(module: str) -> bool:
    if module.partition(".")[0] in (*sys.stdlib_module_names, "gpmr"):
        return module == "__main__"
    return "-packages" not in (getattr(sys.modules.get(module), "__file__", None) or "")
