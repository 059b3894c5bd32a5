"""Recognises a reducer that uses its values only through `sum`, `len`, `min` or `max`.

Such a reducer needs no list of values. The pipeline folds those summaries while it maps, and then
calls the reducer on a stand-in for the values that answers the four built-ins.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core.values import Value

_SUMMARY_BUILTINS = ("sum", "len", "min", "max")


class ValueSummary(dict[str, Any]):
    """The stand-in for a key's values in CPython: each built-in's result, by its name."""


class SummaryNames(tuple[str, ...]):
    """The built-ins whose results a compiled tuple holds, standing in for a key's values."""


def lookup(function: object, values: Value) -> Value | None:
    """Return the result of `function(values)` if `values` is the compiled stand-in, else None."""
    names = getattr(values.type, "names", ())
    if not isinstance(names, SummaryNames):
        return None
    return values.parts[[getattr(builtins, name) for name in names].index(function)]


def summary_of(reducer: object) -> tuple[str, ...]:
    """Return the built-ins that a reducer calls on its values, or () if it has any other use."""
    if not isinstance(reducer, FunctionType) or reducer.__code__.co_argcount < 2:
        return ()
    if (definition := source.definition_or_none(reducer)) is None:
        return ()
    values, nodes = reducer.__code__.co_varnames[1], list(ast.walk(definition))
    calls = [
        node.func.id
        for node in nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords
        if [getattr(argument, "id", None) for argument in node.args] == [values]
    ]
    mentions = sum(isinstance(node, ast.Name) and node.id == values for node in nodes)
    local_names = [
        n for d in nodes if isinstance(d, source.Definition) for n in scopes.local_names(d)
    ]
    are_built_in = all(
        name in _SUMMARY_BUILTINS
        and name not in (*local_names, *reducer.__code__.co_freevars)
        and scopes.outside(reducer, name) is getattr(builtins, name)
        for name in calls
    )
    is_rewritable = are_built_in and mentions == len(calls) and local_names.count(values) == 1
    return tuple(name for name in _SUMMARY_BUILTINS if name in calls) if is_rewritable else ()


def on_summaries(reducer: Any, names: tuple[str, ...]) -> Callable[[Any], Any]:
    """Return the reducer as a function of a (key, tuple of summaries) pair, for CPython.

    It runs a copy of the reducer whose globals shadow the built-ins in `names`.
    """
    overlay = reducer.__globals__ | {name: partial(_call_builtin, name) for name in names}
    rewritten = FunctionType(
        reducer.__code__, overlay, None, reducer.__defaults__, reducer.__closure__
    )
    rewritten.__kwdefaults__ = reducer.__kwdefaults__
    return lambda pair: rewritten(pair[0], ValueSummary(zip(names, pair[1], strict=True)))


def _call_builtin(name: str, *arguments: Any, **keywords: Any) -> Any:
    if arguments and isinstance(arguments[0], ValueSummary):
        return arguments[0][name]
    return getattr(builtins, name)(*arguments, **keywords)
