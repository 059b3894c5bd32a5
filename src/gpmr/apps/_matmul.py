from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

import gpmr

_MOST_ROWS = 2048


def multiply(dtype: Any, tiles: tuple[int, Any, Any]) -> tuple[Any, Any]:
    """On a GPU, `@` is cuBLAS."""
    first, right, left = tiles
    product = left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)
    return np.arange(first, first + len(left)), product


def matmul(a: Any, b: Any, *, out: Any = None, engine: gpmr.Engine | None = None) -> Any:
    """`a @ b` for matrices on the host, which may be memory maps, as may `out`.

    A panel of `b` stays on the device while bands of `a` pass it. Where even one panel cannot span
    the inner axis, the partial products are added in float64.
    """
    a, b = np.asarray(a), np.asarray(b)
    are_numbers = {a.dtype.kind, b.dtype.kind} <= set("fiu")
    if not (are_numbers and a.ndim == b.ndim == 2 and a.shape[1] == len(b)):
        raise gpmr.UsageError(
            f"cannot multiply {a.dtype} of shape {a.shape} by {b.dtype} of shape {b.shape}"
        )
    (height, inner), width = a.shape, b.shape[1]
    dtype = np.result_type(a, b, np.float32) if "f" in a.dtype.kind + b.dtype.kind else _exact(a, b)
    if out is not None and (
        getattr(out, "shape", None) != (height, width)
        or np.may_share_memory(out, a)
        or np.may_share_memory(out, b)
    ):
        raise gpmr.UsageError(f"`out` must be a separate array of shape {(height, width)}")
    with nullcontext(engine) if engine else gpmr.Engine() as engine:
        room = min(engine.device_memory or engine.memory, 2 * engine.memory) // dtype.itemsize
        columns = _even(width, max(room // 4 // max(1, inner), int((room // 4) ** 0.5)))
        depth = _even(inner, room // 4 // columns)
        rows = _even(height, min(_MOST_ROWS, room // 32 // max(depth, columns)))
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
    def load(item: tuple[int, int]) -> tuple[int, Any, Any]:
        at, top = item
        right = b[at : at + depth]
        right.flags.writeable = False  # so it is copied once
        # It goes first, so that later bands arrive while the first is multiplied.
        return top, right, a[top : top + rows, at : at + depth]

    items = [(at, top) for at in range(0, len(b), depth) for top in range(0, len(a), rows)]
    bands = gpmr.from_chunks(items, load).map_chunks(partial(multiply, dtype))
    return (bands if depth >= len(b) else bands.reduce(gpmr.Sum())).run(engine).to_numpy()[1]


def _even(length: int, most: int) -> int:
    """The size of the fewest equal parts that are at most `most`."""
    return max(1, -(-length // max(1, -(-length // max(1, most)))))


def _exact(a: Any, b: Any) -> Any:
    largest = [max(int(m.max(initial=0)), -int(m.min(initial=0))) for m in (a, b)]
    if largest[0] * largest[1] * len(b) >= 2**63:
        raise gpmr.InputError(
            "the product of these integers may not fit 64 bits; convert them to floats"
        )
    return np.dtype(np.int64)
