"""Analyses of how a variable is used, which let the compiler avoid storing or copying it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from gpmr.compiler.analysis.scopes import (
    Comprehension,
    body_nodes,
    bound_by,
    captured_by,
    local_names,
    parents_in,
)
from gpmr.compiler.analysis.source import Definition

_MAY_REPEAT = object()
_NEW_ARRAY_FUNCTIONS = (
    "array",
    "astype",
    "copy",
    "full",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
)


@lru_cache(maxsize=256)
def bound_once(definition: Definition) -> dict[str, bool]:
    """Return the single-assignment variables, each with whether its value is used exactly once.

    Such a variable has one binding, which dominates all its uses. The compiler can keep its value
    as it is, with all that is known about it. A use in a loop or a nested function counts as many.
    """
    # A node's nesting is the blocks around it, with `_MAY_REPEAT` for each loop or function. None
    # stands for a binding or a use that disqualifies its variable.
    Nesting = tuple[object, ...]
    bindings: dict[str, list[Nesting | None]] = defaultdict(list)
    uses: dict[str, list[Nesting | None]] = defaultdict(list)

    def visit(node: ast.AST, nesting: Nesting) -> None:
        if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
            visit(node.value, nesting)
            bindings[name.id].append(nesting if len(node.targets) == 1 else None)
            for target in node.targets[1:]:
                visit(target, nesting)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            uses[node.id].append(nesting if node.id in bindings else None)
        elif bound := getattr(node, "id", None) or getattr(node, "arg", None):
            if not isinstance(node, ast.keyword):
                bindings[bound].append(None)
            for child in ast.iter_child_nodes(node):
                visit(child, nesting)
        else:
            if bound := bound_by(node):
                bindings[bound].append(None)
            first = node.generators[0] if isinstance(node, Comprehension) else node
            may_repeat = isinstance(node, ast.For | ast.While | Comprehension | Definition)
            if outermost := getattr(first, "iter", None) if may_repeat else None:
                visit(outermost, nesting)
                seen.add(outermost)
            for field, child in ast.iter_fields(node):
                children = child if isinstance(child, list) else [child]
                is_block = any(isinstance(item, ast.stmt) for item in children)
                inner = (*nesting, *[_MAY_REPEAT] * may_repeat, *[(node, field)] * is_block)
                for item in children:
                    if isinstance(item, ast.AST) and item not in seen:
                        visit(item, inner)

    seen: set[ast.AST] = set()
    for parameter in ast.iter_child_nodes(definition.args):
        if isinstance(parameter, ast.arg):
            bindings[parameter.arg].append(())
    for node in definition.body if isinstance(definition.body, list) else [definition.body]:
        visit(node, ())
    found = {}
    for name in local_names(definition):
        if len(bindings[name]) == 1 and (start := bindings[name][0]) is not None:
            relative = [
                t[len(start) :] for t in uses[name] if t is not None and t[: len(start)] == start
            ]
            if len(relative) == len(uses[name]):
                found[name] = len(relative) == 1 and _MAY_REPEAT not in relative[0]
    return found


def is_unshared(definition: Definition, target: ast.expr) -> bool:
    """Return whether nothing else can refer to the array in this variable, or in this item of one.

    If so, changing the array in place means the same as assigning a changed copy.
    """
    depth = 0
    while isinstance(target, ast.Subscript):
        target, depth = target.value, depth + 1
    if not isinstance(target, ast.Name) or target.id not in local_names(definition):
        return False
    parents = parents_in(definition)
    returns = {node for node in body_nodes(definition) if isinstance(node, ast.Return)}
    if any(getattr(node, "finalbody", None) for node in parents):  # it runs after a `return`
        returns.clear()

    def indexed(node: ast.expr) -> tuple[ast.expr, int]:
        """Return the node with its subscripts, and the container levels left above the arrays."""
        levels = depth
        while (
            isinstance(parent := parents[node], ast.Subscript) and parent.value is node and levels
        ):
            node, levels = parent, levels - 1
        return node, levels

    def loops_around(node: ast.AST) -> Iterator[ast.AST]:
        while (node := parents[node]) is not definition:
            if isinstance(node, ast.For | ast.While):
                yield node

    def assigned_to(node: ast.expr) -> ast.expr | None:
        match parent := parents[node]:
            case ast.Assign(targets=[_], value=value) | ast.AnnAssign(value=value):
                return value
            case ast.Tuple(elts=names) if isinstance(unpacked := assigned_to(parent), ast.Tuple):
                is_starred = any(isinstance(item, ast.Starred) for item in names + unpacked.elts)
                return (
                    None if is_starred else dict(zip(names, unpacked.elts, strict=False)).get(node)
                )
        return None

    def is_safe(node: ast.expr, levels: int) -> bool:
        """Return whether this use makes no alias that could see a later change."""
        parent = parents[node]
        if isinstance(parent, ast.AugAssign) and node is parent.target:
            return not levels
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return (value := assigned_to(node)) is not None and _allocates(value, levels)
        if isinstance(parent, ast.Compare) or parent in returns:
            return True
        if isinstance(parent, ast.BinOp) and not levels:
            return True
        if levels and getattr(parent, "attr", None) in ("append", "setdefault"):
            match parents[parents[parent]]:
                case ast.Expr(value=ast.Call(args=[*_, item])):
                    return _allocates(item, levels - 1)
        if getattr(getattr(parent, "func", None), "id", None) == "len":
            return True
        is_last = all(change.lineno < node.lineno for change in changes)
        return is_last and changing_loops.isdisjoint(loops_around(node))

    uses = [indexed(n) for n in parents if isinstance(n, ast.Name) and n.id == target.id]
    changes = [
        node
        for node, _ in uses
        if isinstance(parent := parents[node], ast.AugAssign) and parent.target is node
    ]
    changing_loops = {loop for change in changes for loop in loops_around(change)}
    is_given = any(
        target.id == (node.arg if isinstance(node, ast.arg) else captured_by(node))
        for node in parents
    )
    return not is_given and all(is_safe(*use) for use in uses)


def _allocates(node: ast.expr, levels: int) -> bool:
    """Return whether an expression makes new arrays, inside this many levels of new containers."""
    callee = getattr(node, "func", None)
    name = getattr(callee, "attr", None) or getattr(callee, "id", None)
    if not levels:
        return (
            isinstance(node, ast.BinOp | ast.Constant)
            or getattr(callee, "attr", None) in _NEW_ARRAY_FUNCTIONS
        )
    match node:
        case ast.List(elts=items) | ast.Dict(values=items):
            is_merged = None in getattr(node, "keys", ())
            return not is_merged and all(_allocates(item, levels - 1) for item in items)
        case ast.BinOp(left=ast.List(elts=[ast.Constant()]), op=ast.Mult()):
            return True
        case ast.ListComp(elt=item) | ast.DictComp(value=item):
            return _allocates(item, levels - 1)
        case ast.Call(args=[ast.Lambda(body=item)], keywords=[]) if name == "defaultdict":
            return _allocates(item, levels - 1)
        case ast.Call(args=[ast.Name(id="int" | "float" | "list" | "dict")], keywords=[]):
            return name == "defaultdict"
        case ast.Call(args=[], keywords=[]):
            return name in ("dict", "list", "Counter")
    return False
