"""Builds strings in scratch space: concatenation, `join`, and helpers for the other modules."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Unsupported, Value, constant_of, tuple_of, underlying
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.str.splits import SplitIterable
from gpmr.compiler.ops import cells, iteration
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop


def build_text(e: Emitter, type_: types.Type, header: str, function: str, *arguments: str) -> Value:
    """Emit a call of a C++ function that builds a string, and fails only for lack of space."""
    e.headers.add(header)
    return e.attempt(type_, function, "thread", *arguments, fails=Stop.SCRATCH_FULL)


def same_type_code(text: Value, other: Value) -> str:
    """Return the C++ for `other`, refusing it unless it has the same type as `text`."""
    if other.type != text.type:
        raise Unsupported(f"{other.type} where {text.type} is needed", topic="types")
    return other.code


def joined(e: Emitter, parts: list[Value]) -> Value:
    """Concatenate strings of one type. The result is a compile-time constant if they all are."""
    if len(parts) < 2:
        return parts[0] if parts else e.text("")
    e.headers.add("str/builder.h")
    # With a `Growing`, the left operand is extended in place, so `s += piece` takes linear time.
    growing = e.loop_cache("Growing", "growing")
    out = e.variable("Text")
    codes = ", ".join(same_type_code(parts[0], part) for part in parts)
    e.require(f"concatenate(thread, {growing}, {out}, {codes})", Stop.SCRATCH_FULL)
    if not all(part.known for part in parts):
        return Value(parts[0].type, out)
    return Value(parts[0].type, out, known=lambda: reduce(add, constant_of(tuple_of(parts), "")))


def _pieces(e: Emitter, separator: Value, iterable: Value) -> str | None:
    """Return C++ for `each_piece`, if an iterable is a list of nothing but the separator's type."""
    if isinstance(split := iterable.obj, SplitIterable):
        return split.code if split.element == separator.type and not split.from_right else None
    if isinstance(type_impls.of(iterable), lists.ScratchListImpl):
        iterable = lists.view(e, iterable)
    type_ = iterable.type
    if not isinstance(type_, types.Sequence) or type_.lookup or type_.element != separator.type:
        return None
    return (
        f"{'CellPieces' if isinstance(type_, cells.Cells) else 'PackedPieces'}{{{iterable.code}}}"
    )


def join(
    e: Emitter,
    separator: Value,
    iterable: Value,
    to_text: Callable[[Value], Value] | None = None,
    /,
) -> Value:
    """Compile `separator.join(iterable)`, applying `to_text` to each item if it is given."""
    if not to_text and (pieces := _pieces(e, separator, iterable)):
        return build_text(e, separator.type, "str/joining.h", "join_pieces", separator.code, pieces)
    e.headers.add("str/builder.h")
    builder, gap = e.variable("Builder", "{}"), e.variable("Text", f"{separator.code}.part(0, 0)")

    def append(item: Value) -> None:
        code = same_type_code(separator, to_text(item) if to_text else underlying(item))
        e.require(f"{builder}.reserve(thread, (i64){gap}.size + {code}.size)", Stop.SCRATCH_FULL)
        e.emit(f"{builder}.put({gap}), {builder}.put({code}), {gap} = {separator.code};")

    iteration.each(e, iterable, lambda item: e.dispatch(append, e.materialize(item)))
    e.carry_on()
    return e.compute(separator.type, f"{builder}.text(thread)")
