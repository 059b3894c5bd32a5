"""Finds a function's syntax tree, and proves that it is the code that Python would run.

A file can be edited after it was imported, and one line can hold several lambdas. So the source
is compiled again, and only a function that gives the same bytecode and constants is accepted.
"""

from __future__ import annotations
import __future__

import ast
import dis
import inspect
import linecache
import os
import sys
import warnings
from functools import lru_cache
from itertools import chain
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from gpmr.closures import origins
from gpmr.closures.bytecode import nested_codes
from gpmr.closures.origins import Origin
from gpmr.compiler.analysis import mangling, repl_source
from gpmr.compiler.core.values import SourceLocation, Unsupported
from gpmr.model.support import syntax

Definition = ast.FunctionDef | ast.Lambda

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_OWN = tuple(
    os.path.join(_PACKAGE, layer, "") for layer in ("api", "compiler", "devices", "model", "tasks")
)
_FUTURE = __future__.annotations.compiler_flag


class _Found(NamedTuple):
    file: str
    text: str
    written: Definition
    mangled: Definition


_proven: WeakKeyDictionary[CodeType, _Found] = WeakKeyDictionary()


def place_of(function: FunctionType) -> SourceLocation:
    return SourceLocation(function.__code__.co_filename, function.__code__.co_firstlineno)


def is_installed(function: FunctionType) -> bool:
    return origins.of(function) is Origin.INSTALLED


def is_own(code: CodeType) -> bool:
    """Whether it is part of the engine. The apps are written as a user's jobs are."""
    return code.co_filename.startswith(_OWN)


def is_standard(function: FunctionType) -> bool:
    return origins.of(function) is Origin.STANDARD


def definition_of(function: FunctionType) -> Definition:
    """Return a function's syntax tree, with private names mangled as Python runs them."""
    return _prove(function).mangled


def as_written(function: FunctionType) -> Definition:
    """Return a function's syntax tree, with its names as they stand in the source."""
    return _prove(function).written


def proven_text(function: FunctionType) -> str:
    """Return the text of the file, cell or statement that defined a function, or "" if unknown."""
    try:
        return _prove(function).text
    except Unsupported:
        return ""


def offer(code: CodeType, text: str) -> None:
    """Take another process's text as the source of some code, if it compiles to that code."""
    if found := _find(code, text):
        _proven[code] = found


def _prove(function: FunctionType) -> _Found:
    code = function.__code__
    if (known := _proven.get(code)) and known.file == code.co_filename:
        return known
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported("`async def`", place_of(function))
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = _find(code, text)
    if found is None:
        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        texts = [text] if text else chain([_command()], repl_source.texts_for(code))
        found = next(filter(None, (_find(code, guess) for guess in texts)), None)
    if found is None:
        why = "has changed since it was loaded" if text else "is not available; put it in a file"
        raise Unsupported(f"{code.co_name}, whose source {why}", place_of(function))
    _proven[code] = found
    return found


def text_of(code: CodeType) -> str:
    """Of its whole file or cell, as far as that is known."""
    is_command = code.co_filename == "<string>"
    return "".join(linecache.getlines(code.co_filename)) or (_command() if is_command else "")


def _command() -> str:
    """The program given to `python -c`."""
    if sys.argv[:1] != ["-c"] or len(sys.orig_argv) < len(sys.argv):
        return ""
    return sys.orig_argv[-len(sys.argv)]


def _find(code: CodeType, text: str) -> _Found | None:
    for unit in _units(text):
        candidates = [node for node in unit.definitions if _first_line(node) == code.co_firstlineno]
        if not candidates:
            continue
        wanted, codes = _essence(code), unit.codes(code.co_flags & _FUTURE)
        for twin in codes:
            if twin.co_firstlineno == code.co_firstlineno and _essence(twin) == wanted:
                if (node := _owner(twin, codes, candidates)) is None:
                    return None
                return _Found(code.co_filename, text, node, mangling.mangled(node, unit.module))
    return None


class _Unit:
    """Statements that Python may have compiled together."""

    def __init__(self, statements: list[ast.stmt]) -> None:
        self.module = ast.Module(statements, [])
        self._codes: dict[int, list[CodeType]] = {}
        self.definitions = [n for n in ast.walk(self.module) if isinstance(n, Definition)]

    def codes(self, flags: int) -> list[CodeType]:
        if flags not in self._codes:
            with warnings.catch_warnings(action="ignore"):
                allowed = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                top = compile(self.module, "", "exec", allowed, dont_inherit=True)
            self._codes[flags] = list(nested_codes(top))
        return self._codes[flags]


@lru_cache(maxsize=32)
def _units(text: str) -> list[_Unit]:
    """A module is compiled whole, and a notebook's cell one statement at a time."""
    try:
        statements = syntax.parse(text).body
        whole = _Unit(statements)
        whole.codes(0)
    except (SyntaxError, ValueError):
        return []
    return [whole, *(_Unit([statement]) for statement in statements)]


def _essence(obj: Any) -> Any:
    """Equal for two code objects that behave alike. Unlike ==, it tells 1 from 1.0."""
    if isinstance(obj, CodeType):
        counts = (obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount)
        names = (obj.co_name, obj.co_names, obj.co_varnames, obj.co_freevars)
        body = (obj.co_code, obj.co_exceptiontable, _essence(obj.co_consts))
        return counts, names, body, obj.co_flags & ~_FUTURE
    if isinstance(obj, tuple | frozenset):
        return type(obj)(map(_essence, obj))
    return type(obj), obj if isinstance(obj, int) else repr(obj)


def _first_line(node: Definition) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else node.lineno


def _owner(
    code: CodeType, codes: list[CodeType], candidates: list[Definition]
) -> Definition | None:
    """Of several lambdas that start on one line, the one at whose place the code is loaded."""
    named = [node for node in candidates if getattr(node, "name", "<lambda>") == code.co_name]
    if len(named) == 1:
        return named[0]
    places = {(n.lineno, n.end_lineno, n.col_offset, n.end_col_offset): n for n in named}
    for parent in codes:
        if any(constant is code for constant in parent.co_consts):
            for step in dis.get_instructions(parent):
                if step.argval is code and step.positions in places:
                    return places[step.positions]
    return None
