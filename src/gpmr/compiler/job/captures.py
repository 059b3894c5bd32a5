"""Captures side data: what a function reads from outside itself.

Its entries (model/data/side.py) are made anew for each run, and found by a table of offsets. So
the C++ depends only on the entries' types, and new values or sizes need no new build. Nor is the
function translated again: `Guards` finds the same objects from the next run's function, and checks
that their signatures are unchanged.
"""

from __future__ import annotations

import copy
import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

import numpy as np

from gpmr.closures import walk
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, LazyValue
from gpmr.compiler.core.values import Unsupported, Value, integer, real, static, tuple_of
from gpmr.compiler.lib import loader
from gpmr.compiler.lib.collections import captured_dicts, lists
from gpmr.compiler.lib.objects.instances import CapturedInstanceImpl
from gpmr.compiler.ops import read_rows, unsigned
from gpmr.io.memory.arrays import is_on_gpu
from gpmr.model import stored, types
from gpmr.model.data import inference, rows
from gpmr.model.data.side import ArrayEntry, LinkedEntry, LookupTable, SideEntries
from gpmr.model.stored.instances import INSTANCE
from gpmr.model.support import syntax
from gpmr.model.support.frozen import frozen

_CODE_CLASSES = (
    FunctionType,
    BuiltinFunctionType,
    MethodDescriptorType,
    WrapperDescriptorType,
    type,
    np.ufunc,
    type(np.sum),
)
_MEMOISED = type(functools.cache(len))
_NON_INSTANCES = (ModuleType, type, type(None))
_MIN_LINKED_BYTES = 1 << 20  # a smaller array is copied along with the other entries
_MAX_SMALL_ITEMS = inference.LONGEST_TUPLE  # up to this many items can each be captured separately
_ABSENT = object()
_FUNCTION_PARTS = "__code__", "__defaults__", "__kwdefaults__"


class AccessPath(NamedTuple):
    """How to reach an object from the job's function: `get(the parent's object, key)`.

    `ROOT` leads to the function itself. A path lets the next run find its own counterpart of the
    object.
    """

    parent: AccessPath | None
    get: Callable[[Any, Any], Any]
    key: Hashable

    def item(self, index: Hashable) -> AccessPath:
        """Return the path to an item of this path's object."""
        return AccessPath(self, operator.getitem, index)

    def attribute(self, name: str) -> AccessPath:
        """Return the path to an attribute of this path's object."""
        return AccessPath(self, getattr, name)


def _itself(obj: Any, key: Any) -> Any:
    return obj


def _fixed(obj: Any, key: Any) -> Any:
    return key


ROOT = AccessPath(None, _itself, None)


@frozen
class CapturedObject:
    """A module, partial, method or plain object, whose contents are captured when they are used."""

    path: AccessPath
    held: Any = field(compare=False)

    def __str__(self) -> str:
        return str(getattr(self.held, "__name__", f"a {type(self.held).__name__}"))


@dataclass(frozen=True, eq=False)
class _ObjectContainer(LazyValue):
    """A small list or dict of items that no row can hold, such as patterns, functions or sets.

    Its items are captured separately, and the container is rebuilt wherever it is used.
    """

    side: SideData
    path: AccessPath
    held: Any

    def materialize(self, emitter: Emitter) -> Value:
        path, is_dict = AccessPath(self.path, _items_of, None), type(self.held) is dict
        items = enumerate(_items_of(self.held, None))
        literal = lists.ListLiteral(
            tuple_of(
                emitter.materialize(self.side.capture(path.item(i), item)) for i, item in items
            )
        )
        return emitter.call(static(dict if is_dict else list), static(literal))

    def __str__(self) -> str:
        return f"a {type(self.held).__name__}"


def _items_of(obj: Any, key: Any) -> list[Any]:
    return list(obj.items() if type(obj) is dict else obj)


def _is_code(obj: Any) -> bool:
    """Return whether the object itself is compiled in, as a function, class or pattern is."""
    if isinstance(obj, _MEMOISED):  # as `urllib.parse.urlsplit` is
        return loader.find(obj) is not None
    return isinstance(obj, _CODE_CLASSES) or loader.is_compiled_in(obj)


def _is_object_container(obj: Any) -> bool:
    """Return whether an object must be captured as an `_ObjectContainer`."""

    def has_no_row(item: Any) -> bool:
        if type(item) is tuple:
            return len(item) <= _MAX_SMALL_ITEMS and any(map(has_no_row, item))
        if INSTANCE.covers(type(item)):  # such as a rule that has a pattern
            return any(_is_code(getattr(item, name)) for name in stored.fields_of(item) or ())
        is_table = type(item) in captured_dicts.CLASSES or isinstance(item, LookupTable)
        return is_table or _is_code(item) or is_on_gpu(item)

    if type(obj) not in (list, dict) or len(obj) > _MAX_SMALL_ITEMS:
        return False
    is_table = captured_dicts.are_records(list(obj.values()) if type(obj) is dict else obj)
    return not is_table and any(map(has_no_row, _items_of(obj, None)))


class _Description(NamedTuple):
    """How one object is captured."""

    signature: tuple[Any, ...]
    """A tag, then everything else that compiled code assumes about the object."""
    entry: bytes | LinkedEntry | None = None
    """Its entry in the side data, if it has one."""


@frozen
class Guards:
    """The assumptions of a translation, which must hold for a later run to reuse it."""

    signatures: list[tuple[AccessPath, tuple[Any, ...]]]
    """The path and signature of each captured object, in the order of their entries."""
    pinned: dict[AccessPath, Any]
    """The objects whose values are compiled in, and so must stay equal."""
    classes: dict[type, list[Any]] = field(default_factory=dict)
    """The user's classes that the function or its records lead to, with their methods."""

    def with_classes(self, classes: list[type]) -> Guards:
        """Return guards that also fail if any of these classes is changed."""
        return replace(self, classes={class_: _behaviour_of(class_) for class_ in classes})

    def follow(self, function: object) -> SideEntries | None:
        """Return the side data for this function, or None if a guard fails."""
        for class_, before in self.classes.items():
            if list(map(id, _behaviour_of(class_))) != list(map(id, before)):
                return None
        objects: dict[AccessPath | None, Any] = {None: function}
        functions: dict[FunctionType, AccessPath] = {}

        def reach(path: AccessPath | None) -> Any:
            if path is not None and path not in objects:
                objects[path] = path.get(reach(path.parent), path.key)
            return objects[path]

        entries: list[bytes | LinkedEntry] = []
        for path, signature in self.signatures:
            try:
                found = _describe(path, reach(path), functions)
            except (AttributeError, LookupError):
                return None
            if found.signature != signature or (
                path in self.pinned and self.pinned[path] != reach(path)
            ):
                return None
            entries += [] if found.entry is None else [found.entry]
        return tuple(entries)


class SideData:
    """Collects the objects that one translation captures, and emits the code that reads them."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = self._e = emitter
        self._entries: list[bytes | LinkedEntry] = []
        self._captured: dict[AccessPath, tuple[tuple[Any, ...], str]] = {}
        """The signature of each object, and C++ for the address of its entry."""
        self._functions: dict[FunctionType, AccessPath] = {}
        """The first path by which each function was reached."""
        self._pinned: dict[AccessPath, Any] = {}
        self._dicts: dict[Hashable, Any] = {}

    def path_to(self, function: FunctionType) -> AccessPath:
        """Return the path to a function. One that was never captured is gpmr's, and is fixed."""
        return self._functions.get(function) or AccessPath(None, _fixed, function)

    def fixed(self, obj: Hashable) -> AccessPath:
        """Return a path that leads to this same object in every run."""
        return AccessPath(None, _fixed, obj)

    def capture(self, path: AccessPath, obj: Any) -> Value:
        """Return the value for an outside object that is reached by this path.

        Data is read from the side data at run time. Asking for its `known` value pins it, so that a
        run with another value is translated again.
        """

        def pin() -> Any:
            self._pinned[path] = copy.copy(obj)
            return obj

        value = self._capture(path, obj)
        if type(obj) is int:
            value = integer(pin()) if value.kind == "static" else replace(value, hint=obj)
        elif type(obj) is np.uint64:
            value = replace(value, hint=int(obj))
        return value if value.kind == "static" else replace(value, known=pin)

    def derived(
        self, get: Callable[[Any, Any], Any], owner: Any, key: Any, path: AccessPath | None = None
    ) -> Value:
        """Capture `get(owner, key)`. Without a `path` to it, the owner is the same in every run."""
        return self.capture(AccessPath(path or self.fixed(owner), get, key), get(owner, key))

    def _capture(self, path: AccessPath, obj: Any) -> Value:
        """Add an object's entry at its first use, and emit the code that reads it."""
        if path not in self._captured:
            examined = self._e.sites.examined
            if path not in examined or isinstance(obj, FunctionType):
                examined[path] = _describe(path, obj, self._functions)
            found = examined[path]
            self._captured[path] = found.signature, f"side_entry(thread, {len(self._entries)})"
            self._entries += [] if found.entry is None else [found.entry]
        (tag, *details), at = self._captured[path]
        if tag == "code" or (tag == "object" and type(obj) is int):  # an int past 128 bits
            return static(obj)
        if tag == "tuple":
            items = (self.capture(path.item(i), item) for i, item in enumerate(obj))
            return tuple_of(map(self._e.materialize, items))
        if tag == "method":
            owner = self._e.materialize(self.capture(path.attribute("__self__"), obj.__self__))
            return static(type_impls.BoundMethod(owner, obj.__name__))
        if tag == "getter":
            return self._e.call(static(details[0]), *map(self.constant, details[1:]))
        if tag == "container":
            return static(_ObjectContainer(self, path, obj))
        if tag == "hash table":
            self._e.headers.add("runtime/dict.h")
            self._dicts[path] = obj
            return Value(types.Custom(captured_dicts.CapturedDictImpl(details[0], path)), at)
        if tag == "instance":
            return Value(types.Custom(CapturedInstanceImpl(path, details[0], obj)), "true")
        if tag == "array":
            return read_rows.read_array(self._e, details[0], f"(u64){at} + {16 * obj.ndim}", at)
        if tag == "gpu array":
            address = f"read<u64>((u64){at} + {16 * obj.ndim})"
            return read_rows.read_array(self._e, details[0], address, at)
        if tag == "uint64":
            return self._e.compute(unsigned.UINT64, f"read<i64>((u64){at})")
        if tag == "range":
            fields = ", ".join(
                f"read<{t}>((u64){at} + {8 * n})" for n, t in enumerate(("u64", "u64", "i64"))
            )
            return self._e.compute(types.Sequence("range", types.INT), f"{{{fields}, nullptr}}")
        if tag == "data":
            return read_rows.read_row(self._e, details[0], f"(u64){at}", at)
        if not isinstance(obj, ModuleType | functools.partial | MethodType) and not hasattr(
            obj, "__dict__"
        ):
            raise Unsupported(f"a {type(obj).__name__} as side data", topic="side_data")
        return static(CapturedObject(path, obj))

    def entry(self, container: Value, key: Hashable) -> Value | None:
        """Capture one entry of a small dict, such as one of settings, with its own exact type.

        Return None if the value is no such dict, or lacks the key.
        """
        if isinstance(small := container.obj, _ObjectContainer):
            path, obj = small.path, small.held
        elif isinstance(lookup := type_impls.of(container), captured_dicts.CapturedDictImpl):
            path, obj = lookup.path, self._dicts[lookup.path]  # type: ignore[assignment]
        else:
            return None
        is_small = type(obj) is dict and len(obj) <= _MAX_SMALL_ITEMS
        return self.capture(path.item(key), obj[key]) if is_small and key in obj else None

    def constant(self, obj: Any) -> Value:
        """Capture a literal that is written in the source."""
        return self.capture(AccessPath(None, _literal, repr(obj)), obj)

    def attribute(self, captured: CapturedObject, name: str) -> Value:
        """Capture an attribute of an object, refusing one whose look-up would run code."""
        held = captured.held
        if (held is math or held is np) and type(constant := vars(held).get(name)) is float:
            return real(constant)
        if held is sys.modules["gpmr"]:
            getattr(held, name, None)  # gpmr imports its names at first use
        found = inspect.getattr_static(held, name, _ABSENT)
        in_instance = getattr(held, "__dict__", {}).get(name, _ABSENT)
        has_plain_lookup = not isinstance(
            inspect.getattr_static(type(held), "__getattribute__"), FunctionType
        )
        is_computed = found is not in_instance and hasattr(found, "__get__")
        if (
            found is _ABSENT
            or not has_plain_lookup
            or (is_computed and not isinstance(found, FunctionType))
        ):
            raise Unsupported(
                f"the attribute `{name}` of {captured}",
                topic="member",
                operands=[types.Static(captured)],
            )
        return self.capture(captured.path.attribute(name), getattr(held, name))

    def packed(self) -> SideEntries:
        """Return all the entries."""
        return tuple(self._entries)

    def guards(self) -> Guards:
        """Return the guards for everything that has been captured."""
        return Guards(
            [(path, signature) for path, (signature, _) in self._captured.items()], self._pinned
        )


def module(held: ModuleType) -> CapturedObject:
    """Return a module as a captured object that is the same in every run."""
    return CapturedObject(AccessPath(None, _fixed, held), held)


def _describe(
    path: AccessPath, obj: Any, functions: dict[FunctionType, AccessPath]
) -> _Description:
    """Return an object's signature and its entry in the side data.

    Two names for one function share its side data, so they must stay one function. Its signature
    therefore includes the first path to it, which `functions` records.
    """
    if isinstance(obj, FunctionType):
        defaults = len(obj.__defaults__ or ()), tuple(obj.__kwdefaults__ or ())
        code = obj.__code__, obj.__code__.co_filename
        return _Description(("code", code, defaults, functions.setdefault(obj, path)))
    if isinstance(obj, BuiltinFunctionType) and not isinstance(obj.__self__, _NON_INSTANCES):
        return _Description(("method", obj.__name__))
    if _is_code(obj):
        return _Description(("code", type(obj), obj))
    if type(obj) is tuple and len(obj) <= inference.LONGEST_TUPLE:
        return _Description(("tuple", len(obj)))
    if _is_array(obj) and obj.ndim and obj.dtype.name in types.DTYPES:
        return _describe_array(obj)
    if type(obj) is np.uint64 and obj >= 2**63:
        return _Description(("uint64",), obj.tobytes())
    if type(obj) is range and max(abs(obj.start), abs(obj.stop), abs(obj.step)) < 2**62:
        return _Description(
            ("range",), np.array([obj.start, obj.step, len(obj)], np.int64).tobytes()
        )
    if _is_object_container(obj):
        return _Description(("container", type(obj), len(obj)))
    if type(obj) in captured_dicts.CLASSES or isinstance(obj, LookupTable):
        layout, entry = captured_dicts.pack(obj)
        return _Description(("hash table", layout), entry)
    if type(obj) in (operator.itemgetter, operator.attrgetter):
        return _Description(("getter", type(obj), *obj.__reduce__()[1]))
    if type(obj) is functools.partial:
        return _Description(("partial", len(obj.args), tuple(obj.keywords)))
    if isinstance(obj, ModuleType):
        return _Description(("module", obj))
    if INSTANCE.covers(type(obj)) and (fields := stored.fields_of(obj)) is not None:
        return _Description(("instance", fields))
    if (type_ := inference.infer([obj], is_side_data=True)) == types.FOREIGN:
        return _Description(("object", type(obj)))
    return _Description(("data", type_), rows.pack(type_, [obj])[0].tobytes())


def _is_array(obj: Any) -> bool:
    """Return whether an object is NumPy's plain array, or CuPy's."""
    cupy = sys.modules.get("cupy")
    return type(obj) in (np.ndarray, np.memmap, getattr(cupy, "ndarray", None))


def _describe_array(array: Any) -> _Description:
    # A table's single row or column is part of its type, since broadcasting stretches it.
    shape = tuple(1 if length == 1 and array.ndim > 1 else None for length in array.shape)
    type_ = types.array_of(array.dtype.name, shape)
    if is_on_gpu(array):
        return _Description(("gpu array", type_), ArrayEntry(array))
    if array.nbytes >= _MIN_LINKED_BYTES:
        return _Description(("array", type_), ArrayEntry(array))
    elements = np.asarray(array, array.dtype.name).tobytes()
    return _Description(("array", type_), rows.axes_of(array.shape, array.itemsize) + elements)


def _behaviour_of(class_: type) -> list[Any]:
    """Return the objects that decide what a class's methods and properties do."""
    found: list[Any] = []
    for name, member in walk.members_of(class_).items():
        found.append(name)
        if hasattr(type(member), "__get__"):  # other members are side data
            function = getattr(member, "__func__", None) or getattr(member, "fget", member)
            found += [member, *(getattr(function, part, None) for part in _FUNCTION_PARTS)]
    return found


def _literal(obj: Any, text: str) -> Any:
    """Return the value of a literal's text. A failure makes the guard fail."""
    try:
        return syntax.literal(text)
    except ValueError:  # such as inf
        raise LookupError(text) from None
