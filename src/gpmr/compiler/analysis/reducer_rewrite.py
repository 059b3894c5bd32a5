"""Finds a reducer that asks only for the sum, len, min or max of its values."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core.values import Unsupported, Value

_SUMMARIES = ("sum", "len", "min", "max")


class ValueSummary(dict[str, Any]):
    """Stands for a key's values, by what each built-in gives for them."""


class SummaryNames(tuple[str, ...]):
    """The built-ins whose results a compiled tuple holds, where it stands for a key's values."""


def lookup(function: object, values: Value) -> Value | None:
    """Return what a built-in gives for compiled summaries, or None for any other value."""
    names = getattr(values.type, "names", ())
    if not isinstance(names, SummaryNames):
        return None
    return values.parts[[getattr(builtins, name) for name in names].index(function)]


def summary_of(reducer: object) -> tuple[str, ...]:
    """The built-ins that it calls, or none if it does anything else with its values."""
    if not isinstance(reducer, FunctionType) or reducer.__code__.co_argcount < 2:
        return ()
    try:
        definition = source.definition_of(reducer)
    except Unsupported:
        return ()
    values, nodes = reducer.__code__.co_varnames[1], list(ast.walk(definition))
    calls = [
        node.func.id
        for node in nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords
        if [getattr(argument, "id", None) for argument in node.args] == [values]
    ]
    uses = sum(isinstance(node, ast.Name) and node.id == values for node in nodes)
    local = [n for d in nodes if isinstance(d, source.Definition) for n in scopes.local_names(d)]
    are_built_in = all(
        name in _SUMMARIES
        and name not in (*local, *reducer.__code__.co_freevars)
        and scopes.outside(reducer, name) is getattr(builtins, name)
        for name in calls
    )
    fits = are_built_in and uses == len(calls) and local.count(values) == 1
    return tuple(name for name in _SUMMARIES if name in calls) if fits else ()


def on_summaries(reducer: Any, names: tuple[str, ...]) -> Callable[[Any], Any]:
    """The reducer for CPython, as a function of a pair whose value is the tuple of summaries."""
    overlay = reducer.__globals__ | {name: partial(_summarised, name) for name in names}
    twin = FunctionType(reducer.__code__, overlay, None, reducer.__defaults__, reducer.__closure__)
    twin.__kwdefaults__ = reducer.__kwdefaults__
    return lambda pair: twin(pair[0], ValueSummary(zip(names, pair[1], strict=True)))


def _summarised(name: str, *arguments: Any, **named: Any) -> Any:
    if arguments and isinstance(arguments[0], ValueSummary):
        return arguments[0][name]
    return getattr(builtins, name)(*arguments, **named)
