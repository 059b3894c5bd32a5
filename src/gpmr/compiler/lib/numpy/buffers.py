"""Arrays as bytes, and bytes as arrays."""

from __future__ import annotations

import numpy as np

from gpmr.compiler.core.emitter import Emitter, LazyValue
from gpmr.compiler.core.values import NONE, Value, as_int, misfit, native_type
from gpmr.compiler.lib.numpy import dtypes, making
from gpmr.compiler.ops import array_memory, arrays
from gpmr.model import types
from gpmr.model.support.frozen import frozen


@frozen
class ArrayData(LazyValue):
    """An array's `data`, which only `bytes()` can take."""

    array: Value

    def __str__(self) -> str:
        return "an array's `data`"


def swap_bytes(e: Emitter, a: Value, /) -> Value:
    if (array := arrays.view(a)).dtype[0] not in "iu":
        raise misfit("byteswap()", a)
    cpp, unused = native_type(array.dtype), 64 - 8 * np.dtype(array.dtype).itemsize

    def at(index: arrays.Index) -> str:
        return f"({cpp})(reversed_bytes({array.at(index)}) >> {unused})"

    return arrays.value_of(e, array.dtype, array.shape, at, array.reads)


def to_bytes(e: Emitter, a: Value, /) -> Value:
    array = arrays.view(a)
    size = array_memory.bytes_of(array.dtype, array.shape)
    e.require(f"{size} < 1LL << 31", "an array is too large for bytes")
    source = arrays.view(making.copied(e, array)) if array.shape else array
    arrays.fill(e, memory := array_memory.allocated(e, array.dtype, array.shape), source)
    return e.compute(types.BYTES, f"{{(const u8*){memory.first}, (int){size}, true}}")


def from_buffer(
    e: Emitter,
    buffer: Value,
    dtype: Value = NONE,
    count: Value | None = None,
    offset: Value | None = None,
) -> Value:
    name = dtypes.named(dtype, "float64")
    if buffer.type != types.BYTES or name == "bool":  # NumPy lets a bool hold any byte
        raise misfit("numpy.frombuffer()", buffer)
    wanted, skipped = as_int(count) if count else "-1", as_int(offset) if offset else "0"
    itemsize, unfit = np.dtype(name).itemsize, "some bytes do not fit an array"
    e.require(f"(u64){skipped} <= {buffer.code}.size", unfit)
    left = e.variable("i64", f"{buffer.code}.size - {skipped}")
    e.require(f"{wanted} < 0 ? {left} % {itemsize} == 0 : {wanted} <= {left} / {itemsize}", unfit)
    length = e.variable("i64", f"{wanted} < 0 ? {left} / {itemsize} : {wanted}")
    start, cpp = f"(u64){buffer.code}.data + {skipped}", native_type(name)
    return arrays.as_value(
        e,
        arrays.read_only(
            name, (length,), lambda i: f"read_unaligned<{cpp}>({start} + {itemsize} * {i[0]})"
        ),
    )
