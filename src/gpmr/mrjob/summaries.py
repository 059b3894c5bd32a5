"""Recognises a function whose only use of a key's values is one `sum`, `min`, `max` or count.

A fold can then find that *summary*, and the function is called with an iterator over it alone, or
over as many Nones. Unlike one of gpmr's own reducers, it can use its values only once.
"""

from __future__ import annotations

import ast
import builtins
from typing import Any

from gpmr.compiler.analysis import carried_state, scopes
from gpmr.mrjob.attributes import definition_or_none

COUNT = "len"
"""The summary of `len(list(values))` and `sum(1 for _ in values)`."""

_BUILTINS = "sum", "min", "max"
_STRICT = (  # the nodes that always evaluate their parts, once
    *(ast.Expr, ast.Assign, ast.Return, ast.Yield, ast.NamedExpr, ast.Call, ast.BinOp, ast.UnaryOp),
    *(ast.Tuple, ast.List, ast.Dict, ast.JoinedStr, ast.FormattedValue),
)


def summary_of(reducer: Any) -> tuple[str | None, bool]:
    """Return the summary that a function is sure to take of its values, which have no other use.

    Also return whether it does nothing but yield that result under its key.
    """
    function = getattr(reducer, "__func__", reducer)
    if not (definition := definition_or_none(function)):
        return None, False
    code, body = function.__code__, carried_state.body_of(definition)
    if len(parameters := code.co_varnames[int(function is not reducer) : code.co_argcount]) < 2:
        return None, False
    key, values = parameters[:2]
    if [getattr(node, "id", None) for node in ast.walk(definition)].count(values) != 1:
        return None, False
    name = _first_reached(body, values)
    local = scopes.local_names(definition)
    used = {getattr(node, "id", "") for node in ast.walk(definition)} & {*_BUILTINS, "len", "list"}
    if any(n in local or scopes.outside(function, n) is not getattr(builtins, n) for n in used):
        return None, False
    match body:
        case [ast.Expr(ast.Yield(ast.Tuple([ast.Name(given), result])))]:
            is_plain = given == key and _called_on(result, values) == name
            return name, is_plain and name not in (None, COUNT)  # counts of counts are no count
    return name, False


def _first_reached(body: list[ast.stmt], values: str) -> str | None:
    for statement in body:
        if name := _reached(statement, values):
            return name
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            break
    return None


def _reached(node: ast.AST, values: str) -> str | None:
    """Return the built-in that is called on the values whenever a node is evaluated, if any."""
    if isinstance(node, ast.If | ast.IfExp | ast.Compare):
        return _reached(node.left if isinstance(node, ast.Compare) else node.test, values)
    parts = ast.iter_child_nodes(node) if isinstance(node, _STRICT) else ()
    within = (_reached(part, values) for part in parts)
    return _called_on(node, values) or next(filter(None, within), None)


def _called_on(node: ast.AST, values: str) -> str | None:
    """Return the built-in that a node calls on the values, or on `x for x in values`."""
    match node:
        case ast.Call(ast.Name(name), [ast.Name(given)], []) if name in _BUILTINS:
            return name if given == values else None
        case ast.Call(ast.Name("len"), [ast.Call(ast.Name("list"), [ast.Name(given)], [])], []):
            return COUNT if given == values else None
        case ast.Call(ast.Name(name), [ast.GeneratorExp() | ast.ListComp() as items], []):
            match items.elt, items.generators:
                case ast.Constant(1), [ast.comprehension(ast.Name(), ast.Name(given), [])]:
                    return COUNT if (name, given) == ("sum", values) else None
                case ast.Name(item), [ast.comprehension(ast.Name(target), ast.Name(given), [])]:
                    return name if name in _BUILTINS and (item, given) == (target, values) else None
    return None
