"""Reduces several rows of a table in each pass, with their results in registers.

An operand that the rows share, such as the point in `centres - point`, is then read once for them
all, and no result waits for another. The array of results stays lazy: reading an element computes
its block, unless that is the latest one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import native_type
from gpmr.compiler.ops import arrays
from gpmr.compiler.ops.arrays import Index, LazyArray

_VECTORS = 2  # more are hardly faster on a CPU, and take too many of a GPU's registers


def flipped(table: LazyArray) -> LazyArray:
    """Return a table with its rows as columns."""
    return replace(
        table,
        shape=table.shape[::-1],
        at=lambda index: table.at(index[::-1]),
        is_transposed=not table.is_transposed,
    )


def side_by_side(
    e: Emitter, table: LazyArray, start: str, combine: Callable[[str, str], str]
) -> Callable[[Index], str]:
    """Return the reader of each row's result, which combines its elements from left to right.

    A CPU vectorizes across the rows of a block. The last block overlaps the one before it.
    """
    cpp, (count, depth) = native_type(table.dtype), table.shape
    lanes = arrays.lanes_for(table.dtype)
    width = lanes * _VECTORS
    e.want_vectors()
    vector, starts = f"Vector<{cpp}, {lanes}>", f"filled<{cpp}, {lanes}>({start})"
    found, first = e.variable(f"Vector<{cpp}, {width}>"), e.variable("i64", str(-width))
    invert = "-" if table.dtype[0] == "f" else "~"

    def reduce(vectors: int, size: int) -> None:
        results = list(enumerate(e.variable(vector, starts) for _ in range(vectors)))
        e.emit("LOADS_AHEAD")
        with arrays.loops(e, (depth,)) as (deep,):
            for number, result in results:
                with arrays.lanes(e, size) as lane:
                    row = f"({first} + {number * lanes} + {lane})"
                    element, own = e.variable(cpp, table.at((row, deep))), f"{result}.at[{lane}]"
                    e.emit(f"{own} = {combine(own, element)};")
        for number, result in results:  # for a plain copy, g++ would keep it in memory throughout
            with arrays.lanes(e, size) as lane:
                e.emit(f"{found}.at[{number * lanes} + {lane}] = {invert}{result}.at[{lane}];")

    def at(index: Index) -> str:
        wanted = e.variable("i64", index[0])
        e.emit(f"if ({count} < {width}) {{")
        e.emit(f"{first} = {wanted};")
        reduce(1, 1)
        e.emit(f"}} else if ((u64)({wanted} - {first}) >= {width}) {{")
        e.emit(f"{first} = lesser<i64>({wanted} / {width} * {width}, {count} - {width});")
        reduce(_VECTORS, lanes)
        e.emit("}")
        return f"({cpp}){invert}{found}.at[{wanted} - {first}]"

    return at


def in_blocks(
    e: Emitter, table: LazyArray, size: int, reduce: Callable[[list[LazyArray]], str]
) -> Callable[[Index], str]:
    """Return the reader of each row's result. `reduce` gives a `Vector` of those of `size` rows.

    The last block repeats the last row.
    """
    count, depth = table.shape
    found = e.variable(f"Vector<{native_type(table.dtype)}, {size}>")
    first = e.variable("i64", str(-size))

    def row(offset: int) -> LazyArray:
        number = e.variable("i64", f"lesser<i64>({first} + {offset}, {count} - 1)")
        return LazyArray(table.dtype, (depth,), lambda index: table.at((number, *index)))

    def at(index: Index) -> str:
        wanted = e.variable("i64", index[0])
        e.emit(f"if ((u64)({wanted} - {first}) >= {size}) {{")
        e.emit(f"{first} = {wanted} / {size} * {size};")
        results = reduce([row(offset) for offset in range(size)])
        e.emit(f"{found} = {results};")
        e.emit("}")
        return f"{found}.at[{wanted} - {first}]"

    return at
