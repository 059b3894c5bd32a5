"""Side data: what a function reads from outside itself, packed anew for each run.

The buffer starts with each entry's offset. So the code depends on the entries' types alone, and new
values or sizes compile nothing. Nor is the function translated again: `Guards` finds the same things
from the next run's function, and checks that they are of the same kinds.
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
from itertools import accumulate
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpmr.closures import walk
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, LazyValue
from gpmr.compiler.core.values import Unsupported, Value, real, static, tuple_of
from gpmr.compiler.lib import loader
from gpmr.compiler.lib.collections import captured_dicts, lists
from gpmr.compiler.ops import read_rows
from gpmr.model import types
from gpmr.model.data import inference, rows
from gpmr.model.support import syntax
from gpmr.model.support.frozen import frozen

_CODE = (FunctionType, BuiltinFunctionType, MethodDescriptorType, type, np.ufunc, type(np.sum))
_MEMOISED = type(functools.cache(len))
_NOT_OWNERS = (ModuleType, type, type(None))
_ALIGNMENT = 16
_FEW = inference.LONGEST_TUPLE
_ABSENT = object()
_OF_A_FUNCTION = "__code__", "__defaults__", "__kwdefaults__"


class AccessPath(NamedTuple):
    """How a thing is reached: by `get(what the parent leads to, key)`. `ROOT` is the function."""

    parent: AccessPath | None
    get: Callable[[Any, Any], Any]
    key: Hashable

    def item(self, index: Hashable) -> AccessPath:
        return AccessPath(self, operator.getitem, index)

    def attribute(self, name: str) -> AccessPath:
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
class _Mixed(LazyValue):
    """A small list or dict that holds patterns, functions or sets. It is built where it is used."""

    side: SideData
    path: AccessPath
    held: Any

    def materialize(self, emitter: Emitter) -> Value:
        path, is_dict = AccessPath(self.path, _listed, None), type(self.held) is dict
        items = enumerate(_listed(self.held, None))
        made = lists.ListLiteral(
            tuple_of(
                emitter.materialize(self.side.capture(path.item(i), item)) for i, item in items
            )
        )
        return emitter.call(static(dict if is_dict else list), static(made))

    def __str__(self) -> str:
        return f"a {type(self.held).__name__}"


def _listed(obj: Any, key: Any) -> list[Any]:
    return list(obj.items() if type(obj) is dict else obj)


def _is_code(obj: Any) -> bool:
    """Return whether the object itself is compiled in, as a function, class or pattern is."""
    if isinstance(obj, _MEMOISED):  # as `urllib.parse.urlsplit` is
        return loader.find(obj) is not None
    return isinstance(obj, _CODE) or loader.is_compiled_in(obj)


def _is_mixed(obj: Any) -> bool:
    def has_no_row(item: Any) -> bool:
        if type(item) is tuple:
            return len(item) <= _FEW and any(map(has_no_row, item))
        return _is_code(item) or type(item) in captured_dicts.CLASSES

    if type(obj) not in (list, dict) or len(obj) > _FEW:
        return False
    is_table = type(obj) is dict and captured_dicts.fields_of(list(obj.values())) is not None
    return not is_table and any(map(has_no_row, _listed(obj, None)))


class _Found(NamedTuple):
    """`kind` is all that compiled code assumes about a thing."""

    kind: tuple[Any, ...]
    entry: bytes | None = None


@frozen
class Guards:
    kinds: list[tuple[AccessPath, tuple[Any, ...]]]
    pinned: dict[AccessPath, Any]
    """The things whose values are compiled in."""
    classes: dict[type, list[Any]] = field(default_factory=dict)
    """The user's classes that the function or its records lead to, each as it was."""

    def with_classes(self, classes: list[type]) -> Guards:
        """Return a trail that also ends when any of these classes is changed."""
        return replace(self, classes={class_: _behaviour(class_) for class_ in classes})

    def follow(self, function: object) -> bytes | None:
        """The side data for this function, or None if the code does not fit it."""
        for class_, before in self.classes.items():
            if list(map(id, _behaviour(class_))) != list(map(id, before)):
                return None
        things: dict[AccessPath | None, Any] = {None: function}
        functions: dict[FunctionType, AccessPath] = {}

        def reach(path: AccessPath | None) -> Any:
            if path is not None and path not in things:
                things[path] = path.get(reach(path.parent), path.key)
            return things[path]

        entries = []
        for path, kind in self.kinds:
            try:
                found = _examine(path, reach(path), functions)
            except (AttributeError, LookupError):
                return None
            if found.kind != kind or (path in self.pinned and self.pinned[path] != reach(path)):
                return None
            entries += [] if found.entry is None else [found.entry]
        return _packed(entries)


class SideData:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter = self._e = emitter
        self._entries: list[bytes] = []
        self._known: dict[AccessPath, tuple[tuple[Any, ...], str]] = {}
        self._functions: dict[FunctionType, AccessPath] = {}
        self._pinned: dict[AccessPath, Any] = {}
        self._dicts: dict[Hashable, Any] = {}

    def path_to(self, function: FunctionType) -> AccessPath:
        """One that was never captured stands in for a built-in."""
        return self._functions.get(function) or AccessPath(None, _fixed, function)

    def fixed(self, obj: Hashable) -> AccessPath:
        return AccessPath(None, _fixed, obj)

    def capture(self, path: AccessPath, obj: Any) -> Value:
        def pin() -> Any:
            self._pinned[path] = copy.copy(obj)
            return obj

        value = self._capture(path, obj)
        return value if value.kind == "static" else replace(value, known=pin)

    def _capture(self, path: AccessPath, obj: Any) -> Value:
        if path not in self._known:
            examined = self._e.sites.examined
            if path not in examined or isinstance(obj, FunctionType):
                examined[path] = _examine(path, obj, self._functions)
            found = examined[path]
            self._known[path] = found.kind, f"side_entry(run, {len(self._entries)})"
            self._entries += [] if found.entry is None else [found.entry]
        (kind, *details), at = self._known[path]
        if kind == "code":
            return static(obj)
        if kind == "tuple":
            items = (self.capture(path.item(i), item) for i, item in enumerate(obj))
            return tuple_of(map(self._e.materialize, items))
        if kind == "method":
            owner = self._e.materialize(self.capture(path.attribute("__self__"), obj.__self__))
            return static(type_impls.BoundMethod(owner, obj.__name__))
        if kind == "getter":
            return self._e.call(static(operator.itemgetter), *map(self.constant, details))
        if kind == "mixed":
            return static(_Mixed(self, path, obj))
        if kind == "lookup":
            self._e.headers.add("runtime/dict.h")
            self._dicts[path] = obj
            return Value(types.Custom(captured_dicts.CapturedDictImpl(details[0], path)), at)
        if kind == "array":
            return read_rows.read_array(self._e, details[0], f"(u64){at} + {16 * obj.ndim}", at)
        if kind == "range":
            fields = ", ".join(
                f"read<{t}>((u64){at} + {8 * n})" for n, t in enumerate(("u64", "u64", "i64"))
            )
            return self._e.compute(types.Sequence("range", types.INT), f"{{{fields}, nullptr}}")
        if kind == "data":
            return read_rows.read_row(self._e, details[0], f"(u64){at}", at)
        if not isinstance(obj, ModuleType | functools.partial | MethodType) and not hasattr(
            obj, "__dict__"
        ):
            what = "an int past 64 bits" if type(obj) is int else f"a {type(obj).__name__}"
            raise Unsupported(f"{what} as side data")
        return static(CapturedObject(path, obj))

    def entry(self, whole: Value, key: Hashable) -> Value | None:
        """Of a small dict, such as one of settings, with the type that this entry alone has."""
        if isinstance(mixed := whole.obj, _Mixed):
            path, obj = mixed.path, mixed.held
        elif isinstance(lookup := type_impls.of(whole), captured_dicts.CapturedDictImpl):
            path, obj = lookup.path, self._dicts[lookup.path]  # type: ignore[assignment]
        else:
            return None
        is_small = type(obj) is dict and len(obj) <= _FEW
        return self.capture(path.item(key), obj[key]) if is_small and key in obj else None

    def constant(self, obj: Any) -> Value:
        """Something written in the source."""
        return self.capture(AccessPath(None, _literal, repr(obj)), obj)

    def attribute(self, holder: CapturedObject, name: str) -> Value:
        held = holder.held
        if (held is math or held is np) and type(constant := vars(held).get(name)) is float:
            return real(constant)
        if held is sys.modules["gpmr"]:
            getattr(held, name, None)  # which imports it
        found = inspect.getattr_static(held, name, _ABSENT)
        own = getattr(held, "__dict__", {}).get(name, _ABSENT)
        plain = not isinstance(inspect.getattr_static(type(held), "__getattribute__"), FunctionType)
        computed = found is not own and hasattr(found, "__get__")
        if found is _ABSENT or not plain or (computed and not isinstance(found, FunctionType)):
            raise Unsupported(f"the attribute `{name}` of {holder}")
        return self.capture(holder.path.attribute(name), getattr(held, name))

    def packed(self) -> bytes:
        return _packed(self._entries)

    def trail(self) -> Guards:
        return Guards([(path, kind) for path, (kind, _) in self._known.items()], self._pinned)


def module(held: ModuleType) -> CapturedObject:
    return CapturedObject(AccessPath(None, _fixed, held), held)


def _examine(path: AccessPath, obj: Any, functions: dict[FunctionType, AccessPath]) -> _Found:
    """Two names for one function share its side data, and so must stay one function."""
    if isinstance(obj, FunctionType):
        defaults = len(obj.__defaults__ or ()), tuple(obj.__kwdefaults__ or ())
        code = obj.__code__, obj.__code__.co_filename
        return _Found(("code", code, defaults, functions.setdefault(obj, path)))
    if isinstance(obj, BuiltinFunctionType) and not isinstance(obj.__self__, _NOT_OWNERS):
        return _Found(("method", obj.__name__))
    if _is_code(obj):
        return _Found(("code", type(obj), obj))
    if type(obj) is tuple and len(obj) <= inference.LONGEST_TUPLE:
        return _Found(("tuple", len(obj)))
    if (
        type(obj) in (np.ndarray, np.memmap)
        and obj.ndim
        and (dtype := obj.dtype.name) in types.DTYPES
    ):
        entry = rows.axes_of(obj.shape, obj.itemsize) + np.asarray(obj, dtype).tobytes()
        return _Found(("array", types.array_of(dtype, (None,) * obj.ndim)), entry)
    if type(obj) is range and max(abs(obj.start), abs(obj.stop), abs(obj.step)) < 2**62:
        return _Found(("range",), np.array([obj.start, obj.step, len(obj)], np.int64).tobytes())
    if _is_mixed(obj):
        return _Found(("mixed", type(obj), len(obj)))
    if type(obj) in captured_dicts.CLASSES:
        shape, entry = captured_dicts.examine(obj)
        return _Found(("lookup", shape), entry)
    if type(obj) is operator.itemgetter:
        return _Found(("getter", *obj.__reduce__()[1]))
    if type(obj) is functools.partial:
        return _Found(("partial", len(obj.args), tuple(obj.keywords)))
    if isinstance(obj, ModuleType):
        return _Found(("module", obj))
    if (type_ := inference.infer([obj])) == types.FOREIGN:
        return _Found(("object", type(obj)))
    return _Found(("data", type_), rows.pack(type_, [obj])[0].tobytes())


def _behaviour(class_: type) -> list[Any]:
    """Return the objects that decide what a class's methods and properties do."""
    found: list[Any] = []
    for name, member in walk.members_of(class_).items():
        found.append(name)
        if hasattr(type(member), "__get__"):  # other members are side data
            function = getattr(member, "__func__", None) or getattr(member, "fget", member)
            found += [member, *(getattr(function, part, None) for part in _OF_A_FUNCTION)]
    return found


def _literal(obj: Any, text: str) -> Any:
    try:
        return syntax.literal(text)
    except ValueError:  # such as inf
        raise LookupError(text) from None


def _packed(entries: list[bytes]) -> bytes:
    blocks = [entry + bytes(-len(entry) % _ALIGNMENT) for entry in entries]
    count = len(blocks) + len(blocks) % 2
    offsets = list(accumulate(map(len, blocks), initial=8 * count))
    return b"".join([np.array(offsets[:count], np.uint64).tobytes(), *blocks])
