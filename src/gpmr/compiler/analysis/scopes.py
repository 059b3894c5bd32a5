"""Where a function's names lead."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

from gpmr.compiler.analysis.source import Definition
from gpmr.compiler.core.values import Unsupported

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

MISSING = object()


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function's body, without entering the functions defined in it."""
    body = getattr(node, "body", [])
    pending: list[ast.AST] = list(body) if isinstance(body, list) else [body]
    while pending:
        yield (current := pending.pop())
        if isinstance(current, ast.comprehension):  # its variables are its own
            pending += [current.iter, *current.ifs]
        elif not isinstance(current, Definition):
            pending.extend(ast.iter_child_nodes(current))


@lru_cache(maxsize=256)
def is_generator(definition: Definition) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(definition))


@lru_cache(maxsize=256)
def returns_at_its_end(definition: Definition) -> bool:
    """Whether it has no other `return`."""
    returns = [node for node in own_nodes(definition) if isinstance(node, ast.Return)]
    return isinstance(definition, ast.Lambda) or returns == definition.body[-1:]


@lru_cache(maxsize=256)
def defines_functions(definition: Definition) -> bool:
    return any(
        isinstance(node, Definition) for node in ast.walk(definition) if node is not definition
    )


class _Comprehension(ast.FunctionDef):
    names: tuple[str, ...]


@lru_cache(maxsize=4096)
def generator_of(node: Comprehension) -> Definition:
    """A generator function for it, whose one argument is the outermost iterable."""
    names = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
    outermost = max(names, key=len, default="") + "_"  # longer than any name that it could hide
    is_dict = isinstance(node, ast.DictComp)
    element = ast.Tuple([node.key, node.value], ast.Load()) if is_dict else node.elt  # type: ignore[union-attr]
    body: ast.stmt = ast.Expr(ast.Yield(element))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        iterable = ast.Name(outermost, ast.Load()) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, iterable, [body], [])
    made = _Comprehension.__new__(_Comprehension)
    made.name, made.body = "a comprehension", [body]
    made.args = ast.arguments([], [ast.arg(outermost)], None, [], [], None, [])
    targets = (inner for clause in node.generators for inner in ast.walk(clause.target))
    bound = (n.id for n in targets if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    made.names = (outermost, *dict.fromkeys(bound))
    return ast.fix_missing_locations(ast.copy_location(made, node))


@lru_cache(maxsize=256)
def local_names(definition: Definition) -> tuple[str, ...]:
    if isinstance(definition, _Comprehension):
        return definition.names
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
    declarations = (n for n in own_nodes(definition) if isinstance(n, ast.Nonlocal | ast.Global))
    outer = {name for node in declarations for name in node.names}
    return tuple(name for name in dict.fromkeys(names) if name not in outer)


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


def literal_defaults(definition: Definition) -> tuple[list[Any], dict[str, Any]]:
    """Return an inner function's positional and keyword-only defaults, which must be literals."""
    given = definition.args
    named = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    try:
        keywords = {a.arg: ast.literal_eval(node) for a, node in named if node}
        return list(map(ast.literal_eval, given.defaults)), keywords
    except ValueError:
        raise Unsupported("an inner function whose default is not a constant") from None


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
