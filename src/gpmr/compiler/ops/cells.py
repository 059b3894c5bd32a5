"""Values in scratch space, as the lists, sets and dicts that a function makes hold them.

Unlike a row, a cell refers to its strings where they lie. A union is its member's index and then
the member, and a tuple is its items in turn.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Value, cpp_type, tuple_of
from gpmr.model import types
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Tuple, Type, Union

_BYTES = {"Text": 16, "Sequence": 32}


@frozen
class Cells(types.Sequence):
    """A list or tuple of cells that no longer change."""


def size(type_: Type) -> int:
    """Return the bytes that a cell of this type takes."""
    if isinstance(type_, Tuple):
        return sum(map(size, type_.items))
    if isinstance(type_, Union):
        return 8 + max(map(size, type_.members))
    if isinstance(type_, types.Vector):
        return -(-math.prod(type_.shape) * np.dtype(type_.dtype).itemsize // 8) * 8
    if isinstance(type_, types.Custom):
        return 8 * int(type_.kind.words)  # type: ignore[attr-defined]
    return _BYTES.get(cpp, 8 * getattr(type_, "words", 1)) if (cpp := cpp_type(type_)) else 0


def load(e: Emitter, type_: Type, address: str) -> Value:
    """Read the cell at an address."""
    if isinstance(type_, Tuple):
        items = [load(e, item, at) for item, at in _places(type_, address)]
        return tuple_of(items, type_.names)
    if isinstance(type_, Union):
        tag, members = e.variable("u64", f"read<u64>({address})"), enumerate(type_.members)
        return e.choose(
            [(f"{tag} == {i}", partial(load, e, t, f"{address} + 8")) for i, t in members]
        )
    if type_ == types.NEVER:
        e.hand_back("an empty list has no items")
    cpp = cpp_type(type_)
    return e.compute(type_, f"read<{cpp}>({address})") if cpp else Value(type_)


def store(e: Emitter, type_: Type, address: str, value: Value) -> None:
    """Write a value to the cell at an address. The cell's `type_` must cover the value's."""

    def plain(part: Value) -> None:
        own, at = type_, address
        if isinstance(type_, Union):
            index = list(map(types.variant_of, type_.members)).index(types.variant_of(part.type))
            e.emit(f"*(u64*)({address}) = {index};")
            own, at = type_.members[index], f"{address} + 8"
        if isinstance(own, Tuple):
            for (item, place), inner in zip(_places(own, at), part.parts, strict=True):
                store(e, item, place, inner)
        elif cpp := cpp_type(own):
            e.emit(f"*({cpp}*)({at}) = {part.code};")

    e.dispatch(plain, value)


def _places(type_: Tuple, address: str) -> list[tuple[Type, str]]:
    sizes = list(map(size, type_.items))
    return [(item, f"{address} + {sum(sizes[:at])}") for at, item in enumerate(type_.items)]
