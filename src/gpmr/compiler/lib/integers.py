"""The methods of `int`, and what ints past 64 bits do besides arithmetic."""

from __future__ import annotations

from typing import ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, overload
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Unsupported, Value, as_int, constant_of, flag, integer, misfit
from gpmr.compiler.lib import digest_ints
from gpmr.compiler.lib.str import formatting
from gpmr.compiler.lib.str.concat import build_text
from gpmr.compiler.ops import comparisons, wide_integers
from gpmr.model.stored.wide_ints import UNSIGNED, WIDE, covering
from gpmr.model.types import BYTES, INT, STR, Scalar


def type_for(bits: int) -> Scalar:
    """Return the cheapest type for an unsigned int of so many bits."""
    return covering(0, 2 ** min(bits, 128) - 1) or WIDE


def _is_little_endian(byteorder: Value | None) -> str:
    """Return C++ for whether the least significant byte comes first."""
    order = constant_of(byteorder, "a byte order") if byteorder else "big"
    if order not in ("little", "big"):
        raise Unsupported(f'the byte order {order!r}, which is not "little" or "big"', advice="")
    return flag(order == "little")


@overload(int.from_bytes, prefix="int.")
def _from_bytes(
    e: Emitter, bytes: Value, byteorder: Value | None = None, *, signed: Value | None = None
) -> Value:
    if bytes.type != BYTES:  # CPython takes any buffer or iterable
        raise misfit("int.from_bytes()", bytes)
    e.headers.add("integers/bytes.h")
    is_signed = comparisons.truth(e, signed) if signed else "false"
    bits = 8 * (e.flow.size_of(bytes.code) or 16)
    if bits in digest_ints.BITS and is_signed == "false":
        return digest_ints.of(e, bytes, _is_little_endian(byteorder))
    number = e.compute(
        WIDE, f"from_bytes({bytes.code}, {_is_little_endian(byteorder)}, {is_signed})"
    )
    if is_signed == "false":
        return e.narrowed(number, type_for(bits))
    return e.narrowed(number) if bits <= 64 and is_signed == "true" else number


def _to_bytes(
    e: Emitter,
    number: Value,
    /,
    length: Value | None = None,
    byteorder: Value | None = None,
    *,
    signed: Value | None = None,
) -> Value:
    e.headers.add("integers/bytes.h")
    if length and (length.const or 0) >= 8:
        wide_integers.widen_sources(e, number, is_thorough=True)
    size, is_little = as_int(length or integer(1)), _is_little_endian(byteorder)
    is_signed, whole = (
        comparisons.truth(e, signed) if signed else "false",
        wide_integers.exact(e, number),
    )
    # Whether -1 fits no bytes depends on the version of Python.
    e.require(
        f"{size} >= {whole}.negative && {size} < 1 << 20", "to_bytes() is given an odd length"
    )
    fits = f"fits_bytes({whole}, {size}, {is_signed})"
    e.require(fits, "an int does not fit to_bytes()", OverflowError)
    packed = build_text(e, BYTES, "integers/bytes.h", "to_bytes", whole, size, is_little)
    if length and length.const and length.const <= 16:  # a longer one would pass for a digest
        e.flow.sizes[packed.code] = length.const
    return packed


def _bit_length(e: Emitter, number: Value, /) -> Value:
    return e.compute(INT, f"bit_length({wide_integers.magnitude(e, number)})")


def _bit_count(e: Emitter, number: Value, /) -> Value:
    size = wide_integers.magnitude(e, number)
    return e.compute(INT, f"popcount({size}.low) + popcount({size}.high)")


class _IntImpl(TypeImpl):
    """The methods of ints of any size."""

    methods: ClassVar[dict[str, Handler]] = {
        "bit_count": _bit_count,
        "bit_length": _bit_length,
        "to_bytes": _to_bytes,
    }


class _WideIntImpl(_IntImpl):
    """The truth, conversions, text and hash of an `UNSIGNED` or `WIDE` int."""

    methods: ClassVar[dict[str, Handler]] = {
        **_IntImpl.methods,
        "__float__": wide_integers.to_float,
        "__int__": lambda e, number, /: number,
    }
    logs_changes = True

    def __init__(self, cpp: str) -> None:
        self.cpp = cpp

    def truth(self, e: Emitter, value: Value) -> str:
        return f"!is_zero({wide_integers.exact(e, value)})"

    def hashed(self, e: Emitter, value: Value) -> Value:
        e.headers.add("integers/hashing.h")
        return e.compute(INT, f"hash_of({wide_integers.exact(e, value)})")

    def as_repr(self, e: Emitter, value: Value, only_ascii: bool) -> Value:
        return _digits(e, value, "Spec{}")

    def as_format(self, e: Emitter, value: Value, spec: Value) -> Value:
        return formatting.format_whole(e, value, spec, _digits)


def _digits(e: Emitter, number: Value, spec: str) -> Value:
    arguments = wide_integers.magnitude(e, number), f"{wide_integers.as_wide(e, number)}.negative"
    return build_text(e, STR, "integers/format.h", "format_int", *arguments, spec)


type_impls.register(INT, _IntImpl())
type_impls.register(UNSIGNED, _WideIntImpl("u64"))
type_impls.register(WIDE, _WideIntImpl("WideInt"))
