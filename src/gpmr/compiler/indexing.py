"""Indexing, slicing and len()."""

from __future__ import annotations

from functools import partial

from gpmr.compiler import iteration, stored
from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import TEXTS, Unsupported, Value, as_int, integer, misfit, tuple_of
from gpmr.model import types
from gpmr.model.stops import Stop

_RANGE = "an index is out of range"


def length(e: Emitter, value: Value) -> Value:
    if value.kind == "tuple":
        return integer(len(value.parts))
    if value.kind in TEXTS:
        return e.compute(types.INT, f"length({value.code})")
    if value.kind == "sequence":
        return e.compute(types.INT, f"{value.code}.length")
    raise misfit("len()", value)


def shape(e: Emitter, array: Value) -> Value:
    sizes, axes, type_ = [length(e, array)], f"(u64){array.code}.heap", array.type
    while isinstance(type_, types.Sequence) and isinstance(type_ := type_.element, types.Sequence):
        sizes.append(e.compute(types.INT, f"read<i64>({axes} + {16 * (len(sizes) - 1)})"))
    return tuple_of(sizes)


def is_array(value: Value) -> bool:
    return isinstance(value.type, types.Sequence) and value.type.kind == "array"


def item(e: Emitter, whole: Value, index: Value) -> Value:
    if is_array(whole) and index.kind == "tuple":
        for axis in index.parts:
            whole = e.dispatch(partial(_one, e), whole, axis)
        return whole
    return _one(e, whole, index)


def _one(e: Emitter, whole: Value, index: Value) -> Value:
    if whole.kind not in ("tuple", "sequence", *TEXTS) or (
        is_array(whole) and index.kind == "bool"
    ):
        raise misfit("indexing", whole, index)
    at = as_int(index)
    if whole.kind in TEXTS:
        character = e.attempt(whole.type, "element", whole.code, at, fails=_RANGE)
        return character if whole.kind == "str" else e.compute(types.INT, f"*{character.code}.data")
    if whole.kind == "tuple" and (index.const is not None or not whole.parts):
        if not -len(whole.parts) <= (index.const or 0) < len(whole.parts):
            e.hand_back(_RANGE)
        return whole.parts[index.const or 0]
    at = e.attempt(types.INT, "resolve_index", at, length(e, whole).code, fails=_RANGE).code
    return iteration.pick(e, whole, at) if whole.kind == "tuple" else stored.element(e, whole, at)


def part(e: Emitter, whole: Value, start: Value, stop: Value, step: Value) -> Value:
    if whole.kind == "tuple":
        if any(bound.kind != "None" and bound.const is None for bound in (start, stop, step)):
            raise Unsupported("a slice of a tuple whose bounds are not written as numbers")
        if step.const == 0:
            e.hand_back("a slice's step is zero")
        return tuple_of(whole.parts[start.const : stop.const : step.const])
    if whole.kind not in ("sequence", *TEXTS):
        raise misfit("a slice", whole)
    by = "1LL" if step.kind == "None" else as_int(step)
    first = f"({by} < 0 ? LARGEST : 0)" if start.kind == "None" else as_int(start)
    last = f"({by} < 0 ? SMALLEST : LARGEST)" if stop.kind == "None" else as_int(stop)
    if whole.kind in TEXTS and (step.kind == "None" or step.const == 1):
        return e.compute(whole.type, f"slice({whole.code}, {first}, {last})")
    e.require(f"{by} != 0", "a slice's step is zero")
    if whole.kind in TEXTS:
        arguments = ("run", whole.code, first, last, by)
        return e.attempt(whole.type, "slice", *arguments, fails=Stop.SCRATCH_FULL)
    result = e.compute(whole.type, f"slice({whole.code}, {first}, {last}, {by})")
    if isinstance(whole.type, types.Sequence) and whole.type.kind == "range":
        e.require(f"step_fits({whole.code}, {by})", "a range's step needs more than 64 bits")
    return result
