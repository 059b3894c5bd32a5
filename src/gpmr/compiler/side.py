"""Side data: what a function reads from outside itself, packed anew for each run.

The buffer starts with each entry's offset. So the code depends on the entries' types alone, and new
values or sizes compile nothing.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.compiler import stored
from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import Unsupported, Value, real, static, tuple_of
from gpmr.model import rows, types

_CODE = (FunctionType, BuiltinFunctionType, type)
_ALIGNMENT = 16


@dataclass(frozen=True)
class Holder:
    """A module, partial, method or plain object, whose contents are captured when they are used.

    `path` says how it was reached, which unlike its identity is the same at every run.
    """

    path: Hashable
    held: Any = field(compare=False)

    def __str__(self) -> str:
        return str(getattr(self.held, "__name__", f"a {type(self.held).__name__}"))


class SideData:
    def __init__(self, emitter: Emitter) -> None:
        self._e = emitter
        self._entries: list[bytes] = []
        self._known: dict[Hashable, tuple[str, types.Type]] = {}

    def capture(self, path: Hashable, thing: Any) -> Value:
        if isinstance(thing, _CODE):
            return static(thing)
        if type(thing) is tuple and len(thing) <= rows.LONGEST_TUPLE:
            return tuple_of([self.capture((path, i), item) for i, item in enumerate(thing)])
        if (
            type(thing) in (np.ndarray, np.memmap)
            and thing.ndim
            and thing.dtype.name in types.DTYPES
        ):
            return self._array(path, thing)
        if type(thing) is range and max(abs(thing.start), abs(thing.stop), abs(thing.step)) < 2**62:
            numbers = self.capture((path,), (thing.start, thing.step, len(thing))).parts
            fields = f"(u64){numbers[0].code}, (u64){numbers[1].code}, {numbers[2].code}, nullptr"
            return self._e.compute(types.Sequence("range", types.INT), f"{{{fields}}}")
        if path not in self._known:
            if (type_ := rows.infer([thing])) == types.FOREIGN:
                return self._object(path, thing)
            self._known[path] = self._add(rows.pack(type_, [thing])), type_
        at, type_ = self._known[path]
        return stored.read_row(self._e, type_, f"(u64){at}", f"{at} + {8 * rows.width(type_)}")

    def attribute(self, holder: Holder, name: str) -> Value:
        held = holder.held
        if held is math and isinstance(constant := getattr(math, name, None), float):
            return real(constant)
        found = inspect.getattr_static(held, name, _ABSENT)
        own = getattr(held, "__dict__", {}).get(name, _ABSENT)
        plain = not isinstance(inspect.getattr_static(type(held), "__getattribute__"), FunctionType)
        computed = found is not own and hasattr(found, "__get__")
        if found is _ABSENT or not plain or (computed and not isinstance(found, FunctionType)):
            raise Unsupported(f"the attribute `{name}` of {holder}")
        return self.capture((holder.path, name), getattr(held, name))

    def axes(self, path: Hashable, shape: tuple[int, ...], itemsize: int) -> str:
        """The address of each axis's length and step, for an array in C order."""
        if path not in self._known:
            steps = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            table = np.array([shape, steps], np.int64).T
            self._known[path] = self._add(table.tobytes()), types.NONE
        return self._known[path][0]

    def packed(self) -> bytes:
        blocks = [entry + bytes(-len(entry) % _ALIGNMENT) for entry in self._entries]
        count = len(blocks) + len(blocks) % 2
        offsets = 8 * count + np.cumsum([0, *map(len, blocks)], dtype=np.uint64)
        return b"".join([offsets[:count].tobytes(), *blocks])

    def _add(self, entry: bytes) -> str:
        self._entries.append(entry)
        return f"side_entry(run, {len(self._entries) - 1})"

    def _array(self, path: Hashable, array: Any) -> Value:
        if path not in self._known:
            data = np.asarray(array, array.dtype.name).tobytes()
            self._known[path] = self._add(data), stored.array_type(array.dtype.name, array.ndim)
        at, type_ = self._known[path]
        axes = self.axes((path, Holder), array.shape, array.itemsize)
        return stored.read_array(self._e, type_, f"(u64){at}", axes)

    def _object(self, path: Hashable, thing: Any) -> Value:
        wraps = isinstance(thing, ModuleType | functools.partial | MethodType)
        if not wraps and not hasattr(thing, "__dict__"):
            what = "an int past 64 bits" if type(thing) is int else f"a {type(thing).__name__}"
            raise Unsupported(f"{what} as side data")
        return static(Holder(path, thing))


_ABSENT = object()
