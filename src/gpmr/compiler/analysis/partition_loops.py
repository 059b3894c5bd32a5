"""Finds what a function of `map_partitions` carries from one record to the next.

It knows functions that set a few variables, loop once over their records, and then yield. Setting
the variables must cost next to nothing, since it will be done for every record.
"""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from gpmr.compiler.analysis import carried_state, scopes, source
from gpmr.compiler.analysis.carried_state import Carried, Flow

_CONSTANT = object()
"""The initial value of a variable that is cheap to set, and is not the function's own container."""


def carried_by(function: object) -> Carried:
    """Return what a function of an iterator of records carries, or `STATE` if that is unclear."""
    bound = 0
    while isinstance(function, partial | MethodType):
        is_partial = isinstance(function, partial)
        bound += len(function.args) if is_partial else 1  # type: ignore[union-attr]
        function = function.func if is_partial else function.__func__  # type: ignore[union-attr]
    if not isinstance(function, FunctionType) or function.__code__.co_argcount <= bound:
        return Carried.STATE
    if (definition := source.definition_or_none(function)) is None:
        return Carried.STATE
    records = function.__code__.co_varnames[bound]
    mentions = [n for n in ast.walk(definition) if isinstance(n, ast.Name) and n.id == records]
    body = carried_state.body_of(definition)
    for at, statement in enumerate(body if len(mentions) == 1 else []):
        if (loop := _as_loop(statement, mentions[0])) is not None:
            return _carried_around(function, body[:at], loop, body[at + 1 :])
    return Carried.STATE


def _as_loop(statement: ast.stmt, records: ast.Name) -> list[ast.AST] | None:
    """Return what a statement runs for each record, or None if it is no loop over them all."""
    match statement:
        case ast.For(target, items, body, []) if items is records:
            return None if _leaves(body) else [target, *body]
        case ast.Return(pairs) | ast.Expr(ast.YieldFrom(pairs)):
            if isinstance(pairs, ast.GeneratorExp | ast.ListComp):
                return [pairs] if pairs.generators[0].iter is records else None
    return None


def _leaves(body: list[Any], *, is_nested: bool = False) -> bool:
    """Return whether a loop's body may end the loop. `is_nested` says that it is an inner one's."""
    for node in body:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not is_nested):
            return True
        if isinstance(node, ast.For | ast.While):
            if _leaves(node.body, is_nested=True) or _leaves(node.orelse, is_nested=is_nested):
                return True
        elif not isinstance(node, source.Definition) and _leaves(
            list(ast.iter_child_nodes(node)), is_nested=is_nested
        ):
            return True
    return False


def _carried_around(
    function: FunctionType, before: list[ast.stmt], loop: list[ast.AST], after: list[ast.stmt]
) -> Carried:
    initial: dict[str, Any] = {}
    for statement in before:
        if (found := _initial_values(function, statement)) is None:
            return Carried.STATE
        initial |= found
    each, final = Flow(), Flow()
    each.follow_all(loop)
    final.follow_all(after)
    if any(isinstance(initial.get(name), dict | list) for name in each.exposed):
        return Carried.STATE  # any use of a container may change it
    return carried_state.carried(each, final, after, initial)


def _initial_values(function: FunctionType, statement: ast.stmt) -> dict[str, Any] | None:
    """Return the variables that a statement sets, or None if it does any more than that."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pairs = list(zip(targets, values, strict=True))
        case ast.Assign(targets, ast.Constant() as value):
            pairs = [(target, value) for target in targets]
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if value:
            pairs = [(target, value)]
        case _:
            return None
    found = {getattr(target, "id", ""): _value_of(function, value) for target, value in pairs}
    return None if "" in found or scopes.MISSING in found.values() else found


def _value_of(function: FunctionType, node: ast.expr) -> Any:
    """Return what an expression gives if it costs next to nothing, and otherwise `MISSING`."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Dict([]):
            return {}
        case ast.List([]):
            return []
        case ast.Name() | ast.Attribute() if _outside(function, node) is not scopes.MISSING:
            return _CONSTANT
        case ast.Call(callee, [ast.Constant(), *_]) if _outside(function, callee) is re.compile:
            return _CONSTANT
        case ast.Call(callee, given, []):
            made, *factory = (_outside(function, part) for part in (callee, *given))
            if any(made is class_ for class_ in (dict, list, Counter)) and not factory:
                return made()
            if made is defaultdict and len(factory) == 1 and isinstance(factory[0], type):
                return defaultdict(*factory)
    return scopes.MISSING


def _outside(function: FunctionType, node: ast.expr) -> Any:
    """Return what a name from outside the function, or a module's attribute, is now."""
    if (
        isinstance(node, ast.Attribute)
        and type(owner := _outside(function, node.value)) is ModuleType
    ):
        return vars(owner).get(node.attr, scopes.MISSING)
    code = function.__code__
    if isinstance(node, ast.Name) and node.id not in (*code.co_varnames, *code.co_cellvars):
        return scopes.outside(function, node.id)
    return scopes.MISSING
