"""Refuses a function that changes what lies outside it.

Records run in any order, in several processes and sometimes twice, so such a mapper would not give
the plain loop's answer. The check reads the mapper and the user's own helpers; it cannot see a
change made through an alias or inside a library.
"""

from __future__ import annotations

import ast
import dis
import functools
from collections import deque
from collections.abc import Iterator, MutableMapping, MutableSequence, MutableSet
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.compiler import scopes, source
from gpmr.compiler.values import Place, Unsupported
from gpmr.model.errors import UsageError
from gpmr.model.folds import Fold, Reducer, parts_of

_CONTAINERS = (MutableMapping, MutableSequence, MutableSet, deque, np.ndarray)
_CHANGERS = frozenset(
    "add append appendleft clear difference_update discard extend extendleft fill insert "
    "intersection_update pop popitem popleft put remove reverse rotate setdefault sort subtract "
    "symmetric_difference_update update".split()
)

Bound = dict[str, Any]


def check(mapper: object) -> None:
    for function, bound in own_functions(mapper):
        for line, name in (*_rebindings(function.__code__), *_mutations(function, bound)):
            raise UsageError(
                f"{Place(function.__code__.co_filename, line)}: {function.__name__} changes "
                f"`{name}`, which lives outside it. Records run in any order and may run twice, so "
                "yield what you want to keep, or use gpmr.counter()"
            )


def own_functions(mapper: object) -> Iterator[tuple[FunctionType, Bound]]:
    """The mapper and the helpers that it names, each with the arguments fixed in advance."""
    pending, seen = [mapper], set[FunctionType]()
    while pending:
        if isinstance(thing := pending.pop(), Reducer):
            pending += [
                f for part in parts_of(thing) if isinstance(part, Fold) for f in part._functions
            ]
            continue
        function, bound = _unwrap(thing)
        if function is None or function in seen or (seen and is_library(function)):
            continue
        seen.add(function)
        yield function, bound
        code = function.__code__
        names = [*code.co_freevars, *(n for c in source.nested_codes(code) for n in c.co_names)]
        things = [*bound.values(), *(scopes.outside(function, name) for name in names)]
        for module in [thing for thing in things if isinstance(thing, ModuleType)]:
            things += [vars(module).get(name) for name in names]
        pending += [thing for thing in things if callable(thing) or isinstance(thing, Reducer)]


def is_library(function: FunctionType) -> bool:
    own = source.is_own(function.__code__)
    return own or source.is_standard(function) or source.is_installed(function)


def _unwrap(thing: Any) -> tuple[FunctionType | None, Bound]:
    first: tuple[Any, ...] = ()
    named: Bound = {}
    if isinstance(thing, functools.partial):
        thing, first, named = thing.func, thing.args, thing.keywords
    if not isinstance(thing, FunctionType | MethodType | type):
        thing = getattr(thing, "__call__", None)  # noqa: B004
    if isinstance(thing, MethodType):
        thing, first = thing.__func__, (thing.__self__, *first)
    if not isinstance(thing, FunctionType):
        return None, {}
    names = thing.__code__.co_varnames[: thing.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(thing.__defaults__ or ()), strict=False))
    shared = defaults | (thing.__kwdefaults__ or {})
    containers = {name: value for name, value in shared.items() if isinstance(value, _CONTAINERS)}
    return thing, containers | dict(zip(names, first, strict=False)) | named


@functools.lru_cache(maxsize=256)
def _rebindings(outer: CodeType) -> list[tuple[int, str]]:
    found = []
    for code in source.nested_codes(outer):
        for step in dis.get_instructions(code):
            verb, _, scope = step.opname.partition("_")
            shared = step.argval in outer.co_freevars and step.argval in code.co_freevars
            if verb in ("STORE", "DELETE") and (scope == "GLOBAL" or (scope == "DEREF" and shared)):
                found.append(
                    ((step.positions and step.positions.lineno) or code.co_firstlineno, step.argval)
                )
    return found


@functools.lru_cache(maxsize=256)
def _survey(
    definition: source.Definition,
) -> tuple[set[str], set[str], list[ast.Subscript | ast.Attribute]]:
    """The names that it assigns, all its local names, and what might change an object."""
    nodes = list(ast.walk(definition))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    inner = {n for d in nodes if isinstance(d, source.Definition) for n in scopes.local_names(d)}
    inner |= assigned
    suspects = [
        node
        for node in nodes
        if isinstance(node, ast.Subscript | ast.Attribute)
        if not isinstance(node.ctx, ast.Load) or getattr(node, "attr", None) in _CHANGERS
    ]
    return assigned, inner, suspects


def _mutations(function: FunctionType, bound: Bound) -> Iterator[tuple[int, str]]:
    with suppress(Unsupported):
        assigned, inner, suspects = _survey(source.as_written(function))

        def outside(node: ast.expr) -> Any:
            """The object outside the function that this expression is, or is an item of."""
            if isinstance(node, ast.Name):
                if node.id in inner:
                    return (
                        scopes.MISSING
                        if node.id in assigned
                        else bound.get(node.id, scopes.MISSING)
                    )
                return scopes.outside(function, node.id)
            if isinstance(node, ast.Attribute):
                return getattr(outside(node.value), "__dict__", {}).get(node.attr, scopes.MISSING)
            if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
                return outside(node.value)
            return scopes.MISSING

        for node in suspects:
            target = outside(node.value)
            stores = not isinstance(node.ctx, ast.Load) and target is not scopes.MISSING
            if stores or (isinstance(node.ctx, ast.Load) and isinstance(target, _CONTAINERS)):
                yield node.lineno, ast.unparse(node.value)
