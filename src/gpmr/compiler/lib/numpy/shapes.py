"""Views of an array in another shape."""

from __future__ import annotations

from dataclasses import replace

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Value, integer, misfit, static
from gpmr.compiler.lib.numpy import making
from gpmr.compiler.ops import array_memory, arrays
from gpmr.compiler.ops.array_memory import Index, Length, size_of

_UNFIT = "an array does not fit its new shape"


def transposed(e: Emitter, a: Value, /) -> Value:
    array = arrays.view(a)
    view = arrays.rearranged(e, array, array.shape[::-1], lambda index: index[::-1])
    if len(array.shape) < 2:
        return view
    return static(replace(arrays.view(view), is_transposed=not array.is_transposed))


def reshape(e: Emitter, a: Value, /, *given: Value) -> Value:
    """Translate `reshape()`. A length of -1 must be written as that."""
    array = arrays.view(a)
    wanted = given[0].parts if len(given) == 1 and given[0].kind == "tuple" else given
    lengths = [making.length_of(e, length) for length in wanted if length.const != -1]
    if not wanted or not array.shape or len(lengths) < len(wanted) - 1:
        raise misfit("reshape()", a, *given)
    size, known = size_of(array.shape), size_of(tuple(lengths))
    if len(lengths) < len(wanted):
        e.require(f"{known} != 0", _UNFIT)
        missing: Length = f"({size} / {known})"
        if isinstance(size, int) and isinstance(known, int):
            missing = size // max(known, 1)
        lengths.insert([length.const for length in wanted].index(-1), missing)
    shape = tuple(lengths)
    e.require(f"{size} == {size_of(shape)}", _UNFIT)
    if array.memory and len(array.shape) > 1:  # NumPy would copy some others
        packed = array_memory.contiguous(array.dtype, array.shape, "").steps
        for step, usual in zip(array.memory.steps, packed, strict=True):
            e.require(f"{step} == {usual}", "an array with gaps is reshaped")

    def locate(index: Index) -> Index:
        rest, found = arrays.flat(shape, index), list[str]()
        for length in reversed(array.shape[1:]):
            divisor = f"greater<i64>({length}, 1)"
            found.insert(0, f"({rest} % {divisor})")
            rest = f"({rest} / {divisor})"
        return rest, *found

    return arrays.rearranged(e, array, shape, locate)


def flatten(e: Emitter, a: Value, /) -> Value:
    return reshape(e, making.copied(e, arrays.view(a)), integer(-1))
