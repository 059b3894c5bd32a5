"""Python's scoping rules: which names are local to a function, and what the others refer to."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

from gpmr.compiler.analysis.source import Definition
from gpmr.compiler.core.values import Unsupported

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

MISSING = object()
"""The value of a name that is not defined."""


def body_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a function's body, without entering the functions defined in it."""
    body = getattr(node, "body", [])
    return own_nodes(body if isinstance(body, list) else [body])


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield some nodes and those in them, without entering the functions that they define."""
    pending = list(roots)
    while pending:
        yield (current := pending.pop())
        if isinstance(current, ast.comprehension):  # its targets are not the function's variables
            pending += [current.iter, *current.ifs]
        elif not isinstance(current, Definition):
            pending.extend(ast.iter_child_nodes(current))


def parents_in(root: ast.AST) -> dict[ast.AST, ast.AST]:
    """Return the parent of each node below `root`, also within the functions that it defines."""
    return {child: node for node in ast.walk(root) for child in ast.iter_child_nodes(node)}


@lru_cache(maxsize=256)
def is_generator(definition: Definition) -> bool:
    """Return whether a function has a `yield` of its own."""
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in body_nodes(definition))


@lru_cache(maxsize=256)
def returns_at_its_end(definition: Definition) -> bool:
    """Return whether a function's last statement is its only `return`."""
    returns = [node for node in body_nodes(definition) if isinstance(node, ast.Return)]
    return isinstance(definition, ast.Lambda) or returns == definition.body[-1:]


@lru_cache(maxsize=256)
def defines_functions(definition: Definition) -> bool:
    """Return whether a function contains a `def` or a lambda."""
    return any(
        isinstance(node, Definition) for node in ast.walk(definition) if node is not definition
    )


class _ComprehensionFunction(ast.FunctionDef):
    """The generator function that a comprehension is rewritten to, with its local `names`."""

    names: tuple[str, ...]


def is_comprehension(definition: Definition) -> bool:
    """Return whether a function is one that `generator_of` has made."""
    return isinstance(definition, _ComprehensionFunction)


@lru_cache(maxsize=4096)
def generator_of(node: Comprehension) -> Definition:
    """Rewrite a comprehension as a generator function of its outermost iterable.

    For a dict comprehension, the function yields (key, value) tuples.
    """
    names = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
    outermost = max(names, key=len, default="") + "_"  # too long to hide any other name
    is_dict = isinstance(node, ast.DictComp)
    element = ast.Tuple([node.key, node.value], ast.Load()) if is_dict else node.elt  # type: ignore[union-attr]
    body: ast.stmt = ast.Expr(ast.Yield(element))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        iterable = ast.Name(outermost, ast.Load()) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, iterable, [body], [])
    return _function([outermost], [clause.target for clause in node.generators], [body], node)


def function_of(targets: list[ast.expr], result: ast.expr) -> Definition:
    """Return a function that assigns its arguments to a comprehension's targets, and evaluates."""
    longest = max((len(ast.unparse(node)) for node in (*targets, result)), default=0)
    parameters = [f"_{at}".rjust(longest + 2, "_") for at in range(len(targets))]  # to hide no name
    values = (ast.Name(name, ast.Load()) for name in parameters)
    body: list[ast.stmt] = [ast.Assign([target], next(values)) for target in targets]
    return _function(parameters, targets, [*body, ast.Return(result)], result)


def _function(
    parameters: list[str], targets: list[ast.expr], body: list[ast.stmt], place: ast.expr
) -> Definition:
    function = _ComprehensionFunction.__new__(_ComprehensionFunction)
    function.name, function.body = "a comprehension", body
    function.args = ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, [])
    parts = (inner for target in targets for inner in ast.walk(target))
    bound = (n.id for n in parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    function.names = (*parameters, *dict.fromkeys(bound))
    return ast.fix_missing_locations(ast.copy_location(function, place))


def captured_by(node: ast.AST) -> str | None:
    """Return the name that a node binds if it is a pattern, not counting the patterns in it."""
    if isinstance(node, ast.MatchMapping):
        return node.rest
    return node.name if isinstance(node, ast.MatchAs | ast.MatchStar) else None


def bound_by(node: ast.AST) -> str | None:
    """Return the name that a node assigns or deletes, not counting the nodes in it."""
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler):
        return node.name
    return captured_by(node)


@lru_cache(maxsize=256)
def local_names(definition: Definition) -> tuple[str, ...]:
    """Return a function's local variables, its parameters first."""
    if isinstance(definition, _ComprehensionFunction):
        return definition.names
    names = [
        node.arg for node in ast.iter_child_nodes(definition.args) if isinstance(node, ast.arg)
    ]
    names += filter(None, map(bound_by, body_nodes(definition)))
    declarations = (n for n in body_nodes(definition) if isinstance(n, ast.Nonlocal | ast.Global))
    outer = {name for node in declarations for name in node.names}
    return tuple(name for name in dict.fromkeys(names) if name not in outer)


def outside(function: FunctionType, name: str) -> Any:
    """Return the value of a name that is a closure variable, global or built-in, or `MISSING`."""
    code = function.__code__
    if name in code.co_freevars and function.__closure__:
        try:
            return function.__closure__[code.co_freevars.index(name)].cell_contents
        except ValueError:
            return MISSING
    return function.__globals__.get(name, vars(builtins).get(name, MISSING))


def literal_defaults(definition: Definition) -> tuple[list[Any], dict[str, Any]]:
    """Return an inner function's positional and keyword-only defaults, which must be literals."""
    arguments = definition.args
    pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    try:
        keywords = {a.arg: ast.literal_eval(node) for a, node in pairs if node}
        return list(map(ast.literal_eval, arguments.defaults)), keywords
    except ValueError:
        what = "an inner function whose default is not a constant"
        raise Unsupported(what, advice="read the variable itself, or pass it in the call") from None


def signature_of(
    definition: Definition, defaults: list[Any], keyword_defaults: dict[str, Any]
) -> inspect.Signature:
    """Return a function's signature from its syntax tree.

    `defaults` belong to the last positional parameters, and `keyword_defaults` to the keyword-only
    ones.
    """
    arguments, parameter = definition.args, inspect.Parameter
    positional = [(a, parameter.POSITIONAL_ONLY) for a in arguments.posonlyargs]
    ordered = [*positional, *((a, parameter.POSITIONAL_OR_KEYWORD) for a in arguments.args)]
    padded = ([parameter.empty] * len(ordered) + defaults)[len(defaults) :]
    parameters = [parameter(a.arg, k, default=d) for (a, k), d in zip(ordered, padded, strict=True)]
    if arguments.vararg:
        parameters.append(parameter(arguments.vararg.arg, parameter.VAR_POSITIONAL))
    for a in arguments.kwonlyargs:
        parameters.append(
            parameter(
                a.arg, parameter.KEYWORD_ONLY, default=keyword_defaults.get(a.arg, parameter.empty)
            )
        )
    if arguments.kwarg:
        parameters.append(parameter(arguments.kwarg.arg, parameter.VAR_KEYWORD))
    return inspect.Signature(parameters)
