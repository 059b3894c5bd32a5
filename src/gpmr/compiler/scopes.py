"""Where a function's names lead."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

from gpmr.compiler.source import Definition

MISSING = object()
_MAKE_NEW = ("array", "astype", "copy", "full", "ones", "ones_like", "zeros", "zeros_like")


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function's body, without entering the functions defined in it."""
    body = getattr(node, "body", [])
    pending: list[ast.AST] = list(body) if isinstance(body, list) else [body]
    while pending:
        yield (current := pending.pop())
        if not isinstance(current, Definition):
            pending.extend(ast.iter_child_nodes(current))


@lru_cache(maxsize=256)
def is_generator(definition: Definition) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(definition))


@lru_cache(maxsize=256)
def local_names(definition: Definition) -> tuple[str, ...]:
    names = [
        node.arg for node in ast.iter_child_nodes(definition.args) if isinstance(node, ast.arg)
    ]
    for node in own_nodes(definition):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            names.append(node.name)
    return tuple(dict.fromkeys(names))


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
        if isinstance(parent, ast.BinOp | ast.Compare | ast.Return):
            return True
        while parent is not definition:  # any other use must come after the last change
            if isinstance(parent, ast.For | ast.While | Definition):
                return False
            parent = parents[parent]
        return all(change.lineno < node.lineno for change in changes)  # type: ignore[attr-defined]

    uses = [node for node in parents if isinstance(node, ast.Name) and node.id == name]
    changes = [node for node in uses if isinstance(parents[node], ast.AugAssign)]
    is_argument = any(isinstance(node, ast.arg) and node.arg == name for node in parents)
    return not is_argument and all(map(is_safe, uses))


def outside(function: FunctionType, name: str) -> Any:
    """What a name that is not local means: a closure's cell, a global or a builtin."""
    code = function.__code__
    if name in code.co_freevars and function.__closure__:
        try:
            return function.__closure__[code.co_freevars.index(name)].cell_contents
        except ValueError:
            return MISSING
    return function.__globals__.get(name, vars(builtins).get(name, MISSING))


def default_of(function: FunctionType, name: str) -> Any:
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    if name in positional:
        return (function.__defaults__ or ())[positional.index(name) - len(positional)]
    return (function.__kwdefaults__ or {})[name]


def signature_of(
    definition: Definition, defaults: list[Any], named: dict[str, Any]
) -> inspect.Signature:
    """`defaults` are those of the last positional parameters, `named` of the keyword-only ones."""
    given, kind = definition.args, inspect.Parameter
    positional = [(a, kind.POSITIONAL_ONLY) for a in given.posonlyargs]
    ordered = [*positional, *((a, kind.POSITIONAL_OR_KEYWORD) for a in given.args)]
    padded = ([kind.empty] * len(ordered) + defaults)[len(defaults) :]
    parameters = [kind(a.arg, k, default=d) for (a, k), d in zip(ordered, padded, strict=True)]
    if given.vararg:
        parameters.append(kind(given.vararg.arg, kind.VAR_POSITIONAL))
    for a in given.kwonlyargs:
        parameters.append(kind(a.arg, kind.KEYWORD_ONLY, default=named.get(a.arg, kind.empty)))
    return inspect.Signature(parameters)
