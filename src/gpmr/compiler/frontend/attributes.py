"""Reads attributes by a dot, and compiles `getattr`, `hasattr`, `setattr` and `attrgetter`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from types import FunctionType, MethodDescriptorType, ModuleType, NoneType
from typing import cast

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, Unreachable
from gpmr.compiler.core.registry import Overload, Passing, overload
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    NONE,
    Unsupported,
    Value,
    boolean,
    constant_of,
    not_for_none,
    static,
    tuple_of,
)
from gpmr.compiler.job.captures import CapturedObject, SideData
from gpmr.compiler.lib.numpy import members
from gpmr.compiler.lib.objects.instances import InstanceImpl
from gpmr.compiler.ops import arrays, indexing
from gpmr.model import records
from gpmr.model.support.frozen import frozen
from gpmr.model.types import StoredScalar

_BUILT_IN_CLASSES = NoneType, bool, int, float, str, bytes, tuple, list, range, set, frozenset, dict


def read(side: SideData, owner: Value, name: str) -> Value:
    """Return `owner.name`, for an owner that is no union."""
    e = side.emitter
    if isinstance(owner.obj, CapturedObject):
        return _of_captured(side, owner.obj, name)
    if type_impls.class_of(owner) is dict and _lacks(owner, name):
        refusal = Unsupported(f"the attribute `{name}` of a dict", advice=f'write ["{name}"]')
        refusal.raises = AttributeError
        raise refusal
    if found := type_impls.first_answer((owner,), lambda impl: impl.attribute(e, owner, name)):
        return found
    if isinstance(class_ := owner.obj, type) and hasattr(class_, name):
        return e.capture(getattr, class_, name)
    if arrays.is_array(owner):
        return members.attribute(e, name, owner)
    if found := indexing.field(name, owner):
        if not (records.is_attribute(name) or type_impls.named_class(owner)):
            raise Unsupported(f"the attribute `{name}` of a row", advice=f'write row["{name}"]')
        return found
    if fields := ", ".join(getattr(owner.type, "names", ())):
        refusal = Unsupported(f"the field `{name}`", advice=f"the fields are {fields}")
    else:
        refusal = refused("attribute", owner, name)
    refusal.raises = AttributeError if _lacks(owner, name) else None
    raise refusal


def _of_captured(side: SideData, owner: CapturedObject, name: str) -> Value:
    """Return an attribute of side data. That a module lacks it is checked again in each run."""
    try:
        return side.attribute(owner, name)
    except Unsupported as refusal:
        if isinstance(owner.held, ModuleType):
            is_there = constant_of(side.derived(hasattr, owner.held, name, owner.path), name)
            refusal.raises = None if is_there else AttributeError
        raise


def is_method(owner: Value, name: str) -> bool:
    """Return whether `owner.name` is a method of a built-in class, a row or a named tuple."""
    if owner.kind == "tuple" and (class_ := _closed_class(owner)):
        return isinstance(getattr(class_, name, None), MethodDescriptorType | FunctionType)
    found = getattr(type_impls.class_of(owner), name, None)
    return isinstance(found, MethodDescriptorType) and name not in getattr(owner.type, "names", ())


def _member(e: Emitter, owner: Value, name: str) -> Value:
    """Return `owner.name`, which may be a method that is called later."""
    if is_method(owner, name):
        return static(type_impls.BoundMethod(owner, name))
    return e.attribute(owner, name)


def refused(kind: str, owner: Value, name: str) -> Unsupported:
    """Return the refusal of an "attribute" or a "method" that has no compiled form."""
    what = f"the {kind} `{name}` of {owner.type}"
    if _lacks(owner, name):
        refusal = Unsupported(f"{what}, which has none", advice="")
    else:
        refusal = Unsupported(what, topic="member")
    return not_for_none(refusal, owner, raises=AttributeError)


def _closed_class(value: Value) -> type | None:
    """Return a value's class if that has all the value's attributes, as a row's or a date's has."""
    class_ = type_impls.own_class(value)
    if value.kind == "tuple" and (names := getattr(value.type, "names", ())):
        if class_ is tuple:
            return cast(type, records.row_class(names))
        return None if class_.__dictoffset__ or hasattr(class_, "__getattr__") else class_
    is_closed = class_ in _BUILT_IN_CLASSES or isinstance(value.type, StoredScalar)
    return class_ if is_closed and not getattr(class_, "__dictoffset__", 0) else None


def _is_sure_of(owner: Value, name: str) -> bool | None:
    """Return `hasattr(owner, name)`, or None if only reading it can tell, as with a property."""
    if (class_ := _closed_class(owner)) is None:
        return None
    return None if isinstance(getattr(class_, name, None), property) else hasattr(class_, name)


def _lacks(owner: Value, name: str) -> bool:
    """Return whether a value is certain not to have this attribute."""
    return _is_sure_of(owner, name) is False


def _by_name(e: Emitter, owner: Value, name: Value, then: Callable[[Value, str], Value]) -> Value:
    """Return `then(owner, name)`. A name that is computed must be that of one of the fields."""

    def plain(one: Value, given: Value) -> Value:
        impl = type_impls.of(one)
        if isinstance(impl, InstanceImpl):
            fields = list(impl.names(one))
        else:
            names = getattr(one.type, "names", ()) if one.kind == "tuple" else ()
            fields = list(filter(records.is_attribute, names))
        if given.kind != "str":
            e.hand_back("an attribute's name is no str")
        if given.known or not fields:
            return then(one, constant_of(given, "an attribute's name"))
        cases = [(f"equal({given.code}, {e.text(f).code})", partial(then, one, f)) for f in fields]
        return e.choose([*cases, ("true", partial(e.hand_back, "a computed name is no field's"))])

    return e.dispatch(plain, e.materialize(owner), name)


def _or_else(
    e: Emitter, found: Callable[[Value], Value], otherwise: Value, owner: Value, name: str
) -> Value:
    """Return `found(owner.name)`, or `otherwise` where reading it raises an AttributeError."""
    absent, ended, result = e.label(), e.label(), e.name("found")
    with suppress(Unreachable), e.handling([*e.handlers, ((AttributeError,), absent)]):
        try:
            e.assign(result, found(_member(e, owner, name)))
        except Unsupported as refusal:
            if refusal.raises is not AttributeError:
                raise
            e.jump(absent)
    e.jump(ended)
    e.land(absent)
    if e.env is not None:
        e.assign(result, otherwise)
    e.land(ended)
    e.carry_on()
    return e.read(result)


@overload(getattr, Passing.RAW)
def _getattr(e: Emitter, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    if default is None:
        return _by_name(e, owner, name, partial(_member, e))

    def or_default(one: Value, wanted: str) -> Value:
        if (is_there := _is_sure_of(one, wanted)) is not None:
            return _member(e, one, wanted) if is_there else otherwise
        return _or_else(e, e.materialize, otherwise, one, wanted)

    otherwise = e.materialize(default)
    return _by_name(e, owner, name, or_default)


@overload(hasattr, Passing.RAW)
def _hasattr(e: Emitter, owner: Value, name: Value, /) -> Value:
    def has(one: Value, wanted: str) -> Value:
        if (is_there := _is_sure_of(one, wanted)) is not None:
            return boolean(is_there)
        return _or_else(e, lambda _: boolean(True), boolean(False), one, wanted)

    return _by_name(e, owner, name, has)


@overload(setattr, Passing.RAW)
def _setattr(e: Emitter, owner: Value, name: Value, item: Value, /) -> Value:
    def assign(one: Value, wanted: str) -> Value:
        (type_impls.of(one) or TypeImpl()).set_attribute(e, one, wanted, stored)
        return NONE

    stored = e.materialize(item)
    return _by_name(e, owner, name, assign)


@frozen
class _AttributeGetter:
    """The handler for calls to the result of `operator.attrgetter`."""

    paths: tuple[str, ...]

    def __call__(self, e: Emitter, owner: Value, /) -> Value:
        def step(whole: Value, name: str) -> Value:
            return e.materialize(e.dispatch(lambda one: e.attribute(one, name), whole))

        items = [reduce(step, path.split("."), owner) for path in self.paths]
        return items[0] if len(items) == 1 else tuple_of(items)


@overload(operator.attrgetter)
def _attrgetter(e: Emitter, first: Value, /, *rest: Value) -> Value:
    if any(path.kind != "str" for path in (first, *rest)):
        e.hand_back("an attribute's name is no str")
    paths = tuple(constant_of(path, "an attribute's name") for path in (first, *rest))
    return static(Overload(_AttributeGetter(paths), "attrgetter"))
