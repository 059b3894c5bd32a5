"""The names that a code object uses. They are read from its bytecode, so no source is needed."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_GLOBAL")
_IMPORTERS = ("import_module", "__import__", "modules")  # which take a module's name as text


class Import(NamedTuple):
    """An `import` statement. A relative module's name starts with its dots."""

    module: str
    names: tuple[str, ...]


class CodeReferences(NamedTuple):
    """What a code object and those nested in it refer to."""

    globals: tuple[str, ...]
    names: frozenset[str]
    """Every global, attribute and identifier in a string, which `getattr` may be given."""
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
    """Return what a code object and those nested in it refer to."""
    read, names, imports, rebinds, stores = set[str](), set[str](), [], [], False
    for code in nested_codes(outer):
        names.update(code.co_names, _identifiers(code.co_consts))
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            verb, _, target = step.opname.partition("_")
            if step.opname in _GLOBAL_READS:
                read.add(step.argval)
            if step.opname == "IMPORT_NAME":
                level, wanted = (earlier.argval for earlier in steps[at - 2 : at])
                imports.append(Import("." * level + step.argval, wanted or ()))
            elif verb in ("STORE", "DELETE"):
                stores |= target in ("ATTR", "SUBSCR", "SLICE")
                is_free = step.argval in outer.co_freevars and step.argval in code.co_freevars
                if target == "GLOBAL" or (target == "DEREF" and is_free):
                    line = step.positions and step.positions.lineno
                    rebinds.append((line or code.co_firstlineno, step.argval))
    if not names.isdisjoint(_IMPORTERS):
        texts = (c for code in nested_codes(outer) for c in code.co_consts if isinstance(c, str))
        imports += [Import(t, ()) for t in texts if all(map(str.isidentifier, t.split(".")))]
    ordered = tuple(sorted(names if "globals" in read else read))
    stores |= not read.isdisjoint(("globals", "vars", "setattr", "delattr"))
    return CodeReferences(ordered, frozenset(names), tuple(imports), tuple(rebinds), stores)


def _identifiers(constants: tuple[object, ...] | frozenset[object]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from _identifiers(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
