"""The overloads of model/data/exact_sums.py, on kernels/floats/exact_sum.h.

A sum is long, and a term changes little of it. So one that lies in the thread's scratch space is
changed in place, which is sound because a fold never uses a state again after adding to it.
"""

from __future__ import annotations

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Value, boolean, misfit
from gpmr.compiler.ops import arrays
from gpmr.compiler.ops.arrays import Index, LazyArray, Lengths
from gpmr.model import types
from gpmr.model.data import exact_sums
from gpmr.model.data.exact_sums import WORDS

_UNEQUAL = "the arrays in an exact sum differ in shape"


@overload(exact_sums.is_float)
def _is_float(e: Emitter, number: Value, /) -> Value:
    is_array = arrays.is_array(number)
    return boolean(arrays.view(number).dtype[0] == "f" if is_array else number.kind == "float")


@overload(exact_sums.with_float)
def _with_float(e: Emitter, total: Value, number: Value, /) -> Value:
    terms = arrays.view(number)
    if total.kind == "None":
        total = arrays.in_scratch(e, LazyArray("int64", (*terms.shape, WORDS), lambda index: "0"))
    else:
        total = _writable(e, total, terms.shape)
    with arrays.loops(e, terms.shape) as index:
        term = terms.at(index)
        e.emit(f"add_exactly({_sum_at(total, index)}, (double)({term}));")
    return total


@overload(exact_sums.merged)
def merged(e: Emitter, a: Value, b: Value, /) -> Value:
    if "None" in (a.kind, b.kind):
        return b if a.kind == "None" else a
    total = _writable(e, a, _shape_of(b))
    with arrays.loops(e, _shape_of(b)) as index:
        e.emit(f"add_exactly({_sum_at(total, index)}, {_sum_at(b, index)});")
    return total


@overload(exact_sums.rounded)
def _rounded(e: Emitter, total: Value, rest: Value, /) -> Value:
    wholes = [] if rest.kind == "None" else [arrays.view(rest)]
    if any(whole.dtype != "int64" for whole in wholes):
        raise misfit("an exact sum", rest)
    for whole in wholes:
        _require_shape(e, total, whole.shape)

    def at(index: Index) -> str:
        return f"rounded({', '.join([_sum_at(total, index), *(w.at(index) for w in wholes)])})"

    if shape := _shape_of(total):
        return e.materialize(arrays.value_of(e, "float64", shape, at))
    return e.compute(types.FLOAT, at(()))


def _shape_of(total: Value) -> Lengths:
    return arrays.view(total).shape[:-1]


def _sum_at(total: Value, index: Index) -> str:
    return f"((ExactSum*){total.code}.first)[{arrays.flat(_shape_of(total), index)}]"


def _require_shape(e: Emitter, total: Value, shape: Lengths) -> None:
    """Hand the record back unless the sums have this shape, since only CPython broadcasts them."""
    if len(shape) != len(_shape_of(total)):
        e.hand_back(_UNEQUAL)
    for ours, theirs in zip(_shape_of(total), shape, strict=True):
        arrays.common_length(e, ours, theirs, _UNEQUAL)


def _writable(e: Emitter, total: Value, shape: Lengths) -> Value:
    """Return sums of this shape in scratch space, to which they are copied if they lie in a row."""
    _require_shape(e, total, shape)
    is_own = f"{total.code}.first - (u64)thread.scratch < (u64)thread.scratch_used"
    return e.either(is_own, lambda: total, lambda: arrays.in_scratch(e, arrays.view(total)))
