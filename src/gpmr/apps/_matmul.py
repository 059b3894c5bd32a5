"""A tiled matrix product, on the raw level of the API."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

import gpmr

_MAX_BAND_ROWS = 2048  # larger BLAS calls against more overlap of copying and multiplying


def multiply(dtype: Any, tiles: tuple[int, Any, Any]) -> tuple[Any, Any]:
    """Multiply a band by a panel, and key the product's rows by number. A GPU uses cuBLAS."""
    first, right, left = tiles
    product = left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)
    return np.arange(first, first + len(left)), product


def matmul(a: Any, b: Any, *, out: Any = None, engine: gpmr.Engine | None = None) -> Any:
    """Multiply two matrices on the host, which may be memory maps larger than memory.

    A panel of `b` stays on the device while bands of `a` pass it. Where even one panel cannot span
    the inner axis, the partial products are added in float64.

    Args:
        a: The left matrix, of integers or floats.
        b: The right matrix, with a row for each column of `a`.
        out: An array or a memory map to write the product to. By default a new array is made.
        engine: The engine to run on. By default one is started for this call.

    Returns:
        `a @ b`, which is `out` if that is given. Integers are multiplied exactly, into int64.
        Floats give at least float32.

    Raises:
        UsageError: The shapes or types cannot be multiplied, or `out` has another shape than the
            product or shares memory with `a` or `b`.
        InputError: The product of integers might not fit 64 bits.

    Example:
        >>> apps.matmul([[1, 2], [3, 4]], [[1], [10]]).tolist()
        [[21], [43]]
    """
    a, b = np.asarray(a), np.asarray(b)
    are_numbers = {a.dtype.kind, b.dtype.kind} <= set("fiu")
    if not (are_numbers and a.ndim == b.ndim == 2 and a.shape[1] == len(b)):
        raise gpmr.UsageError(
            f"cannot multiply {a.dtype} of shape {a.shape} by {b.dtype} of shape {b.shape}"
        )
    (height, inner), width = a.shape, b.shape[1]
    dtype = (
        np.result_type(a, b, np.float32)
        if "f" in a.dtype.kind + b.dtype.kind
        else _integer_dtype(a, b)
    )
    if out is not None and (
        getattr(out, "shape", None) != (height, width)
        or np.may_share_memory(out, a)
        or np.may_share_memory(out, b)
    ):
        raise gpmr.UsageError(f"`out` must be a separate array of shape {(height, width)}")
    with nullcontext(engine) if engine else gpmr.Engine() as engine:
        capacity = min(engine.device_memory or engine.memory, 2 * engine.memory) // dtype.itemsize
        columns = _even_part(
            width, max(capacity // 4 // max(1, inner), int((capacity // 4) ** 0.5))
        )
        depth = _even_part(inner, capacity // 4 // columns)
        rows = _even_part(height, min(_MAX_BAND_ROWS, capacity // 32 // max(depth, columns)))
        span = max(1, engine.memory // 8 // dtype.itemsize // columns // rows) * rows
        if out is None and 0 < height <= span and width == columns and depth == inner:
            return _product(a, b, dtype, rows, depth, engine)
        out = np.empty((height, width), dtype) if out is None else out
        for left in range(0, width, columns):
            for top in range(0, height, span):
                band, panel = a[top : top + span], b[:, left : left + columns]
                out[top : top + span, left : left + columns] = (
                    _product(band, panel, dtype, rows, depth, engine) if inner else 0
                )
    return out


def _product(a: Any, b: Any, dtype: Any, rows: int, depth: int, engine: gpmr.Engine) -> Any:
    """Run the job that multiplies `a` by one panel, in tiles of `rows` by `depth` elements."""

    def load(item: tuple[int, int]) -> tuple[int, Any, Any]:
        at, top = item
        right = b[at : at + depth]
        right.flags.writeable = False  # a read-only array is copied to the device only once
        # The panel goes first, so that later bands arrive while the first is multiplied.
        return top, right, a[top : top + rows, at : at + depth]

    items = [(at, top) for at in range(0, len(b), depth) for top in range(0, len(a), rows)]
    bands = gpmr.from_chunks(items, load).map_chunks(partial(multiply, dtype))
    return (bands if depth >= len(b) else bands.reduce(gpmr.Sum())).run(engine).to_numpy()[1]


def _even_part(length: int, most: int) -> int:
    """Return the size of the fewest equal parts of `length` that are each at most `most`."""
    return max(1, -(-length // max(1, -(-length // max(1, most)))))


def _integer_dtype(a: Any, b: Any) -> Any:
    """Return int64, or raise `InputError` if the product of two integer matrices may not fit."""
    largest = [max(int(m.max(initial=0)), -int(m.min(initial=0))) for m in (a, b)]
    if largest[0] * largest[1] * len(b) >= 2**63:
        raise gpmr.InputError(
            "the product of these integers may not fit 64 bits; convert them to floats"
        )
    return np.dtype(np.int64)
