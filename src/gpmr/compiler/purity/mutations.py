"""An alias analysis that finds the outside state that a function may change.

It interprets the function's syntax tree abstractly, on the values of `aliases.py`, and enters each
of the user's functions that is called. So it sees changes through methods, arguments and aliases.
An object of unknown class is taken to be of any of the user's classes in the closure. `flow.py`
tracks the variables of one call, and this module resolves calls and attributes.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.closures import bytecode, walk
from gpmr.closures.walk import Closure
from gpmr.compiler.analysis import source
from gpmr.compiler.purity import aliases, libraries
from gpmr.compiler.purity.aliases import (
    CONTAINERS,
    Aliases,
    AliasesByName,
    CachedObject,
    LibraryMethod,
    NewContainer,
    Placeholder,
    container_of,
    merged,
)
from gpmr.compiler.purity.flow import CallFlow, NestedFunction, name_at
from gpmr.compiler.purity.footprint import ANYTHING, BOUND_METHOD_TYPES, Footprint, Mutation
from gpmr.model import pickles, stages
from gpmr.model.stored.instances import declared_names

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_OPERATORS = frozenset(
    f"__{name}__"
    for name in "len bool str repr format hash int float contains eq ne lt le gt ge neg add sub "
    "mul truediv floordiv mod pow matmul and or xor radd rsub rmul".split()
)
_PLAIN_BASES = ("builtins", "typing", "abc", "enum", "collections.abc")
_NAMED_TUPLE_FIELD = type(vars(Mutation)["location"])  # the descriptor class of such a field
_MAX_CALL_DEPTH = 12  # deeper calls are deferred, which spares the stack but loses their results
# An unknown object may be of any class, so a large package can lead to calls without end.
_MAX_CALLS = 200_000


class _TooManyCalls(Exception):
    """The analysis of one function has followed `_MAX_CALLS` calls."""


class _BoundUserMethod(Placeholder):
    """A user's method with its object, which is None if the function created that."""

    def __init__(self, function: Any, owner: Any) -> None:
        self.function = function
        self.owner = owner
        self._key = id(function), aliases.key_of([owner])

    def key(self) -> Hashable:
        return self._key


def footprint_of(function: Any, closure: Closure) -> Footprint:
    """Return what calling a function on a record may read and change in its closure.

    The analysis repeats until the known contents of attributes reach a fixed point. If that takes
    too many calls, the function is taken to change `ANYTHING`.
    """
    footprint, calls = Footprint(), itertools.count()
    while True:
        known = {name: aliases.key_of(objects) for name, objects in footprint.fields.items()}
        try:
            _ProgramResolver(closure, footprint, calls).run(function)
        except _TooManyCalls:
            footprint.changed.add(ANYTHING)
            return footprint
        if known == {name: aliases.key_of(objects) for name, objects in footprint.fields.items()}:
            return footprint


class _ProgramResolver:
    """A `CallResolver` for one pass over all the calls that a function leads to."""

    def __init__(self, closure: Closure, footprint: Footprint, calls: Iterator[int]) -> None:
        self.closure = closure
        self.footprint = footprint
        self._reader = closure.reader
        self._calls = calls
        self._depth = 0
        self._results: dict[Hashable, Aliases] = {}
        self._deferred: list[tuple[Any, list[Aliases], AliasesByName]] = []

    def run(self, function: Any) -> None:
        self.call([function], [], {})
        while self._deferred:
            self._enter(*self._deferred.pop())

    def call(self, callees: Aliases, arguments: list[Aliases], keywords: AliasesByName) -> Aliases:
        if not callees:
            self._pass_to_library(arguments, keywords)
        return merged(*[self._call(callee, arguments, keywords) for callee in callees])

    def attribute(self, objects: Aliases, name: str) -> Aliases:
        found = [
            self.footprint.fields.get(name, []),
            *(self._attribute(obj, name) for obj in objects),
        ]
        memoised: Aliases = [obj for obj in objects if isinstance(obj, CachedObject)]
        if memoised or not objects:
            found += [
                self._bind_member(vars(class_)[name], obj, class_)
                for class_ in self.closure.classes
                if name in vars(class_)
                for obj in memoised or [None]
            ]
            found += [self.closure.classes] if name == "__class__" else []
        return self.footprint.record_read(merged(*found))

    def set_attribute(self, objects: Aliases, name: str, items: Aliases) -> None:
        self.footprint.record_field(name, items)
        for member in (vars(class_).get(name) for class_ in self.closure.classes):
            if isinstance(member, property) and self._wraps_user_function(member.fset):
                self._call(member.fset, [objects, items], {})

    def super_attribute(self, objects: Aliases, name: str) -> Aliases:
        if not (instances := list(filter(self._is_user_object, objects))):
            return self.attribute(objects, name)
        members = (
            (obj, vars(base).get(name)) for obj in instances for base in type(obj).__mro__[1:]
        )
        return merged(*(self._member(obj, name, member) for obj, member in members))

    def any_attribute(self, objects: Aliases) -> Aliases:
        modules = [obj for obj in objects if isinstance(obj, ModuleType)]
        owners = [
            *filter(self._is_user_object, objects),
            *filter(self._reader.is_user_code, modules),
        ]
        names = {name for obj in (*owners, *self.closure.classes) for name in walk.vars_of(obj)}
        return merged(*(self.attribute(objects, n) for n in sorted(names) if not walk.is_dunder(n)))

    def items(self, objects: Aliases, method: str) -> Aliases:
        results = self.call_special(objects, method)
        if method == "__iter__":
            results = self.footprint.contents(results)
        else:
            self.call_special(objects, "__missing__")
            for table in (obj for obj in objects if isinstance(obj, defaultdict)):
                self._call_default_factory(table)
        return self.footprint.record_read(merged(self.footprint.contents(objects), results))

    def call_special(self, objects: Aliases, name: str) -> Aliases:
        found: list[Aliases] = []
        for obj in filter(self._is_user_object, objects):
            found += (self._enter(f, [[obj]], {}) for f in self._methods(type(obj), name))
        return merged(*found)

    def call_operators(self, objects: Aliases) -> None:
        for obj in filter(self._is_user_object, objects):
            names = (name for base in type(obj).__mro__[:-1] for name in vars(base))
            for name in _OPERATORS.intersection(names):
                self.call_special([obj], name)

    def _call(self, callee: Any, arguments: list[Aliases], keywords: AliasesByName) -> Aliases:
        """Call one callee of any class, and return what it may return."""
        if next(self._calls) == _MAX_CALLS:
            raise _TooManyCalls
        class_ = type(callee)
        if class_ is NestedFunction or self._is_user_function(callee) or stages.is_own(callee):
            return self._enter(callee, arguments, keywords)
        if class_ is _BoundUserMethod:
            return self._call(callee.function, [merged([callee.owner]), *arguments], keywords)
        if class_ is MethodType and self._wraps_user_function(callee.__func__):
            return self._call(
                _BoundUserMethod(callee.__func__, callee.__self__), arguments, keywords
            )
        if class_ in BOUND_METHOD_TYPES and not isinstance(
            callee.__self__, ModuleType | type | None
        ):
            return self._call(LibraryMethod(callee.__self__, callee.__name__), arguments, keywords)
        if class_ is LibraryMethod:
            if self._is_user_object(callee.owner) and self._has_library_base(type(callee.owner)):
                self._call_implicit_methods(type(callee.owner), [callee.owner])
            self._pass_to_library(arguments, keywords)
            return libraries.call_method(self.footprint, callee.owner, callee.name, arguments)
        if class_ is partial:
            first = [self.footprint.record_read([obj]) for obj in callee.args]
            fixed = {
                name: self.footprint.record_read([obj]) for name, obj in callee.keywords.items()
            }
            return self._call(callee.func, first + arguments, fixed | keywords)
        if isinstance(callee, type) and self._reader.is_user_code(callee):
            self._construct(callee, arguments, keywords)
            return []
        if self._is_user_object(callee):
            return self.call(self._attribute(callee, "__call__"), arguments, keywords)
        return self._call_library(callee, arguments, keywords)

    def _call_library(
        self, callee: Any, arguments: list[Aliases], keywords: AliasesByName
    ) -> Aliases:
        """Call a library's function, which may be a decorator's wrapper around the user's."""
        held = [walk.vars_of(callee).get("__wrapped__")]
        held += walk.cells_of(callee).values() if type(callee) is FunctionType else ()
        if inner := merged(filter(self._wraps_user_function, held)):
            memoised = [CachedObject(callee)] if type(callee) is pickles.Memoised else []
            return merged(self.call(inner, arguments, keywords), memoised)
        if callee is copy.copy or callee is dataclasses.replace:
            self._copy(arguments[0] if arguments else [], keywords, callee is not copy.copy)
        results = self._pass_to_library(arguments, keywords)
        if callee is map:
            return container_of(results)
        return libraries.call_function(self.footprint, callee, arguments, keywords)

    def _pass_to_library(self, arguments: list[Aliases], keywords: AliasesByName) -> Aliases:
        """Assume that a library calls each function that it is given, on its arguments' items."""
        objects = merged(*arguments, *keywords.values())
        self.call_operators(objects)
        callees = [
            obj
            for obj in objects
            if type(obj) in (NestedFunction, LibraryMethod, _BoundUserMethod) or callable(obj)
        ]
        callees = [obj for obj in callees if not isinstance(obj, type)]
        items = self.footprint.contents(objects) if callees else []
        return merged(*[self._call(callee, [items] if items else [], {}) for callee in callees])

    def _enter(self, callee: Any, arguments: list[Aliases], keywords: AliasesByName) -> Aliases:
        """Interpret one of the user's functions, once for each set of arguments."""
        argument_keys = tuple(map(aliases.key_of, (*arguments, *keywords.values())))
        key = (
            callee.call_key() if type(callee) is NestedFunction else callee,
            argument_keys,
            tuple(keywords),
        )
        if key in self._results:
            return self._results[key]
        if self._depth > _MAX_CALL_DEPTH:
            self._deferred.append((callee, arguments, keywords))
            return []
        self._results[key], self._depth, blamed = [], self._depth + 1, self.footprint.blamed
        flow = CallFlow(self, callee)
        if definition := callee.node if type(callee) is NestedFunction else _definition(callee):
            self._results[key] = flow.run(definition, arguments, keywords)
        elif not _is_generated(callee):
            self._assume_the_worst(flow, merged(*arguments, *keywords.values()))
        self._depth, self.footprint.blamed = self._depth - 1, blamed
        return self._results[key]

    def _assume_the_worst(self, flow: CallFlow, arguments: Aliases) -> None:
        """Handle a function without source: apply every name that it uses to all that it reads."""
        code = flow.function.__code__
        references = bytecode.references(code)
        flow.record_rebindings()
        for name in (*code.co_varnames[:1], *references.globals, *code.co_freevars):
            flow.blame(name_at(name, code.co_firstlineno))
            objects = arguments if name in code.co_varnames else flow.read_outside(name)
            for _ in range(2 * bool(objects)):  # two attributes deep, as in `self.seen.add`
                objects = merged(
                    objects, *(self.attribute(objects, n) for n in sorted(references.names))
                )
            if references.stores:
                self.footprint.record_change([t for t in objects if isinstance(t, CONTAINERS)])
                self.footprint.record_change(list(filter(self._is_user_object, objects)))
            self._pass_to_library([objects], {})

    def _construct(self, class_: type, arguments: list[Aliases], keywords: AliasesByName) -> None:
        for name in _CONSTRUCTORS:
            for method in self._methods(class_, name):
                self._enter(method, [[], *arguments], keywords)
        names = getattr(class_, "__match_args__", ())  # the fields of a dataclass or a named tuple
        for name, objects in (*zip(names, arguments, strict=False), *keywords.items()):
            self.footprint.record_field(name, objects)
        for name, field in getattr(class_, "__dataclass_fields__", {}).items():
            is_given = field.init and name in (*names[: len(arguments)], *keywords)
            if not is_given and callable(field.default_factory):
                factory = self.footprint.record_read([field.default_factory])
                self.footprint.record_field(name, self.call(factory, [], {}))
        self._call_implicit_methods(class_, [])

    def _copy(self, originals: Aliases, changes: AliasesByName, runs_init: bool) -> None:
        """Record that a shallow copy of an object shares its attributes, apart from the changes."""
        for name, objects in changes.items():
            self.footprint.record_field(name, objects)
        for obj in filter(self._is_user_object, originals):
            slots = declared_names(type(obj))
            for name in {*slots, *walk.vars_of(obj)}.difference(changes):
                self.footprint.record_field(name, self._attribute(obj, name))
            if runs_init:
                self._construct(type(obj), [], {name: [] for name in slots})

    def _call_implicit_methods(self, class_: type, selves: Aliases) -> None:
        """Call a class's special methods, or all its methods if a library base class may."""
        calls_all = self._has_library_base(class_)
        for name in {
            n
            for base in filter(self._reader.is_user_code, class_.__mro__)
            for n in walk.members_of(base)
        }:
            if name not in _CONSTRUCTORS and (calls_all or walk.is_dunder(name)):
                for method in self._methods(class_, name):
                    self._enter(method, [selves], {})

    def _call_default_factory(self, table: defaultdict[Any, Any]) -> None:
        """Record a look-up in a defaultdict.

        That counts as a change if the factory reads the dict itself, as one that assigns running
        ids does.
        """
        if not isinstance(factory := table.default_factory, type | None):
            self.call(self.footprint.record_read([factory]), [], {})
            self.footprint.record_change([table] if table in Closure([factory]) else [])

    def _attribute(self, obj: Any, name: str) -> Aliases:
        """Return an attribute of one object, without running any of the user's code."""
        if isinstance(obj, CachedObject | NewContainer):
            return [LibraryMethod(obj, name), *([obj] if isinstance(obj, CachedObject) else [])]
        if isinstance(obj, Placeholder):
            return []
        if isinstance(obj, ModuleType):
            self.footprint.read.add((id(vars(obj)), name))
            is_lazy = obj is np and name == "random"  # NumPy imports it at its first use
            return merged([np.random if is_lazy else vars(obj).get(name)])
        if name in ("__dict__", "__class__"):
            return [walk.vars_of(obj) if name == "__dict__" else type(obj)]
        member = inspect.getattr_static(obj, name, Placeholder)
        if member is Placeholder:
            return self.call_special([obj], "__getattr__")
        if isinstance(obj, type) and isinstance(member, classmethod):
            return [_BoundUserMethod(member.__func__, obj)]
        if isinstance(obj, type) or member is walk.vars_of(obj).get(name):
            return merged([member.__func__ if isinstance(member, staticmethod) else member])
        return self._member(obj, name, member)

    def _member(self, obj: Any, name: str, member: Any) -> Aliases:
        """Return a member of an outside object's class, as the object sees it."""
        if type(member) in (MemberDescriptorType, _NAMED_TUPLE_FIELD):
            try:
                return merged([member.__get__(obj)])
            except AttributeError:  # a slot that is empty
                return []
        is_method = callable(member) and hasattr(type(member), "__get__")
        if (
            is_method
            and not self._wraps_user_function(member)
            and not isinstance(member, staticmethod)
        ):
            return [LibraryMethod(obj, name)]
        return self._bind_member(member, obj, type(obj))

    def _bind_member(self, member: Any, owner: Any, class_: type) -> Aliases:
        """Return a member of one of the user's classes, as an object of it sees it."""
        if isinstance(member, staticmethod):
            return [member.__func__]
        if isinstance(member, classmethod):
            return [_BoundUserMethod(member.__func__, class_)]
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            results = (
                self._call(getter, [merged([owner])], {})
                if self._wraps_user_function(getter)
                else []
            )
            is_memoised = isinstance(member, cached_property) and owner is not None
            return merged(results, [CachedObject(member)] if is_memoised else [])
        if self._wraps_user_function(member):
            return [_BoundUserMethod(member, owner)]
        return [] if hasattr(type(member), "__get__") else merged([member])

    def _methods(self, class_: type, name: str) -> list[Any]:
        """Return the user's functions that a class and its bases have under a name."""
        members = (vars(base).get(name) for base in class_.__mro__)
        functions = (m.__func__ if isinstance(m, staticmethod) else m for m in members)
        return [function for function in functions if self._is_user_function(function)]

    def _has_library_base(self, class_: type) -> bool:
        """Return whether a class has a library's base, which may call any of its methods."""
        bases = (base for base in class_.__mro__ if not self._reader.is_user_code(base))
        return any(base.__module__ not in _PLAIN_BASES for base in bases)

    def _wraps_user_function(self, obj: Any) -> bool:
        inner = walk.vars_of(obj).get("__wrapped__")
        return self._is_user_function(obj) or (callable(inner) and self._wraps_user_function(inner))

    def _is_user_function(self, obj: Any) -> bool:
        return type(obj) is FunctionType and self._reader.is_user_code(obj)

    def _is_user_object(self, obj: Any) -> bool:
        """Return whether an object is an instance of one of the user's classes."""
        return not isinstance(obj, type) and self._reader.is_user_code(type(obj))


def _definition(function: FunctionType) -> source.Definition | None:
    return None if _is_generated(function) else source.definition_or_none(function)


def _is_generated(function: FunctionType) -> bool:
    """Return whether a library generated a function, as `dataclass` generates `__init__`."""
    code = function.__code__
    return code.co_filename == "<string>" and walk.is_dunder(function.__name__)
