"""Finds the outside state that a function may change, through methods, arguments and aliases.

It interprets the function's syntax tree abstractly, on the values of `aliases.py`, and enters each
of the user's functions that is called. An object of unknown class may be of any that the closure
has. `flow.py` follows the variables of one call, and this module gives calls and attributes their
meaning.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.closures import bytecode, walk
from gpmr.closures.walk import Closure
from gpmr.compiler.analysis import source
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.purity import aliases, libraries
from gpmr.compiler.purity.aliases import (
    CONTAINERS,
    Aliases,
    Fresh,
    LibraryMethod,
    Memoised,
    Named,
    Placeholder,
    holding,
    merged,
)
from gpmr.compiler.purity.flow import Flow, Inner, name_at
from gpmr.compiler.purity.footprint import BOUND, Footprint, Mutation
from gpmr.model import pickles

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_OPERATORS = frozenset(
    f"__{name}__"
    for name in "len bool str repr format hash int float contains eq ne lt le gt ge neg add sub "
    "mul truediv floordiv mod pow matmul and or xor radd rsub rmul".split()
)
_PLAIN_BASES = ("builtins", "typing", "abc", "enum", "collections.abc")
_FIELD = type(vars(Mutation)["place"])  # the class of a named tuple's fields
_DEEPEST = 12  # calls within each other; deeper ones are put off, to spare the stack


class _Bound(Placeholder):
    """One of the user's methods with its object, which is None if the function made that."""

    def __init__(self, function: Any, owner: Any) -> None:
        self.function = function
        self.owner = owner

    def key(self) -> Hashable:
        return id(self.function), aliases.key_of([self.owner])


def effects_of(function: Any, closure: Closure) -> Footprint:
    """Return what calling a function on a record may do to the objects in its closure."""
    effects = Footprint()
    while True:
        known = {name: aliases.key_of(things) for name, things in effects.fields.items()}
        _Calls(closure, effects).run(function)
        if known == {name: aliases.key_of(things) for name, things in effects.fields.items()}:
            return effects


class _Calls:
    """One pass over all the calls that a function leads to."""

    def __init__(self, closure: Closure, effects: Footprint) -> None:
        self.closure = closure
        self.effects = effects
        self._reader = closure.reader
        self._depth = 0
        self._results: dict[Hashable, Aliases] = {}
        self._put_off: list[tuple[Any, list[Aliases], Named]] = []

    def run(self, function: Any) -> None:
        self.call([function], [], {})
        while self._put_off:
            self._enter(*self._put_off.pop())

    def call(self, callees: Aliases, arguments: list[Aliases], named: Named) -> Aliases:
        if not callees:
            self._hand_over(arguments, named)
        return merged(*[self._call(callee, arguments, named) for callee in callees])

    def attribute(self, things: Aliases, name: str) -> Aliases:
        found = [self.effects.fields.get(name, []), *(self._attribute(one, name) for one in things)]
        kept: Aliases = [one for one in things if isinstance(one, Memoised)]
        if kept or not things:
            members = [vars(c)[name] for c in self.closure.classes if name in vars(c)]
            found += [self._bound(member, one) for member in members for one in kept or [None]]
        return self.effects.found(merged(*found))

    def inherited(self, things: Aliases, name: str) -> Aliases:
        if not (objects := list(filter(self._is_users, things))):
            return self.attribute(things, name)
        members = ((one, vars(base).get(name)) for one in objects for base in type(one).__mro__[1:])
        return merged(*(self._member(one, name, member) for one, member in members))

    def any_attribute(self, things: Aliases) -> Aliases:
        modules = [one for one in things if isinstance(one, ModuleType)]
        owners = [*filter(self._is_users, things), *filter(self._reader.is_user_code, modules)]
        names = {name for one in (*owners, *self.closure.classes) for name in walk.vars_of(one)}
        return merged(*(self.attribute(things, n) for n in sorted(names) if not walk.is_dunder(n)))

    def items(self, things: Aliases, method: str) -> Aliases:
        given = self.special(things, method)
        if method == "__iter__":
            given = self.effects.contents(given)
        else:
            self.special(things, "__missing__")
            for table in (one for one in things if isinstance(one, defaultdict)):
                self._fill(table)
        return self.effects.found(merged(self.effects.contents(things), given))

    def special(self, things: Aliases, name: str) -> Aliases:
        found: list[Aliases] = []
        for obj in filter(self._is_users, things):
            found += (self._enter(f, [[obj]], {}) for f in self._methods(type(obj), name))
        return merged(*found)

    def operate(self, things: Aliases) -> None:
        for obj in filter(self._is_users, things):
            names = (name for base in type(obj).__mro__[:-1] for name in vars(base))
            for name in _OPERATORS.intersection(names):
                self.special([obj], name)

    def _call(self, callee: Any, arguments: list[Aliases], named: Named) -> Aliases:
        class_ = type(callee)
        if class_ is Inner or self._is_users_function(callee):
            return self._enter(callee, arguments, named)
        if class_ is _Bound:
            return self._call(callee.function, [merged([callee.owner]), *arguments], named)
        if class_ is MethodType and self._wraps_users(callee.__func__):
            return self._call(_Bound(callee.__func__, callee.__self__), arguments, named)
        if class_ in BOUND and not isinstance(callee.__self__, ModuleType | type | None):
            return self._call(LibraryMethod(callee.__self__, callee.__name__), arguments, named)
        if class_ is LibraryMethod:
            if self._is_users(callee.owner) and self._is_called_back(type(callee.owner)):
                self._call_back(type(callee.owner), [callee.owner])
            self._hand_over(arguments, named)
            return libraries.method(self.effects, callee.owner, callee.name, arguments)
        if class_ is partial:
            first = [self.effects.found([one]) for one in callee.args]
            fixed = {name: self.effects.found([one]) for name, one in callee.keywords.items()}
            return self._call(callee.func, first + arguments, fixed | named)
        if isinstance(callee, type) and self._reader.is_user_code(callee):
            self._construct(callee, arguments, named)
            return []
        if self._is_users(callee):
            return self.call(self._attribute(callee, "__call__"), arguments, named)
        return self._library(callee, arguments, named)

    def _library(self, callee: Any, arguments: list[Aliases], named: Named) -> Aliases:
        """Return what a library's function gives. It may be a decorator's wrapper of the user's."""
        held = [walk.vars_of(callee).get("__wrapped__")]
        held += walk.cells_of(callee).values() if type(callee) is FunctionType else ()
        if inner := merged(filter(self._wraps_users, held)):
            kept = [Memoised(callee)] if type(callee) is pickles.Memoised else []
            return merged(self.call(inner, arguments, named), kept)
        given = self._hand_over(arguments, named)
        if callee is map:
            return holding(given)
        return libraries.function(self.effects, callee, arguments, named)

    def _hand_over(self, arguments: list[Aliases], named: Named) -> Aliases:
        """Call the functions that a library is given, on the items of its other arguments."""
        things = merged(*arguments, *named.values())
        self.operate(things)
        callees = [
            one for one in things if type(one) in (Inner, LibraryMethod, _Bound) or callable(one)
        ]
        callees = [one for one in callees if not isinstance(one, type)]
        items = self.effects.contents(things) if callees else []
        return merged(*[self._call(callee, [items] if items else [], {}) for callee in callees])

    def _enter(self, callee: Any, arguments: list[Aliases], named: Named) -> Aliases:
        """Interpret one of the user's functions, once for each set of arguments."""
        given = tuple(map(aliases.key_of, (*arguments, *named.values())))
        key = callee.state() if type(callee) is Inner else callee, given, tuple(named)
        if key in self._results:
            return self._results[key]
        if self._depth > _DEEPEST:
            self._put_off.append((callee, arguments, named))
            return []
        self._results[key], self._depth, at = [], self._depth + 1, self.effects.at
        flow = Flow(self, callee)
        if definition := callee.node if type(callee) is Inner else _definition(callee):
            self._results[key] = flow.run(definition, arguments, named)
        elif not _is_generated(callee):
            self._assume_the_worst(flow, merged(*arguments, *named.values()))
        self._depth, self.effects.at = self._depth - 1, at
        return self._results[key]

    def _assume_the_worst(self, flow: Flow, arguments: Aliases) -> None:
        """Take a function without source to do all that its bytecode names to all that it reads."""
        code = flow.function.__code__
        uses = bytecode.references(code)
        flow.note_rebindings()
        for name in (*code.co_varnames[:1], *uses.globals, *code.co_freevars):
            flow.blame(name_at(name, code.co_firstlineno))
            things = arguments if name in code.co_varnames else flow.outside(name)
            for _ in range(2 * bool(things)):  # as far as `self.seen.add`
                things = merged(things, *(self.attribute(things, n) for n in sorted(uses.names)))
            if uses.stores:
                self.effects.change([t for t in things if isinstance(t, CONTAINERS)])
                self.effects.change(list(filter(self._is_users, things)))
            self._hand_over([things], {})

    def _construct(self, class_: type, arguments: list[Aliases], named: Named) -> None:
        for name in _CONSTRUCTORS:
            for method in self._methods(class_, name):
                self._enter(method, [[], *arguments], named)
        names = getattr(class_, "__match_args__", ())  # the fields of a dataclass or a named tuple
        for name, things in (*zip(names, arguments, strict=False), *named.items()):
            self.effects.store(name, things)
        self._call_back(class_, [])

    def _call_back(self, class_: type, selves: Aliases) -> None:
        """Call an object's special methods, or all of them if a library's base class may."""
        calls_all = self._is_called_back(class_)
        for name in {
            n
            for base in filter(self._reader.is_user_code, class_.__mro__)
            for n in walk.members_of(base)
        }:
            if name not in _CONSTRUCTORS and (calls_all or walk.is_dunder(name)):
                for method in self._methods(class_, name):
                    self._enter(method, [selves], {})

    def _fill(self, table: defaultdict[Any, Any]) -> None:
        """Note a look-up in a defaultdict, whose new values may depend on it as running ids do."""
        if not isinstance(factory := table.default_factory, type | None):
            self.call(self.effects.found([factory]), [], {})
            self.effects.change([table] if table in Closure([factory]) else [])

    def _attribute(self, obj: Any, name: str) -> Aliases:
        if isinstance(obj, Memoised | Fresh):
            return [LibraryMethod(obj, name), *([obj] if isinstance(obj, Memoised) else [])]
        if isinstance(obj, Placeholder):
            return []
        if isinstance(obj, ModuleType):
            self.effects.read.add((id(vars(obj)), name))
            is_lazy = obj is np and name == "random"  # NumPy imports it at its first use
            return merged([np.random if is_lazy else vars(obj).get(name)])
        if name in ("__dict__", "__class__"):
            return [walk.vars_of(obj) if name == "__dict__" else type(obj)]
        member = inspect.getattr_static(obj, name, Placeholder)
        if member is Placeholder:
            return self.special([obj], "__getattr__")
        if isinstance(obj, type) and isinstance(member, classmethod):
            return [_Bound(member.__func__, obj)]
        if isinstance(obj, type) or member is walk.vars_of(obj).get(name):
            return merged([member.__func__ if isinstance(member, staticmethod) else member])
        return self._member(obj, name, member)

    def _member(self, obj: Any, name: str, member: Any) -> Aliases:
        """Return a member of an outside object's class, as the object sees it."""
        if type(member) in (MemberDescriptorType, _FIELD):
            try:
                return merged([member.__get__(obj)])
            except AttributeError:  # a slot that is empty
                return []
        is_method = callable(member) and hasattr(type(member), "__get__")
        if is_method and not self._wraps_users(member) and not isinstance(member, staticmethod):
            return [LibraryMethod(obj, name)]
        return self._bound(member, obj)

    def _bound(self, member: Any, owner: Any) -> Aliases:
        """Return a member of one of the user's classes, as an object of it sees it."""
        if isinstance(member, staticmethod):
            return [member.__func__]
        if isinstance(member, classmethod):
            return [_Bound(member.__func__, type(owner) if self._is_users(owner) else None)]
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            given = self._call(getter, [merged([owner])], {}) if self._wraps_users(getter) else []
            is_kept = isinstance(member, cached_property) and owner is not None
            return merged(given, [Memoised(member)] if is_kept else [])
        if self._wraps_users(member):
            return [_Bound(member, owner)]
        return [] if hasattr(type(member), "__get__") else merged([member])

    def _methods(self, class_: type, name: str) -> list[Any]:
        """Return the user's functions that a class and its bases have under a name."""
        members = (vars(base).get(name) for base in class_.__mro__)
        functions = (m.__func__ if isinstance(m, staticmethod) else m for m in members)
        return [function for function in functions if self._is_users_function(function)]

    def _is_called_back(self, class_: type) -> bool:
        """Return whether a class has a library's base, which may call any of its methods."""
        bases = (base for base in class_.__mro__ if not self._reader.is_user_code(base))
        return any(base.__module__ not in _PLAIN_BASES for base in bases)

    def _wraps_users(self, obj: Any) -> bool:
        inner = walk.vars_of(obj).get("__wrapped__")
        return self._is_users_function(obj) or (callable(inner) and self._wraps_users(inner))

    def _is_users_function(self, obj: Any) -> bool:
        return type(obj) is FunctionType and self._reader.is_user_code(obj)

    def _is_users(self, obj: Any) -> bool:
        """Return whether it is an object of one of the user's classes."""
        return not isinstance(obj, type) and self._reader.is_user_code(type(obj))


def _definition(function: FunctionType) -> source.Definition | None:
    try:
        return None if _is_generated(function) else source.definition_of(function)
    except Unsupported:
        return None


def _is_generated(function: FunctionType) -> bool:
    """Return whether a library wrote it, as `dataclass` writes `__init__`."""
    code = function.__code__
    return code.co_filename == "<string>" and walk.is_dunder(function.__name__)
