"""Mangles private names as CPython does: within a class `Scale`, `__factor` is `_Scale__factor`."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

Node = TypeVar("Node", bound=ast.AST)

# The field that holds each node's name. A call's keywords are absent, since CPython leaves them as
# they are written.
_NAME_FIELDS: dict[type[ast.AST], str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.FunctionDef: "name",
    ast.AsyncFunctionDef: "name",
    ast.ClassDef: "name",
    ast.ExceptHandler: "name",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.MatchMapping: "rest",
    ast.ImportFrom: "module",
}


def mangled(definition: Node, module: ast.AST) -> Node:
    """Return a function of the module with its private names spelt as in its bytecode.

    The given tree is not changed. A function that is neither inside a class nor contains one is
    returned as it is.
    """
    class_name = _class_names(module)[definition]
    if not class_name and not any(isinstance(n, ast.ClassDef) for n in ast.walk(definition)):
        return definition
    result = copy.deepcopy(definition)
    # The first node is the function itself, which keeps its name.
    for node, name in list(_walk_with_class_names(result, class_name))[1:]:
        _mangle_in_place(node, name.lstrip("_"))
    return result


@lru_cache(maxsize=32)
def _class_names(module: ast.AST) -> dict[ast.AST, str]:
    """Return the name of the innermost class around each function of a module, or "" for none."""
    nodes = _walk_with_class_names(module, "")
    return {node: name for node, name in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)}


def _walk_with_class_names(root: ast.AST, class_name: str) -> Iterator[tuple[ast.AST, str]]:
    """Yield each node with the name of the innermost class whose body it is in."""
    pending = [(root, class_name)]
    while pending:
        node, outer = pending.pop()
        yield node, outer
        inner = node.name if isinstance(node, ast.ClassDef) else outer
        for child in ast.iter_child_nodes(node):
            pending.append((child, inner if isinstance(child, ast.stmt) else outer))


def _mangle_in_place(node: ast.AST, class_name: str) -> None:
    def mangle(name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and "." not in name
        return f"_{class_name}{name}" if is_private and class_name else name

    if isinstance(node, ast.Global | ast.Nonlocal):
        node.names = list(map(mangle, node.names))
    elif isinstance(node, ast.alias):
        node.name, node.asname = mangle(node.name), node.asname and mangle(node.asname)
    elif (field := _NAME_FIELDS.get(type(node))) and (name := getattr(node, field)):
        setattr(node, field, mangle(name))
