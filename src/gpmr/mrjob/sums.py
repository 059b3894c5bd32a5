"""Recognises a reducer or a combiner that only sums its values, so that a fold can do the adding.

Such a function is then called with an iterator over the one total.
"""

from __future__ import annotations

import ast
from types import FunctionType
from typing import Any

from gpmr.compiler.analysis import carried_state, scopes, source
from gpmr.mrjob.attributes import definition_or_none

_STRICT = (  # the nodes that always evaluate their parts, once
    *(ast.Expr, ast.Assign, ast.Return, ast.Yield, ast.NamedExpr, ast.Call, ast.BinOp, ast.UnaryOp),
    *(ast.Tuple, ast.List, ast.Dict, ast.JoinedStr, ast.FormattedValue),
)


def _parts_of(reducer: Any) -> tuple[FunctionType, source.Definition, list[str]] | None:
    """Return a reducer's function, its definition, and its names for the key and the values."""
    function = getattr(reducer, "__func__", reducer)
    if not (definition := definition_or_none(function)):
        return None
    names = function.__code__.co_varnames[function is not reducer : function.__code__.co_argcount]
    return (function, definition, list(names[:2])) if len(names) >= 2 else None


def sums_values(reducer: Any) -> bool:
    """Return whether a reducer's only use of its values is a `sum` that it is sure to reach."""
    if not (parts := _parts_of(reducer)):
        return False
    function, definition, (_, values) = parts
    nodes = list(ast.walk(definition))
    names = [node.id for node in nodes if isinstance(node, ast.Name)]
    is_built_in = scopes.outside(function, "sum") is sum
    if names.count(values) != 1 or not is_built_in or "sum" in scopes.local_names(definition):
        return False
    for statement in carried_state.body_of(definition):
        if _reaches_sum(statement, values):
            return True
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            break
    return False


def _reaches_sum(node: ast.AST, values: str) -> bool:
    if _is_sum(node, values):
        return True
    if isinstance(node, ast.If | ast.IfExp | ast.Compare):
        return _reaches_sum(node.left if isinstance(node, ast.Compare) else node.test, values)
    parts = ast.iter_child_nodes(node) if isinstance(node, _STRICT) else ()
    return any(_reaches_sum(part, values) for part in parts)


def _is_sum(node: ast.AST, values: str) -> bool:
    match node:
        case ast.Call(ast.Name("sum"), [ast.Name(name)], []):
            return name == values
        case ast.Call(ast.Name("sum"), [ast.GeneratorExp() | ast.ListComp() as items], []):
            match items.elt, items.generators:
                case ast.Name(item), [ast.comprehension(ast.Name(target), ast.Name(name), [])]:
                    return item == target and name == values
    return False


def is_plain_sum(reducer: Any) -> bool:
    """Return whether a reducer does nothing but yield that sum under its key."""
    if not (sums_values(reducer) and (parts := _parts_of(reducer))):
        return False
    _, definition, (key, values) = parts
    match carried_state.body_of(definition):
        case [ast.Expr(ast.Yield(ast.Tuple([ast.Name(given), total])))]:
            return given == key and _is_sum(total, values)
    return False
