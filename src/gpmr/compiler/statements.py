"""Statements."""

from __future__ import annotations

import ast
import math
import sys
from collections.abc import Callable

from gpmr.compiler import arithmetic, arrays, comparisons, iteration, numerics, scopes, side
from gpmr.compiler.calls import Frame, Unit
from gpmr.compiler.emitter import Label
from gpmr.compiler.expressions import SYMBOLS, Expressions, unsupported
from gpmr.compiler.values import NONE, Unsupported, Value, static


def inline(unit: Unit, frame: Frame) -> None:
    Statements(unit, frame).run()


class Statements(Expressions):
    def __init__(self, unit: Unit, frame: Frame) -> None:
        super().__init__(unit, frame)
        self._returned = self.e.label()
        self._loops: list[tuple[Label, Label]] = []

    def run(self) -> None:
        definition = self.frame.function.definition
        if isinstance(definition, ast.Lambda):
            self._block([ast.copy_location(ast.Return(definition.body), definition.body)])
        else:
            self._block([*definition.body, ast.copy_location(ast.Return(), definition)])
        self.e.land(self._returned)

    def _block(self, statements: list[ast.stmt]) -> Value:
        for node in statements:
            if self.e.env is None:
                break
            with self.e.statement():
                self.locate(node)
                translate = getattr(self, f"_{type(node).__name__.lower()}", None)
                if translate is None:
                    raise unsupported(node)
                translate(node)
        return NONE

    def _bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.e.assign(self.frame.storage[target.id], value)
        elif isinstance(target, ast.Tuple | ast.List):
            if starred := [item for item in target.elts if isinstance(item, ast.Starred)]:
                raise unsupported(starred[0])
            items = iteration.unpack(self.e, value, len(target.elts))
            for inner, item in zip(target.elts, items, strict=True):
                self._bind(inner, item)
        else:
            raise unsupported(target)

    def _assign(self, node: ast.Assign) -> None:
        value = self.lazy(node.value) if len(node.targets) == 1 else self.value(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._bind(node.target, self.lazy(node.value))

    def _augassign(self, node: ast.AugAssign) -> None:
        symbol, definition = SYMBOLS[type(node.op)], self.frame.function.definition

        def plain(target: Value, operand: Value) -> Value:
            if not arrays.is_array(target):
                return arithmetic.binary(self.e, symbol, target, operand)
            if not scopes.is_sole_name(definition, ast.unparse(node.target)):
                raise Unsupported(
                    f"`{symbol}=` on an array that may be shared; write x = x {symbol} y"
                )
            return numerics.in_place(self.e, symbol, target, operand)

        self._bind(
            node.target, self.e.dispatch(plain, self.value(node.target), self.operand(node.value))
        )

    def _expr(self, node: ast.Expr) -> None:
        inner = node.value
        if isinstance(inner, ast.Yield):
            self.frame.on_yield(self.value(inner.value))
        elif isinstance(inner, ast.YieldFrom):
            iteration.each(self.e, self.lazy(inner.value), self.frame.on_yield)
        elif not isinstance(inner, ast.Constant):
            self.value(inner)

    def _return(self, node: ast.Return) -> None:
        self.frame.on_return(self.lazy(node.value) if node.value else NONE)
        self.e.jump(self._returned)

    def _if(self, node: ast.If) -> None:
        test = self.condition(node.test)
        self.e.either(test, lambda: self._block(node.body), lambda: self._block(node.orelse))

    def _for(self, node: ast.For) -> None:
        iterable, broken = self.lazy(node.iter), self.e.label()

        def body(item: Value) -> None:
            self.locate(node)
            self._round(node, broken, lambda: self._bind(node.target, item))

        iteration.each(self.e, iterable, body)
        self._block(node.orelse)
        self.e.land(broken)

    def _while(self, node: ast.While) -> None:
        ended, broken = self.e.label(), self.e.label()

        def test() -> None:
            self.e.jump(ended, comparisons.negation(self.condition(node.test)).code)

        self.e.loop(lambda: self._round(node, broken, test))
        self.e.land(ended)
        self._block(node.orelse)
        self.e.land(broken)

    def _round(self, node: ast.For | ast.While, broken: Label, first: Callable[[], None]) -> None:
        continued = self.e.label()
        with self.e.statement():
            first()
        self._loops.append((continued, broken))
        self._block(node.body)
        self._loops.pop()
        self.e.land(continued)

    def _continue(self, node: ast.Continue) -> None:
        self.e.jump(self._loops[-1][0])

    def _break(self, node: ast.Break) -> None:
        self.e.jump(self._loops[-1][1])

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _global(self, node: ast.Global) -> None:
        """Only reading is left: a function that assigns a global has been refused already."""
        if self.frame.function.enclosing:
            raise Unsupported("`global` in an inner function")

    def _raise(self, node: ast.Raise) -> None:
        self.e.hand_back("an exception is raised")

    def _assert(self, node: ast.Assert) -> None:
        if not sys.flags.optimize:
            self.e.require(self.condition(node.test), "an assertion fails")

    def _functiondef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Unsupported("a decorator on an inner function")
        self.e.assign(self.frame.storage[node.name], self._lambda(node))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        module = side.module(math)
        for alias in node.names:
            whole = isinstance(node, ast.Import)
            if (alias.name if whole else getattr(node, "module", None)) != "math":
                raise Unsupported("an import inside a function; move it to the top of the file")
            value = static(module) if whole else self.unit.side.attribute(module, alias.name)
            self.e.assign(self.frame.storage[alias.asname or alias.name], value)

    _importfrom = _import
