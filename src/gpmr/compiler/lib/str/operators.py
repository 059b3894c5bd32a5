"""Compiles the operators of str and bytes, f-strings, and the built-ins that make strings."""

from __future__ import annotations

from functools import partial
from typing import ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, Overload, Passing, overload, overload_each
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import INTEGERS, TEXTS, Value, as_int, is_wide, misfit, static
from gpmr.compiler.lib.numpy.buffers import ArrayData, to_bytes
from gpmr.compiler.lib.str import codecs, concat, format_strings, formatting
from gpmr.compiler.lib.str.concat import build_text, joined
from gpmr.compiler.lib.str.methods import METHODS
from gpmr.model import types

__all__ = ["formatted", "joined"]


def formatted(e: Emitter, value: Value, conversion: int, spec: Value | None) -> Value:
    """Compile one field of an f-string. `conversion` is as in `ast.FormattedValue`."""
    shown = formatting.converted(e, value, None if conversion < 0 else chr(conversion))
    return formatting.as_format(e, shown, spec)


@overload(str, Passing.RAW)
def _str(e: Emitter, object: Value | None = None, *first: Value, **named: Value) -> Value:
    if object and (first or named):
        return e.call(static(Overload(codecs.decode, "str()")), object, *first, **named)
    return formatting.as_str(e, e.materialize(object or e.text("")))


@overload(bytes, Passing.LAZY)
def _bytes(
    e: Emitter, source: Value, encoding: Value | None = None, errors: Value | None = None
) -> Value:
    if encoding is not None:
        return codecs.encode(e, e.materialize(source), encoding, errors)
    if errors is None and isinstance(source.obj, ArrayData):
        return to_bytes(e, source.obj.array)
    raise misfit("bytes()", source)


@overload(chr)
def _chr(e: Emitter, value: Value, /) -> Value:
    """Compile `chr()`. A surrogate is handed back, since UTF-8 cannot hold it."""
    point = as_int(value)
    e.require(f"{point} == (int){point} && {point} >> 11 != 27", "chr() is given a surrogate")
    e.require(f"(u64){point} < 0x110000", "chr() is given no code point", ValueError)
    return build_text(e, types.STR, "str/editing.h", "character_for", point)


def _in_base(spec: str, e: Emitter, number: Value, /) -> Value:
    """Compile `bin()`, `oct()` or `hex()` as the equivalent format spec."""
    whole = number if is_wide(number) else Value(types.INT, as_int(number))
    return formatting.as_format(e, whole, e.text(spec))


class _TextImpl(TypeImpl):
    """The methods of str and bytes, and their operators `+`, `*` and `%`."""

    methods = METHODS
    raw_methods: ClassVar[dict[str, Handler]] = {
        "format": format_strings.format_method,
        "join": lambda e, between, iterable, /: concat.join(e, between, iterable),
    }

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if symbol == "+" and a.type == b.type:
            return joined(e, [a, b])
        if symbol == "%" and a.kind in TEXTS:
            return format_strings.percent_format(e, a, b)
        text, times = (a, b) if a.kind in TEXTS else (b, a)
        if symbol == "*" and times.kind in INTEGERS and not times.dtype:
            return build_text(e, text.type, "str/editing.h", "repeat", text.code, as_int(times))
        return None


type_impls.register(types.STR, _TextImpl())
type_impls.register(types.BYTES, _TextImpl())

overload_each(
    {
        ascii: partial(formatting.as_repr, True),
        bin: partial(_in_base, "#b"),
        bytes.maketrans: partial(codecs.make_table, bytes),
        format: formatting.as_format,
        hex: partial(_in_base, "#x"),
        oct: partial(_in_base, "#o"),
        repr: partial(formatting.as_repr, False),
        str.maketrans: partial(codecs.make_table, str),
    }
)
