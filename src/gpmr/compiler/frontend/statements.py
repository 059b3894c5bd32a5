"""Translates the statements of one inlined call."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TypeGuard

from gpmr.compiler.analysis import uses
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Label
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import NONE, Unsupported, Value, constant_of, static
from gpmr.compiler.frames import Frame
from gpmr.compiler.frontend import literals
from gpmr.compiler.frontend.calls import TranslationUnit
from gpmr.compiler.frontend.expressions import SYMBOLS, Expressions, unsupported
from gpmr.compiler.job import captures
from gpmr.compiler.lib import loader, numpy
from gpmr.compiler.ops import arithmetic, arrays, comparisons, indexing, iteration
from gpmr.model import types

_RAISED = "an exception is raised"
_IMPORTABLE = {*"bisect heapq itertools operator string".split(), *loader.MODULES}
_IMPORTABLE &= sys.stdlib_module_names
"""The modules that a compiled function may import in its own body."""


def _is_plain_error(class_: type) -> TypeGuard[type[Exception]]:
    """Return whether a class is an exception whose constructor cannot fail."""
    own = (
        name in vars(base)
        for base in class_.__mro__
        if base.__module__ != "builtins"
        for name in ("__init__", "__new__")
    )
    special = UnicodeError, OSError, SyntaxError, StopIteration, BaseExceptionGroup
    return issubclass(class_, Exception) and not issubclass(class_, special) and not any(own)


def inline(unit: TranslationUnit, frame: Frame) -> None:
    """Translate the body of a frame's function at the current point."""
    Statements(unit, frame).run()


class Statements(Expressions):
    """The translator of statements. The method for `ast.For` is `_for`, and so on."""

    def __init__(self, unit: TranslationUnit, frame: Frame) -> None:
        super().__init__(unit, frame)
        self._returned = self.e.label()
        self._loops: list[tuple[Label, Label]] = []
        """The labels for `continue` and `break` of each enclosing loop."""

    def run(self) -> None:
        """Translate the function's body, which returns None if it runs off its end."""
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
        """Assign a value to a target, which may be a name, a subscript or several targets."""
        if isinstance(target, ast.Name):
            self.binder(target.id).bind(self.e, target.id, value, in_loop=bool(self._loops))
        elif isinstance(target, ast.Tuple | ast.List):
            count, items = len(target.elts), list[Value]()
            for at, inner in enumerate(target.elts):
                if isinstance(inner, ast.Starred):
                    items = literals.unpack_starred(self.e, value, at, count - at - 1)
            items = items or list(iteration.unpack(self.e, value, count, ValueError))
            for inner, item in zip(target.elts, items, strict=True):
                self._bind(inner.value if isinstance(inner, ast.Starred) else inner, item)
        elif isinstance(target, ast.Subscript):
            value = self.e.materialize(value)
            self._assign_item(*self._subscript_target(target), value)
        else:
            raise unsupported(target)

    def _subscript_target(self, node: ast.Subscript) -> tuple[Value, Value]:
        """Evaluate the container and the index of a subscript that is assigned or deleted."""
        if isinstance(node.slice, ast.Slice):
            raise Unsupported("changing a slice", advice="build a new list from the parts")
        return self.value(node.value), self.value(node.slice)

    def _assign_item(self, whole: Value, index: Value, item: Value) -> None:
        self.e.dispatch(
            lambda one: (type_impls.of(one) or TypeImpl()).assign(self.e, one, index, item), whole
        )

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Subscript):
                raise Unsupported("`del` of a variable", advice="leave it out")
            whole, index = self._subscript_target(target)
            self.e.dispatch(
                lambda one, at=index: (type_impls.of(one) or TypeImpl()).delete(self.e, one, at),
                whole,
            )

    def _assign(self, node: ast.Assign) -> None:
        value = self.lazy(node.value) if len(node.targets) == 1 else self.value(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._bind(node.target, self.lazy(node.value))

    def _augassign(self, node: ast.AugAssign) -> None:
        symbol, definition = SYMBOLS[type(node.op)], self.frame.function.definition

        def on_target(operand: Value, target: Value) -> Value:
            found = type_impls.first_answer(
                (target,), lambda impl: impl.in_place(self.e, symbol, target, operand)
            )
            stays = arrays.is_array(operand)
            return found or self.e.dispatch(
                plain, target, operand if stays else self.e.materialize(operand)
            )

        def plain(target: Value, operand: Value) -> Value:
            if not arrays.is_array(target):
                return arithmetic.binary(self.e, symbol, target, operand)
            if not uses.is_unshared(definition, node.target):
                raise Unsupported(
                    f"`{symbol}=` on an array that may be shared; write x = x {symbol} y", advice=""
                )
            return numpy.in_place(self.e, symbol, target, operand)

        place = (
            self._subscript_target(node.target) if isinstance(node.target, ast.Subscript) else None
        )
        old = (
            self.e.dispatch(partial(indexing.item, self.e), *place)
            if place
            else self.value(node.target)
        )
        new = self.e.dispatch(partial(on_target, self.lazy(node.value)), old)
        if place:
            self._assign_item(*place, new)
        else:
            self._bind(node.target, new)

    def _expr(self, node: ast.Expr) -> None:
        inner = node.value
        if isinstance(inner, ast.Yield):
            self.frame.on_yield(self.value(inner.value))
        elif isinstance(inner, ast.YieldFrom):
            iteration.each(self.e, self.lazy(inner.value), self.frame.on_yield)
        elif not isinstance(inner, ast.Constant):
            self.value(inner)

    def _return(self, node: ast.Return) -> None:
        value = self.lazy(node.value) if node.value else NONE
        if reason := self.e.forbids(self._returned):
            self.e.hand_back(reason)
        self.frame.on_return(value)
        self.e.jump(self._returned)

    def _if(self, node: ast.If) -> None:
        test = self.condition(node.test)
        self.branch(
            node.test, test, partial(self._block, node.body), partial(self._block, node.orelse)
        )

    def _for(self, node: ast.For) -> None:
        iterable, broken = self.lazy(node.iter), self.e.label()

        def body(item: Value) -> None:
            self.locate(node)
            self._iteration(node, broken, lambda: self._bind(node.target, item))

        iteration.each(self.e, iterable, body)
        self._block(node.orelse)
        self.e.land(broken)

    def _while(self, node: ast.While) -> None:
        ended, broken = self.e.label(), self.e.label()

        def test() -> None:
            self.e.jump(ended, comparisons.negation(self.condition(node.test)).code)
            self.e.carry_on()
            self.assume(node.test, True)

        self.e.loop(lambda: self._iteration(node, broken, test))
        self.e.land(ended)
        self._block(node.orelse)
        self.e.land(broken)

    def _iteration(
        self, node: ast.For | ast.While, broken: Label, first: Callable[[], None]
    ) -> None:
        """Translate one iteration of a loop. `first` binds its target or tests its condition."""
        continued, kept = self.e.label(), dict(self.frame.kept)
        with self.e.statement():
            first()
        self._loops.append((continued, broken))
        self._block(node.body)
        self._loops.pop()
        self.frame.kept = kept  # the body may be translated again, for another yield or type
        self.e.land(continued)

    def _continue(self, node: ast.Continue) -> None:
        self.e.jump(self._loops[-1][0])

    def _break(self, node: ast.Break) -> None:
        self.e.jump(self._loops[-1][1])

    def _pass(self, node: ast.Pass) -> None:
        pass

    _nonlocal = _pass

    def _global(self, node: ast.Global) -> None:
        """Allow reading globals. Assigning one is refused where that happens."""
        if self.frame.function.enclosing:
            raise Unsupported("`global` in an inner function")

    def _raise(self, node: ast.Raise) -> None:
        raised, call = None, node.exc if isinstance(node.exc, ast.Call) else None
        if self.e.handlers and node.exc and not node.cause and not (call and call.keywords):
            with contextlib.suppress(Unsupported):
                raised = self.value(call.func if call else node.exc).obj
        if not (isinstance(raised, type) and _is_plain_error(raised) and self.e.catches(raised)):
            self.e.hand_back(_RAISED)
        with self.e.tolerating(), self.e.statement():
            for argument in call.args if call else ():  # for the errors that they may raise
                self.value(argument)
            self.e.hand_back(_RAISED, raised)

    def _try(self, node: ast.Try) -> None:
        if node.finalbody:
            raise Unsupported("`finally`", advice="put its statements after the `try`")
        e, ended, log = self.e, self.e.label(), self.e.accesses
        start = log.position
        clauses = [(self._classes(handler.type), e.label()) for handler in node.handlers]
        named, has_effects = log.places(Use.READ, start), bool(log.places(Use.WRITE, start))
        with e.handling([*e.handlers, *reversed(clauses)]):
            self._block(node.body)
        if has_effects or (named and named & log.places(Use.WRITE, start)):
            # CPython evaluates a clause's classes only once there is an exception.
            raise Unsupported("an `except` whose classes are computed", advice="write them out")
        self._block(node.orelse)
        for handler, (_, caught) in zip(node.handlers, clauses, strict=True):
            e.jump(ended)
            e.land(caught)
            if e.env is not None:
                with e.tolerating(), e.statement():
                    self._handle(handler)
        e.land(ended)

    def _handle(self, handler: ast.ExceptHandler) -> None:
        """Translate the body of an `except` clause."""
        frame = self.binder(handler.name) if handler.name else self.frame
        outer = frame.caught
        if handler.name:  # CPython runs a handler that reads or assigns it
            frame.caught = outer - {handler.name}
            frame.bind(self.e, handler.name, Value(types.UNBOUND))
            frame.caught = outer | {handler.name}
        self._block(handler.body)
        frame.caught = outer

    def _with(self, node: ast.With) -> None:
        (item, *more), caught = node.items, self.e.label()
        call = item.context_expr
        if more or item.optional_vars or not isinstance(call, ast.Call):
            raise unsupported(node)
        if self.value(call.func).obj is not contextlib.suppress:
            raise unsupported(node)
        classes = tuple(class_ for argument in call.args for class_ in self._classes(argument))
        with self.e.handling([*self.e.handlers, (classes, caught)]):
            self._block(node.body)
        self.e.land(caught)

    def _classes(self, node: ast.expr | None) -> tuple[type, ...]:
        """Return the classes that an `except` names, which must be known while compiling."""
        given = constant_of(self.value(node), "an exception's class") if node else BaseException
        classes = given if isinstance(given, tuple) else (given,)
        if not all(isinstance(c, type) and issubclass(c, BaseException) for c in classes):
            raise Unsupported(f"`except {given!r}`")
        return classes

    def _assert(self, node: ast.Assert) -> None:
        if not sys.flags.optimize:
            plain = node.msg is None or isinstance(node.msg, ast.Constant)
            self.e.require(
                self.condition(node.test), "an assertion fails", AssertionError if plain else None
            )

    def _functiondef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Unsupported("a decorator on an inner function")
        self.binder(node.name).bind(self.e, node.name, self._lambda(node))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            whole = isinstance(node, ast.Import)
            name = alias.name if whole else getattr(node, "module", None)
            if name not in _IMPORTABLE or getattr(node, "level", None):
                raise Unsupported("this import", advice="move it to the top of the file")
            module = captures.module(import_module(name))
            value = static(module) if whole else self.unit.side.attribute(module, alias.name)
            self._bind(ast.Name(alias.asname or alias.name), value)

    _importfrom = _import
