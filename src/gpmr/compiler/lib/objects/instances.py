"""The forms in which compiled code holds an instance of a dataclass or of a plain class.

An instance is a record in registers, like a named tuple, for as long as nothing could tell two
copies of it apart. Once the function changes an instance or tests its identity, it is translated
again with every instance of that class boxed: in memory, and shared as Python's are. An instance
in side data stays where it is, and each attribute is captured when it is read.
"""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from functools import partial
from types import FunctionType, MemberDescriptorType
from typing import Any, NoReturn

from gpmr.compiler.analysis import scopes, source
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Passing, overload
from gpmr.compiler.core.type_impls import own_class
from gpmr.compiler.core.values import Unsupported, Value, boolean, constant_of, static, tuple_of
from gpmr.compiler.frames import Function
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.objects import generated
from gpmr.compiler.lib.objects.members import UNSET, defines
from gpmr.compiler.lib.objects.operators import OperatorsImpl
from gpmr.compiler.ops import cells, indexing
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.instances import (
    INSTANCE,
    has_dict,
    is_data_descriptor,
    is_generated,
    member_of,
)
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Fields, Type

_COPY_ADVICE = "change a copy.copy() of it, or use dataclasses.replace()"
_MAX_NESTING = 2  # a class that lies deeper within itself is boxed, since its type may never settle


class InstanceImpl(OperatorsImpl):
    """What all the forms of an instance have in common."""

    @abstractmethod
    def names(self, value: Value) -> Sequence[str]:
        """Return the names of all the attributes that the instance itself may hold."""

    def store(self, e: Emitter, value: Value, name: str, item: Value) -> None:
        """Set an attribute that the instance itself holds.

        The default asks for boxes, and then for boxed copies of the function's arguments. If the
        instance is still not in one, it is refused.
        """
        _require_boxes(e, own_class(value))
        if e.sites.changed or e.sites.thaw(self.names(value), _boxed):
            _await_next_pass(e)
        what = f"changing an instance of {own_class(value).__name__} that is side data"
        raise Unsupported(what, advice=_COPY_ADVICE)

    def address(self, e: Emitter, value: Value) -> str | None:
        """Return C++ for a number that only this instance has, or None if others may be it."""
        return None

    def set_attribute(self, e: Emitter, value: Value, name: str, item: Value) -> None:
        if defines(value, "__setattr__"):
            what = f"assignment to `{name}` of {own_class(value).__name__}, which is frozen"
            raise Unsupported(what, advice="use dataclasses.replace()")
        set_unchecked(e, value, name, item)

    def as_record(self, e: Emitter, value: Value) -> Value:
        """Return the attributes that the instance has now, as a record or a union of records."""
        attributes = {name: self.own(e, value, name) for name in self.names(value)}
        return record_of(e, own_class(value), attributes)

    def emitted(self, e: Emitter, value: Value, convert: Callable[[Value], Value]) -> Value:
        return convert(self.as_record(e, value))

    def identical(self, e: Emitter, a: Value, b: Value) -> Value | None:
        if not (own_class(a) and own_class(b)):
            return None
        if own_class(a) is not own_class(b):
            return boolean(False)
        first, second = (type_impls.as_(InstanceImpl, one).address(e, one) for one in (a, b))
        if first or second:
            return e.compute(types.BOOL, f"{first or 0} == {second or 0}")
        what = f"`is` between instances of {own_class(a).__name__} that the function did not make"
        raise Unsupported(what, advice="compare their attributes, or make the class a dataclass")

    def hashed(self, e: Emitter, value: Value) -> Value | None:
        method = member_of(own_class(value), "__hash__")
        if is_generated(method):
            return generated.hashed_fields(e, method, value)
        if isinstance(method, FunctionType) and (
            argument := e.sites.at(method, partial(_hash_argument, method))
        ):
            return e.materialize(e.call(static(Function(argument, method)), value))
        if method is object.__hash__ and (address := self.address(e, value)):
            return e.compute(types.INT, address)
        what = f"this {own_class(value).__name__} in a set, or as a key of a dict"
        raise Unsupported(what, advice="use a frozen dataclass")

    def sort_key(self, e: Emitter, value: Value) -> Value | None:
        return generated.ordered_fields(e, value) or super().sort_key(e, value)


def _hash_argument(method: FunctionType) -> ast.Lambda | None:
    """Return a function that gives `x`, if a method is nothing but `return hash(x)`."""
    definition = source.definition_of(method)
    match definition.body:
        case [ast.Return(ast.Call(ast.Name("hash"), [argument], []))]:
            if scopes.outside(method, "hash") is hash:
                return ast.copy_location(ast.Lambda(definition.args, argument), definition)
    return None


def set_unchecked(e: Emitter, value: Value, name: str, item: Value) -> None:
    """Set an attribute as `object.__setattr__` does, which a frozen instance allows."""
    class_ = own_class(value)
    member = member_of(class_, name)
    if type(member) is property and isinstance(member.fset, FunctionType):
        e.call(static(member.fset), value, item)
    elif type(member) is MemberDescriptorType or (
        has_dict(class_) and not is_data_descriptor(member)
    ):
        type_impls.as_(InstanceImpl, value).store(e, value, name, item)
    else:
        what = f"assignment to `{name}` of {class_.__name__}"
        raise Unsupported(what, advice="give the class a slot or a setter for it")


@overload(object.__setattr__, Passing.RAW)
def _object_setattr(e: Emitter, owner: Value, name: Value, item: Value, /) -> None:
    def of_member(one: Value) -> None:
        if not isinstance(type_impls.of(one), InstanceImpl):
            raise Unsupported(f"assignment to an attribute of {one.type}")
        set_unchecked(e, one, constant_of(name, "an attribute's name"), e.materialize(item))

    e.dispatch(of_member, owner)


def record_of(e: Emitter, class_: type, attributes: dict[str, Value]) -> Value:
    """Return the record with these attributes, or a union if some may be `UNSET`."""
    for name, item in attributes.items():
        if item.tests and UNSET in item.parts:
            return e.dispatch(lambda one, n=name: record_of(e, class_, attributes | {n: one}), item)
    fields = INSTANCE.fields(class_, [name for name, item in attributes.items() if item != UNSET])
    return tuple_of(map(attributes.__getitem__, fields), fields)


def made(e: Emitter, record: Value) -> Value:
    """Return a new instance with a record's attributes, boxed if its class has to be."""

    def of_member(one: Value) -> Value:
        if _nesting(one.type, class_ := own_class(one)) > _MAX_NESTING:
            _require_boxes(e, class_)
        return _boxed(e, one) if class_ in e.sites.thawed else one

    return e.dispatch(of_member, record)


def as_records(e: Emitter, value: Value) -> Value:
    """Return side data with a record for each instance in it, which can then be copied."""
    if isinstance(impl := type_impls.of(value), CapturedInstanceImpl):
        value = impl.as_record(e, value)
    if not isinstance(value.type, types.Tuple):
        return value
    return tuple_of((as_records(e, part) for part in value.parts), value.type.names)


def _nesting(type_: Type, class_: type) -> int:
    """Return how many records of a class lie one within another in a type."""
    inner = max((_nesting(part, class_) for part in types.parts_of(type_)), default=0)
    return inner + (type_impls.named_class(Value(type_)) is class_)


def _require_boxes(e: Emitter, class_: type) -> None:
    """Have the function translated again with boxes for this class, unless it has them."""
    if e.sites.thaw(class_, _boxed):
        _await_next_pass(e)


def _await_next_pass(e: Emitter) -> NoReturn:
    e.hand_back("an instance is changed")


class _RecordImpl(InstanceImpl):
    """An instance in registers, whose attributes are its value's parts."""

    def names(self, value: Value) -> Sequence[str]:
        assert isinstance(value.type, types.Tuple)
        return value.type.names

    def own(self, e: Emitter, value: Value, name: str) -> Value:
        return indexing.field(name, value) or UNSET

    def address(self, e: Emitter, value: Value) -> None:
        _require_boxes(e, own_class(value))


class _BoxImpl(InstanceImpl):
    """The boxed instances of one class. Each is a word of flags, and a cell for each attribute."""

    cpp, words, logs_changes = "u8*", 1, True

    def __init__(self, class_: type) -> None:
        self.python_class = class_
        self.attributes: dict[str, Type] = {}
        """The union of the types that each attribute has been seen to hold."""
        self.is_emitted = False

    def __str__(self) -> str:
        return self.python_class.__name__

    def names(self, value: Value) -> Sequence[str]:
        return list(self.attributes)

    def offset(self, name: str | None) -> int:
        """Return where an attribute's cell starts, or for None the size of a box."""
        count = None if name is None else list(self.attributes).index(name)
        return 8 + sum(map(cells.size, list(self.attributes.values())[:count]))

    def own(self, e: Emitter, value: Value, name: str) -> Value:
        if name not in self.attributes:
            return UNSET
        e.access(Use.READ, self)
        return cells.load(e, self.attributes[name], f"{value.code} + {self.offset(name)}")

    def address(self, e: Emitter, value: Value) -> str:
        return f"(i64){value.code}"

    def store(self, e: Emitter, value: Value, name: str, item: Value) -> None:
        if self.is_emitted:
            e.require(f"!*{value.code}", "an instance is changed after it was given in a pair")
        e.access(Use.WRITE, self)
        self.fill(e, value, name, item)

    def fill(self, e: Emitter, value: Value, name: str, item: Value) -> None:
        item = lists.storable(e, item)
        self.attributes[name] = e.sites.widened(self.attributes.get(name, types.NEVER), item.type)
        cells.store(e, self.attributes[name], f"{value.code} + {self.offset(name)}", item)

    def emitted(self, e: Emitter, value: Value, convert: Callable[[Value], Value]) -> Value:
        e.sites.changed |= not self.is_emitted
        self.is_emitted = True
        e.emit(f"*{value.code} = 1;")
        return super().emitted(e, value, convert)


def _boxed(e: Emitter, record: Value) -> Value:
    """Emit the creation of a box that holds a record's attributes, and return it."""
    assert isinstance(record.type, types.Tuple)
    class_, given = own_class(record), dict(zip(record.type.names, record.parts, strict=True))
    site = e.sites.at(class_, partial(_BoxImpl, class_))
    e.headers.add("runtime/list.h")
    e.access(Use.CREATE, site)
    size, type_ = site.offset(None), types.Custom(site)
    if e.open_loops:
        box = e.attempt(type_, "take", "thread", str(size), fails=Stop.SCRATCH_FULL)
    else:  # it is made once, and the C++ compiler can keep a local variable in registers
        box = e.compute(type_, f"{e.variable(f'Box<{size}>')}.bytes")
    e.emit(f"*{box.code} = 0;")
    for name in {**site.attributes, **given}:
        site.fill(e, box, name, given.get(name, UNSET))
    return box


@frozen
class CapturedInstanceImpl(InstanceImpl):
    """An instance in side data. Its C++ value means nothing."""

    path: Hashable
    """The `AccessPath` by which the function reaches it."""
    fields: Fields
    held: Any = field(compare=False)
    cpp, words = "bool", 1

    @property
    def python_class(self) -> Any:
        return self.fields.class_

    def __str__(self) -> str:
        return f"a {self.python_class.__name__}"

    def names(self, value: Value) -> Sequence[str]:
        return self.fields

    def own(self, e: Emitter, value: Value, name: str) -> Value:
        return e.capture(getattr, self.held, name, self.path) if name in self.fields else UNSET

    def as_record(self, e: Emitter, value: Value) -> Value:
        return tuple_of((e.materialize(self.own(e, value, n)) for n in self.fields), self.fields)

    def identical(self, e: Emitter, a: Value, b: Value) -> Value | None:
        return boolean(True) if a.type == b.type else super().identical(e, a, b)


type_impls.register(INSTANCE.kind, _RecordImpl())
