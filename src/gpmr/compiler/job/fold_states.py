"""Reads a table's fields back as model/folds.py's states: on the host, or as compiled code."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, OVERFLOW, Value, flag, tuple_of
from gpmr.compiler.lib import fold_intrinsics
from gpmr.compiler.ops import arrays
from gpmr.model import intrinsics as plain
from gpmr.model import types
from gpmr.model.data import times
from gpmr.model.errors import UsageError

Words = NDArray[np.uint64]

_TOP = np.uint64(1 << 63)
_QUARTER_HOUR = 900 * 10**6


class StateReader(ABC):
    @abstractmethod
    def read(self, words: Words) -> list[Any]:
        """The state in each row."""

    @abstractmethod
    def load(self, e: Emitter, words: str) -> Value:
        """The state in the row that `words` points to."""


@dataclass
class CountReader(StateReader):
    offset: int

    def read(self, words: Words) -> list[Any]:
        return list(words[:, self.offset].tolist())

    def load(self, e: Emitter, words: str) -> Value:
        return e.compute(types.INT, f"{words}[{self.offset}]")


@dataclass
class FloatSumReader(StateReader):
    offset: int
    shape: tuple[int, ...] = ()

    def read(self, words: Words) -> list[Any]:
        sums = words[:, self.offset : self.offset + math.prod(self.shape)].view(np.float64)
        return _cells(sums, self.shape)

    def load(self, e: Emitter, words: str) -> Value:
        def at(index: arrays.Index) -> str:
            return f"from_bits({words}[{self.offset} + {arrays.flat(self.shape, index)}])"

        return fold_intrinsics.plain_value(e, arrays.value_of(e, "float64", self.shape, at))


@dataclass
class IntSumReader(StateReader):
    offset: int
    shape: tuple[int, ...] = ()

    def read(self, words: Words) -> list[Any]:
        both = words[:, self.offset : self.offset + 2 * math.prod(self.shape)].view(np.int64)
        low, high = both[:, ::2], both[:, 1::2]
        sums = _cells(low, self.shape)
        for row in np.flatnonzero((high != low >> 63).any(axis=1)):
            exact = high[row].astype(object) << 64 | low[row].astype(np.uint64).astype(object)
            sums[row] = exact.reshape(self.shape) if self.shape else exact[0]
        return sums

    def load(self, e: Emitter, words: str) -> Value:
        def at(index: arrays.Index) -> str:
            field = e.variable(
                "const u64*", f"{words} + {self.offset} + 2 * {arrays.flat(self.shape, index)}"
            )
            e.require(f"(i64){field}[1] == (i64){field}[0] >> 63", OVERFLOW)
            return f"(i64){field}[0]"

        return fold_intrinsics.plain_value(e, arrays.value_of(e, "int64", self.shape, at))


@dataclass
class DurationReader(StateReader):
    microseconds: StateReader

    def read(self, words: Words) -> list[Any]:
        try:
            return [count * times.MICROSECOND for count in self.microseconds.read(words)]
        except OverflowError:
            raise UsageError("a sum is too long for a timedelta; add total_seconds()") from None

    def load(self, e: Emitter, words: str) -> Value:
        return replace(self.microseconds.load(e, words), type=types.TIMEDELTA)


def packed_moment(e: Emitter, moment: Value) -> str:
    """An aware datetime in the one word that an atomic can update: its offset is the low byte."""
    utc, offset = f"{moment.code}.utc", f"{moment.code}.offset"
    e.require(
        f"{offset} % {_QUARTER_HOUR} == 0 && magnitude({utc}) >> 55 == 0",
        "Min() or Max() meets an aware datetime with an odd offset, or a thousand years away",
    )
    return f"(256 * {utc} + {offset} / {_QUARTER_HOUR} + 128)"


@dataclass
class ExtremeReader(StateReader):
    offset: int
    kind: str
    least: bool

    def read(self, words: Words) -> list[Any]:
        ranks = ~words[:, self.offset] if self.least else words[:, self.offset]
        if self.kind == "float":
            return list(np.where(ranks & _TOP, ranks ^ _TOP, ~ranks).view(np.float64).tolist())
        numbers = (ranks ^ _TOP).view(np.int64)
        if self.kind not in types.TIMES:
            return list(numbers.astype(self.kind).tolist())
        if self.kind != "timedelta":  # a field that no value has reached holds no date
            numbers[words[:, self.offset] == 0] = 128
        if self.kind == types.AWARE.kind:
            return times.from_words(self.kind, numbers >> 8, (numbers % 256 - 128) * _QUARTER_HOUR)
        return times.from_words(self.kind, numbers)

    def load(self, e: Emitter, words: str) -> Value:
        is_float = self.kind == "float"
        word = f"best_word<{flag(self.least)}>({words}[{self.offset}], {flag(is_float)})"
        if self.kind == types.AWARE.kind:
            word = f"{{(i64){word} >> 8, ((i64)({word} & 255) - 128) * {_QUARTER_HOUR}}}"
        return e.compute(types.Scalar(self.kind), f"from_bits({word})" if is_float else word)


@dataclass
class TupleReader(StateReader):
    items: list[StateReader]

    def read(self, words: Words) -> list[Any]:
        columns = [item.read(words) for item in self.items]
        return list(zip(*columns, strict=True)) if columns else [()] * len(words)

    def load(self, e: Emitter, words: str) -> Value:
        return tuple_of([item.load(e, words) for item in self.items])


@dataclass
class OptionalReader(StateReader):
    """None unless some value took this route."""

    counts: StateReader
    state: StateReader

    def read(self, words: Words) -> list[Any]:
        pairs = zip(self.counts.read(words), self.state.read(words), strict=True)
        return [state if count else None for count, state in pairs]

    def load(self, e: Emitter, words: str) -> Value:
        test = f"{self.counts.load(e, words).code} != 0"
        return e.either(test, partial(self.state.load, e, words), lambda: NONE)


@dataclass
class UnionReader(StateReader):
    """The states of a union's members, as one."""

    op: str
    members: list[StateReader]

    def read(self, words: Words) -> list[Any]:
        merge = {"least": plain.least, "greatest": plain.greatest}.get(self.op, plain.added)
        return [reduce(merge, row, None) for row in TupleReader(self.members).read(words)]

    def load(self, e: Emitter, words: str) -> Value:
        symbol = {"least": "<", "greatest": ">"}.get(self.op)
        merge = (
            partial(fold_intrinsics.extreme, symbol, e)
            if symbol
            else partial(fold_intrinsics.added, e)
        )
        return reduce(merge, TupleReader(self.members).load(e, words).parts, NONE)


def _cells(numbers: NDArray[Any], shape: tuple[int, ...]) -> list[Any]:
    return list(numbers.reshape(-1, *shape).copy() if shape else numbers[:, 0].tolist())
