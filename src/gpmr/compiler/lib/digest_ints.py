"""The int in a digest of over 128 bits, as in `int(sha256(data).hexdigest(), 16) % n`.

It stays the digest's bytes, which is enough for what such an int is mostly made for: a remainder,
its leading bits, or a fraction. Any other operator gets a wide int, which is all but surely lost.
"""

from __future__ import annotations

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Value
from gpmr.compiler.ops import arithmetic, wide_integers
from gpmr.model import types
from gpmr.model.stored.wide_ints import WIDE
from gpmr.model.support.frozen import frozen

BITS = range(129, 513)
"""The sizes of such digests."""


def of(e: Emitter, digest: Value, is_little: str) -> Value:
    """Return the unsigned int in some bytes. `is_little` is C++ for their order."""
    e.headers.add("integers/digests.h")
    e.require(f"{digest.code}.size <= {BITS[-1] // 8}", "an integer is longer than any digest")
    return e.compute(types.Custom(_DigestIntImpl(is_little)), digest.code)


@frozen
class _DigestIntImpl(TypeImpl):
    """An unsigned int of any size, whose C++ is its bytes."""

    is_little: str
    cpp, words, python_class, logs_changes = "Text", 2, int, True

    def __str__(self) -> str:
        return "an int past 128 bits"

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if a.type != types.Custom(self):
            return arithmetic.binary(e, symbol, a, self._shifted(e, b, 0))
        if symbol == "%" and wide_integers.is_int(b) and b.type != WIDE:
            modulus = wide_integers.magnitude(e, b)
            e.require(f"{modulus}.low", wide_integers.BY_ZERO, ZeroDivisionError)
            code = f"wide(remainder_of({a.code}, {self.is_little}, {modulus}.low))"
            return arithmetic.binary(e, symbol, wide_integers.fitted(e, code, (0, 2**64 - 1)), b)
        if symbol == ">>" and b.const is not None and 0 <= b.const < 2**31:
            return self._shifted(e, a, b.const)
        is_exact = b.const is not None and b.const.bit_count() == 1 and b.const.bit_length() < 1000
        if symbol == "/" and (b.type == types.FLOAT or is_exact):  # so it is rounded only once
            rounded = e.compute(types.FLOAT, f"float_of({a.code}, {self.is_little})")
            return arithmetic.binary(e, symbol, rounded, b)
        return arithmetic.binary(e, symbol, self._shifted(e, a, 0), b)

    def _shifted(self, e: Emitter, value: Value, count: int) -> Value:
        return e.compute(WIDE, f"bits_from({value.code}, {self.is_little}, {count})")
