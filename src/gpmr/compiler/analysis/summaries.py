"""Splits a reducer into summaries of its values, and the rest of it.

A summary is an expression that folds can compute in parallel: `len`, `sum`, `any`, `all`, `min`,
`max`, `len(set(...))`, `Counter`, an end of `sorted`, or `heapq`'s `nsmallest` and `nlargest`. Its
argument is the values, or a comprehension over them that reads no other variable of the reducer.

Both parts become new functions, which share the reducer's globals and closure. They need agree
with it only where no error is raised: api/steps/summaries.py then runs the reducer as written.
"""

from __future__ import annotations

import ast
import copy
import heapq
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from gpmr.closures import bytecode
from gpmr.compiler.analysis import scopes, source
from gpmr.model.summarising.mappers import Kind

_MAX_KEPT = 1 << 12  # items at an end of `sorted`; with more, sorting them all is as quick
_ESCAPES = ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await


class Summary(NamedTuple):
    """What a fold must find about the items of a key's values."""

    kind: Kind
    item_of: Callable[[Any], tuple[Any, ...]]
    """Returns a tuple of a value's one item, or an empty one if it is filtered out."""
    size: int = 1
    """For an end of the sorted items, how many are wanted."""


class SplitReducer(NamedTuple):
    """A reducer's summaries, and `rest(key, results)`, which takes a tuple of what they gave."""

    summaries: list[Summary]
    rest: Callable[[Any, tuple[Any, ...]], Any]


def split(reducer: object, position: int = 1) -> SplitReducer | None:
    """Return the parts of a reducer, or None if it uses its values in any other way.

    The values are its parameter at `position`, as they are that of `rest`.
    """
    if not isinstance(reducer, FunctionType) or reducer.__code__.co_argcount <= position:
        return None
    if (definition := copy.deepcopy(source.definition_or_none(reducer))) is None:
        return None
    values = reducer.__code__.co_varnames[position]
    if _bound_names(definition).count(values) != 1:
        return None
    splitter = _Splitter(reducer, definition, values)
    body = definition.body if isinstance(definition.body, list) else [ast.Return(definition.body)]
    changed = [splitter.visit(statement) for statement in body]
    if splitter.has_other_use or not splitter.found:
        return None
    summaries = [
        Summary(kind, _function(reducer, values, text), size) for kind, text, size in splitter.found
    ]
    text = ast.unparse(ast.fix_missing_locations(ast.Module(changed, [])))
    rest = _function(reducer, _parameters(definition.args), text)
    rest.__defaults__, rest.__kwdefaults__ = reducer.__defaults__, reducer.__kwdefaults__
    return SplitReducer(summaries, rest)


class _Splitter(ast.NodeTransformer):
    """Replaces each summary in a reducer with an expression of its result, `values[i]`."""

    def __init__(self, reducer: FunctionType, definition: source.Definition, values: str) -> None:
        self.found: list[tuple[Kind, str, int]] = []
        """The kind of each summary, the body of its `item_of`, and its size."""
        self.has_other_use = False
        self._reducer = reducer
        self._values = values
        self._local = set(_bound_names(definition))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_reflection = node.id in ("locals", "vars", "eval", "exec")
        self.has_other_use |= node.id == self._values or is_reflection
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self._summary(node) or self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node.value:
            case ast.Call(function, [items], []):
                is_reversed = False
            case ast.Call(function, [items], [ast.keyword("reverse", ast.Constant(reverse))]):
                is_reversed = bool(reverse)
            case _:
                return self.generic_visit(node)
        end = self._end(node.slice) if self._is(function, sorted) else 0
        kind = Kind.LEAST if (end > 0) != is_reversed else Kind.GREATEST
        if not (kept := self._kept(kind, items, abs(end))):
            return self.generic_visit(node)
        node.value.args = [kept]
        return node

    def _summary(self, call: ast.Call) -> ast.expr | None:
        """Return what replaces a call, or None if it is no summary."""
        function, keywords = self._object(call.func), [keyword.arg for keyword in call.keywords]
        match call.args:
            case [items] if function in (min, max) and keywords in ([], ["default"]):
                kept = self._kept(Kind.LEAST if function is min else Kind.GREATEST, items, 1)
                return kept and ast.Call(call.func, [kept], list(map(self.visit, call.keywords)))
            case _ if keywords:
                return None
            case [size, items] if function in (heapq.nsmallest, heapq.nlargest):
                kind = Kind.LEAST if function is heapq.nsmallest else Kind.GREATEST
                kept = self._kept(kind, items, self._constant(size) or 0)
                return kept and ast.Call(call.func, [size, kept], [])
            case [ast.Call(inner, [items], [])] if function is len and self._is(inner, set):
                return self._result(Kind.DISTINCT, items)
            case [ast.Call(inner, [items], [])] if function is len and self._is(inner, list):
                return self._result(Kind.SUM, items, item="({}, 1)[1]")
            case [ast.SetComp(item, loops)] if function is len:
                return self._result(Kind.DISTINCT, ast.ListComp(item, loops))
            case [ast.Name() | ast.ListComp() as items] if function is len:
                return self._result(Kind.SUM, items, item="({}, 1)[1]")
            case [items] if function is sum:
                return self._result(Kind.SUM, items)
            case [items] if function is any:
                return self._result(Kind.SUM, items, "{} > 0", item="1 if {} else 0")
            case [items] if function is all:
                return self._result(Kind.SUM, items, "{} == 0", item="0 if {} else 1")
            case [items] if function is Counter:
                counts = self._result(Kind.COUNTS, items, "{{entry[1]: entry[2] for entry in {}}}")
                return counts and ast.Call(call.func, [counts], [])
        return None

    def _kept(self, kind: Kind, items: ast.expr, size: int) -> ast.expr | None:
        """Return a list of only so many of the least or greatest items, to stand for them all."""
        if not 0 < size <= _MAX_KEPT:
            return None
        form = "[item for item in ({},) if item is not None]" if size == 1 else "{}"
        return self._result(kind, items, form, size=size)

    def _result(
        self, kind: Kind, items: ast.expr, form: str = "{}", *, item: str = "{}", size: int = 1
    ) -> ast.expr | None:
        """Add a summary, and return its result in a `form`, or None if `items` allow none."""
        values = self._values
        match items:
            case ast.Name(name) if name == values:
                text = f"return ({item.format(values)},)"
            case ast.GeneratorExp(element, [loop]) | ast.ListComp(element, [loop]) if (
                self._stands_alone(element, loop)
            ):
                tests = "".join(f"if not ({ast.unparse(test)}): return ()\n" for test in loop.ifs)
                chosen = item.format(f"({ast.unparse(element)})")
                text = f"{ast.unparse(loop.target)} = {values}\n{tests}return ({chosen},)"
            case _:
                return None
        if (summary := (kind, text, size)) not in self.found:
            self.found.append(summary)
        return ast.parse(form.format(f"{values}[{self.found.index(summary)}]"), mode="eval").body

    def _stands_alone(self, element: ast.expr, loop: ast.comprehension) -> bool:
        """Return whether a loop is over the values, and reads no other variable of the reducer."""
        own = set(_bound_names(loop.target))
        nodes = [node for part in (element, loop.target, *loop.ifs) for node in ast.walk(part)]
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        is_plain = not loop.is_async and not any(isinstance(node, _ESCAPES) for node in nodes)
        is_of_values = isinstance(loop.iter, ast.Name) and loop.iter.id == self._values
        return is_plain and is_of_values and self._local.isdisjoint(names - own)

    def _end(self, index: ast.expr) -> int:
        """Return how many first items an index can reach, or minus how many last ones, or 0."""
        match index:
            case ast.Slice(None, stop, None) if stop:
                return max(0, self._constant(stop) or 0)
            case ast.Slice(start, None, None) if start:
                return min(0, self._constant(start) or 0)
        at = self._constant(index)
        return 0 if at is None else at + (at >= 0)

    def _constant(self, node: ast.expr) -> int | None:
        """Return the int that is written there, or that a name from outside the reducer holds."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return None if (inner := self._constant(node.operand)) is None else -inner
        value = node.value if isinstance(node, ast.Constant) else self._object(node)
        return value if type(value) is int else None

    def _object(self, node: ast.expr) -> Any:
        """Return what a name from outside the reducer, or an attribute of such a module, is now."""
        if isinstance(node, ast.Name) and node.id not in self._local:
            found = scopes.outside(self._reducer, node.id)
        elif (
            isinstance(node, ast.Attribute)
            and type(owner := self._object(node.value)) is ModuleType
        ):
            found = vars(owner).get(node.attr)
        else:
            return None
        is_comparable = type(found) in (int, ModuleType, FunctionType, type, type(len))
        return found if is_comparable else None

    def _is(self, node: ast.expr, wanted: object) -> bool:
        return self._object(node) is wanted


def _bound_names(root: ast.AST) -> list[str]:
    """Return each binding of a name within a node, in its inner scopes too."""
    found: list[str] = []
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            found += [node.id] * (not isinstance(node.ctx, ast.Load))
        elif isinstance(node, ast.arg):
            found.append(node.arg)
        elif isinstance(node, ast.alias):
            found.append((node.asname or node.name).partition(".")[0])
        elif node is not root:  # a definition, a pattern or an `except`
            names = getattr(node, "name", None), getattr(node, "rest", None)
            found += [name for name in names if isinstance(name, str)]
    return found


def _parameters(arguments: ast.arguments) -> str:
    """Return a function's parameters without annotations, and with None for each default."""
    arguments.defaults = [ast.Constant(None) for _ in arguments.defaults]
    arguments.kw_defaults = [default and ast.Constant(None) for default in arguments.kw_defaults]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(arguments)


def _function(reducer: FunctionType, parameters: str, body: str) -> FunctionType:
    """Make a function that sees the same variables outside itself as a reducer does."""
    own = reducer.__code__
    code = _code(
        own.co_name if own.co_name.isidentifier() else "reducer", own.co_freevars, parameters, body
    )
    cells = dict(zip(own.co_freevars, reducer.__closure__ or (), strict=True))
    return FunctionType(code, reducer.__globals__, closure=tuple(map(cells.get, code.co_freevars)))  # type: ignore[arg-type]


@lru_cache(256)
def _code(name: str, outer: tuple[str, ...], parameters: str, body: str) -> CodeType:
    """Compile a function within one that has the variables `outer`, and make its source known."""
    inner = ast.parse(f"def part_of_{name}({parameters}): pass")
    inner.body[0].body = ast.parse(body).body  # type: ignore[attr-defined]
    module = ast.parse(f"def outer({', '.join(outer)}): pass")
    module.body[0].body = inner.body  # type: ignore[attr-defined]
    text = ast.unparse(module)
    _, _, code, *_ = bytecode.nested_codes(compile(text, f"<{name}>", "exec", dont_inherit=True))
    source.accept_source(code, text)
    return code
