"""Decides what to do with a function that changes what lies outside it.

Records run in any order, in several processes and sometimes twice, so such a function would not
give the plain loop's answer. One that changes a global, its closure or a default argument outright
is refused, since its author expects to find the change afterwards. Any other change that
`mutations.py` finds makes the function run in input order in one worker.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from gpmr.closures import bytecode, walk
from gpmr.closures.walk import Closure, NamedFunction
from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core.values import SourceLocation, Unsupported
from gpmr.compiler.purity import mutations
from gpmr.compiler.purity.aliases import CONTAINERS
from gpmr.compiler.purity.footprint import Mutation
from gpmr.compiler.purity.libraries import CHANGERS
from gpmr.model.errors import UsageError


class Verdict(NamedTuple):
    """Which of a job's functions must run in order, and the changes that make it so."""

    in_order: list[Any]
    """Those that change outside state, and those that read what another changes."""
    mutations: list[Mutation]


def check(closure: Closure, functions: Iterable[Any]) -> Verdict:
    """Examine a job's functions, whose closure is given.

    Raises:
        UsageError: One of them changes outside state outright.
    """
    uses = (bytecode.references(function.__code__) for function in closure.functions)
    if closure.is_immutable and not any(own.rebinds or own.stores for own in uses):
        return Verdict([], [])
    found = []
    for root in functions:
        _refuse_if_outright(closure, root)
        found.append((root, mutations.effects_of(root, closure)))
    changed = {target for _, effects in found for target in effects.changed}
    in_order = [root for root, effects in found if effects.mutations or effects.read & changed]
    return Verdict(in_order, [one for _, effects in found for one in effects.mutations])


def _refuse_if_outright(closure: Closure, root: Any) -> None:
    for depth, helper in enumerate(closure.helpers(root)):
        code = helper.function.__code__
        if depth and "-packages" in code.co_filename:
            continue  # gpmr 0.1.0 took this for a library and ran the job, which must still run
        for line, name in (*bytecode.references(code).rebinds, *_stores(helper)):
            raise UsageError(
                f"{SourceLocation(code.co_filename, line)}: {helper.function.__name__} changes "
                f"`{name}`, which lives outside it. Records run in any order and may run twice, so "
                "yield what you want to keep, or use gpmr.counter()"
            )


@lru_cache(maxsize=256)
def _survey(
    definition: source.Definition,
) -> tuple[set[str], set[str], list[ast.Subscript | ast.Attribute]]:
    """Return the names that it assigns, all its local names, and what might change an object."""
    nodes = list(ast.walk(definition))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    inner = {n for d in nodes if isinstance(d, source.Definition) for n in scopes.local_names(d)}
    inner |= assigned
    suspects = [
        node
        for node in nodes
        if isinstance(node, ast.Subscript | ast.Attribute)
        if not isinstance(node.ctx, ast.Load) or getattr(node, "attr", None) in CHANGERS
    ]
    return assigned, inner, suspects


def _stores(helper: NamedFunction) -> Iterator[tuple[int, str]]:
    """Yield the line and text of each outside object that a function changes by its own name."""
    function = helper.function
    defaults = walk.defaults_of(function).items()
    bound = {
        name: value for name, value in defaults if isinstance(value, CONTAINERS)
    } | helper.bound
    with suppress(Unsupported):
        assigned, inner, suspects = _survey(source.as_written(function))

        def outside(node: ast.expr) -> Any:
            """Return the object outside the function that an expression is, or is an item of."""
            if isinstance(node, ast.Name) and node.id not in assigned:
                is_local = node.id in inner
                return (
                    bound.get(node.id, scopes.MISSING)
                    if is_local
                    else scopes.outside(function, node.id)
                )
            if isinstance(node, ast.Attribute):
                return getattr(outside(node.value), "__dict__", {}).get(node.attr, scopes.MISSING)
            if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
                return outside(node.value)
            return scopes.MISSING

        for node in suspects:
            target = outside(node.value)
            stores = not isinstance(node.ctx, ast.Load) and target is not scopes.MISSING
            if stores or (isinstance(node.ctx, ast.Load) and isinstance(target, CONTAINERS)):
                yield node.lineno, ast.unparse(node.value)
