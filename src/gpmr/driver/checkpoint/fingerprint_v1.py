"""Version 1 of a job's fingerprint, by which a checkpoint of that version is recognised.

It must stay as it is, faults included: it misses what lies deeper in a package, and takes any path
with "-packages" in it for a library's.
"""

from __future__ import annotations

import ast
import dis
import sys
import sysconfig
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from gpmr.closures.bytecode import nested_codes
from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core.values import Unsupported
from gpmr.driver.checkpoint.hashing import Hasher

_STANDARD = ("<frozen", sysconfig.get_path("stdlib"))


def of(obj: Any) -> str:
    """Return the version 1 hash of functions, what they read, and data."""
    return _Version1().digest(obj)


class _Version1(Hasher):
    """The hasher that follows the user's code by a walk of its own."""

    def _code(self, obj: FunctionType | ModuleType | type) -> Iterator[Any]:
        if isinstance(obj, FunctionType):
            yield from _function(obj)
            return
        yield obj.__name__
        if isinstance(obj, ModuleType):
            yield None
            return
        for base in obj.__mro__:
            members = vars(base).items() if _is_user_module(base.__module__) else ()
            yield {n: v for n, v in members if not n.startswith(("__", "_abc")) or callable(v)}


def _function(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    closure = [scopes.outside(function, name) for name in code.co_freevars]
    yield closure
    is_installed = "-packages" in code.co_filename
    is_standard = code.co_filename.startswith(_STANDARD) and not is_installed
    if is_standard or (function.__module__ or "").startswith("gpmr."):
        yield code.co_name
        return
    if is_installed:
        yield code.co_name, source.text_of(code)
        return
    try:
        yield ast.unparse(source.as_written(function))
    except Unsupported:
        yield code
    yield function.__defaults__, function.__kwdefaults__
    instructions = [
        instruction for inner in nested_codes(code) for instruction in dis.get_instructions(inner)
    ]
    names = sorted({name for inner in nested_codes(code) for name in inner.co_names})
    read = {
        instruction.argval
        for instruction in instructions
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    objects = {n: function.__globals__[n] for n in sorted(read & function.__globals__.keys())}
    yield objects
    for module in (*objects.values(), *closure):
        if isinstance(module, ModuleType) and _is_user_module(module.__name__):
            yield {name: vars(module)[name] for name in names if name in vars(module)}


def _is_user_module(module: str) -> bool:
    if module.partition(".")[0] in (*sys.stdlib_module_names, "gpmr"):
        return module == "__main__"
    return "-packages" not in (getattr(sys.modules.get(module), "__file__", None) or "")
