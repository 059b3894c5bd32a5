"""The `struct` module, for formats that are known while compiling."""

from __future__ import annotations

import re
import struct
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import ClassVar, NamedTuple

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, Passing, invoke, overload, overload_each
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    Unsupported,
    Value,
    as_int,
    constant_of,
    flag,
    integer,
    is_wide,
    misfit,
    static,
    tuple_of,
    underlying,
    without_dtype,
)
from gpmr.compiler.lib import integers
from gpmr.compiler.lib.binary.arguments import buffer as bytes_code
from gpmr.compiler.lib.str.concat import build_text
from gpmr.compiler.ops import comparisons, wide_integers
from gpmr.model.types import BOOL, BYTES, FLOAT, INT

_MOST_FIELDS = 256  # each has its own code
_ITEM = re.compile(r"(\d*)([^\s@=<>!])")
_SIGNED, _UNSIGNED = "bhilqn", "BHILQN"
_ODD_FLOAT = "a float of four bytes is NaN, or overflows"


class _Field(NamedTuple):
    """Where and how one value is packed."""

    code: str
    start: int
    size: int
    is_little: str
    """C++ for whether its least significant byte comes first."""


@cache
def _fields(format_: str) -> list[_Field]:
    """Return the field of each value of a valid format."""
    order = format_[:1] if format_[:1] in "@=<>!" else ""
    is_little = flag(order == "<" or (order not in (">", "!") and sys.byteorder == "little"))
    fields = list[_Field]()
    for item in _ITEM.finditer(format_):
        count, code = int(item[1] or 1), item[2]
        if code not in f"{_SIGNED}{_UNSIGNED}?cdfsx":
            raise Unsupported(f"`{code}` in a struct's format", advice="read its bytes with `s`")
        size, times = (count, 1) if code == "s" else (struct.calcsize(order + code), count)
        if code != "x":
            if len(fields) + times > _MOST_FIELDS:
                what = f"a struct of over {_MOST_FIELDS} values"
                raise Unsupported(what, advice="take it a part at a time")
            start = struct.calcsize(format_[: item.end()]) - size * times
            fields += [_Field(code, start + size * at, size, is_little) for at in range(times)]
    return fields


_struct = cache(struct.Struct)  # so that each translation has the same static value


def _layout(given: Value) -> struct.Struct:
    """Return the `Struct` that a value is, or is the format of."""
    if isinstance(given.obj, struct.Struct):
        return given.obj
    try:
        return _struct(constant_of(given, "a struct's format"))
    except (struct.error, TypeError, ValueError) as error:
        raise Unsupported(f"this format: {error}", advice="") from None


def count_of_values(given: Value) -> int:
    """Return how many values a `Struct` or a format packs."""
    return len(_fields(_layout(given).format))


def _pack(e: Emitter, format_: Value, /, *values: Value) -> Value:
    layout = _layout(format_)
    if len(values) != len(fields := _fields(layout.format)):
        e.hand_back("pack() is given the wrong number of values", struct.error)
    packed = build_text(e, BYTES, "integers/bytes.h", "zero_bytes", str(layout.size))
    for field, value in zip(fields, values, strict=True):
        e.dispatch(
            partial(
                _put, e, f"{packed.code}.part({field.start}, {field.start + field.size})", field
            ),
            e.materialize(value),
        )
    return packed


def _put(e: Emitter, place: str, field: _Field, value: Value) -> None:
    if field.code not in "cs":
        e.emit(f"put_word({place}, {_word(e, field, value)}, {field.is_little});")
        return
    data = bytes_code(f"`{field.code}` of pack()", value)
    if field.code == "c":
        e.require(f"{data}.size == 1", "`c` of pack() is not given one byte", struct.error)
    e.emit(f"put_bytes({place}, {data});")


def _word(e: Emitter, field: _Field, value: Value) -> str:
    """Return C++ for the bits that a number is packed as."""
    if field.code == "?":
        return comparisons.truth(e, value)
    if value.dtype == "bool":
        raise misfit(f"`{field.code}` of pack()", value)
    value = without_dtype(underlying(value))
    if wide_integers.is_int(value) and field.code in _SIGNED + _UNSIGNED:
        whole, is_signed = wide_integers.exact(e, value), flag(field.code in _SIGNED)
        e.require(f"fits_bytes({whole}, {field.size}, {is_signed})", "an int does not fit pack()")
        return f"{whole}.low"
    if field.code not in "df" or not (wide_integers.is_int(value) or value.type == FLOAT):
        raise misfit(f"`{field.code}` of pack()", value)
    real = (wide_integers.to_float(e, value) if is_wide(value) else value).code
    if field.code == "d":
        return f"bits_of((double){real})"
    e.require(f"is_finite((float)(double){real}) || is_infinite({real})", _ODD_FLOAT)
    return f"single_bits((double){real})"


def _unpack(e: Emitter, format_: Value, data: Value, /) -> Value:
    layout, code = _layout(format_), bytes_code("unpack()", data)
    e.require(f"{code}.size == {layout.size}", "unpack() is given the wrong size", struct.error)
    return _values(e, layout, code)


def _unpack_from(
    e: Emitter, format_: Value, /, buffer: Value, offset: Value | None = None
) -> Value:
    layout, code = _layout(format_), bytes_code("unpack_from()", buffer)
    given = as_int(offset or integer(0))
    start = e.variable("i64", f"{given} < 0 ? {given} + {code}.size : {given}")
    fits = f"{start} >= 0 && {start} <= {code}.size - {layout.size}LL"
    e.require(fits, "unpack_from() is given too few bytes", struct.error)
    return _values(e, layout, f"{code}.from({start})")


def _values(e: Emitter, layout: struct.Struct, data: str) -> Value:
    e.headers.add("integers/bytes.h")
    return tuple_of(
        _value(e, field, f"{data}.part({field.start}, {field.start + field.size})")
        for field in _fields(layout.format)
    )


def _value(e: Emitter, field: _Field, place: str) -> Value:
    word, bits = f"word_from({place}, {field.is_little})", 8 * field.size
    if field.code in "cs":
        return e.compute(BYTES, place)
    if field.code in _SIGNED:
        return e.compute(INT, f"(i{bits}){word}")
    if field.code in _UNSIGNED:
        return e.compute(integers.type_for(bits), word)
    if field.code == "?":
        return e.compute(BOOL, f"{word} != 0")
    if field.code == "d":
        return e.compute(FLOAT, f"from_bits({word})")
    single = e.compute(FLOAT, f"from_single_bits({word})")
    e.require(f"!is_nan({single.code})", _ODD_FLOAT)  # its payload depends on Python's version
    return single


def _by_format(
    handler: Callable[..., Value], e: Emitter, /, *given: Value, **named: Value
) -> Value:
    """Call a handler as a function of the module, which takes no `Struct` for a format."""
    if given and given[0].kind == "static":
        raise misfit("a struct's format", given[0])
    return invoke(handler, "this function of struct", e, *given, **named)


class _StructImpl(TypeImpl):
    """A `struct.Struct`, which is a constant of the compiled code."""

    methods: ClassVar[dict[str, Handler]] = {"unpack": _unpack, "unpack_from": _unpack_from}
    raw_methods: ClassVar[dict[str, Handler]] = {"pack": _pack}

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        return e.literal(getattr(value.obj, name)) if name in ("format", "size") else None


type_impls.register(struct.Struct, _StructImpl())
overload(struct.pack, Passing.RAW, "struct.")(partial(_by_format, _pack))
overload_each(
    {
        struct.Struct: partial(_by_format, lambda e, format: static(_layout(format))),
        struct.calcsize: partial(_by_format, lambda e, given, /: integer(_layout(given).size)),
        struct.unpack: partial(_by_format, _unpack),
        struct.unpack_from: partial(_by_format, _unpack_from),
    },
    prefix="struct.",
)
