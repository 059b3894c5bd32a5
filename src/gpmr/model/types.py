"""The types that compiled code knows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, ClassVar

from gpmr.model.support.frozen import frozen


@frozen
class Scalar:
    """A type without parts.

    `dtype` marks a NumPy scalar, which is held like Python's but follows NumPy's rules.
    """

    kind: str
    dtype: str | None = None

    def __str__(self) -> str:
        return f"numpy.{self.dtype}" if self.dtype else self.kind


class StoredScalar(Scalar):
    """The host's side of a type, such as a date, whose values are a fixed number of int64 words.

    Each is a subclass in model/stored/, with a `StoredImpl` for compiled code. As keys, two values
    of one type compare as their words do, in turn and without the extra words.
    """

    python_class: ClassVar[type]
    words: ClassVar[int] = 1
    extra_words: ClassVar[int] = 0
    """How many of the last words may differ between equal values, as a zone's offset does."""
    key_rank: ClassVar[int]
    """Its place among the types of keys, as `keys.order` numbers them."""
    sort_token: ClassVar[int]
    """Its `Token` in kernels/shuffle/encoding.h."""
    has_salted_hash: ClassVar[bool] = False
    """Whether CPython's hash of a value differs from process to process."""
    is_json_number: ClassVar[bool] = False
    """Whether a cell of JSON Lines is `to_text`'s number, which is exact, and not `to_json`'s."""

    def type_of(self, obj: Any) -> Scalar:
        """Return the type of an object of `python_class`, or FOREIGN if words would change it."""
        return self

    def is_uniform(self, objects: list[Any]) -> bool:
        """Return whether some objects of `python_class` all have one type."""
        return len(set(map(id, map(self.type_of, objects)))) == 1

    @abstractmethod
    def to_words(self, objects: list[Any]) -> Any:
        """Return each object's word, or a tuple of its words, in a list or an array."""

    @abstractmethod
    def from_words(self, words: list[Any]) -> list[Any]:
        """Return the objects, given an int64 array for each word."""

    def key_order(self, key: Any) -> tuple[Any, ...]:
        """Return what sorts a key among those of the same rank.

        This and the three methods below get any instance of `python_class`, even a foreign one.
        """
        return (key,)

    @abstractmethod
    def encode_key(self, key: Any, encode: Callable[[Any], bytes]) -> bytes:
        """Return a key's bytes for model/data/encoding.py. `encode` gives those of other keys."""

    def to_text(self, obj: Any) -> str:
        """Return an object as a cell of CSV. The text must need no quotes."""
        return str(obj)

    @abstractmethod
    def to_json(self, obj: Any) -> Any:
        """Return what stands for an object in JSON."""

    @abstractmethod
    def to_arrow(self, read: Callable[..., Any]) -> Any:
        """Return a column as an Arrow array.

        `read(n)` gives word `n` of every row as Arrow's int64, and `read(n, 1)` that of the first.
        """


class StoredRecord:
    """The host's side of a family of classes, such as named tuples, that are stored field by field.

    Each is a subclass in model/stored/, with a `TypeImpl` for compiled code. An instance's type is
    a `Tuple` whose names are `Fields`, and its items are its attributes of those names.
    """

    kind: ClassVar[str]
    """The family's name, which checkpoints store."""

    @abstractmethod
    def covers(self, class_: object) -> bool:
        """Return whether this is a class of the family, and one that compiled code can imitate."""

    @abstractmethod
    def field_names(self, class_: Any) -> tuple[str, ...]: ...

    @abstractmethod
    def is_uniform(self, objects: list[Any]) -> bool:
        """Return whether these instances of one class surely hold nothing but their fields."""

    @abstractmethod
    def type_of(self, obj: Any) -> Fields | Scalar:
        """Return an instance's `Fields`, or FOREIGN if it holds anything else."""

    @abstractmethod
    def maker(self, class_: Any) -> Callable[[tuple[Any, ...]], Any]:
        """Return a function that makes an instance from the tuple of its fields' values."""

    @abstractmethod
    def overrides(self, class_: Any, method: str) -> bool:
        """Return whether the class has its own `__str__`, `__repr__` or `__format__`."""


class Fields(tuple[str, ...]):
    """The field names of a stored record's class, which compare by that class.

    Checkpoints' fingerprints depend on this class's name and on `__reduce__`'s arguments.
    """

    record: StoredRecord
    class_: Any

    def __new__(cls, record: StoredRecord, class_: Any) -> Fields:
        fields = super().__new__(cls, record.field_names(class_))
        fields.record, fields.class_ = record, class_
        return fields

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Fields, self.record), (self.class_,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fields) and other.class_ is self.class_

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.class_)


@frozen
class Tuple:
    """A tuple whose items each have a type. A row or named tuple also has their `names`."""

    items: tuple[Type, ...]
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = self.names.class_.__name__ if isinstance(self.names, Fields) else "tuple"
        return f"{name}[{', '.join(map(str, self.items))}]"


@frozen
class Lookup:
    """The mark of a list whose elements are rows of one of the launch's columns.

    The list holds their numbers, or if `indirect` the addresses of their numbers.
    """

    column: str
    types: tuple[Type, ...]
    indirect: bool = False


@frozen
class Sequence:
    """A range, list, array or long tuple: `kind` says which. Only an array may know its length."""

    kind: str
    element: Type
    length: int | None = None
    lookup: Lookup | None = None

    def __str__(self) -> str:
        return f"{self.kind}[{self.element}{'' if self.length is None else f', {self.length}'}]"


@frozen
class Vector:
    """A small array that a function has computed. It is held by value, and so in registers."""

    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return str(array_of(self.dtype, self.shape))


@frozen
class Union:
    """The type of a value that may have any of several types.

    It has at least two members, none a union, and at most one tuple of each length and class.
    """

    members: tuple[Type, ...]

    def __str__(self) -> str:
        return " | ".join(map(str, self.members))


@frozen
class Static:
    """A function, module or the like, which exists only while compiling."""

    obj: Hashable

    def __str__(self) -> str:
        return str(getattr(self.obj, "__name__", self.obj))


@frozen
class Custom:
    """A type that exists only while one record is mapped, such as a match."""

    kind: Hashable

    def __str__(self) -> str:
        return str(self.kind)


Type = Scalar | Tuple | Sequence | Vector | Union | Static | Custom
Shape = tuple[int | None, ...]

NONE = Scalar("None")
BOOL = Scalar("bool")
INT = Scalar("int")
FLOAT = Scalar("float")
STR = Scalar("str")
BYTES = Scalar("bytes")
FOREIGN = Scalar("object")
"""Data that has no compiled form, such as a dict or an int past 64 bits."""
ODD_KEY = Scalar("odd key")
"""A key that has no compiled form, such as a Decimal. It is stored with its encoding."""
NEVER = Scalar("never")
"""The element of an empty list."""
UNBOUND = Scalar("unbound")
"""A variable that has not been assigned."""

_KEY_KINDS = ("None", "bool", "int", "float", "str", "bytes")
_DTYPE_KINDS = {"b": "bool", "i": "int", "u": "int", "f": "float"}
DTYPES = ("bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))


def numpy_scalar(dtype: str) -> Scalar:
    return Scalar(_DTYPE_KINDS[dtype[0]], dtype)


def array_of(dtype: str, shape: Shape) -> Type:
    """Return the type of a NumPy array. A length of None is known only at run time."""
    type_: Type = numpy_scalar(dtype)
    for length in reversed(shape):
        type_ = Sequence("array", type_, length)
    return type_


def array_parts(type_: Type) -> tuple[str, Shape] | None:
    """Return an array type's dtype and shape, or None for any other type."""
    if isinstance(type_, Vector):
        return type_.dtype, type_.shape
    shape: Shape = ()
    while isinstance(type_, Sequence) and type_.kind == "array":
        shape, type_ = (*shape, type_.length), type_.element
    return (str(type_.dtype), shape) if shape and isinstance(type_, Scalar) else None


def fixed(shape: Shape) -> tuple[int, ...] | None:
    """Return the shape if all its lengths are known, and otherwise None."""
    known = tuple(length for length in shape if length is not None)
    return known if len(known) == len(shape) else None


def is_plain_key(type_: Type) -> bool:
    """Return whether a type is a key of a single shape, without unions, lists or arrays."""
    if isinstance(type_, Tuple):
        return all(map(is_plain_key, type_.items))
    return isinstance(type_, StoredScalar) or kind_of(type_) in _KEY_KINDS


def kind_of(type_: Type) -> str:
    """Return the name by which the compiler's tables know a type. A long tuple is a "sequence"."""
    if isinstance(type_, Scalar):
        return type_.kind
    return "sequence" if isinstance(type_, Sequence) else type(type_).__name__.lower()


def members_of(type_: Type) -> tuple[Type, ...]:
    """Return a union's members, or any other type alone."""
    return type_.members if isinstance(type_, Union) else (type_,)


def parts_of(type_: Type) -> tuple[Type, ...]:
    """Return a tuple's items or a union's members. Other types have none."""
    if isinstance(type_, Tuple):
        return type_.items
    return type_.members if isinstance(type_, Union) else ()


def variant_of(type_: Type) -> Hashable:
    """Return what tells a type apart from the other members of a union."""
    if isinstance(type_, Tuple):
        return type_.names if isinstance(type_.names, Fields) else len(type_.items)
    return type_


def join(*types: Type) -> Type:
    """Return the narrowest type that covers all of `types`."""
    found: dict[Hashable, Type] = {}
    for member in (member for type_ in types for member in members_of(type_)):
        earlier = found.get(variant_of(member))
        if isinstance(earlier, Tuple) and isinstance(member, Tuple):
            names = member.names if member.names == earlier.names else ()
            found[variant_of(member)] = Tuple(tuple(map(join, earlier.items, member.items)), names)
        else:
            found[variant_of(member)] = member
    members = tuple(sorted(found.values(), key=str))
    return members[0] if len(members) == 1 else Union(members)
