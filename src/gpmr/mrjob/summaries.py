"""Recognises a function whose only use of a key's values is to take one summary of them.

Unlike one of gpmr's own reducers, it can use its values only once. If that is for their `sum`,
`min` or `max`, a fold finds it, and the function is called with an iterator over that alone. Any
other summary is split off as in compiler/analysis/summaries.py, for a large input.
"""

from __future__ import annotations

import ast
import builtins
from typing import Any

from gpmr.compiler.analysis import carried_state, scopes, source, summaries
from gpmr.compiler.analysis.summaries import SplitReducer
from gpmr.model.summarising.mappers import Kind

_BUILTINS = "sum", "min", "max"
_REPEATING = ast.For | ast.While | scopes.Comprehension | source.Definition
_STRICT = (  # the nodes that always evaluate their parts, once
    *(ast.Expr, ast.Assign, ast.Return, ast.Yield, ast.NamedExpr, ast.Call, ast.BinOp, ast.UnaryOp),
    *(ast.Tuple, ast.List, ast.Dict, ast.JoinedStr, ast.FormattedValue),
)


def summary_of(reducer: Any) -> tuple[str | None, bool]:
    """Return the built-in that a function is sure to call on its values, which have no other use.

    Also return whether it does nothing but yield that result under its key.
    """
    function = getattr(reducer, "__func__", reducer)
    if not (definition := source.definition_or_none(function)):
        return None, False
    code, body = function.__code__, carried_state.body_of(definition)
    if len(parameters := code.co_varnames[int(function is not reducer) : code.co_argcount]) < 2:
        return None, False
    key, values = parameters[:2]
    if [getattr(node, "id", None) for node in ast.walk(definition)].count(values) != 1:
        return None, False
    name = _first_reached(body, values)
    local = scopes.local_names(definition)
    used = {getattr(node, "id", "") for node in ast.walk(definition)} & set(_BUILTINS)
    if any(n in local or scopes.outside(function, n) is not getattr(builtins, n) for n in used):
        return None, False
    match body:
        case [ast.Expr(ast.Yield(ast.Tuple([ast.Name(given), result])))]:
            return name, bool(name) and given == key and _called_on(result, values) == name
    return name, False


def split_of(method: Any) -> tuple[SplitReducer, bool] | None:
    """Return the parts of a function of the job, a key and its values, which it uses only once.

    Also return whether its one summary is some of the least or the greatest values themselves.
    """
    definition = source.definition_or_none(method)
    if not definition or not (split := summaries.split(method, position=2)):
        return None
    parents = scopes.parents_in(definition)
    uses = [node for node in parents if getattr(node, "id", None) == method.__code__.co_varnames[2]]
    is_whole = not isinstance(parents[uses[0]], ast.comprehension)
    node = parents[uses[0]] if is_whole else parents[parents[uses[0]]]
    while (parent := parents[node]) is not definition:
        if isinstance(parent, _REPEATING) and getattr(parent, "iter", None) is not node:
            return None
        node = parent
    selects = split.summaries[0].kind in (Kind.LEAST, Kind.GREATEST)
    return (split, is_whole and selects) if len(uses) == 1 else None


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
        case ast.Call(ast.Name(name), [ast.GeneratorExp() | ast.ListComp() as items], []):
            match items.elt, items.generators:
                case ast.Name(item), [ast.comprehension(ast.Name(target), ast.Name(given), [])]:
                    return name if name in _BUILTINS and (item, given) == (target, values) else None
    return None
