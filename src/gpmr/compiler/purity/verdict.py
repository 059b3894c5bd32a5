"""Decides what to do with a function that changes state outside itself.

Records run in any order, in several processes and sometimes twice, so such a function would not
give the plain loop's answer. One that directly changes a global, a closure variable or a default
argument is refused, since its author expects to see the change afterwards. Any other change, which
`mutations.py` finds, makes the function run in input order in one worker. If a function leads to
too much code to follow, all the job's functions run in order.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from gpmr.closures import bytecode, walk
from gpmr.closures.walk import Closure, NamedFunction
from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core.values import SourceLocation, Unsupported
from gpmr.compiler.purity import mutations
from gpmr.compiler.purity.aliases import CONTAINERS
from gpmr.compiler.purity.footprint import ANYTHING, Mutation
from gpmr.compiler.purity.libraries import MUTATING_METHODS
from gpmr.model.errors import UsageError


class Verdict(NamedTuple):
    """The functions of a job that must run in input order, and the mutations that require it."""

    in_order: list[Any]
    """The functions that change outside state, or that read what another one changes."""
    mutations: list[Mutation]
    unchecked: Any = None
    """A function that leads to too much code to follow, if there is one."""


def check(closure: Closure, functions: list[Any]) -> Verdict:
    """Run the purity check on a job's functions, given their closure.

    Raises:
        UsageError: One of them changes outside state directly.
    """
    references = (bytecode.references(function.__code__) for function in closure.functions)
    if closure.is_immutable and not any(refs.rebinds or refs.stores for refs in references):
        return Verdict([], [])
    for root in functions:
        _refuse_direct_changes(closure, root)
    footprints = []
    for root in functions:
        footprint = mutations.footprint_of(root, closure)
        if ANYTHING in footprint.changed:
            return Verdict(functions, [], unchecked=root)
        footprints.append((root, footprint))
    changed = {target for _, footprint in footprints for target in footprint.changed}
    in_order = [
        root for root, footprint in footprints if footprint.mutations or footprint.read & changed
    ]
    return Verdict(
        in_order, [mutation for _, footprint in footprints for mutation in footprint.mutations]
    )


def _refuse_direct_changes(closure: Closure, root: Any) -> None:
    """Raise UsageError if a function or its helpers change an outside variable by its name."""
    for depth, helper in enumerate(closure.helpers(root)):
        code = helper.function.__code__
        if depth and "-packages" in code.co_filename:
            # For compatibility with gpmr 0.1.0, helpers in installed packages are not refused.
            continue
        for line, name in (*bytecode.references(code).rebinds, *_direct_stores(helper)):
            raise UsageError(
                f"{SourceLocation(code.co_filename, line)}: {helper.function.__name__} changes "
                f"`{name}`, which lives outside it. Records run in any order and may run twice, so "
                "yield what you want to keep, or use gpmr.counter()"
            )


@lru_cache(maxsize=256)
def _scan_definition(
    definition: source.Definition,
) -> tuple[set[str], set[str], list[ast.Subscript | ast.Attribute]]:
    """Return a function's assigned names, its local names, and the nodes that may mutate.

    The local names include those of nested functions.
    """
    nodes = list(ast.walk(definition))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    local_names = {
        n for d in nodes if isinstance(d, source.Definition) for n in scopes.local_names(d)
    }
    local_names |= assigned
    suspects = [
        node
        for node in nodes
        if isinstance(node, ast.Subscript | ast.Attribute)
        if not isinstance(node.ctx, ast.Load) or getattr(node, "attr", None) in MUTATING_METHODS
    ]
    return assigned, local_names, suspects


def _direct_stores(helper: NamedFunction) -> Iterator[tuple[int, str]]:
    """Yield the line and text of each outside object that a function mutates by its name."""
    function = helper.function
    defaults = walk.defaults_of(function).items()
    bound = {
        name: value for name, value in defaults if isinstance(value, CONTAINERS)
    } | helper.bound
    with suppress(Unsupported):
        assigned, local_names, suspects = _scan_definition(source.as_written(function))

        def resolve(node: ast.expr) -> Any:
            """Return the object outside the function that an expression is, or is an item of."""
            if isinstance(node, ast.Name) and node.id not in assigned:
                is_local = node.id in local_names
                return (
                    bound.get(node.id, scopes.MISSING)
                    if is_local
                    else scopes.outside(function, node.id)
                )
            if isinstance(node, ast.Attribute):
                return getattr(resolve(node.value), "__dict__", {}).get(node.attr, scopes.MISSING)
            if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
                return resolve(node.value)
            return scopes.MISSING

        for node in suspects:
            target = resolve(node.value)
            stores = not isinstance(node.ctx, ast.Load) and target is not scopes.MISSING
            if stores or (isinstance(node.ctx, ast.Load) and isinstance(target, CONTAINERS)):
                yield node.lineno, ast.unparse(node.value)
