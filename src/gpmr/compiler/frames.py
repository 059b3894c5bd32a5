"""Functions as values, and the variables of each inlined call."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType

from gpmr.compiler.analysis import scopes, source, uses
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Emitter, LazyIterable
from gpmr.compiler.core.type_impls import BoundMethod
from gpmr.compiler.core.values import Value
from gpmr.compiler.ops import array_writing, arrays
from gpmr.model import types

Named = dict[str, Value]


@dataclass(frozen=True)  # with `frozen`, mypy would take `home` for a method
class Function:
    """A Python function as a compile-time value.

    `home` is the real function that supplies its globals. `enclosing` is the frame that defined it,
    if it is an inner function.
    """

    definition: source.Definition
    home: FunctionType
    enclosing: Frame | None = None

    @property
    def is_prelude(self) -> bool:
        """Whether its module is marked as part of the prelude, and so stands in for built-ins."""
        return "IS_GPMR_PRELUDE" in self.home.__globals__

    def closure_stamp(self) -> str | None:
        """Return C++ for a number that tells this closure from those of other calls.

        It is None if the function reads no variable of an enclosing function.
        """
        names = {node.id for node in ast.walk(self.definition) if isinstance(node, ast.Name)}
        stamps = {
            str(frame.number) if name in frame.kept else frame.stamp
            for name in names.difference(scopes.local_names(self.definition))
            if self.enclosing and (frame := self.enclosing.owner(name))
        }
        return " + ".join(sorted(stamps)) or None

    def __str__(self) -> str:
        return str(getattr(self.definition, "name", "a lambda"))


@dataclass(eq=False)
class Frame:
    """One inlined call.

    `storage` maps each local name to its variable in the emitter. `on_return` and `on_yield`
    translate what the caller does with a result or an item. `where` is the emitter's `where` at the
    call.
    """

    function: Function
    caller: Frame | None
    storage: dict[str, str]
    on_return: Body
    on_yield: Body
    where: Hashable
    number: int
    """A number that differs each time that a call is translated."""
    stamp: str
    """C++ for a number that differs each time that a call runs, if it defines functions."""
    kept: Named = field(default_factory=dict)
    """Variables that need no storage: constants, and lazy iterables that are used once."""
    caught: frozenset[str] = frozenset()
    """The names that the `except` clauses around this point delete when they end."""
    buffers: dict[str, array_writing.Buffer] = field(default_factory=dict)
    """The memory of each variable that a loop assigns one new array after another."""

    def owner(self, name: str) -> Frame | None:
        """Return this frame or the enclosing one that has the variable, or None for a global."""
        enclosing = self.function.enclosing
        return self if name in self.storage else enclosing and enclosing.owner(name)

    def bind(self, e: Emitter, name: str, value: Value, *, in_loop: bool = False) -> None:
        """Assign a variable. A loop's body keeps a value only until the end of that round."""
        if name in self.caught:
            e.hand_back(f"`{name}` is assigned while it names an exception")
        e.access(Use.WRITE, self.storage[name])
        once = uses.bound_once(self.function.definition).get(name)
        if once is not None and (_is_constant(value) or stays_lazy(self.function, value, once)):
            self.kept[name] = value
            if in_loop and _is_constant(value):  # for a closure that is called later
                e.assign(self.storage[name], value)
        else:
            self.kept.pop(name, None)
            e.assign(self.storage[name], value)


def or_default(e: Emitter, given: Value | None, default: Callable[[], Value]) -> Value:
    """Return an argument, or else its default. One that `**` may not have given may be unbound."""
    if given is None:
        return default()
    if types.UNBOUND not in types.members_of(given.type):
        return given
    return e.dispatch(lambda one: default() if one.type == types.UNBOUND else one, given)


def _is_constant(value: Value) -> bool:
    """Return whether a value is a literal, side data or a tuple of those."""
    is_tuple = value.kind == "tuple" and bool(value.parts) and all(map(_is_constant, value.parts))
    return is_tuple or value.known is not None or value.const is not None


def stays_lazy(function: Function, value: Value, is_used_once: bool) -> bool:
    """Return whether a variable that is assigned once can hold this value unmaterialized.

    A lazy iterable can if it is used once. A prelude function may name one in several branches,
    since it loops over it in only one. An array also needs to be cheap to compute again.
    """
    if isinstance(value.obj, arrays.LazyArray):
        return is_used_once and value.obj.is_cheaper_than_stored
    if not isinstance(value.obj, LazyIterable):
        return isinstance(value.obj, BoundMethod)
    return is_used_once or (function.is_prelude and type_impls.class_of(value) is not list)
