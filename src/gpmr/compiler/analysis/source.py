"""Finds a function's syntax tree, and verifies that it is the code that Python would run.

A file can be edited after it was imported, and one line can hold several lambdas. So the source is
compiled again, and a definition is accepted only if it gives the same bytecode and constants.
"""

from __future__ import annotations
import __future__

import ast
import dis
import inspect
import linecache
import sys
from functools import lru_cache
from itertools import chain
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from gpmr.closures.bytecode import nested_codes
from gpmr.compiler.analysis import mangling, repl_source
from gpmr.compiler.core.values import SourceLocation, Unsupported
from gpmr.model.support import syntax

Definition = ast.FunctionDef | ast.Lambda

_FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag


class _VerifiedSource(NamedTuple):
    """A function's definition, as written and with private names mangled, and its file's text."""

    file: str
    text: str
    written: Definition
    mangled: Definition


_verified: WeakKeyDictionary[CodeType, _VerifiedSource] = WeakKeyDictionary()


def location_of(function: FunctionType) -> SourceLocation:
    """Return the file and line at which a function is defined."""
    return SourceLocation(function.__code__.co_filename, function.__code__.co_firstlineno)


def definition_of(function: FunctionType) -> Definition:
    """Return a function's syntax tree, with private names mangled as Python runs them.

    Raises:
        Unsupported: The function is `async`, or its source is missing or has changed.
    """
    return _verified_source(function).mangled


def definition_or_none(function: object) -> Definition | None:
    """Return the syntax tree of a function whose source is known, and otherwise None."""
    try:
        return definition_of(function) if isinstance(function, FunctionType) else None
    except Unsupported:
        return None


def as_written(function: FunctionType) -> Definition:
    """Return a function's syntax tree, with its names as they stand in the source."""
    return _verified_source(function).written


def verified_text(function: FunctionType) -> str:
    """Return the text of the file, cell or statement that defined a function, or "" if unknown."""
    try:
        return _verified_source(function).text
    except Unsupported:
        return ""


def accept_source(code: CodeType, text: str) -> None:
    """Accept another process's text as the source of some code, if it compiles to that code."""
    if found := _find(code, text):
        _verified[code] = found


def _verified_source(function: FunctionType) -> _VerifiedSource:
    code = function.__code__
    if (known := _verified.get(code)) and known.file == code.co_filename:
        return known
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported("`async def`", location_of(function))
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = _find(code, text)
    if found is None:
        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        texts = [text] if text else chain([_command_text()], repl_source.texts_for(code))
        found = next(filter(None, (_find(code, guess) for guess in texts)), None)
    if found is None:
        why = "has changed since it was loaded" if text else "is not available"
        what, place = f"{code.co_name}, whose source {why}", location_of(function)
        raise Unsupported(what, place, advice="load it again" if text else "put it in a file")
    _verified[code] = found
    return found


def text_of(code: CodeType) -> str:
    """Return the unverified text of the file or cell that some code is in, or "" if unknown."""
    is_command = code.co_filename == "<string>"
    return "".join(linecache.getlines(code.co_filename)) or (_command_text() if is_command else "")


def _command_text() -> str:
    """Return the program that was given to `python -c`, or "" if there was none."""
    if sys.argv[:1] != ["-c"] or len(sys.orig_argv) < len(sys.argv):
        return ""
    return sys.orig_argv[-len(sys.argv)]


def _find(code: CodeType, text: str) -> _VerifiedSource | None:
    """Return the definition in a text that compiles to this code, if there is one."""
    for group in _compile_groupings(text):
        candidates = [
            node for node in group.definitions if _first_line(node) == code.co_firstlineno
        ]
        if not candidates:
            continue
        wanted, codes = _behaviour_key(code), group.codes(code.co_flags & _FUTURE_ANNOTATIONS)
        for recompiled in codes:
            if (
                recompiled.co_firstlineno == code.co_firstlineno
                and _behaviour_key(recompiled) == wanted
            ):
                if (node := _definition_for(recompiled, codes, candidates)) is None:
                    return None
                return _VerifiedSource(
                    code.co_filename, text, node, mangling.mangled(node, group.module)
                )
    return None


class _CompiledStatements:
    """Statements that Python may have compiled as one unit."""

    def __init__(self, statements: list[ast.stmt]) -> None:
        self.module = ast.Module(statements, [])
        self._codes: dict[int, list[CodeType]] = {}
        self.definitions = [n for n in ast.walk(self.module) if isinstance(n, Definition)]

    def codes(self, flags: int) -> list[CodeType]:
        """Return all the code objects that the statements compile to with these flags."""
        if flags not in self._codes:
            top = syntax.code_of(self.module, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            self._codes[flags] = list(nested_codes(top))
        return self._codes[flags]


@lru_cache(maxsize=32)
def _compile_groupings(text: str) -> list[_CompiledStatements]:
    """Return a text as one unit, as a module is compiled, then by statement, as a cell is."""
    try:
        statements = syntax.parse(text).body
        whole = _CompiledStatements(statements)
        whole.codes(0)
    except (SyntaxError, ValueError):
        return []
    return [whole, *(_CompiledStatements([statement]) for statement in statements)]


def _behaviour_key(obj: Any) -> Any:
    """Return a key that is equal for code that behaves alike. Unlike `==`, it tells 1 from 1.0."""
    if isinstance(obj, CodeType):
        counts = (obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount)
        names = (obj.co_name, obj.co_names, obj.co_varnames, obj.co_freevars)
        body = (obj.co_code, obj.co_exceptiontable, _behaviour_key(obj.co_consts))
        return counts, names, body, obj.co_flags & ~_FUTURE_ANNOTATIONS
    if isinstance(obj, tuple | frozenset):
        return type(obj)(map(_behaviour_key, obj))
    return type(obj), obj if isinstance(obj, int) else repr(obj)


def _first_line(node: Definition) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else node.lineno


def _definition_for(
    code: CodeType, codes: list[CodeType], candidates: list[Definition]
) -> Definition | None:
    """Return the candidate that a code object was compiled from.

    Lambdas that start on one line are told apart by the position of the instruction that loads the
    code.
    """
    named = [node for node in candidates if getattr(node, "name", "<lambda>") == code.co_name]
    if len(named) == 1:
        return named[0]
    positions = {(n.lineno, n.end_lineno, n.col_offset, n.end_col_offset): n for n in named}
    for parent in codes:
        if any(constant is code for constant in parent.co_consts):
            for instruction in dis.get_instructions(parent):
                if instruction.argval is code and instruction.positions in positions:
                    return positions[instruction.positions]
    return None
