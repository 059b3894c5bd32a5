"""How a type other than numbers, tuples and arrays behaves.

Each operation first asks the value's `TypeImpl`. A method that gives None leaves the operation to
the common code, which mostly refuses it. No value that a method is given is a union, but for those
that are only stored or looked up.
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
from gpmr.model.support.frozen import frozen

ARRAY: type = np.ndarray
_CLASSES: dict[str, type] = {c.__name__: c for c in (bool, int, float, str, bytes, list, tuple)}
_CLASSES |= {"range": range, "None": NoneType}


class TypeImpl:
    """One that has a `python_class` works with isinstance()."""

    cpp: str
    """For a `types.Custom`: its C++ type, of `words` 64-bit words. Such a kind is hashable."""
    words: int
    methods: ClassVar[Mapping[str, Handler]] = {}
    """They get the value first, and every argument lasting and as one member of its union."""
    raw_methods: ClassVar[Mapping[str, Handler]] = {}
    """These get their arguments as they are: unions, and streams too."""

    def truth(self, e: Emitter, value: Value) -> str | None:
        return None

    def length(self, e: Emitter, value: Value) -> Value | None:
        return None

    def item(self, e: Emitter, value: Value, index: Value) -> Value | None:
        return None

    def part(
        self, e: Emitter, value: Value, start: Value, stop: Value, step: Value
    ) -> Value | None:
        return None

    def contains(self, e: Emitter, value: Value, item: Value) -> Value | None:
        return None

    def start(self, e: Emitter, value: Value) -> Pull | None:
        return None

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        return None

    def unary(self, e: Emitter, symbol: str, value: Value) -> Value | None:
        return None

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        """Either operand may be the one of this kind, as in the next."""
        return None

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        return None

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        """`value += operand` and its kin, where that changes the value. `operand` is as it is."""
        return None

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        raise Unsupported(f"assignment to an item of {value.type}")

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        raise Unsupported(f"`del` on an item of {value.type}")

    def unordered(self, value: Value) -> Value:
        """For a loop whose order makes no difference."""
        return value

    def method(self, name: str) -> Handler | None:
        return self.raw_methods.get(name)

    def call_method(
        self, e: Emitter, value: Value, name: str, arguments: list[Value], named: dict[str, Value]
    ) -> Value | None:
        """Call a method that depends on the value's own class, and so is in neither table."""
        return None

    def as_str(self, e: Emitter, value: Value) -> Value | None:
        return None

    def as_format(self, e: Emitter, value: Value, spec: Value) -> Value | None:
        """Return `format(value, spec)`, for a spec that is a str and not empty."""
        return None

    def hashed(self, e: Emitter, value: Value) -> Value | None:
        """An int that is the same for equal values, so that they can be in a set or dict."""
        return None


@frozen
class BoundMethod(LazyValue):
    """One that is not called where it is named, as in `key=counts.get`."""

    owner: Value
    name: str

    def __str__(self) -> str:
        return f"the method `{self.name}` of {self.owner.type}"


K = TypeVar("K", bound=TypeImpl)

_REGISTERED: dict[object, TypeImpl] = {}


def register(key: types.Scalar | type | str, kind: TypeImpl) -> None:
    """For a scalar type, "list" or "tuple", or a class whose instances are compiled in."""
    _REGISTERED[key.kind if isinstance(key, types.Scalar) else key] = kind
    if isinstance(key, types.StoredScalar):
        CPP_TYPES[key.kind] = kind.cpp


def is_compiled_in(obj: object) -> bool:
    return type(obj) in _REGISTERED


def of(value: Value) -> TypeImpl | None:
    if isinstance(value.type, types.Custom):
        assert isinstance(value.type.kind, TypeImpl)
        return value.type.kind
    if isinstance(value.obj, TypeImpl):
        return value.obj
    if isinstance(names := getattr(value.type, "names", None), types.Fields):
        return _REGISTERED[names.record.kind]
    if isinstance(value.type, types.Sequence | types.Tuple):
        return _REGISTERED.get(getattr(value.type, "kind", "tuple"))
    return _REGISTERED.get(type(value.obj) if value.kind == "static" else value.kind)


def as_(class_: Callable[..., K], value: Value) -> K:
    """Its kind, which is known to be of that class."""
    kind = of(value)
    assert isinstance(class_, type) and isinstance(kind, class_)
    return cast(K, kind)


def class_of(value: Value) -> type | None:
    """In CPython, if that is known. Every tuple counts as a plain one."""
    if value.dtype:
        return np.dtype(value.dtype).type
    if types.array_parts(getattr(obj := value.obj, "type", value.type)):
        return ARRAY
    if isinstance(value.type, types.Custom) or isinstance(obj, LazyIterable | TypeImpl):
        return getattr(obj or of(value), "python_class", None)
    if isinstance(value.type, types.Static):
        return type(obj) if is_compiled_in(obj) else None
    built_in = _CLASSES.get(getattr(value.type, "kind", value.kind))
    return getattr(value.type, "python_class", built_in)


def named_class(value: Value) -> Any:
    """None unless it is a named tuple."""
    return getattr(getattr(value.type, "names", ()), "class_", None)


def is_instance(value: Value, classes: Value) -> bool | None:
    """None if that cannot be told."""
    wanted, own = constant_of(classes, "a class"), named_class(value) or class_of(value)
    try:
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
    """For a recipe."""
    return lambda e, /, *arguments, **named: e.call(static(function), *arguments, **named)


def from_prelude(module: ModuleType, *names: str) -> dict[str, Handler]:
    return {name: in_python(getattr(module, name)) for name in names}


def first_answer(
    values: tuple[Value, ...], question: Callable[[TypeImpl], Value | None]
) -> Value | None:
    """The first answer that one of their kinds has."""
    return next(filter(None, map(question, filter(None, map(of, values)))), None)
