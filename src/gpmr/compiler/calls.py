"""Calls. Built-ins come from tables, and every Python function is inlined."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, Protocol

from gpmr.compiler import (
    arrays,
    dates,
    documents,
    functions,
    indexing,
    intrinsics,
    kinds,
    mathematics,
    methods,
    numerics,
    patterns,
    scopes,
    source,
    strings,
)
from gpmr.compiler import named as named_tuples
from gpmr.compiler.effects import Effects
from gpmr.compiler.emitter import Body, Emitter, Stream
from gpmr.compiler.kinds import checked
from gpmr.compiler.side import Holder, Path, SideData
from gpmr.compiler.values import NONE, TEXTS, Unsupported, Value, static, tuple_of
from gpmr.model import counters, types

Named = dict[str, Value]

_LIBRARY = strings.FUNCTIONS | patterns.FUNCTIONS | dates.FUNCTIONS | documents.FUNCTIONS


@dataclass(frozen=True)
class Function:
    """`home` supplies its globals; `enclosing` is the frame that defined it, if it is nested."""

    definition: source.Definition
    home: FunctionType
    enclosing: Frame | None = None

    def __str__(self) -> str:
        return str(getattr(self.definition, "name", "a lambda"))


@dataclass(eq=False)
class Frame:
    """One inlined call."""

    function: Function
    caller: Frame | None
    storage: dict[str, str]
    on_return: Body
    on_yield: Body


class Inliner(Protocol):
    def __call__(self, unit: Unit, frame: Frame) -> None: ...


@dataclass
class Unit:
    """What all the frames of one job share."""

    e: Emitter
    side: SideData
    effects: Effects
    inline: Inliner

    def call(
        self,
        caller: Frame | None,
        callee: Value,
        arguments: list[Value],
        named: Named,
        on_return: Body | None = None,
    ) -> Value:
        """With `on_return`, a plain function's results go there as they are, lazy ones included."""
        thing = callee.thing
        if callee.tests:
            return self.e.dispatch(lambda one: self.call(caller, one, arguments, named), callee)
        if isinstance(thing, Holder):
            callee, arguments, named = self._unwrap(thing, arguments, named)
            return self.call(caller, callee, arguments, named, on_return)
        if len(arguments) == 1 and (found := indexing.field(f"{callee.type}()", arguments[0])):
            return found  # the values of a reducer that runs as a fold
        if handler := functions.ON_ITERABLES.get(thing) or intrinsics.FUNCTIONS.get(thing):
            return checked(handler, f"{callee.type}()", self.e, *arguments, **named)
        if handler := intrinsics.HIGHER_ORDER.get(thing):
            function, *trees = map(self.e.lasting, arguments)
            return handler(
                self.e, lambda *given: self.call(caller, function, list(given), {}), *trees
            )
        if handler := numerics.FUNCTIONS.get(thing):
            return self._on_plain_types(handler, f"numpy.{callee.type}()", arguments, named)
        if thing is abs and len(arguments) == 1 and arrays.is_array(arguments[0]):
            return functions.ON_PLAIN_TYPES[abs](self.e, *arguments)
        arguments = [self.e.lasting(argument) for argument in arguments]
        if thing in _LIBRARY:
            return self._on_plain_types(_LIBRARY[thing], f"{callee.type}()", arguments, named)
        if found := named_tuples.construct(self.e, thing, arguments, named):
            return found
        if isinstance(thing, MethodDescriptorType) and arguments:  # such as str.lower
            return self._call_unbound(thing, arguments, named)
        if isinstance(thing, BuiltinFunctionType) and kinds.is_compiled_in(thing.__self__):
            return self.call_method(static(thing.__self__), thing.__name__, arguments, named)
        if thing is counters.counter:
            return self._on_plain_types(self.effects.count, "counter()", arguments, named)
        if handler := functions.ON_PLAIN_TYPES.get(thing) or mathematics.NATIVE.get(thing):
            return self._on_plain_types(handler, f"{callee.type}()", arguments, named)
        thing = mathematics.IN_PYTHON.get(thing, thing)
        if isinstance(thing, FunctionType):
            if source.is_standard(thing) or str(thing.__module__).startswith("numpy"):
                raise Unsupported(f"a call to {thing.__module__}.{thing.__qualname__}")
            thing = Function(source.definition_of(thing), thing)
        if not isinstance(thing, Function):
            raise Unsupported(f"a call to {callee.type}")
        call = _Call(self, caller, thing, self._bind(thing, arguments, named))
        return static(call) if scopes.is_generator(thing.definition) else call.result(on_return)

    def call_method(self, owner: Value, name: str, arguments: list[Value], named: Named) -> Value:
        def method(e: Emitter, text: Value, /, *rest: Value, **more: Value) -> Value:
            if (arrays.is_array(text) or text.dtype) and name in numerics.METHODS:
                return checked(numerics.METHODS[name], f"{name}()", e, text, *rest, **more)
            if text.kind not in TEXTS or name not in methods.METHODS:
                raise Unsupported(f"the method `{name}` of {text.type}")
            return checked(methods.METHODS[name], f"{name}()", e, text, *rest, **more)

        def on_member(one: Value) -> Value:
            kind, e = kinds.of(one), self.e
            if kind and name in kind.raw_methods:
                return checked(kind.raw_methods[name], f"{name}()", e, one, *arguments, **named)
            lasting = [a if arrays.is_array(a) else e.lasting(a) for a in arguments]
            if found := named_tuples.method(e, one, name, lasting, named):
                return found
            handler = kind.methods.get(name, method) if kind else method
            return self._on_plain_types(handler, f"{name}()", [one, *lasting], named)

        return self.e.dispatch(on_member, owner)

    def _call_unbound(self, method: Any, arguments: list[Value], named: Named) -> Value:
        def plain(owner: Value) -> Value:
            if owner.kind != method.__objclass__.__name__:
                raise Unsupported(f"{method.__qualname__}() of {owner.type}")
            return self.call_method(owner, method.__name__, arguments[1:], named)

        return self.e.dispatch(plain, arguments[0])

    def _on_plain_types(
        self, handler: Callable[..., Value | None], what: str, arguments: list[Value], named: Named
    ) -> Value:
        def plain(*values: Value) -> Value:
            keywords = dict(zip(named, values[len(arguments) :], strict=True))
            return checked(handler, what, self.e, *values[: len(arguments)], **keywords)

        return self.e.dispatch(plain, *arguments, *named.values())

    def _unwrap(
        self, holder: Holder, arguments: list[Value], named: Named
    ) -> tuple[Value, list[Value], Named]:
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
        raise Unsupported(f"a call to {holder}")

    def _bind(self, function: Function, arguments: list[Value], named: Named) -> Named:
        given, home = function.definition.args, function.home
        if given.kwarg:
            raise Unsupported(f"{function}, which takes **{given.kwarg.arg}")
        if function.enclosing is None:
            defaults, keywords = list(home.__defaults__ or ()), home.__kwdefaults__ or {}
        else:
            defaults = [_constant(node) for node in given.defaults]
            pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
            keywords = {a.arg: _constant(node) for a, node in pairs if node}
        signature = scopes.signature_of(function.definition, defaults, keywords)
        try:
            bound = signature.bind(*arguments, **named).arguments
        except TypeError as error:
            raise Unsupported(f"a call to {function}: {error}") from None
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound[name] = tuple_of(bound.get(name, ()))
            elif name not in bound and function.enclosing:
                bound[name] = self.side.constant(parameter.default)
            elif name not in bound:
                path = Path(self.side.path_to(home), scopes.default_of, name)
                bound[name] = self.side.capture(path, parameter.default)
        return dict(bound)


@dataclass(eq=False)
class _Call(Stream):
    """A function with its arguments. As a stream, it is a generator that has not started."""

    unit: Unit
    caller: Frame | None
    function: Function
    arguments: Named
    _results: list[types.Type] = field(default_factory=list)

    def result(self, on_return: Body | None) -> Value:
        e = self.unit.e
        name = e.name("r")
        self._run(on_return or (lambda value: self._results.append(e.store(name, value))), _ignore)
        e.carry_on()
        return NONE if on_return else e.load(name, types.join(*self._results))

    def each(self, e: Emitter, body: Body) -> None:
        self._run(_ignore, body)

    def _run(self, on_return: Body, on_yield: Body) -> None:
        e, above = self.unit.e, self.caller
        while above and not source.is_own(self.function.home.__code__):  # its types end it
            if above.function.definition is self.function.definition:
                raise Unsupported(f"recursion in {self.function}")
            above = above.caller
        names = scopes.local_names(self.function.definition)
        storage = {name: e.name("v") for name in names}
        with e.scope(list(storage.values())):
            for name, value in self.arguments.items():
                e.assign(storage[name], value)
            self.unit.inline(
                self.unit, Frame(self.function, self.caller, storage, on_return, on_yield)
            )

    def __str__(self) -> str:
        return f"the generator {self.function}"


def _ignore(value: Value) -> None:
    return None


def _constant(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise Unsupported("an inner function whose default is not a constant") from None
