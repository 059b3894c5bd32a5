"""cloudpickle, with what it lacks for gpmr.

Functions keep their file names, so that they can still be compiled. Memoised functions can be
copied. A class that was sent by value is not overwritten when its copy comes back.

Checkpoints hold pickles that name `_fill` and `_memoised`, so those must stay in this module.
"""

from __future__ import annotations

import io
import itertools
import marshal
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any
from weakref import WeakSet

from gpmr.model.support import syntax
from gpmr.model.support.annotations import picklable

Reduce = Callable[[Any], Any]
Memoised: Any = type(cache(len))
"""The class of what `functools.cache` and `lru_cache` make."""

settled: WeakSet[type] = WeakSet()
"""The classes that keep their members when a copy of them arrives."""
_copies: WeakSet[type] = WeakSet()


def dumps(obj: Any, reduce: Reduce | None = None, buffers: list[Any] | None = None) -> bytes:
    """Pickle an object.

    `reduce` is asked about each object first, and returns a reduction or `NotImplemented`. With
    `buffers`, arrays are appended to that list instead of being copied into the pickle.
    """
    stream, on_buffer = io.BytesIO(), None if buffers is None else buffers.append
    pickler = _pickler_class()(stream, pickle.HIGHEST_PROTOCOL, on_buffer)
    pickler.custom_reduce = reduce
    pickler.dump(obj)
    return stream.getvalue()


def by_value(obj: Any) -> Any:
    """Return cloudpickle's reduction of a function or class that it cannot find by name."""
    import cloudpickle

    return cloudpickle.Pickler(io.BytesIO()).reducer_override(_with_picklable_annotations(obj))


def class_by_value(class_: type) -> tuple[Any, ...]:
    """Return how to copy a class: a function and its arguments, its state, and what sets that."""
    return _without_slots(class_, by_value(class_))


def memoised_by_value(obj: Any) -> Any:
    """Return the reduction of a memoised function to a copy with an empty cache."""
    return _memoised, (obj.__wrapped__, obj.cache_parameters())


def lookup(obj: Any) -> tuple[Any, str] | None:
    """Return the module or class where another process finds an object by name, and that name."""
    module, qualified = getattr(obj, "__module__", None), getattr(obj, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(qualified, str) or module == "__main__":
        return None
    owner: Any = sys.modules.get(module)
    *path, name = qualified.split(".")
    for part in path:
        owner = getattr(owner, "__dict__", {}).get(part)
    return (owner, name) if getattr(owner, "__dict__", {}).get(name) is obj else None


@cache
def _pickler_class() -> Any:
    """Return the pickler's class, which is defined late since cloudpickle is slow to import."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        custom_reduce: Reduce | None

        def reducer_override(self, obj: Any) -> Any:
            if self.custom_reduce and (reduced := self.custom_reduce(obj)) is not NotImplemented:
                return reduced
            if isinstance(obj, CodeType):  # cloudpickle drops the file's name
                return marshal.loads, (marshal.dumps(obj),)
            if type(obj) is cached_property:  # which holds a lock in Python 3.11
                return cached_property, (obj.func,), {"attrname": obj.attrname}
            if type(obj) is itertools.count:  # which Python 3.14 no longer pickles
                with suppress(ValueError):
                    return itertools.count, syntax.literal(repr(obj)[len("count") : -1] + ",)")
            if type(obj) is Memoised and lookup(obj) is None:
                return memoised_by_value(obj)
            reduced = super().reducer_override(_with_picklable_annotations(obj))
            if not (isinstance(obj, type) and isinstance(reduced, tuple) and len(reduced) == 6):
                return reduced
            make, arguments, state, set_state = _without_slots(obj, reduced)
            return make, arguments, state, None, None, partial(_fill, set_state)

    return Pickler


def _with_picklable_annotations(obj: Any) -> Any:
    """Make a function's annotations safe for cloudpickle, which reads them when it copies one."""
    is_copied = isinstance(obj, FunctionType) and lookup(obj) is None
    return picklable(obj) if is_copied else obj


def _without_slots(class_: type, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a class's reduction without its slots' descriptors, and mark an original as settled.

    cloudpickle leaves slots out by name, and so misses those with private names. Its copy of a
    class also has no slots, so that the copy's instances would not fit the original.
    """
    make, arguments, (members, rest), *_, set_state = reduced
    if class_ not in _copies:
        settled.add(class_)
    members = {n: m for n, m in members.items() if not isinstance(m, MemberDescriptorType)}
    if slots := vars(class_).get("__slots__"):
        arguments[3]["__slots__"] = slots  # in the namespace from which the copy is made
    return make, arguments, (members, rest), set_state


def _memoised(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


def _fill(set_state: Callable[[type, Any], object], class_: type, state: Any) -> None:
    """Give a copied class its members, unless it is the original that has come back."""
    if class_ not in settled:
        _copies.add(class_)
        set_state(class_, state)
