"""Finds the names that a code object uses. It reads bytecode, so it needs no source."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_GLOBAL")
# Names through which code can import a module that a string constant names.
_DYNAMIC_IMPORTERS = ("import_module", "__import__", "modules")


class Import(NamedTuple):
    """An `import` statement. A relative module's name starts with its dots."""

    module: str
    names: tuple[str, ...]


class CodeReferences(NamedTuple):
    """The names that a code object and those nested in it read, import and assign."""

    globals: tuple[str, ...]
    """The globals and built-ins that it reads, sorted. If it calls `globals`, all of `names`."""
    names: frozenset[str]
    """Every global and attribute name, and each string constant that could go to `getattr`."""
    imports: tuple[Import, ...]
    rebinds: tuple[tuple[int, str], ...]
    """The line and name of each assignment to a global or to a variable of the closure."""
    stores: bool
    """Whether it may assign to, or delete, an item or an attribute."""


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object and every one that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


@lru_cache(maxsize=4096)
def references(outer: CodeType) -> CodeReferences:
    """Scan a code object and those nested in it for the names that they refer to."""
    globals_read, names, imports, rebinds, stores = set[str](), set[str](), [], [], False
    for code in nested_codes(outer):
        names.update(code.co_names, _identifiers(code.co_consts))
        instructions = [
            instruction
            for instruction in dis.get_instructions(code)
            if instruction.opname != "EXTENDED_ARG"
        ]
        for index, instruction in enumerate(instructions):
            verb, _, target = instruction.opname.partition("_")
            if instruction.opname in _GLOBAL_READS:
                globals_read.add(instruction.argval)
            if instruction.opname == "IMPORT_NAME":
                level, from_names = (earlier.argval for earlier in instructions[index - 2 : index])
                imports.append(Import("." * level + instruction.argval, from_names or ()))
            elif verb in ("STORE", "DELETE"):
                stores |= target in ("ATTR", "SUBSCR", "SLICE")
                is_free = (
                    instruction.argval in outer.co_freevars
                    and instruction.argval in code.co_freevars
                )
                if target == "GLOBAL" or (target == "DEREF" and is_free):
                    line = instruction.positions and instruction.positions.lineno
                    rebinds.append((line or code.co_firstlineno, instruction.argval))
    if not names.isdisjoint(_DYNAMIC_IMPORTERS):
        texts = (c for code in nested_codes(outer) for c in code.co_consts if isinstance(c, str))
        imports += [Import(t, ()) for t in texts if all(map(str.isidentifier, t.split(".")))]
    global_names = tuple(sorted(names if "globals" in globals_read else globals_read))
    stores |= not globals_read.isdisjoint(("globals", "vars", "setattr", "delattr"))
    return CodeReferences(global_names, frozenset(names), tuple(imports), tuple(rebinds), stores)


def _identifiers(constants: tuple[object, ...] | frozenset[object]) -> Iterator[str]:
    """Yield the strings that are valid identifiers, looking inside constant tuples and sets."""
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from _identifiers(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
