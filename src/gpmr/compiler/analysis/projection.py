"""Which of a table's columns a mapper can use, from its source.

Every use of the row must be one that is understood here, or else all columns are read. So a column
is left out only where that cannot change what the mapper does.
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

_ROW, _UNKNOWN = object(), scopes.MISSING
_DEEPEST = 16
_MOST_CALLS = 100
_LOOK_AROUND = {"locals", "vars", "eval", "exec", "breakpoint", "f_locals"}
_CHUNK_METHODS = ("filled", "valid")  # of tasks/raw/columns.py, which take a column's name


class _Everything(Exception):
    """The row goes where it cannot be followed."""


def narrowed(table: Source, mapper: MapNode) -> Source:
    """The source as this mapper needs it."""
    names = table.field_names()
    return table if names is None else table.projected(used_by(mapper, names))


def used_by(mapper: MapNode, names: tuple[str, ...]) -> frozenset[int]:
    survey = _Survey(names, of_chunks=mapper.is_raw)
    try:
        first = _UNKNOWN if mapper.located else _ROW
        survey.call(mapper.function, [first, *[_UNKNOWN] * bool(mapper.state)], {})
        if mapper.is_raw:
            survey.used = survey.used or set(range(len(names))[:1])  # a chunk needs its length
    except (_Everything, Unsupported):
        return frozenset(range(len(names)))
    return frozenset(survey.used)


class _Tree:
    """A function's nodes. Names in the functions inside it count as its own, which is cautious."""

    def __init__(self, definition: source.Definition) -> None:
        nodes = list(ast.walk(definition))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.loads: dict[str, list[ast.Name]] = {}
        self.stores: dict[str, ast.AST] = {}
        self.bindings = Counter[str]()
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self.loads.setdefault(node.id, []).append(node)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                self.loads.setdefault(node.target.id, []).append(node.target)
            elif node is not definition and (name := _bound_by(node)):
                self.bindings[name] += 1
                self.stores[name] = node
        words = {*self.loads, *(node.attr for node in nodes if isinstance(node, ast.Attribute))}
        shares = any(isinstance(node, ast.Global | ast.Nonlocal | ast.ClassDef) for node in nodes)
        self.is_opaque = shares or bool(words & _LOOK_AROUND)


_tree_of = functools.lru_cache(maxsize=256)(_Tree)


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.keyword):
        return None
    return next(filter(None, (getattr(node, a, None) for a in ("id", "arg", "name", "rest"))), None)


@dataclass
class _Frame:
    function: FunctionType
    tree: _Tree
    arguments: dict[str, Any]

    def value(self, node: ast.expr | None, depth: int = 0) -> Any:
        """What an expression is in every call, or `_UNKNOWN`."""
        if node is None or isinstance(node, ast.Constant):
            return node and node.value
        if depth > _DEEPEST:
            return _UNKNOWN
        if isinstance(node, ast.Name):
            return self._named(node.id, depth + 1)
        if isinstance(node, ast.Attribute):
            return _attribute(self.value(node.value, depth), node.attr)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -number if type(number := self.value(node.operand, depth)) is int else _UNKNOWN
        if isinstance(node, ast.Tuple):
            return tuple(self.value(item, depth) for item in node.elts)
        if isinstance(node, ast.Slice):
            return slice(*(self.value(part, depth) for part in (node.lower, node.upper, node.step)))
        return _UNKNOWN

    def choices(self, node: ast.expr) -> list[Any]:
        """Like `value`, but the variable of a loop over constants is each of them."""
        if isinstance(node, ast.IfExp):
            return self.choices(node.body) + self.choices(node.orelse)
        loop = self._binder(node.id) if isinstance(node, ast.Name) else None
        if not isinstance(loop, ast.For | ast.comprehension):
            return [self.value(node)]
        if isinstance(loop.iter, ast.List):
            items: Any = list(map(self.value, loop.iter.elts))
        elif type(items := self.value(loop.iter)) not in (tuple, list, set, frozenset, dict, range):
            return [_UNKNOWN]
        return [*items, *self._outer(cast(ast.Name, node).id)]

    def _named(self, name: str, depth: int) -> Any:
        count = self.tree.bindings[name]
        if count == 0:
            return scopes.outside(self.function, name)
        if count == 1 and name in self.arguments:
            return _UNKNOWN if self.arguments[name] is _ROW else self.arguments[name]
        binder = self._binder(name)
        is_fixed = isinstance(binder, ast.Assign) and not self._outer(name)
        return self.value(cast(ast.Assign, binder).value, depth) if is_fixed else _UNKNOWN

    def _binder(self, name: str) -> ast.AST | None:
        """The statement or clause that binds a name, if only one does."""
        return self.tree.parents[self.tree.stores[name]] if self.tree.bindings[name] == 1 else None

    def _outer(self, name: str) -> list[Any]:
        """What a name that only an inner scope binds may mean elsewhere in the function."""
        code = self.function.__code__
        is_read = name in code.co_freevars or any(
            name in inner.co_names for inner in nested_codes(code)
        )
        found = scopes.outside(self.function, name) if is_read else _UNKNOWN
        return [] if found is _UNKNOWN else [found]


def _attribute(owner: Any, name: str) -> Any:
    """Only where looking it up runs none of the user's code."""
    if owner is _UNKNOWN or isinstance(owner, ModuleType):
        return getattr(owner, "__dict__", {}).get(name, _UNKNOWN)
    found = inspect.getattr_static(owner, name, _UNKNOWN)
    computed = hasattr(found, "__get__") and not isinstance(found, FunctionType | staticmethod)
    hooked = isinstance(inspect.getattr_static(type(owner), "__getattribute__"), FunctionType)
    return _UNKNOWN if found is _UNKNOWN or computed or hooked else getattr(owner, name)


class _Survey:
    def __init__(self, names: tuple[str, ...], *, of_chunks: bool) -> None:
        self.used: set[int] = set()
        self._names = names
        self._of_chunks = of_chunks
        self._calls = 0

    def call(self, callee: Any, given: list[Any], named: dict[str, Any]) -> None:
        """Follows the arguments that are the row."""
        if type(callee) is functools.partial:
            self.call(callee.func, [*callee.args, *given], callee.keywords | named)
        elif isinstance(callee, MethodType):
            self.call(callee.__func__, [callee.__self__, *given], named)
        elif isinstance(callee, FunctionType):
            self._enter(callee, given, named)
        elif type(callee) in (operator.itemgetter, operator.attrgetter) and len(given) == 1:
            for key in callee.__reduce__()[1]:
                (self._item if type(callee) is operator.itemgetter else self._field)(key)
        elif callee is getattr and len(given) == 2 and given[0] is _ROW:
            self._field(given[1])
        elif isinstance(method := getattr(type(callee), "__call__", None), FunctionType):  # noqa: B004
            self.call(method, [callee, *given], named)
        elif callee is not len or self._of_chunks:
            raise _Everything

    def _enter(self, function: FunctionType, given: list[Any], named: dict[str, Any]) -> None:
        definition = source.definition_of(function)
        defaults = list(function.__defaults__ or ()), function.__kwdefaults__ or {}
        try:
            bound = scopes.signature_of(definition, *defaults).bind(*given, **named)
        except TypeError:
            raise _Everything from None
        bound.apply_defaults()
        frame = _Frame(function, _tree_of(definition), dict(bound.arguments))
        rows = [name for name, value in frame.arguments.items() if value is _ROW]
        passed = sum(value is _ROW for value in (*given, *named.values()))
        self._calls += 1
        if frame.tree.is_opaque or not rows or len(rows) < passed or self._calls > _MOST_CALLS:
            raise _Everything
        for name in rows:  # which grows by each other name for it
            for node in frame.tree.loads.get(name, ()):
                rows += [alias for alias in self._use(frame, node) if alias not in rows]

    def _use(self, frame: _Frame, row: ast.Name) -> list[str]:
        """Gives the names that the row is assigned to."""
        parents = frame.tree.parents
        match parent := parents[row]:
            case ast.Attribute(attr=name) if self._of_chunks:
                call = parents[parent]
                if name not in _CHUNK_METHODS or getattr(call, "func", None) is not parent:
                    raise _Everything
                self._keys(frame, next(iter(cast(ast.Call, call).args), row))
            case ast.Attribute(attr=name):
                self._field(name)
            case ast.Subscript(value=whole, slice=key) if whole is row:
                self._keys(frame, key)
            case ast.Assign(targets=targets):
                for target in targets:
                    if not isinstance(target, ast.Name):
                        self._unpack(frame, target)
                return [target.id for target in targets if isinstance(target, ast.Name)]
            case ast.Call(func=callee) if callee is not row:
                self._pass_on(frame, parent, row)
            case ast.keyword() if isinstance(call := parents[parent], ast.Call):
                self._pass_on(frame, call, row)
            case _:
                raise _Everything
        return []

    def _pass_on(self, frame: _Frame, call: ast.Call, row: ast.Name) -> None:
        def argument(node: ast.expr) -> Any:
            return _ROW if node is row else frame.value(node)

        spread = any(isinstance(node, ast.Starred) for node in call.args)
        if spread or any(keyword.arg is None for keyword in call.keywords):
            raise _Everything
        named = {str(keyword.arg): argument(keyword.value) for keyword in call.keywords}
        self.call(frame.value(call.func), list(map(argument, call.args)), named)

    def _unpack(self, frame: _Frame, target: ast.expr) -> None:
        if self._of_chunks or not isinstance(target, ast.Tuple | ast.List):
            raise _Everything
        spare, at = len(self._names) - len(target.elts), 0
        for item in target.elts:
            name, count = (item.value, spare + 1) if isinstance(item, ast.Starred) else (item, 1)
            if not isinstance(name, ast.Name) or name.id in frame.tree.loads:
                self._item(slice(at, at + count))
            at += count

    def _keys(self, frame: _Frame, node: ast.expr) -> None:
        for key in frame.choices(node):
            self._item(key)

    def _item(self, key: Any) -> None:
        """One that the row does not have raises, whatever is read."""
        positions = range(len(self._names))
        if type(key) is str:
            self.used.update(at for at in positions if self._names[at] == key)
        elif type(key) is int:
            self.used.update(positions[key:][:1])
        elif type(key) is slice and key.step != 0:
            if not {type(key.start), type(key.stop), type(key.step)} <= {int, type(None)}:
                raise _Everything
            self.used.update(positions[key])
        else:
            raise _Everything

    def _field(self, name: Any) -> None:
        if type(name) is not str or name not in self._names or name.startswith("_"):
            raise _Everything
        self._item(name)
