"""The attributes and methods of arrays and of NumPy's scalars."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.values import Unsupported, Value, misfit, static, tuple_of
from gpmr.compiler.lib.numpy import buffers, changes, dtypes, making, shapes
from gpmr.compiler.ops import array_reductions, arrays, ufuncs, unsigned


def attribute(e: Emitter, name: str, owner: Value) -> Value:
    """Return an array's `shape`, `ndim`, `size`, `T`, `data` or `dtype`."""
    array = arrays.view(owner)
    if name == "shape":
        return tuple_of([arrays.number_of(e, length) for length in array.shape])
    if name in ("ndim", "size"):
        return arrays.number_of(
            e, len(array.shape) if name == "ndim" else arrays.size_of(array.shape)
        )
    if name == "T":
        return shapes.transposed(e, owner)
    if name == "data":
        return static(buffers.ArrayData(owner))
    if name == "dtype":
        return static(getattr(np, array.dtype))
    raise Unsupported(f"the attribute `{name}` of {array}", topic="member")


def _astype(e: Emitter, a: Value, /, dtype: Value) -> Value:
    return making.copied(e, ufuncs.cast(e, arrays.view(a), dtypes.named(dtype, "float64")))


def _item(e: Emitter, a: Value, /) -> Value:
    if arrays.is_array(a):
        raise misfit("item()", a)
    return unsigned.without_numpy(e, a)


def _to_list(e: Emitter, a: Value, /) -> Value:
    return e.call(static(_listed), a) if arrays.is_array(a) else _item(e, a)


def _listed(array: Any) -> list[Any]:
    return [item.tolist() for item in array]


def clip(e: Emitter, a: Value, low: Value, high: Value, /) -> Value:
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        a = a if bound.kind == "None" else ufuncs.apply(ufunc, e, unsigned.merged(e, a), bound)
    return making.copied(e, arrays.view(a)) if arrays.is_array(a) else a


METHODS: dict[str, Handler] = {
    **array_reductions.METHODS,
    "astype": _astype,
    "byteswap": buffers.swap_bytes,
    "clip": clip,
    "copy": lambda e, a, /: making.copied(e, arrays.view(a)),
    "fill": changes.fill,
    "flatten": shapes.flatten,
    "item": _item,
    "reshape": shapes.reshape,
    "sort": changes.sort,
    "tobytes": buffers.to_bytes,
    "tolist": _to_list,
}
