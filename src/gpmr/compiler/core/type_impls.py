"""The operators and methods of each type other than numbers, tuples and arrays.

Each operation first asks the value's `TypeImpl`. A method that returns None leaves the operation to
the general code, which mostly refuses it. No operand is a union, except one that is only stored or
looked up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from types import ModuleType, NoneType
from typing import Any, ClassVar, TypeVar, cast, get_args

import numpy as np

from gpmr.compiler.core.emitter import Emitter, LazyIterable, LazyValue, Pull
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.values import CPP_TYPES, Unsupported, Value, constant_of, static
from gpmr.model import types
from gpmr.model.records import Row
from gpmr.model.support.frozen import frozen

ARRAY: type = np.ndarray
_CLASSES: dict[str, type] = {c.__name__: c for c in (bool, int, float, str, bytes, list, tuple)}
_CLASSES |= {"range": range, "None": NoneType}


class TypeImpl:
    """How compiled code operates on one type. With a `python_class`, isinstance() knows it too."""

    cpp: str
    """For a `types.Custom`: its C++ type, of `words` 64-bit words. Such an impl is hashable."""
    words: int
    logs_changes = False
    """Whether every change that stores a pointer in such a value, or makes it grow, is logged.

    Otherwise no scratch space is released around a use of one; see core/temporaries.py.
    """
    methods: ClassVar[Mapping[str, Handler]] = {}
    """Handlers by method name. They get the value first, and materialized arguments, no unions."""
    raw_methods: ClassVar[Mapping[str, Handler]] = {}
    """Handlers that get their arguments as they are, unions and lazy values included."""

    def truth(self, e: Emitter, value: Value) -> str | None:
        """Return C++ for `bool(value)`."""
        return None

    def length(self, e: Emitter, value: Value) -> Value | None:
        """Return `len(value)`."""
        return None

    def size_hint(self, value: Value) -> str | None:
        """Return C++ without effects for how many items a loop over the value probably gets."""
        return None

    def item(self, e: Emitter, value: Value, index: Value) -> Value | None:
        """Return `value[index]`."""
        return None

    def part(
        self, e: Emitter, value: Value, start: Value, stop: Value, step: Value
    ) -> Value | None:
        """Return `value[start:stop:step]`."""
        return None

    def contains(self, e: Emitter, value: Value, item: Value) -> Value | None:
        """Return `item in value`."""
        return None

    def start(self, e: Emitter, value: Value) -> Pull | None:
        """Begin a loop over the value, and return the function that emits each step."""
        return None

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        """Return `value.name`."""
        return None

    def set_attribute(self, e: Emitter, value: Value, name: str, item: Value) -> None:
        """Emit `value.name = item`."""
        raise Unsupported(f"assignment to an attribute of {value.type}", topic="Attribute")

    def unary(self, e: Emitter, symbol: str, value: Value) -> Value | None:
        """Return the result of `+`, `-`, `~` or `abs`."""
        return None

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        """Return the result of an arithmetic operator. Either operand may have this type."""
        return None

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        """Return the result of a comparison. Either operand may have this type."""
        return None

    def identical(self, e: Emitter, a: Value, b: Value) -> Value | None:
        """Return `a is b`. Either operand may have this type."""
        return None

    def same(self, e: Emitter, a: Value, b: Value) -> Value | None:
        """Return equality as a container tests it, where that is not just `==`."""
        return None

    def sort_key(self, e: Emitter, value: Value) -> Value | None:
        """Return the tuple that a value is ordered by. Refuse an order that may not be total."""
        return None

    def iterator(self, e: Emitter, value: Value) -> Value | None:
        """Return `iter(value)`, where that may be a generator, which `start` cannot pull from."""
        return None

    def special(
        self, e: Emitter, value: Value, name: str, /, *arguments: Value, **named: Value
    ) -> Value | None:
        """Call a special method, such as `__int__`. By default it is one of the `methods`."""
        handler = self.methods.get(name)
        return handler(e, value, *arguments, **named) if handler else None

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        """Apply `+=` or the like to a mutable value. `operand` may be a union or lazy."""
        return None

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        """Emit `value[index] = item`."""
        raise Unsupported(f"assignment to an item of {value.type}")

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        """Emit `del value[index]`."""
        raise Unsupported(f"`del` on an item of {value.type}")

    def unordered(self, value: Value) -> Value:
        """Return what to loop over in the value's place when the order makes no difference."""
        return value

    def method(self, name: str) -> Handler | None:
        """Return the handler of a method that takes its arguments as they are."""
        return self.raw_methods.get(name)

    def call_method(
        self, e: Emitter, value: Value, name: str, arguments: list[Value], named: dict[str, Value]
    ) -> Value | None:
        """Call a method that depends on the value's own class, and so is in neither table."""
        return None

    def as_str(self, e: Emitter, value: Value) -> Value | None:
        """Return `str(value)`."""
        return None

    def as_repr(self, e: Emitter, value: Value, only_ascii: bool) -> Value | None:
        """Return `repr(value)`, or `ascii(value)` if `only_ascii`."""
        return None

    def as_format(self, e: Emitter, value: Value, spec: Value) -> Value | None:
        """Return `format(value, spec)`, for a spec that is a str and not empty."""
        return None

    def hashed(self, e: Emitter, value: Value) -> Value | None:
        """Return what a set or dict hashes in the value's place: an int, a str or a tuple."""
        return None

    def emitted(self, e: Emitter, value: Value, convert: Callable[[Value], Value]) -> Value | None:
        """Return a value of a pair in a form that rows hold. `convert` does that for its parts.

        CPython's pair would see a later change to the value, so that must hand the record back.
        """
        return None


@frozen
class BoundMethod(LazyValue):
    """A method that is not called where it is named, as in `key=counts.get`."""

    owner: Value
    name: str

    def __str__(self) -> str:
        return f"the method `{self.name}` of {self.owner.type}"


K = TypeVar("K", bound=TypeImpl)

_REGISTERED: dict[object, TypeImpl] = {}


def register(key: types.Scalar | type | str, impl: TypeImpl) -> None:
    """Register the impl of a scalar type, "list", "tuple", "row", or a class of constants."""
    _REGISTERED[key.kind if isinstance(key, types.Scalar) else key] = impl
    if isinstance(key, types.StoredScalar | types.StoredBlob):
        CPP_TYPES[key.kind] = impl.cpp


def is_compiled_in(obj: object) -> bool:
    """Return whether a captured object becomes a constant of the compiled code."""
    return type(obj) in _REGISTERED


def of(value: Value) -> TypeImpl | None:
    """Return the impl of a value's type, or None if the general code handles that type."""
    if isinstance(value.type, types.Custom):
        assert isinstance(value.type.kind, TypeImpl)
        return value.type.kind
    if isinstance(value.obj, TypeImpl):
        return value.obj
    if isinstance(names := getattr(value.type, "names", None), types.Fields):
        return _REGISTERED[names.record.kind]
    if names:
        return _REGISTERED["row"]
    if isinstance(value.type, types.Sequence | types.Tuple):
        return _REGISTERED.get(getattr(value.type, "kind", "tuple"))
    return _REGISTERED.get(type(value.obj) if value.kind == "static" else value.kind)


def as_(class_: Callable[..., K], value: Value) -> K:
    """Return the impl of a value's type, which the caller knows to be of that class."""
    impl = of(value)
    assert isinstance(class_, type) and isinstance(impl, class_)
    return cast(K, impl)


def class_of(value: Value) -> type | None:
    """Return a value's class in CPython, if that is known. Every tuple counts as a plain one."""
    if value.dtype:
        return np.dtype(value.dtype).type
    if types.array_parts(getattr(obj := value.obj, "type", value.type)):
        return ARRAY
    if isinstance(value.type, types.Custom) or isinstance(obj, LazyIterable | TypeImpl):
        return getattr(obj or of(value), "python_class", None)
    if isinstance(value.type, types.Static):
        return type(obj) if is_compiled_in(obj) else None
    if value.kind == "record":
        return cast(type, named_class(value))
    built_in = _CLASSES.get(getattr(value.type, "kind", value.kind))
    return getattr(value.type, "python_class", built_in)


def own_class(value: Value) -> Any:
    """Return a value's class as `class_of` does, but for a named tuple its own and not `tuple`."""
    return named_class(value) or class_of(value)


def named_class(value: Value) -> Any:
    """Return the class of a named tuple or other record, or None for any other value."""
    return getattr(getattr(value.type, "names", ()), "class_", None)


def is_instance(value: Value, classes: Value) -> bool | None:
    """Return `isinstance(value, classes)`, or None if that is not known while compiling."""
    wanted, own = constant_of(classes, "a class"), own_class(value)
    if own is tuple and isinstance(value.type, types.Tuple) and value.type.names:
        own = Row
    try:
        if own is tuple and issubclass(Row, wanted) and not issubclass(tuple, wanted):
            return None  # a variable that may hold a row or a tuple has the tuple's type
        if own is None or (own is Iterator and _names_an_iterator(wanted)):
            return None
        return issubclass(own, wanted)
    except TypeError:  # it is no class, or one that only instances can be tested against
        return None


def _names_an_iterator(classes: Any) -> bool:
    """Tell whether one of the classes is a particular kind of iterator, such as `filter`."""
    if members := classes if isinstance(classes, tuple) else get_args(classes):
        return any(map(_names_an_iterator, members))
    return classes not in ((), Iterator) and issubclass(classes, Iterator)


def in_python(function: Callable[..., object]) -> Handler:
    """Return a handler that inlines a function of the prelude."""
    return lambda e, /, *arguments, **named: e.call(static(function), *arguments, **named)


def from_prelude(module: ModuleType, *names: str) -> dict[str, Handler]:
    """Return handlers, by name, for some functions of a module of the prelude."""
    return {name: in_python(getattr(module, name)) for name in names}


def call_special(e: Emitter, name: str, value: Value, *arguments: Value) -> Value | None:
    """Call a method such as `__int__` for a built-in, or return None if the type has none."""
    return first_answer((value,), lambda impl: impl.special(e, value, name, *arguments))


def first_answer(
    values: tuple[Value, ...], question: Callable[[TypeImpl], Value | None]
) -> Value | None:
    """Ask the impl of each value in turn, and return the first answer that is not None."""
    return next(filter(None, map(question, filter(None, map(of, values)))), None)
