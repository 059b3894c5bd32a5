"""Follows outside objects through the variables of one call, for `mutations.py`."""

from __future__ import annotations

import ast
import sys
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from types import FunctionType
from typing import Any, Protocol

import numpy as np

from gpmr.closures import bytecode, walk
from gpmr.closures.walk import Closure
from gpmr.compiler.analysis import scopes
from gpmr.compiler.analysis.source import Definition
from gpmr.compiler.purity import aliases
from gpmr.compiler.purity.aliases import (
    Aliases,
    Fresh,
    LibraryMethod,
    Memoised,
    Named,
    Placeholder,
    holding,
    merged,
)
from gpmr.compiler.purity.footprint import Footprint

_MOST_UNPACKED = 4  # the parameters that a starred argument is taken to reach


class Calls(Protocol):
    """What gives calls, attributes and items their meaning. Each returns what may result."""

    closure: Closure
    effects: Footprint

    def call(self, callees: Aliases, arguments: list[Aliases], named: Named) -> Aliases:
        """Call any of these. With none, the callee is unknown or a library's."""

    def attribute(self, things: Aliases, name: str) -> Aliases:
        """Read an attribute of any of these objects, or with none of one of unknown class."""

    def inherited(self, things: Aliases, name: str) -> Aliases:
        """Read an attribute through `super()`."""

    def any_attribute(self, things: Aliases) -> Aliases:
        """Read an attribute whose name is computed."""

    def items(self, things: Aliases, method: str) -> Aliases:
        """Take an item from any of these objects, by `__iter__` or `__getitem__`."""

    def special(self, things: Aliases, name: str) -> Aliases:
        """Call a special method of those objects whose classes are the user's."""

    def operate(self, things: Aliases) -> None:
        """Call whatever an operator or a conversion may call on these objects."""


class Inner(Placeholder):
    """A function that is defined within another, whose variables it sees."""

    def __init__(self, node: Definition, outer: Flow) -> None:
        self.node = node
        self.outer = outer

    def key(self) -> Hashable:
        return self.node

    def state(self) -> Hashable:
        """Return what is equal for two whose calls would do the same."""
        return self.node, self.outer.function, *map(aliases.key_of, self.outer.variables.values())


class Flow:
    """One call of a function. Statements run in order, and both ways where they branch."""

    def __init__(self, calls: Calls, callee: FunctionType | Inner) -> None:
        self._calls = calls
        self._effects = calls.effects
        self._outer = callee.outer if isinstance(callee, Inner) else None
        self.function: FunctionType = callee.outer.function if isinstance(callee, Inner) else callee
        self.variables: Named = {}
        self._results: Aliases = []

    def run(self, definition: Definition, arguments: list[Aliases], named: Named) -> Aliases:
        """Return what the call may give."""
        self.variables = {name: [] for name in scopes.local_names(definition)}
        if self._outer is None:
            self.note_rebindings()
        self._bind(definition, arguments, named)
        if isinstance(definition, ast.Lambda):
            return self._value(definition.body)
        self._block(definition.body)
        return self._results

    def blame(self, node: ast.expr) -> None:
        """Make this the expression that a change is reported at."""
        self._effects.at = self.function, node

    def outside(self, name: str) -> Aliases:
        """Return the value of a global, a built-in or a variable of the closure."""
        self._effects.read.add(self._variable(name))
        value = scopes.outside(self.function, name)
        return [] if value is scopes.MISSING else self._effects.found([value])

    def note_rebindings(self) -> None:
        """Note each assignment to a global or to a variable of the closure."""
        for line, name in bytecode.references(self.function.__code__).rebinds:
            self.blame(name_at(name, line))
            self._effects.rebind(self._variable(name))

    def _variable(self, name: str) -> Hashable:
        free, cells = self.function.__code__.co_freevars, self.function.__closure__ or ()
        return (
            id(cells[free.index(name)]) if name in free else (id(self.function.__globals__), name)
        )

    def _bind(self, definition: Definition, arguments: list[Aliases], named: Named) -> None:
        given = definition.args
        positional = [argument.arg for argument in (*given.posonlyargs, *given.args)]
        values = dict(zip(positional, arguments, strict=False)) | named
        if self._outer is None:
            for name, default in walk.defaults_of(self.function).items():
                self.blame(name_at(name, definition.lineno))
                values[name] = values[name] if name in values else self._effects.found([default])
        else:
            written = zip(reversed(positional), reversed(given.defaults), strict=False)
            values = {name: self._outer._value(node) for name, node in written} | values
        if given.vararg:
            values[given.vararg.arg] = holding(*arguments[len(positional) :], is_tuple=True)
        if given.kwarg:
            values[given.kwarg.arg] = holding(*named.values())
        self.variables |= {name: own for name, own in values.items() if name in self.variables}

    def _block(self, statements: Iterable[ast.AST]) -> None:
        for statement in statements:
            self._statement(statement)

    def _maybe(self, statements: Iterable[ast.AST]) -> bool:
        """Run statements that may be passed over. Return whether a variable gained an object."""
        before = dict(self.variables)
        self._block(statements)
        self._join(before)
        return any(len(self.variables[name]) > len(things) for name, things in before.items())

    def _join(self, other: Named) -> None:
        for name, things in other.items():
            if things and things is not self.variables.get(name):
                self.variables[name] = merged(things, self.variables.get(name, []))

    def _statement(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                things = self._value(value)
                for target in targets:
                    self._assign(target, things)
            case ast.AnnAssign(target, _, value):
                self._assign(value and target, self._value(value))
            case ast.AugAssign(target, _, value):
                self._value(value)
                things = self._value(target)
                self._effects.change([one for one in things if _changes_in_place(one, value)])
                self._assign(None if isinstance(target, ast.Name) else target, [])
            case ast.Delete(targets):
                for target in targets:
                    self._assign(target, [])
            case ast.Return(value):
                self._results = merged(self._value(value), self._results)
            case ast.If(test, body, orelse):
                self._value(test)
                before = dict(self.variables)
                self._block(body)
                taken, self.variables = self.variables, before
                self._block(orelse)
                self._join(taken)
            case ast.For(target, iterable, body, orelse):
                self._assign(target, self._items(self._value(iterable)))
                self._loop(body, orelse)
            case ast.While(test, body, orelse):
                self._loop([test, *body], orelse)
            case ast.withitem(context, target):
                things = self._value(context)
                given = self._calls.special(things, "__enter__")
                self._calls.special(things, "__exit__")
                self._assign(target, merged(things, given))
            case ast.Try(body, handlers, orelse, last):
                self._maybe([*body, *orelse])
                self._block([*handlers, *last])
            case ast.ExceptHandler(body=body):
                self._maybe(body)
            case ast.Match(subject, cases):
                self._match(self._value(subject), cases)
            case ast.ClassDef(body=body):
                methods = [Inner(one, self) for one in body if isinstance(one, ast.FunctionDef)]
                self._calls.call(methods, [], {})
            case ast.FunctionDef(name):
                self.variables[name] = [Inner(node, self)]
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.expr():
                self._value(node)
            case _:
                self._block(_children(node))

    def _loop(self, body: Sequence[ast.AST], orelse: list[ast.stmt]) -> None:
        if self._maybe(body):  # a later round sees what this one assigned
            self._maybe(body)
        self._maybe(orelse)

    def _match(self, things: Aliases, cases: list[ast.match_case]) -> None:
        """Run each case, with every name in its pattern bound to any part of the subject."""
        parts = merged(things, self._items(things), things and self._calls.any_attribute(things))
        for case in cases:
            names = (node.name for node in ast.walk(case.pattern) if isinstance(node, ast.MatchAs))
            self.variables |= {name: parts for name in names if name}
            self._maybe([*filter(None, [case.guard]), *case.body])

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        package = self.function.__globals__.get("__package__")
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            things = self._module(name)
            if isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    home = resolve_name("." * node.level + (node.module or ""), package)
                    self.blame(name_at(name, node.lineno))
                    things = self._module(f"{home}.{name}") or self._module(home, name)
            self.variables[alias.asname or name] = things

    def _module(self, name: str, attribute: str | None = None) -> Aliases:
        if name in sys.modules:
            module = merged([sys.modules[name]])
            return self._calls.attribute(module, attribute) if attribute else module
        path = self._calls.closure.unloaded_modules.get(name)
        return [Memoised(path)] if path else []

    def _assign(self, target: ast.expr | None, things: Aliases) -> None:
        match target:
            case ast.Name(name) if home := self._home(name):
                home.variables[name] = merged(things, [] if home is self else home.variables[name])
            case ast.Tuple(parts) | ast.List(parts):
                is_starred = any(isinstance(part, ast.Starred) for part in parts)
                for at, part in enumerate(parts):
                    self._assign(part, self._items(things) if is_starred else self._at(things, at))
            case ast.Starred(inner):
                self._assign(inner, holding(things))
            case ast.Attribute(owner, name):
                owners = self._value(owner)
                self.blame(target)
                self._effects.change(owners)
                self._effects.store(name, things)
            case ast.Subscript(owner, index):
                self._value(index)
                self._effects.change(self._value(owner))
                self._put(owner, things)

    def _put(self, container: ast.expr, things: Aliases) -> None:
        """Note that a variable's container may hold these objects from now on."""
        if things and isinstance(container, ast.Name) and (home := self._home(container.id)):
            home.variables[container.id] = merged(home.variables[container.id], holding(things))

    def _home(self, name: str) -> Flow | None:
        """Return the call whose variable a name is, or None if it lies outside the function."""
        flow: Flow | None = self
        while flow is not None and name not in flow.variables:
            flow = flow._outer
        return flow

    def _value(self, node: ast.AST | None) -> Aliases:
        match node:
            case ast.Name(name):
                self.blame(node)
                home = self._home(name)
                return home.variables[name] if home else self.outside(name)
            case None | ast.Constant():
                return []
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                return self._calls.inherited(next(iter(self.variables.values()), []), name)
            case ast.Attribute(owner, name):
                owners = self._value(owner)
                self.blame(node)
                return self._calls.attribute(owners, name)
            case ast.Subscript(owner, index):
                self._value(index)
                things = self._subscript(self._value(owner), index)
                self.blame(node)
                return things
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr(target, value):
                self._assign(target, things := self._value(value))
                return things
            case ast.Lambda():
                return [Inner(node, self)]
            case ast.Yield(value) | ast.YieldFrom(value):
                things = self._value(value)
                items = things if isinstance(node, ast.Yield) else self._items(things)
                self._results = merged(self._results, holding(items))
                return []
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.IfExp(test, body, orelse):
                self._value(test)
                return merged(self._value(body), self._value(orelse))
            case ast.Starred(value):
                return self._items(self._value(value))
        parts = list(map(self._value, _children(node)))
        return self._operation(node, parts) if any(parts) else []

    def _operation(self, node: ast.AST, parts: list[Aliases]) -> Aliases:
        """Return what a display or an operator gives, from the values of its operands."""
        things = merged(*parts)
        match node:
            case ast.BoolOp():
                return things
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                return holding(*parts, is_tuple=isinstance(node, ast.Tuple))
        self._calls.operate(things)
        joins = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.BitOr)
        joined = [one for one in things if joins and isinstance(one, Fresh | list | tuple | dict)]
        return holding(self._items(joined))

    def _items(self, things: Aliases) -> Aliases:
        return self._calls.items(things, "__iter__") if things else []

    def _at(self, things: Aliases, index: Any) -> Aliases:
        """Return what these containers hold at a constant index."""
        found = ((obj, aliases.item_at(obj, index)) for obj in things)
        items = (self._calls.items([one], "__getitem__") if at is None else at for one, at in found)
        return self._effects.found(merged(*items))

    def _subscript(self, things: Aliases, index: ast.expr) -> Aliases:
        if not things or isinstance(index, ast.Constant):
            return self._at(things, getattr(index, "value", None))
        items = self._calls.items(things, "__getitem__")
        arrays = [one for one in things if isinstance(one, np.ndarray) and one.dtype != object]
        axes = index.elts if isinstance(index, ast.Tuple) else [index]
        if any(isinstance(axis, ast.Slice) for axis in axes):
            return arrays or holding(items)  # an array's slice is a view of it
        return [] if arrays and len(axes) > 1 else items

    def _call(self, node: ast.Call) -> Aliases:
        arguments = [self._value(argument) for argument in node.args]
        named = {keyword.arg or "**": self._value(keyword.value) for keyword in node.keywords}
        callees = self._value(node.func)
        if any(isinstance(argument, ast.Starred) for argument in node.args) and any(arguments):
            return self._calls.call(callees, [merged(*arguments)] * _MOST_UNPACKED, named)
        match node, callees:
            case _, [callee] if callee is globals:
                return [self.function.__globals__]
            case ast.Call(args=[_, name, *_]), [callee] if callee is getattr:
                if isinstance(name, ast.Constant):
                    return self._calls.attribute(arguments[0], str(name.value))
                return self._calls.any_attribute(arguments[0])
            case ast.Call(args=[ast.Constant(key), *_]), [
                LibraryMethod(name="get", owner=dict() as table)
            ]:
                return merged(self._at([table], key), *arguments[1:])
            case ast.Call(ast.Attribute(owner, name)), _:
                self._put(owner, merged(*arguments) if name in ("append", "add") else [])
                if name != "at" and any(isinstance(callee, LibraryMethod) for callee in callees):
                    self.blame(owner)
                    return self._calls.call(callees, arguments, named)
        if any(arguments):
            self.blame(next(a for a, things in zip(node.args, arguments, strict=True) if things))
        return self._calls.call(callees, arguments, named)

    def _comprehension(self, node: scopes.Comprehension) -> Aliases:
        first = self._value(node.generators[0].iter)
        definition = scopes.generator_of(node)
        return Flow(self._calls, Inner(definition, self)).run(definition, [first], {})


@lru_cache(maxsize=8192)
def _children(node: ast.AST) -> list[ast.AST]:
    kinds = ast.stmt | ast.expr | ast.withitem
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, kinds)]


def _changes_in_place(obj: Any, operand: ast.expr) -> bool:
    """Return whether `thing += operand`, or the like, changes the object and not just a name."""
    is_number = isinstance(operand, ast.Constant) and isinstance(operand.value, int | float)
    if is_number and isinstance(obj, list | set | dict):
        return False
    return any(hasattr(type(obj), name) for name in ("__iadd__", "__ior__"))


def name_at(name: str, line: int) -> ast.Name:
    """Return a node for a name that is blamed, but that the syntax tree lacks."""
    return ast.Name(name, ast.Load(), lineno=line, col_offset=0)
