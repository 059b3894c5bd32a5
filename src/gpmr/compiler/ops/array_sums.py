"""Adds floats along one axis, in the array's own type and in the order that NumPy takes.

Along the axis whose elements are adjacent in memory, that order is pairwise: a row is halved until
its pieces are short, and each piece goes into eight partial sums, which a CPU keeps in a vector.
Along any other axis it is from first to last.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import native_type
from gpmr.compiler.ops import array_blocks, arrays
from gpmr.compiler.ops.arrays import Index, LazyArray, Length

_PARTIAL_SUMS, _LONGEST_LEAF = 8, 128  # as in kernels/floats/pairwise.h
_MAX_DEPTH = 32  # of the tree for a row of any length that fits in memory
# The size of all partial sums in a block of rows. With more, a GPU's thread has too few registers
# left to start all of a round's loads at once, and waits for each row in turn.
_BLOCK_BYTES = 128
_MIN_BLOCK_ROWS = 4
_MIN_LONG_ROW = 33  # an operand that shorter rows share stays in registers without any blocks


def in_turn(e: Emitter, row: LazyArray) -> str:
    """Emit the sum of a row from first to last, and return C++ for it."""
    total = e.variable(native_type(row.dtype), "0")
    with arrays.loops(e, row.shape) as index:
        element = row.at(index)
        e.emit(f"{total} = {total} + ({element});")
    return total


def pairwise(e: Emitter, row: LazyArray) -> str:
    """Emit the pairwise sum of a row, and return C++ for it."""
    if not _may_reach(row.shape[0], _PARTIAL_SUMS):
        return in_turn(e, row)
    return f"{_pairwise_together(e, [row])}.at[0]"


def of_rows(e: Emitter, table: LazyArray) -> Callable[[Index], str] | None:
    """Return the reader of each row's sum, or None if the table is too small to take in blocks."""
    count, length = table.shape
    is_long = _may_reach(length, _MIN_LONG_ROW)
    repays = _may_reach(length, _PARTIAL_SUMS) if table.is_transposed else is_long
    if not (repays and _may_reach(count, _MIN_BLOCK_ROWS)):
        return None
    if is_long:
        e.headers.add("floats/many_registers.h")
    if table.is_transposed:
        return array_blocks.side_by_side(e, table, "0", "{} + {}".format)
    size = _BLOCK_BYTES // (_PARTIAL_SUMS * np.dtype(table.dtype).itemsize)
    return array_blocks.in_blocks(e, table, size, partial(_pairwise_together, e))


def _may_reach(length: Length, least: int) -> bool:
    return isinstance(length, str) or length >= least


def _pairwise_together(e: Emitter, rows: list[LazyArray]) -> str:
    """Emit the pairwise sums of rows of one length, and return the `Vector` that has them."""
    e.headers.add("floats/pairwise.h")
    e.want_vectors()
    cpp, length = native_type(rows[0].dtype), rows[0].shape[0]
    sums = e.variable(f"Vector<{cpp}, {len(rows)}>")
    if not _may_reach(length, _LONGEST_LEAF + 1):
        _add_leaf(e, rows, sums, "0", str(length))
        return sums
    tree = e.variable(f"PairwiseTree<{cpp}, {len(rows)}, {_depth(length)}>")
    more = e.variable("bool")
    e.emit(f"{tree}.begin({length});")
    e.emit(f"for ({more} = true; {more}; {more} = {tree}.advance({sums})) {{")
    _add_leaf(e, rows, sums, e.variable("i64", f"{tree}.start"), e.variable("i64", f"{tree}.stop"))
    e.emit("}")
    return sums


def _depth(length: Length) -> int:
    """Return a bound on the levels of branches in a row's tree, whose halves are nearly equal."""
    return _MAX_DEPTH if isinstance(length, str) else (length // _LONGEST_LEAF).bit_length() + 1


def _add_leaf(e: Emitter, rows: list[LazyArray], sums: str, start: str, stop: str) -> None:
    """Emit the sums of each row's elements from `start` to `stop`, into the `Vector` `sums`."""
    cpp, length, at = native_type(rows[0].dtype), rows[0].shape[0], e.variable("i64")
    partials = [e.variable(f"PartialSums<{cpp}>", "{}") for _ in rows]
    terms = [e.variable(f"Vector<{cpp}, {_PARTIAL_SUMS}>") for _ in rows]
    if len(rows) > 1:
        e.emit("ROLLED")
    e.emit(f"for ({at} = {start}; {at} + {_PARTIAL_SUMS} <= {stop}; {at} += {_PARTIAL_SUMS}) {{")
    with arrays.lanes(e, _PARTIAL_SUMS) as lane:
        for row, own in zip(rows, terms, strict=True):
            element = row.at((f"({at} + {lane})",))
            e.emit(f"{own}.at[{lane}] = {element};")
    for partial_sums, own in zip(partials, terms, strict=True):
        e.emit(f"{partial_sums}.add({own});")
    e.emit("}")
    for number, own in enumerate(partials):
        e.emit(f"{sums}.at[{number}] = {own}.total();")
    if isinstance(length, str) or length % _PARTIAL_SUMS:
        e.emit(f"for (; {at} < {stop}; ++{at}) {{")
        for number, row in enumerate(rows):
            element = row.at((at,))
            e.emit(f"{sums}.at[{number}] += {element};")
        e.emit("}")
