"""Calls. Library functions come from the registry, and every Python function is inlined."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from types import FunctionType, GeneratorType, MethodDescriptorType, MethodType
from typing import Any, Protocol

import numpy as np

from gpmr.closures import origins, walk
from gpmr.closures.origins import Origin
from gpmr.compiler.analysis import reducer_rewrite, scopes, source, uses
from gpmr.compiler.core import advice, type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Emitter, LazyIterable
from gpmr.compiler.core.registry import Overload, Passing, invoke
from gpmr.compiler.core.type_impls import BoundMethod
from gpmr.compiler.core.values import NONE, Unsupported, Value, static, tuple_of
from gpmr.compiler.frames import Frame, Function, Named, or_default, stays_lazy
from gpmr.compiler.frontend import attributes
from gpmr.compiler.job.captures import AccessPath, CapturedObject, SideData
from gpmr.compiler.job.yields import PairSink
from gpmr.compiler.lib import loader
from gpmr.compiler.lib.numpy import members
from gpmr.compiler.lib.objects.instances import InstanceImpl
from gpmr.compiler.ops import arrays
from gpmr.model import types
from gpmr.model.stored.instances import member_of

_CLOSED_EARLY = "a generator is left at a `yield` under `finally` or a bare `except`"


class Inliner(Protocol):
    """The function that translates a frame's body, which this module cannot import."""

    def __call__(self, unit: TranslationUnit, frame: Frame) -> None: ...


@dataclass
class TranslationUnit:
    """What all the frames of one job share."""

    e: Emitter
    side: SideData
    sink: PairSink
    inline: Inliner
    frame: Frame | None = None
    """The frame whose code is being translated."""

    def __post_init__(self) -> None:
        self.numbers, self.calls = count(), self.e.variable("u32")
        self.e.call = lambda f, /, *given, **named: self.call(self.frame, f, list(given), named)
        self.e.call_each = lambda body, f, *given: body(
            self.call(self.frame, f, list(given), {}, body)
        )
        self.e.call_method = lambda owner, name, *given: self.call_method(
            owner, name, list(given), {}
        )
        self.e.count, self.e.capture = self.sink.count, self.side.derived
        self.e.attribute = functools.partial(attributes.read, self.side)

    def call(
        self,
        caller: Frame | None,
        callee: Value,
        arguments: list[Value],
        named: Named,
        on_return: Body | None = None,
    ) -> Value:
        """Translate a call, and return its value.

        With `on_return`, each result of a plain function goes there instead, even a lazy one.
        """
        obj = callee.obj
        if callee.tests:
            return self.e.dispatch(lambda one: self.call(caller, one, arguments, named), callee)
        if isinstance(obj, BoundMethod):
            return self.call_method(obj.owner, obj.name, arguments, named)
        if isinstance(obj, CapturedObject):
            callee, arguments, named = self._unwrap(obj, arguments, named)
            return self.call(caller, callee, arguments, named, on_return)
        if isinstance(type_impls.of(callee), InstanceImpl) and isinstance(
            method := member_of(type_impls.class_of(callee) or object, "__call__"), FunctionType
        ):
            return self.call(caller, static(method), [callee, *arguments], named, on_return)
        if len(arguments) == 1 and (found := reducer_rewrite.lookup(obj, arguments[0])):
            return found
        obj = loader.find(obj) or obj
        if isinstance(obj, Overload):
            return self._call_overload(obj, arguments, named)
        if isinstance(obj, FunctionType):
            # These two libraries compile only through their overloads.
            if origins.of(obj) is Origin.STANDARD or origins.is_defined_in(obj, np):
                raise _refused_call(obj, f"{obj.__module__}.{obj.__qualname__}")
            obj = Function(source.definition_of(obj), obj)
        if isinstance(obj, Function):
            call = _Call(self, caller, obj, self._bind(obj, arguments, named), self.e.where)
            return static(call) if scopes.is_generator(obj.definition) else call.result(on_return)
        if isinstance(obj, MethodDescriptorType) and arguments:  # such as str.lower
            return self._call_unbound(obj, arguments, named)
        raise _refused_call(obj, str(callee.type))

    def call_method(self, owner: Value, name: str, arguments: list[Value], named: Named) -> Value:
        """Translate a method call, once for each member of the owner's union."""

        def missing(e: Emitter, one: Value, /, *rest: Value, **more: Value) -> Value:
            raise attributes.refused("method", one, name)

        def on_member(one: Value) -> Value:
            impl, e = type_impls.of(one), self.e
            if impl and (raw := impl.method(name)):
                return invoke(raw, f"{name}()", e, one, *arguments, **named)
            stored = [a if arrays.is_array(a) else e.materialize(a) for a in arguments]
            keywords = {
                k: v if isinstance(v.obj, BoundMethod) else e.materialize(v)
                for k, v in named.items()
            }
            if found := impl and impl.call_method(e, one, name, stored, keywords):
                return found
            is_numpy = arrays.is_array(one) or one.dtype
            methods = members.METHODS if is_numpy else impl.methods if impl else {}
            method = Overload(methods.get(name, missing), f"{name}()", Passing.LAZY)
            return self._call_overload(method, [one, *stored], keywords)

        return self.e.dispatch(on_member, owner)

    def _call_unbound(self, method: Any, arguments: list[Value], named: Named) -> Value:
        def plain(owner: Value) -> Value:
            if not issubclass(type_impls.class_of(owner) or object, method.__objclass__):
                raise Unsupported(f"{method.__qualname__}() of {owner.type}")
            return self.call_method(owner, method.__name__, arguments[1:], named)

        return self.e.dispatch(plain, arguments[0])

    def _call_overload(self, overload: Overload, arguments: list[Value], named: Named) -> Value:
        def plain(*values: Value) -> Value:
            positional, by_name = values[: len(arguments)], values[len(arguments) :]
            keywords = dict(zip(named, by_name, strict=True))
            return invoke(overload.handler, overload.label, self.e, *positional, **keywords)

        given = [*arguments, *named.values()]
        if overload.passing is Passing.PLAIN:
            given = list(map(self.e.materialize, given))
        return plain(*given) if overload.passing is Passing.RAW else self.e.dispatch(plain, *given)

    def _unwrap(
        self, holder: CapturedObject, arguments: list[Value], named: Named
    ) -> tuple[Value, list[Value], Named]:
        """Return the function and all arguments behind a partial, bound method or callable."""
        held, path, capture = holder.held, holder.path, self.side.capture
        if type(held) is functools.partial:
            positional, by_name = path.attribute("args"), path.attribute("keywords")
            first = [capture(positional.item(at), item) for at, item in enumerate(held.args)]
            keywords = {name: capture(by_name.item(name), v) for name, v in held.keywords.items()}
            return capture(path.attribute("func"), held.func), first + arguments, keywords | named
        if isinstance(held, MethodType):
            owner = capture(path.attribute("__self__"), held.__self__)
            return capture(path.attribute("__func__"), held.__func__), [owner, *arguments], named
        if isinstance(method := inspect.getattr_static(type(held), "__call__", None), FunctionType):
            callee = capture(path.attribute("__class__").attribute("__call__"), method)
            return callee, [static(holder), *arguments], named
        raise _refused_call(held, str(holder), types.Static(holder))

    def _bind(self, function: Function, arguments: list[Value], named: Named) -> Named:
        """Return the value of each parameter, with defaults filled in."""
        home = function.home
        if function.enclosing is None:
            defaults, keywords = list(home.__defaults__ or ()), home.__kwdefaults__ or {}
        else:
            defaults, keywords = scopes.literal_defaults(function.definition)
        signature = scopes.signature_of(function.definition, defaults, keywords)
        try:
            bound = signature.bind(*arguments, **named).arguments
        except TypeError as error:
            if origins.is_engine(home.__code__):  # its parameters may not be the library's
                raise Unsupported("a call with these arguments", topic="call") from None
            raise Unsupported(f"a call to {function}: {error}", advice="") from None

        def default(parameter: inspect.Parameter) -> Value:
            if function.enclosing:
                return self.side.constant(parameter.default)
            path = AccessPath(self.side.path_to(home), walk.default_of, parameter.name)
            return self.side.capture(path, parameter.default)

        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound[name] = tuple_of(map(self.e.materialize, bound.get(name, ())))
            elif parameter.kind is parameter.VAR_KEYWORD:
                bound[name] = self.e.call(static(dict), **bound.get(name, {}))
            elif parameter.default is not parameter.empty:
                given = bound.get(name)
                bound[name] = or_default(self.e, given, functools.partial(default, parameter))
        once = uses.bound_once(function.definition)
        return {
            name: value
            if name in once and stays_lazy(function, value, once[name])
            else self.e.materialize(value)
            for name, value in bound.items()
        }


@dataclass(eq=False)
class _Call(LazyIterable):
    """A function bound to its arguments. As an iterable, it is a generator that has not started."""

    unit: TranslationUnit
    caller: Frame | None
    function: Function
    arguments: Named
    where: Hashable

    @property
    def python_class(self) -> type:
        return Iterator if self.function.is_prelude else GeneratorType

    def result(self, on_return: Body | None) -> Value:
        """Inline a function that is no generator, and return its value."""
        e, name = self.unit.e, self.unit.e.name("r")
        stored: list[types.Type] = []
        lazy: list[Value] = []

        def keep(value: Value) -> None:
            is_lazy = isinstance(value.obj, LazyIterable | Function)
            needs_frame = is_lazy and type_impls.class_of(value) not in (list, type_impls.ARRAY)
            can_fuse = isinstance(value.obj, arrays.LazyArray) and value.obj.is_worth_fusing
            if (needs_frame or can_fuse) and scopes.returns_at_its_end(self.function.definition):
                lazy.append(value)
            else:
                stored.append(e.store(name, value))

        def deliver(value: Value) -> None:
            with e.handling(handlers):  # a `try` around the `return` has ended by then
                if on_return:
                    self.unit.frame = caller
                (on_return or keep)(value)

        handlers, caller = e.handlers, self.unit.frame
        names = self._run(deliver, _ignore)
        e.carry_on()
        if lazy:  # it will read the function's variables
            return lazy[0]
        e.forget(names)
        return NONE if on_return else e.load(name, types.join(*stored))

    def each(self, e: Emitter, body: Body) -> None:
        e.forget(self._run(_ignore, self._outside(body)))

    def _outside(self, body: Body) -> Body:
        """Wrap a caller's loop body, which is inlined in this generator but outside its `try`."""
        unit, e = self.unit, self.unit.e
        handlers, frame, where = e.handlers, unit.frame, e.where

        def outside(value: Value) -> None:
            unit.frame, e.where = frame, where
            own = e.handlers[len(handlers) :]
            if resists := any(issubclass(GeneratorExit, classes) for classes, _ in own):
                e.access(Use.WRITE, self)  # whether it has ended makes a difference
            with e.handling(handlers), e.confining(_CLOSED_EARLY) if resists else nullcontext():
                body(value)

        return outside

    def _run(self, on_return: Body, on_yield: Body) -> list[str]:
        """Inline the function's body in a new frame, and return the C++ names of its variables."""
        e, above = self.unit.e, self.caller
        while above and not origins.is_engine(self.function.home.__code__):  # its types end it
            if above.function.definition is self.function.definition:
                raise Unsupported(
                    f"recursion in {self.function}", advice="use a loop, with a list as its stack"
                )
            above = above.caller
        names = scopes.local_names(self.function.definition)
        storage = {name: e.name("v") for name in names}
        has_closures = scopes.defines_functions(self.function.definition)
        stamp = e.variable("u32", f"++{self.unit.calls}") if has_closures else "0"
        number = next(self.unit.numbers)
        frame = Frame(
            self.function, self.caller, storage, on_return, on_yield, self.where, number, stamp
        )
        before = self.unit.frame, e.where
        for name, variable in storage.items():
            e.access(Use.CREATE, variable)
            e.assign(variable, Value(types.UNBOUND))
            if name in self.arguments:
                frame.bind(e, name, self.arguments[name])
        with self._blamed():
            self.unit.inline(self.unit, frame)
        self.unit.frame, e.where = before
        return list(storage.values())

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Report a refusal inside an installed package at the user's call, which they can edit."""
        e, home = self.unit.e, self.function.home
        place, known = e.place, len(e.problems)
        yield
        if place.is_installed or not place.line or origins.of(home) is not Origin.INSTALLED:
            return
        name = f"{str(home.__module__).partition('.')[0]}.{home.__qualname__}"
        for at, problem in enumerate(e.problems[known:], known):
            if problem.place and problem.place.is_installed:
                e.problems[at] = _refused_call(home, name)
                e.problems[at].place = place

    def __str__(self) -> str:
        if self.function.is_prelude:
            return "a built-in iterator"
        return f"the generator {self.function}".replace("a comprehension", "expression")


def _refused_call(callee: object, name: str, *operands: types.Type) -> Unsupported:
    """Return the refusal of a call to something that does not compile, with the callee's advice."""
    topic = advice.topic_of_call(callee)
    return Unsupported(f"a call to {name}", topic=topic, operands=list(operands))


def _ignore(value: Value) -> None:
    return None
