"""Translates the statements of one inlined call."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import chain
from typing import TypeGuard

import numpy as np

from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Label
from gpmr.compiler.core.values import NONE, Unsupported, Value, constant_of, static
from gpmr.compiler.frames import Frame
from gpmr.compiler.frontend.assignments import Assignments
from gpmr.compiler.frontend.calls import TranslationUnit
from gpmr.compiler.frontend.expressions import unsupported
from gpmr.compiler.frontend.patterns import Patterns
from gpmr.compiler.job import captures
from gpmr.compiler.lib import loader
from gpmr.compiler.ops import comparisons, iteration
from gpmr.model import types

_RAISED = "an exception is raised"
_IMPORTABLE = {*"bisect heapq itertools operator string".split(), *loader.MODULES}
_IMPORTABLE = _IMPORTABLE & sys.stdlib_module_names | {"os.path", "urllib.parse"}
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


def _only_ignores(call: ast.Call) -> bool:
    """Return whether a call's arguments are all keywords, with the value "ignore"."""
    return not call.args and all(
        keyword.arg in ("all", *np.geterr()) and getattr(keyword.value, "value", None) == "ignore"
        for keyword in call.keywords
    )


def inline(unit: TranslationUnit, frame: Frame) -> None:
    """Translate the body of a frame's function at the current point."""
    Statements(unit, frame).run()


class Statements(Assignments, Patterns):
    """The translator of statements. The method for `ast.For` is `_for`, and so on."""

    def __init__(self, unit: TranslationUnit, frame: Frame) -> None:
        super().__init__(unit, frame)
        self._returned = self.e.label()
        self._loops = []
        self._give_result: Body = self._leave
        """Translates a `return` of a value, which a `finally` may put off."""

    def run(self) -> None:
        """Translate the function's body, which returns None if it runs off its end."""
        definition = self.frame.function.definition
        if isinstance(definition, ast.Lambda):
            self._block([ast.copy_location(ast.Return(definition.body), definition.body)])
        else:
            self._block([*definition.body, ast.copy_location(ast.Return(), definition)])
        self.e.land(self._returned)

    def _block(self, statements: list[ast.stmt]) -> Value:
        self.e.boundary(scope := object())
        for node in statements:
            if self.e.env is None:
                break
            with self.e.statement():
                self.locate(node)
                self._statement(node)
            self.e.boundary(scope)
        return NONE

    def _statement(self, node: ast.stmt) -> None:
        translate = getattr(self, f"_{type(node).__name__.lower()}", None)
        if translate is None:
            raise unsupported(node)
        translate(node)

    def _expr(self, node: ast.Expr) -> None:
        inner = node.value
        if isinstance(inner, ast.Yield):
            self.frame.on_yield(self.value(inner.value))
        elif isinstance(inner, ast.YieldFrom):
            iteration.each(self.e, self.lazy(inner.value), self.frame.on_yield)
        elif not isinstance(inner, ast.Constant):
            self.value(inner)

    def _return(self, node: ast.Return) -> None:
        self._give_result(self.lazy(node.value) if node.value else NONE)

    def _leave(self, value: Value) -> None:
        if reason := self.e.forbids(self._returned):
            self.e.hand_back(reason)
        self.frame.on_return(value)
        self.e.jump(self._returned)

    def _if(self, node: ast.If) -> None:
        test = self.condition(node.test)
        self.branch(
            node.test, test, partial(self._block, node.body), partial(self._block, node.orelse)
        )

    def _match(self, node: ast.Match) -> None:
        e, subject = self.e, self.value(node.subject)
        ended, unmatched = e.label(), e.name("subject")
        e.assign(unmatched, subject)
        holders = [unmatched, *self._storage_of(node.subject)]
        for case in node.cases:
            failed, start = e.label(), e.accesses.position
            with e.statement():
                e.carry_on()
                left = e.read(unmatched) if subject.tests else subject
                for name, value in self.pattern(case.pattern, left, failed, holders).items():
                    self._bind(ast.Name(name), value)
                if case.guard:
                    self._go_on_if(case.guard, failed)
            written = e.accesses.places(Use.WRITE, start)
            holders = [holder for holder in holders if holder not in written]
            self._block(case.body)
            e.jump(ended)
            e.land(failed)
        e.land(ended)
        e.forget([unmatched])

    def _storage_of(self, node: ast.expr) -> list[str]:
        """Return the variable in the emitter that an expression reads, if it is only a name."""
        if isinstance(node, ast.Name) and (frame := self.frame.owner(node.id)):
            return [] if node.id in frame.kept else [frame.storage[node.id]]
        return []

    def _go_on_if(self, test: ast.expr, otherwise: Label) -> None:
        """Jump away unless a test holds, and narrow the variables' types by it."""
        self.e.jump(otherwise, comparisons.negation(self.condition(test)).code)
        self.e.carry_on()
        self.assume(test, True)

    def _for(self, node: ast.For) -> None:
        self._loop_over(self.lazy(node.iter), node, partial(self._bind, node.target))

    def _loop_over(self, iterable: Value, node: ast.For | ast.While, bind: Body) -> None:
        broken = self.e.label()

        def body(item: Value) -> None:
            self.locate(node)
            self._iteration(node, broken, partial(bind, item))

        iteration.each(self.e, iterable, body)
        self._block(node.orelse)
        self.e.land(broken)

    def _while(self, node: ast.While) -> None:
        ended, broken = self.e.label(), self.e.label()
        test = partial(self._go_on_if, node.test, ended)
        self.e.loop(lambda: self._iteration(node, broken, test))
        self.e.land(ended)
        self._block(node.orelse)
        self.e.land(broken)

    def _iteration(
        self, node: ast.For | ast.While, broken: Label, first: Callable[[], object]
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
            raise Unsupported("`global` in an inner function", advice="leave it out")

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
            self._finally(partial(self._try_except, node), node.finalbody)
        else:
            self._try_except(node)

    def _finally(self, body: Callable[[], None], last: list[ast.stmt]) -> None:
        """Translate `body`, and a copy of the statements `last` for each way of leaving it.

        An exception that no compiled `except` catches hands the record back. So does leaving a
        generator that waits in `body`, since only CPython knows when that is closed.
        """
        e, loops, give_result = self.e, self._loops, self._give_result
        ended, returned, result = e.label(), e.label(), e.name("result")
        detours = [(e.label(), e.label()) for _ in loops[-1:]]
        clauses = [(classes, label and e.label()) for classes, label in e.handlers]

        def put_off(value: Value) -> None:
            e.assign(result, value)
            e.jump(returned)

        def way_out(start: Label, then: Callable[[], object]) -> None:
            e.land(start)
            self._block(last)
            with e.statement():
                e.carry_on()
                then()

        self._loops, self._give_result = detours, put_off
        try:
            with e.handling([*e.handlers, ((BaseException,), None), *clauses]):
                body()
        finally:
            self._loops, self._give_result = loops, give_result
        way_out(e.label(), partial(e.jump, ended))
        way_out(returned, lambda: give_result(e.read(result)))
        for detour, label in zip(chain(*detours), chain(*loops[-1:]), strict=True):
            way_out(detour, partial(e.jump, label))
        with e.tolerating():
            for (_, raised), (_, caught) in zip(clauses, e.handlers, strict=True):
                if raised and caught:
                    way_out(raised, partial(e.jump, caught))
        e.land(ended)

    def _try_except(self, node: ast.Try) -> None:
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
        if (manager := self.value(call.func).obj) is np.errstate and _only_ignores(call):
            self._block(node.body)  # compiled code gives none of NumPy's warnings
            return
        if manager is not contextlib.suppress:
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
            what = "a decorator on an inner function"
            raise Unsupported(what, advice="define it at the top level of the file")
        self.binder(node.name).bind(self.e, node.name, self._lambda(node))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            whole = isinstance(node, ast.Import)
            name = alias.name if whole else getattr(node, "module", None)
            if name not in _IMPORTABLE or getattr(node, "level", None):
                raise Unsupported("this import", advice="move it to the top of the file")
            module, bound = import_module(name), alias.asname or alias.name.partition(".")[0]
            if whole:  # without `as`, `import os.path` gives `os`
                value = static(captures.module(module if alias.asname else sys.modules[bound]))
            else:
                value = self.unit.side.attribute(captures.module(module), alias.name)
            self._bind(ast.Name(bound), value)

    _importfrom = _import
