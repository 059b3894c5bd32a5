"""Converts a table's fields back into the fold states of `model/folds.py`.

`folds.py` builds a tree of readers as it lays out the fields. Each reader works in two ways, which
must agree: `read` on the host with NumPy, and `load` as generated code. An `offset` counts 64-bit
words from the start of a slot's state.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.compiler.core import stored_impl
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, OVERFLOW, Value, flag, tuple_of
from gpmr.compiler.lib import exact_sums as exact_overloads
from gpmr.compiler.lib import fold_intrinsics
from gpmr.compiler.ops import arrays, read_rows
from gpmr.model import intrinsics, types
from gpmr.model.data import exact_sums
from gpmr.model.support.frozen import frozen

Words = NDArray[np.uint64]

_TOP_BIT = np.uint64(1 << 63)
_MERGES: dict[str, Callable[[Any, Any], Any]] = {
    "exact": partial(intrinsics.each, exact_sums.merged),
    "greatest": intrinsics.greatest,
    "least": intrinsics.least,
}


@frozen
class StateField:
    """A type of field of a table's state."""

    name: str
    """What it keeps. Folds share a field that has the same name and route."""
    cpp: str
    words: int
    lift: Callable[[Emitter, Value], str]
    """Returns C++ for the field's state for one number."""


class StateReader(ABC):
    """Reads one part of a fold's state from the words of a table's slots."""

    @abstractmethod
    def read(self, words: Words) -> list[Any]:
        """Return the state of each slot as a Python object, given a row of words for each."""

    @abstractmethod
    def load(self, e: Emitter, words: str) -> Value:
        """Emit code that loads one slot's state from the C++ pointer `words`, and return it."""


@dataclass
class CountReader(StateReader):
    """A count, in one word."""

    offset: int

    def read(self, words: Words) -> list[Any]:
        return list(words[:, self.offset].tolist())

    def load(self, e: Emitter, words: str) -> Value:
        return e.compute(types.INT, f"{words}[{self.offset}]")


@dataclass
class FloatSumReader(StateReader):
    """A sum of floats, or of float arrays of this shape, in one word per number."""

    offset: int
    shape: tuple[int, ...] = ()

    def read(self, words: Words) -> list[Any]:
        sums = words[:, self.offset : self.offset + math.prod(self.shape)].view(np.float64)
        return _per_row(sums, self.shape)

    def load(self, e: Emitter, words: str) -> Value:
        def at(index: arrays.Index) -> str:
            return f"from_bits({words}[{self.offset} + {arrays.flat(self.shape, index)}])"

        return fold_intrinsics.plain_value(e, arrays.value_of(e, "float64", self.shape, at))


@dataclass
class ExactSumReader(StateReader):
    """An exact sum of floats, or of float arrays of this shape."""

    offset: int
    shape: tuple[int, ...]

    def read(self, words: Words) -> list[Any]:
        shape = (*self.shape, exact_sums.WORDS)
        return _per_row(
            words[:, self.offset : self.offset + math.prod(shape)].view(np.int64), shape
        )

    def load(self, e: Emitter, words: str) -> Value:
        type_ = types.array_of("int64", (*self.shape, exact_sums.WORDS))
        return read_rows.read_array(e, type_, f"(u64)({words} + {self.offset})", "")


@dataclass
class IntSumReader(StateReader):
    """A sum of ints, or of int arrays of this shape, in two words per number, the low first.

    The host reads all 128 bits. Generated code hands back a sum that does not fit in 64.
    """

    offset: int
    shape: tuple[int, ...] = ()
    type: types.Type = types.INT
    """The type of the values. The sum of a stored scalar is kept as the sum of its word."""

    def read(self, words: Words) -> list[Any]:
        halves = words[:, self.offset : self.offset + 2 * math.prod(self.shape)].view(np.int64)
        low, high = halves[:, ::2], halves[:, 1::2]
        sums = _per_row(low, self.shape)
        for row in np.flatnonzero((high != low >> 63).any(axis=1)):
            exact = high[row].astype(object) << 64 | low[row].astype(np.uint64).astype(object)
            sums[row] = exact.reshape(self.shape) if self.shape else exact[0]
        impl = stored_impl.of(self.type)
        return impl.read_sums(sums) if impl and impl.read_sums else sums

    def load(self, e: Emitter, words: str) -> Value:
        def at(index: arrays.Index) -> str:
            field = e.variable(
                "const u64*", f"{words} + {self.offset} + 2 * {arrays.flat(self.shape, index)}"
            )
            e.require(f"(i64){field}[1] == (i64){field}[0] >> 63", OVERFLOW)
            return f"(i64){field}[0]"

        total = fold_intrinsics.plain_value(e, arrays.value_of(e, "int64", self.shape, at))
        return replace(total, type=self.type) if stored_impl.of(self.type) else total


@dataclass
class ExtremeReader(StateReader):
    """A minimum if `is_min`, or else a maximum, kept as its rank (`Extreme` in map/folds.h)."""

    offset: int
    type: types.Type
    is_min: bool

    def read(self, words: Words) -> list[Any]:
        ranks = ~words[:, self.offset] if self.is_min else words[:, self.offset]
        if (kind := types.kind_of(self.type)) == "float":
            bits = np.where(ranks & _TOP_BIT, ranks ^ _TOP_BIT, ~ranks)
            return list(bits.view(np.float64).tolist())
        numbers = (ranks ^ _TOP_BIT).view(np.int64)
        if isinstance(self.type, types.StoredScalar) and (impl := stored_impl.of(self.type)):
            return self.type.from_words(impl.split_extremes(numbers))
        return list(numbers.astype(kind).tolist())

    def load(self, e: Emitter, words: str) -> Value:
        is_float = (kind := types.kind_of(self.type)) == "float"
        word = f"extreme_word<{flag(self.is_min)}>({words}[{self.offset}], {flag(is_float)})"
        if impl := stored_impl.of(self.type):
            return e.compute(self.type, impl.unpack_extreme(word))
        return e.compute(types.Scalar(kind), f"from_bits({word})" if is_float else word)


@dataclass
class TupleReader(StateReader):
    """A tuple of states."""

    items: list[StateReader]

    def read(self, words: Words) -> list[Any]:
        columns = [item.read(words) for item in self.items]
        return list(zip(*columns, strict=True)) if columns else [()] * len(words)

    def load(self, e: Emitter, words: str) -> Value:
        return tuple_of([item.load(e, words) for item in self.items])


@dataclass
class OptionalReader(StateReader):
    """A state that is None for a key unless `counts` shows that some value has reached it."""

    counts: CountReader
    state: StateReader

    def read(self, words: Words) -> list[Any]:
        reached = words[:, self.counts.offset] != 0  # the other rows' fields hold no valid value
        states = iter(self.state.read(words if reached.all() else words[reached]))
        return [next(states) if is_reached else None for is_reached in reached.tolist()]

    def load(self, e: Emitter, words: str) -> Value:
        test = f"{self.counts.load(e, words).code} != 0"
        return e.either(test, partial(self.state.load, e, words), lambda: NONE)


@dataclass
class UnionReader(StateReader):
    """The states of a union's members, such as an int sum and a float sum, merged by `op`."""

    op: str
    members: list[StateReader]

    def read(self, words: Words) -> list[Any]:
        merge = _MERGES.get(self.op, intrinsics.added)
        return [reduce(merge, row, None) for row in TupleReader(self.members).read(words)]

    def load(self, e: Emitter, words: str) -> Value:
        merges: dict[str, Callable[[Value, Value], Value]] = {
            "exact": partial(fold_intrinsics.each, e, partial(exact_overloads.merged, e)),
            "greatest": partial(fold_intrinsics.extreme, ">", e),
            "least": partial(fold_intrinsics.extreme, "<", e),
        }
        merge = merges.get(self.op, partial(fold_intrinsics.added, e))
        return reduce(merge, TupleReader(self.members).load(e, words).parts, NONE)


def _per_row(numbers: NDArray[Any], shape: tuple[int, ...]) -> list[Any]:
    """Return each row as an array of this shape, or as a Python number if the shape is ()."""
    return list(numbers.reshape(-1, *shape).copy() if shape else numbers[:, 0].tolist())
