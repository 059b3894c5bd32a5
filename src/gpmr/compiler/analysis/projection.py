"""Projection pushdown: finds from a mapper's source which of a table's columns it can use.

The analysis follows the row through the mapper and its helpers, and into and out of tuples. Any use
of the row that it does not understand means that all columns are read, so a column is left out only
where that cannot change what the mapper does.
"""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections import Counter
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

from gpmr.closures.bytecode import nested_codes
from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core.values import Unsupported
from gpmr.model.plan import MapNode
from gpmr.model.sources import Source
from gpmr.model.support.frozen import frozen


@frozen
class _Holder:
    """The abstract value of the row, or of a tuple that holds it, as a pair from `key_by` does."""

    path: tuple[tuple[int, int], ...] = ()
    """The row's index in each tuple around it, from the outermost in, with that tuple's length."""

    @property
    def is_alone(self) -> bool:
        """Whether it is a tuple of one item, which also stands for an iterator over that."""
        return self.path[:1] == ((0, 1),)

    def item(self, index: int) -> _Holder | None:
        """Return the abstract value of a tuple's item, or None if the row is not in that one."""
        (at, length), *rest = self.path
        return _Holder(tuple(rest)) if index in (at, at - length) else None


_Alias = tuple[str, _Holder]

_ROW, _UNKNOWN = _Holder(), scopes.MISSING
"""Abstract values: the row itself, and anything that is not the same constant in every call."""
_MAX_LOOKUP_DEPTH = 16  # assignments followed to a constant; it also ends a cycle of them
_MAX_CALLS = 100  # calls followed before giving up and reading every column; it ends recursion
_MAX_NESTING = 8  # tuples followed around the row; it ends a loop that nests it for ever
_REFLECTIVE_NAMES = {"locals", "vars", "eval", "exec", "breakpoint", "f_locals"}
# The methods in tasks/raw/columns.py that take a column's name.
_CHUNK_METHODS = ("filled", "valid")


class _RowEscapes(Exception):
    """The row is used in a way that cannot be followed, so every column must be read."""


def prune_columns(table: Source, mapper: MapNode) -> Source:
    """Return the source restricted to the columns that the mapper can use, if it has columns."""
    names = table.field_names()
    return table if names is None else table.projected(columns_used_by(mapper, names))


def columns_used_by(mapper: MapNode, names: tuple[str, ...]) -> frozenset[int]:
    """Return the positions, among these column names, of the columns that a mapper can use."""
    collector = _ColumnCollector(names, maps_chunks=mapper.is_raw)
    try:
        first = _UNKNOWN if mapper.located else _ROW
        collector.call(mapper.function, [first, *[_UNKNOWN] * bool(mapper.state)], {})
        if mapper.is_raw:
            # A chunk takes its length from a column, so at least one is read.
            collector.used = collector.used or set(range(len(names))[:1])
    except (_RowEscapes, Unsupported):
        return frozenset(range(len(names)))
    return frozenset(collector.used)


class _NameIndex:
    """An index of where each name of a function is read and bound.

    Names in nested functions count as the function's own, which errs towards reading more columns.
    """

    def __init__(self, definition: source.Definition) -> None:
        nodes = list(ast.walk(definition))
        self.parents = scopes.parents_in(definition)
        self.loads: dict[str, list[ast.Name]] = {}
        self.stores: dict[str, ast.AST] = {}
        """The last node found to bind each name. It is only used where there is just one."""
        self.bindings = Counter[str]()
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self.loads.setdefault(node.id, []).append(node)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                self.loads.setdefault(node.target.id, []).append(node.target)
            elif node is not definition and (name := _bound_by(node)):
                self.bindings[name] += 1
                self.stores[name] = node
        mentioned = {*self.loads, *(node.attr for node in nodes if isinstance(node, ast.Attribute))}
        shares_variables = any(
            isinstance(node, ast.Global | ast.Nonlocal | ast.ClassDef) for node in nodes
        )
        self.is_opaque = shares_variables or bool(mentioned & _REFLECTIVE_NAMES)
        """Whether its variables may be reached other than by their names."""


_name_index_of = functools.lru_cache(maxsize=256)(_NameIndex)


def _bound_by(node: ast.AST) -> str | None:
    """Return the name that a node binds, if any."""
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.keyword):
        return None
    return next(filter(None, (getattr(node, a, None) for a in ("id", "arg", "name", "rest"))), None)


@dataclass
class _CallConstants:
    """Evaluates the expressions of one call that are constant, such as column names."""

    function: FunctionType
    index: _NameIndex
    arguments: dict[str, Any]

    def value(self, node: ast.expr | None, depth: int = 0) -> Any:
        """Return the value that an expression has in every call, or `_UNKNOWN`."""
        if node is None or isinstance(node, ast.Constant):
            return node and node.value
        if depth > _MAX_LOOKUP_DEPTH:
            return _UNKNOWN
        if isinstance(node, ast.Name):
            return self._value_of_name(node.id, depth + 1)
        if isinstance(node, ast.Attribute):
            return _static_attribute(self.value(node.value, depth), node.attr)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -number if type(number := self.value(node.operand, depth)) is int else _UNKNOWN
        if isinstance(node, ast.Tuple):
            return tuple(self.value(item, depth) for item in node.elts)
        if isinstance(node, ast.Slice):
            return slice(*(self.value(part, depth) for part in (node.lower, node.upper, node.step)))
        return _UNKNOWN

    def choices(self, node: ast.expr) -> list[Any]:
        """Return every value of an expression, which may be the variable of a constant loop."""
        if isinstance(node, ast.IfExp):
            return self.choices(node.body) + self.choices(node.orelse)
        loop = self._binding_statement(node.id) if isinstance(node, ast.Name) else None
        if not isinstance(loop, ast.For | ast.comprehension):
            return [self.value(node)]
        if isinstance(loop.iter, ast.List):
            items: Any = list(map(self.value, loop.iter.elts))
        elif type(items := self.value(loop.iter)) not in (tuple, list, set, frozenset, dict, range):
            return [_UNKNOWN]
        return [*items, *self._shadowed_values(cast(ast.Name, node).id)]

    def _value_of_name(self, name: str, depth: int) -> Any:
        count = self.index.bindings[name]
        if count == 0:
            return scopes.outside(self.function, name)
        if count == 1 and name in self.arguments:
            return _UNKNOWN if type(given := self.arguments[name]) is _Holder else given
        statement = self._binding_statement(name)
        is_fixed = isinstance(statement, ast.Assign) and not self._shadowed_values(name)
        return self.value(cast(ast.Assign, statement).value, depth) if is_fixed else _UNKNOWN

    def _binding_statement(self, name: str) -> ast.AST | None:
        """Return the statement or clause that binds a name, if exactly one does."""
        return (
            self.index.parents[self.index.stores[name]] if self.index.bindings[name] == 1 else None
        )

    def _shadowed_values(self, name: str) -> list[Any]:
        """Return the outside value, if any, of a name that only a nested scope binds."""
        code = self.function.__code__
        is_read = name in code.co_freevars or any(
            name in inner.co_names for inner in nested_codes(code)
        )
        found = scopes.outside(self.function, name) if is_read else _UNKNOWN
        return [] if found is _UNKNOWN else [found]


def _static_attribute(owner: Any, name: str) -> Any:
    """Return an attribute, or `_UNKNOWN` if looking it up could run the user's code."""
    if owner is _UNKNOWN or isinstance(owner, ModuleType):
        return getattr(owner, "__dict__", {}).get(name, _UNKNOWN)
    found = inspect.getattr_static(owner, name, _UNKNOWN)
    is_computed = hasattr(found, "__get__") and not isinstance(found, FunctionType | staticmethod)
    is_hooked = isinstance(inspect.getattr_static(type(owner), "__getattribute__"), FunctionType)
    return _UNKNOWN if found is _UNKNOWN or is_computed or is_hooked else getattr(owner, name)


def _is_row(value: Any) -> bool:
    return type(value) is _Holder and not value.path


class _ColumnCollector:
    """Follows the row through calls, and collects the positions of the columns in `used`."""

    def __init__(self, names: tuple[str, ...], *, maps_chunks: bool) -> None:
        self.used: set[int] = set()
        self._names = names
        self._maps_chunks = maps_chunks
        self._calls = 0

    def call(self, callee: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """Follow a call that has a `_Holder` among its arguments."""
        is_on_row = len(arguments) == 1 and _is_row(arguments[0])
        if type(callee) is functools.partial:
            self.call(callee.func, [*callee.args, *arguments], callee.keywords | keywords)
        elif isinstance(callee, MethodType):
            self.call(callee.__func__, [callee.__self__, *arguments], keywords)
        elif isinstance(callee, FunctionType):
            self._enter(callee, arguments, keywords)
        elif type(callee) in (operator.itemgetter, operator.attrgetter) and is_on_row:
            for key in callee.__reduce__()[1]:
                (self._mark_item if type(callee) is operator.itemgetter else self._mark_field)(key)
        elif callee is getattr and len(arguments) == 2 and _is_row(arguments[0]):
            self._mark_field(arguments[1])
        elif isinstance(method := getattr(type(callee), "__call__", None), FunctionType):  # noqa: B004
            self.call(method, [callee, *arguments], keywords)
        elif callee is not len or self._maps_chunks:
            raise _RowEscapes

    def _enter(
        self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
    ) -> None:
        """Follow every use of the row in one call of a Python function."""
        definition = source.definition_of(function)
        defaults = list(function.__defaults__ or ()), function.__kwdefaults__ or {}
        try:
            bound = scopes.signature_of(definition, *defaults).bind(*arguments, **keywords)
        except TypeError:
            raise _RowEscapes from None
        bound.apply_defaults()
        frame = _CallConstants(function, _name_index_of(definition), dict(bound.arguments))
        rows = [(name, value) for name, value in frame.arguments.items() if type(value) is _Holder]
        passed = sum(type(value) is _Holder for value in (*arguments, *keywords.values()))
        self._calls += 1
        if frame.index.is_opaque or not rows or len(rows) < passed or self._calls > _MAX_CALLS:
            raise _RowEscapes
        for name, held in rows:  # the list grows as aliases of the row are found
            for node in frame.index.loads.get(name, ()):
                rows += [new for new in self._follow_use(frame, node, held) if new not in rows]

    def _follow_use(self, frame: _CallConstants, node: ast.expr, held: _Holder) -> list[_Alias]:
        """Mark the columns that the use of an expression reads, and return any new aliases."""
        parents = frame.index.parents
        match parent := parents[node]:
            case ast.Attribute(attr=name) if self._maps_chunks and not held.path:
                call = parents[parent]
                if name not in _CHUNK_METHODS or getattr(call, "func", None) is not parent:
                    raise _RowEscapes
                self._mark_keys(frame, next(iter(cast(ast.Call, call).args), node))
            case ast.Attribute(attr=name) if not held.path:
                self._mark_field(name)
            case ast.Subscript(value=subscripted, slice=key) if subscripted is node:
                if not held.path:
                    self._mark_keys(frame, key)
                elif type(index := frame.value(key)) is not int:
                    raise _RowEscapes
                elif item := held.item(index):
                    return self._follow_use(frame, parent, item)
            case ast.Tuple(elts=items, ctx=ast.Load()) if len(held.path) < _MAX_NESTING:
                if any(isinstance(item, ast.Starred) for item in items):
                    raise _RowEscapes
                place = items.index(node), len(items)
                return self._follow_use(frame, parent, _Holder((place, *held.path)))
            case ast.Assign(targets=targets, value=value) if value is node:
                return [new for one in targets for new in self._follow_target(frame, one, held)]
            case ast.Call(callee, [_], []) if held.is_alone and frame.value(callee) is iter:
                return self._follow_use(frame, parent, held)
            case ast.For(target) | ast.comprehension(target) if held.is_alone:
                if parent.iter is not node:
                    raise _RowEscapes
                return self._follow_target(frame, target, _Holder(held.path[1:]))
            case ast.Call(func=callee) if callee is not node:
                self._follow_call(frame, parent, node, held)
            case ast.keyword() if isinstance(call := parents[parent], ast.Call):
                self._follow_call(frame, call, node, held)
            case _:
                raise _RowEscapes
        return []

    def _follow_target(
        self, frame: _CallConstants, target: ast.expr, held: _Holder
    ) -> list[_Alias]:
        """Follow an assignment to a target, and return the aliases that it makes."""
        if isinstance(target, ast.Name):
            return [(target.id, held)]
        if not held.path:
            self._follow_unpacking(frame, target)
            return []
        (at, length), items = held.path[0], getattr(target, "elts", ())
        if len(items) != length or any(isinstance(item, ast.Starred) for item in items):
            raise _RowEscapes
        return self._follow_target(frame, items[at], _Holder(held.path[1:]))

    def _follow_call(
        self, frame: _CallConstants, call: ast.Call, given: ast.expr, held: _Holder
    ) -> None:
        def argument(node: ast.expr) -> Any:
            return held if node is given else frame.value(node)

        has_star_args = any(isinstance(node, ast.Starred) for node in call.args)
        if has_star_args or any(keyword.arg is None for keyword in call.keywords):
            raise _RowEscapes
        keywords = {str(keyword.arg): argument(keyword.value) for keyword in call.keywords}
        self.call(frame.value(call.func), list(map(argument, call.args)), keywords)

    def _follow_unpacking(self, frame: _CallConstants, target: ast.expr) -> None:
        """Mark the columns that are unpacked into variables which are read somewhere."""
        if self._maps_chunks or not isinstance(target, ast.Tuple | ast.List):
            raise _RowEscapes
        surplus, at = len(self._names) - len(target.elts), 0
        for item in target.elts:
            name, count = (item.value, surplus + 1) if isinstance(item, ast.Starred) else (item, 1)
            if not isinstance(name, ast.Name) or name.id in frame.index.loads:
                self._mark_item(slice(at, at + count))
            at += count

    def _mark_keys(self, frame: _CallConstants, node: ast.expr) -> None:
        for key in frame.choices(node):
            self._mark_item(key)

    def _mark_item(self, key: Any) -> None:
        """Mark the columns of `row[key]`. A key that the row lacks raises, whatever is read."""
        positions = range(len(self._names))
        if type(key) is str:
            self.used.update(at for at in positions if self._names[at] == key)
        elif type(key) is int:
            self.used.update(positions[key:][:1])
        elif type(key) is slice and key.step != 0:
            if not {type(key.start), type(key.stop), type(key.step)} <= {int, type(None)}:
                raise _RowEscapes
            self.used.update(positions[key])
        else:
            raise _RowEscapes

    def _mark_field(self, name: Any) -> None:
        if type(name) is not str or name not in self._names or name.startswith("_"):
            raise _RowEscapes
        self._mark_item(name)
