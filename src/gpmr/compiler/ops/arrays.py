"""NumPy arrays inside a function: views, broadcasting, indexing and storing.

An expression on arrays is not computed where it stands. It is a `LazyArray`, which writes the
code for any one element, so `((centres - p) ** 2).sum(axis=1).argmin()` becomes two loops and no
memory. Only an array that is kept in a variable or emitted in a pair is stored.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpmr.compiler.core.emitter import Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.values import (
    NUMBERS,
    Unsupported,
    Value,
    as_int,
    integer,
    misfit,
    native_type,
    static,
)
from gpmr.compiler.ops import read_rows
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop

Length = int | str
Index = tuple[str, ...]
Bounds = tuple[Value, Value, Value]

OUT_OF_RANGE = "an index is out of range"
_LARGEST_VECTOR = 64
_PYTHON_DTYPES = {"bool": "bool", "int": "int64", "float": "float64"}


@dataclass(frozen=True, eq=False)
class LazyArray(LazyIterable):
    """An array expression that has not been computed.

    `at` emits the statements that one element needs, and returns C++ for it in the dtype's own
    type.
    """

    dtype: str
    shape: tuple[Length, ...]
    at: Callable[[Index], str]

    def start(self, e: Emitter) -> Pull:
        index = e.variable("i64", "-1")

        def pull(done: Label) -> Value:
            e.jump(done, f"++{index} >= {self.shape[0]}")
            row = e.variable("i64", index)
            return e.materialize(
                value_of(e, self.dtype, self.shape[1:], lambda i: self.at((row, *i)))
            )

        return pull

    def materialize(self, emitter: Emitter) -> Value:
        return _store(emitter, self)

    @property
    def type(self) -> types.Type:
        known = tuple(n for n in self.shape if isinstance(n, int))
        whole = len(known) == len(self.shape)
        return types.array_of(self.dtype, known if whole else (None,) * len(self.shape))

    def __str__(self) -> str:
        return str(self.type)


def is_array(value: Value) -> bool:
    return isinstance(value.obj, LazyArray) or types.array_parts(value.type) is not None


def view(value: Value) -> LazyArray:
    """Return any array as a `LazyArray`, and a number as one without axes."""
    if isinstance(value.obj, LazyArray):
        return value.obj
    if value.kind in NUMBERS:
        dtype = value.dtype or _PYTHON_DTYPES[value.kind]
        return LazyArray(dtype, (), lambda index: f"({native_type(dtype)}){value.code}")
    if isinstance(value.type, types.Vector):
        fixed = value.type.shape
        return LazyArray(
            value.type.dtype, fixed, lambda index: f"{value.code}.at[{flat(fixed, index)}]"
        )
    if (parts := types.array_parts(value.type)) is None:
        raise Unsupported(f"{value.type} where an array is needed", topic="array")
    dtype, known = parts
    lengths = [f"{value.code}.length"]
    lengths += [f"read<i64>((u64){value.code}.heap + {16 * n})" for n in range(len(known) - 1)]
    shape = tuple(code if n is None else n for n, code in zip(known, lengths, strict=True))

    def at(index: Index) -> str:  # only the first axis can have gaps
        inner = f"{np.dtype(dtype).itemsize} * {flat(shape[1:], index[1:])}"
        return f"read<{native_type(dtype)}>({value.code}.at({index[0]}) + {inner})"

    return LazyArray(dtype, shape, at)


def value_of(
    e: Emitter, dtype: str, shape: tuple[Length, ...], at: Callable[[Index], str]
) -> Value:
    """Return a lazy array, or a NumPy scalar if the shape has no axes."""
    if dtype not in types.DTYPES:
        raise Unsupported(f"an array of {dtype}")
    e.headers.add("runtime/arrays.h")
    return static(LazyArray(dtype, shape, at)) if shape else read_rows.read_number(e, dtype, at(()))


def flat(shape: tuple[Length, ...], index: Index) -> str:
    """Return C++ for an element's position in C order."""
    code = "0"
    for length, at in zip(shape, index, strict=True):
        code = f"({code} * {length} + {at})"
    return code


def size_of(shape: tuple[Length, ...]) -> Length:
    """Return the number of elements, as an int if it is known and otherwise as C++."""
    known = math.prod(n for n in shape if isinstance(n, int))
    unknown = [n for n in shape if isinstance(n, str)]
    return f"({' * '.join([f'{known}LL', *unknown])})" if unknown else known


def number_of(e: Emitter, length: Length) -> Value:
    return integer(length) if isinstance(length, int) else e.compute(types.INT, length)


@contextmanager
def loops(e: Emitter, shape: tuple[Length, ...]) -> Iterator[Index]:
    """Emit nested loops over a shape around the block, which receives their indices."""
    index = tuple(e.variable("i64") for _ in shape)
    for name, length in zip(index, shape, strict=True):
        e.emit(f"for ({name} = 0; {name} < {length}; ++{name}) {{")
    yield index
    e.emit("}" * len(shape))


def common_length(e: Emitter, a: Length, b: Length, reason: str) -> Length:
    """Return the length that two axes must share. Where they differ, hand the record back."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        e.hand_back(reason)
    if a != b:
        e.require(f"{a} == {b}", reason)
    return a if isinstance(a, int) else b


def broadcast(
    e: Emitter, arrays: list[LazyArray]
) -> tuple[tuple[Length, ...], Callable[[Index], list[str]]]:
    """Return the arrays' common shape, and a function that gives their elements at an index.

    An axis is stretched only if its length is known to be 1 while compiling.
    """
    shape: list[Length] = [1] * max(len(array.shape) for array in arrays)
    for array in arrays:
        for axis, length in enumerate(array.shape, len(shape) - len(array.shape)):
            if shape[axis] == 1:
                shape[axis] = length
            elif length != 1:
                shape[axis] = common_length(e, shape[axis], length, "two arrays differ in shape")

    def element(array: LazyArray, index: Index) -> str:
        own = zip(array.shape, index[len(index) - len(array.shape) :], strict=True)
        code = array.at(tuple("0" if length == 1 else at for length, at in own))
        return e.variable(native_type(array.dtype), code)

    return tuple(shape), lambda index: [element(array, index) for array in arrays]


def select(e: Emitter, whole: Value, items: list[Value | Bounds]) -> Value:
    """Apply NumPy's basic indexing, by numbers, slices and None."""
    array = view(whole)
    lengths = iter(array.shape)
    shape: list[Length] = []
    places: list[Callable[[Index], str]] = []
    for item in items:
        if isinstance(item, Value) and item.kind == "None":
            shape.append(1)
            continue
        if (length := next(lengths, None)) is None:
            e.hand_back("an array is given too many indices")
        if isinstance(item, tuple):
            first, step, count = _span(e, length, item)
            places.append(partial(_along, first, step, len(shape)))
            shape.append(count)
        elif item.kind == "bool":
            raise misfit("indexing", whole, item)
        else:
            at = e.attempt(
                types.INT, "resolve_index", as_int(item), str(length), fails=OUT_OF_RANGE
            )
            places.append(partial(_fixed, at.code))
    for length in lengths:
        places.append(partial(_along, 0, 1, len(shape)))
        shape.append(length)
    return value_of(e, array.dtype, tuple(shape), lambda i: array.at(tuple(p(i) for p in places)))


def slice_arguments(e: Emitter, start: Value, stop: Value, step: Value) -> tuple[str, str, str]:
    """Return C++ for a slice's start, stop and step, as kernels/runtime/sequence.h takes them."""
    by = "1LL" if step.kind == "None" else as_int(step)
    if step.kind != "None" and not step.const:
        e.require(f"{by} != 0", "a slice's step is zero")
    first = f"({by} < 0 ? LARGEST : 0)" if start.kind == "None" else as_int(start)
    return first, f"({by} < 0 ? SMALLEST : LARGEST)" if stop.kind == "None" else as_int(stop), by


def _span(e: Emitter, length: Length, bounds: Bounds) -> tuple[Length, Length, Length]:
    """Return the first index, the step and the count that a slice selects from an axis."""
    if all(bound.kind == "None" for bound in bounds):
        return 0, 1, length
    written = all(bound.kind == "None" or bound.const is not None for bound in bounds)
    if isinstance(length, int) and written and bounds[2].const != 0:
        chosen = range(length)[slice(*(bound.const for bound in bounds))]
        return chosen.start, chosen.step, len(chosen)
    arguments = ", ".join(slice_arguments(e, *bounds))
    span = e.variable("Sequence", f"slice(Sequence{{0, 1, {length}, nullptr}}, {arguments})")
    return f"(i64){span}.first", f"(i64){span}.step", f"{span}.length"


def _along(first: Length, step: Length, axis: int, index: Index) -> str:
    return f"({first} + {step} * {index[axis]})"


def _fixed(code: str, index: Index) -> str:
    return code


def _store(e: Emitter, array: LazyArray) -> Value:
    """Compute a lazy array: into registers if it is small, and otherwise into scratch space."""
    e.headers.add("runtime/arrays.h")
    cpp, size, type_ = native_type(array.dtype), size_of(array.shape), array.type
    if isinstance(size, int) and 0 < size <= _LARGEST_VECTOR:
        vector = types.Vector(array.dtype, tuple(map(int, array.shape)))
        result = Value(vector, e.variable(f"Vector<{cpp}, {size}>"))
        elements = f"{result.code}.at"
    else:
        itemsize, table = np.dtype(array.dtype).itemsize, 16 * len(array.shape)
        total = e.variable("i64", f"{table} + {itemsize} * {size}")
        e.require(f"thread.reserve({total})", Stop.SCRATCH_FULL)
        axes = e.variable("const u8*", "thread.top()")
        e.emit(f"thread.keep({total});")
        for axis, length in enumerate(array.shape):
            e.emit(f"((i64*){axes})[{2 * axis}] = {length};")
            e.emit(
                f"((i64*){axes})[{2 * axis + 1}] = {itemsize} * {size_of(array.shape[axis + 1 :])};"
            )
        result = read_rows.read_array(e, type_, f"(u64){axes} + {table}", axes)
        elements = f"(({cpp}*)({axes} + {table}))"
    with loops(e, array.shape) as index:
        element = array.at(index)
        e.emit(f"{elements}[{flat(array.shape, index)}] = {element};")
    return result
