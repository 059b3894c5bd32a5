"""Indexing, slicing and len()."""

from __future__ import annotations

from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    TEXTS,
    Value,
    as_int,
    integer,
    misfit,
    not_for_none,
    static,
    tuple_of,
)
from gpmr.compiler.ops import array_indexing, arrays, iteration, read_rows
from gpmr.compiler.ops.arrays import OUT_OF_RANGE
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop

_ANY_SIZE = 2**32
_MOST_DIGITS = 32  # of 128 bits; a longer slice of any text is no hint of a digest


def bookmark(e: Emitter, text: Value, *indices: Value) -> str:
    """Return C++ for the `Bookmark*` of an operation on a string. Constant indices need none."""
    is_fixed = indices and all(at.kind == "None" or at.const is not None for at in indices)
    return (
        e.loop_cache("Bookmark", e.name("b")) if text.kind == "str" and not is_fixed else "nullptr"
    )


def length(e: Emitter, value: Value, /) -> Value:
    """Translate `len(value)`."""
    if found := type_impls.first_answer((value,), lambda impl: impl.length(e, value)):
        return found
    if value.kind == "tuple":
        return integer(len(value.parts))
    if value.kind in TEXTS:
        return e.compute(types.INT, f"length({value.code}, {bookmark(e, value)})")
    if arrays.is_array(value):
        return arrays.number_of(e, arrays.view(value).shape[0])
    if value.kind == "sequence":
        return e.compute(types.INT, f"{value.code}.length")
    raise not_for_none(misfit("len()", value), value)


def item(e: Emitter, whole: Value, index: Value) -> Value:
    """Translate `whole[index]`."""
    if found := type_impls.first_answer((whole,), lambda impl: impl.item(e, whole, index)):
        return found
    names = getattr(whole.type, "names", ())
    if index.kind == "str" and names and not type_impls.named_class(whole):
        return _column(e, whole, names, index)
    if not arrays.is_array(whole) or (whole.kind == "sequence" and index.kind == "int"):
        return _one(e, whole, index)  # a row of an array in memory stays where it is
    axes = index.parts if index.kind == "tuple" else (index,)
    return array_indexing.select(e, whole, list(axes))


def field(name: str, row: Value) -> Value | None:
    """Return the field of a row or named tuple, or None if it has none of that name."""
    names = row.type.names if isinstance(row.type, types.Tuple) else ()
    return row.parts[names.index(name)] if name in names else None


def _column(e: Emitter, row: Value, names: tuple[str, ...], name: Value) -> Value:
    def at(wanted: str | None) -> Value:
        found = None if wanted is None else field(wanted, row)
        return found or e.hand_back("a row has no such column", KeyError)

    if name.known:
        return at(name.known())
    cases = [(f"equal({name.code}, {e.text(n).code})", partial(at, n)) for n in names]
    return e.choose([*cases, ("true", partial(at, None))])


def resolved(e: Emitter, index: str, count: str) -> str:
    """Return C++ for an index counted from the start, after checking that it is within bounds."""
    arguments = types.INT, "resolve_index", index, count
    return e.attempt(*arguments, fails=OUT_OF_RANGE, raises=IndexError).code


def _one(e: Emitter, whole: Value, index: Value) -> Value:
    if whole.kind not in ("tuple", "sequence", *TEXTS):
        raise not_for_none(misfit("indexing", whole, index), whole)
    at = as_int(index)
    if whole.kind in TEXTS:
        arguments = whole.code, at, bookmark(e, whole, index)
        character = e.attempt(
            whole.type, "element", *arguments, fails=OUT_OF_RANGE, raises=IndexError
        )
        return character if whole.kind == "str" else e.compute(types.INT, f"*{character.code}.data")
    if whole.kind == "tuple" and (index.const is not None or not whole.parts):
        if not -len(whole.parts) <= (index.const or 0) < len(whole.parts):
            e.hand_back(OUT_OF_RANGE, IndexError)
        return whole.parts[index.const or 0]
    at = resolved(e, at, length(e, whole).code)
    return (
        iteration.pick(e, whole, at) if whole.kind == "tuple" else read_rows.element(e, whole, at)
    )


def part(e: Emitter, whole: Value, start: Value, stop: Value, step: Value) -> Value:
    """Translate `whole[start:stop:step]`."""
    if found := type_impls.first_answer(
        (whole,), lambda impl: impl.part(e, whole, start, stop, step)
    ):
        return found
    if whole.kind == "tuple":
        if any(bound.kind != "None" and bound.const is None for bound in (start, stop, step)):
            return part(e, e.call(static(tuple), e.call(static(iter), whole)), start, stop, step)
        if step.const == 0:
            e.hand_back("a slice's step is zero")
        return tuple_of(whole.parts[start.const : stop.const : step.const])
    sized_later = isinstance(whole.type, types.Sequence) and whole.type.length is None
    if arrays.is_array(whole) and not sized_later:
        return array_indexing.select(e, whole, [(start, stop, step)])
    if whole.kind not in ("sequence", *TEXTS):
        raise not_for_none(misfit("a slice", whole), whole)
    first, last, by = arrays.slice_arguments(e, start, stop, step)
    if whole.kind in TEXTS and (step.kind == "None" or step.const == 1):
        mark = bookmark(e, whole, start, stop)
        text = e.compute(whole.type, f"slice({whole.code}, {first}, {last}, {mark})")
        _note_size(e, text, whole, start, stop)
        return text
    if whole.kind in TEXTS:
        arguments = ("thread", whole.code, first, last, by)
        return e.attempt(whole.type, "slice", *arguments, fails=Stop.SCRATCH_FULL)
    result = e.compute(whole.type, f"slice({whole.code}, {first}, {last}, {by})")
    if isinstance(whole.type, types.Sequence) and whole.type.kind == "range":
        e.require(f"step_fits({whole.code}, {by})", "a range's step needs more than 64 bits")
    return e.fresh(result)


def _note_size(e: Emitter, text: Value, whole: Value, start: Value, stop: Value) -> None:
    """Record how long a slice with constant bounds can be, for the int that is read from it."""
    if all(bound.kind == "None" or bound.const is not None for bound in (start, stop)):
        size = e.flow.size_of(whole.code)
        most = len(range(size or _ANY_SIZE)[start.const : stop.const])
        if 0 < most <= (size or _MOST_DIGITS):
            e.flow.sizes[text.code] = most
