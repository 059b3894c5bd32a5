"""How a function uses a variable, where that lets the compiler do without storing or copying it."""

from __future__ import annotations

import ast
from collections import defaultdict
from functools import lru_cache

from gpmr.compiler.scopes import Comprehension, local_names, own_nodes
from gpmr.compiler.source import Definition

_REPEATS = object()
_MAKE_NEW = ("array", "astype", "copy", "full", "ones", "ones_like", "zeros", "zeros_like")


@lru_cache(maxsize=256)
def bound_once(definition: Definition) -> dict[str, bool]:
    """The variables that are given one value before any use, and whether it is used just once.

    The compiler can keep such a value as it is, with all that is known about it.
    """
    Trail = tuple[object, ...]  # the blocks around a node, and among them the loops and functions
    bindings: dict[str, list[Trail | None]] = defaultdict(list)
    uses: dict[str, list[Trail | None]] = defaultdict(list)

    def visit(node: ast.AST, trail: Trail) -> None:
        if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
            visit(node.value, trail)
            bindings[name.id].append(trail if len(node.targets) == 1 else None)
            for target in node.targets[1:]:
                visit(target, trail)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            uses[node.id].append(trail if node.id in bindings else None)
        elif bound := getattr(node, "id", None) or getattr(node, "arg", None):
            if not isinstance(node, ast.keyword):
                bindings[bound].append(None)
            for child in ast.iter_child_nodes(node):
                visit(child, trail)
        else:
            if bound := getattr(node, "asname", None) or getattr(node, "name", None):
                bindings[bound].append(None)
            first = node.generators[0] if isinstance(node, Comprehension) else node
            repeats = isinstance(node, ast.For | ast.While | Comprehension | Definition)
            if outermost := getattr(first, "iter", None) if repeats else None:
                visit(outermost, trail)
                seen.add(outermost)
            for field, child in ast.iter_fields(node):
                children = child if isinstance(child, list) else [child]
                is_block = any(isinstance(item, ast.stmt) for item in children)
                inner = (*trail, *[_REPEATS] * repeats, *[(node, field)] * is_block)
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
            trails = [
                t[len(start) :] for t in uses[name] if t is not None and t[: len(start)] == start
            ]
            if len(trails) == len(uses[name]):
                found[name] = len(trails) == 1 and _REPEATS not in trails[0]
    return found


def is_sole_name(definition: Definition, name: str) -> bool:
    """Whether an array in this variable is always a new one, to which nothing else refers.

    Changing it in place then means the same as assigning a changed copy.
    """
    parents = {child: node for node in ast.walk(definition) for child in ast.iter_child_nodes(node)}

    def is_new(node: ast.expr) -> bool:
        callee = getattr(getattr(node, "func", None), "attr", None)
        return isinstance(node, ast.BinOp) or callee in _MAKE_NEW

    def is_safe(node: ast.AST) -> bool:
        parent = parents[node]
        if isinstance(getattr(node, "ctx", None), ast.Store):
            alone = isinstance(parent, ast.Assign) and len(parent.targets) == 1
            return isinstance(parent, ast.AugAssign) or (alone and is_new(parent.value))  # type: ignore[attr-defined]
        if isinstance(parent, ast.BinOp | ast.Compare) or parent in returns:
            return True
        while parent is not definition:  # any other use must come after the last change
            if isinstance(parent, ast.For | ast.While | Definition):
                return False
            parent = parents[parent]
        return all(change.lineno < node.lineno for change in changes)  # type: ignore[attr-defined]

    uses = [node for node in parents if isinstance(node, ast.Name) and node.id == name]
    changes = [node for node in uses if isinstance(parents[node], ast.AugAssign)]
    returns = {node for node in own_nodes(definition) if isinstance(node, ast.Return)}
    is_outer = bool(uses) and name not in local_names(definition)
    is_argument = any(isinstance(node, ast.arg) and node.arg == name for node in parents)
    return not (is_argument or is_outer) and all(map(is_safe, uses))
