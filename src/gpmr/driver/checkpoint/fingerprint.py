"""A hash of a job's functions and all that they read, by which a checkpoint knows its job.

A function counts by its source without comments or layout, so that a checkpoint outlasts moving it
in its file. A library's function counts by the text of its module, and is not followed further.
This is version 2. Plain data has the same hash as in version 1.
"""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator, MappingView
from functools import cached_property
from mmap import mmap
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

from gpmr.closures import bytecode, origins, process, walk
from gpmr.closures.origins import Origin
from gpmr.closures.walk import Closure, ReferenceReader
from gpmr.compiler.analysis import source
from gpmr.compiler.core.values import Unsupported
from gpmr.driver.checkpoint.hashing import Hasher

_USUAL_ROUNDING = 28, "ROUND_HALF_EVEN"


def of(obj: Any, packages: frozenset[str] = frozenset()) -> str:
    """Return the hash of functions, of what they read, and of data.

    `packages` is as in `ReferenceReader`.
    """
    closure = Closure([obj], packages)
    process_state = _process_state(closure) if closure.functions else None
    return _Version2(closure.reader).digest((obj, process_state) if process_state else obj)


def _process_state(closure: Closure) -> dict[str, Any]:
    """Return what the functions may read that is not an object of the program's."""
    names = closure.reader.names
    process_state: dict[str, Any] = {
        name: path.read_bytes() for name, path in closure.unloaded_modules.items()
    }
    if process.reads_environment(names):
        process_state["environment"] = {n: os.environ[n] for n in sorted(names & os.environ.keys())}
    if closure.uses_hash:
        process_state["hash seed"] = process.startup_variables()["PYTHONHASHSEED"]
    if decimal := sys.modules.get("decimal"):
        context = decimal.getcontext()
        if (rounding := (context.prec, context.rounding)) != _USUAL_ROUNDING:
            process_state["decimal context"] = rounding
    return process_state


class _Version2(Hasher):
    """The hasher that follows the user's code as the walk in `closures` does."""

    def __init__(self, reader: ReferenceReader) -> None:
        super().__init__()
        self._reader = reader
        self._numbers: dict[Any, int] = {}
        """A number to stand for code that is met again, as a package's functions often are."""

    def digest(self, obj: Any) -> str:
        known = len(self._numbers)
        try:
            return super().digest(obj)
        finally:  # the items of a set come in any order
            while len(self._numbers) > known:
                self._numbers.popitem()

    def _code(self, obj: FunctionType | ModuleType | type) -> Iterator[Any]:
        if obj in self._numbers:
            yield self._numbers[obj]
            return
        self._numbers[obj] = len(self._numbers)
        is_user_code = self._reader.is_user_code(obj)
        if isinstance(obj, FunctionType):
            yield from self._function(obj) if is_user_code else _library_function(obj)
        elif isinstance(obj, ModuleType):
            values = self._reader.attributes_of(obj).items()
            yield obj.__name__  # which of a library's submodules are loaded is chance
            yield {n: v for n, v in values if is_user_code or not isinstance(v, ModuleType)}
        else:
            yield obj.__name__
            if is_user_code:
                yield obj.__bases__, walk.members_of(obj)
            elif origins.of(obj) is not Origin.GPMR:  # a later release may move its own classes
                yield obj.__module__

    def _function(self, function: FunctionType) -> Iterator[Any]:
        try:
            yield ast.unparse(source.as_written(function))
        except Unsupported:
            codes = bytecode.nested_codes(function.__code__)
            yield [(code, code.co_varnames, code.co_exceptiontable) for code in codes]
        yield walk.cells_of(function), walk.defaults_of(function), vars(function)
        yield self._reader.globals_of(function), self._reader.imports_of(function)

    def _parts(self, obj: Any) -> Iterator[Any]:
        torch = sys.modules.get("torch")
        if torch and isinstance(obj, torch.Tensor):  # whose pickle holds an address
            dense = obj.detach().cpu().to_dense().contiguous()
            yield str(dense.dtype), tuple(dense.shape), dense.reshape(-1).view(torch.uint8).numpy()
        elif obj is os.environ:  # only the variables that are named count
            yield "environ"
        elif isinstance(obj, memoryview | mmap):
            yield bytes(obj)
        elif isinstance(obj, MappingProxyType | MappingView):
            yield list(obj.items() if isinstance(obj, MappingProxyType) else obj)  # type: ignore[call-overload]
        elif isinstance(obj, set | frozenset) and type(obj) not in (set, frozenset):
            yield type(obj), set(obj), getattr(obj, "__dict__", None)
        elif isinstance(obj, cached_property):
            yield obj.func
        else:
            yield from super()._parts(obj)


def _library_function(function: FunctionType) -> Iterator[Any]:
    is_installed = origins.of(function) is Origin.INSTALLED
    yield function.__code__.co_name, walk.cells_of(function), vars(function).get("__wrapped__")
    yield source.text_of(function.__code__) if is_installed else None
