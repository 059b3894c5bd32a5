"""The functions of the `mmh3` package, from its version 5 on."""

from __future__ import annotations

import mmh3

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, overload
from gpmr.compiler.core.values import Value, as_int, boolean, integer, tuple_of
from gpmr.compiler.lib.binary.arguments import checked, low_word, utf8
from gpmr.compiler.ops import comparisons, wide_integers
from gpmr.model.stored.wide_ints import UNSIGNED, WIDE
from gpmr.model.types import INT

_ZERO, _YES, _NO = integer(0), boolean(True), boolean(False)


def _call(e: Emitter, function: str, key: Value, seed: Value) -> str:
    e.headers.add("hashes/murmur.h")
    e.require(f"(u64){as_int(seed)} >> 32 == 0", "a seed is out of range", ValueError)
    return f"{function}({utf8('a hash function', key)}, {low_word(e, seed)})"


def _of_128_bits(e: Emitter, key: Value, seed: Value, x64arch: Value) -> Value:
    e.require(comparisons.truth(e, x64arch), "mmh3 is asked for its x86 form of 128 bits")
    e.headers.add("integers/wide.h")
    return wide_integers.fitted(e, _call(e, "murmur128", key, seed), (0, 2**128 - 1))


def _hash(e: Emitter, key: Value, seed: Value = _ZERO, signed: Value = _YES) -> Value:
    bits = e.variable("u32", _call(e, "murmur32", key, seed))
    return e.compute(INT, f"{comparisons.truth(e, signed)} ? (i32){bits} : (i64){bits}")


def _hash64(
    e: Emitter, key: Value, seed: Value = _ZERO, x64arch: Value = _YES, signed: Value = _YES
) -> Value:
    whole = _of_128_bits(e, key, seed, x64arch).code
    words = f"{whole}.low", f"{whole}.high"
    return e.either(
        comparisons.truth(e, signed),
        lambda: tuple_of(e.compute(INT, word) for word in words),
        lambda: tuple_of(e.compute(UNSIGNED, word) for word in words),
    )


def _hash128(
    e: Emitter, key: Value, seed: Value = _ZERO, x64arch: Value = _YES, signed: Value = _NO
) -> Value:
    whole = _of_128_bits(e, key, seed, x64arch)
    return e.either(
        comparisons.truth(e, signed),
        lambda: e.compute(WIDE, f"as_signed({whole.code})"),
        lambda: whole,
    )


def _hash_bytes(e: Emitter, key: Value, seed: Value = _ZERO, x64arch: Value = _YES) -> Value:
    whole = _of_128_bits(e, key, seed, x64arch)
    return e.call_method(whole, "to_bytes", integer(16), e.text("little"))


_HANDLERS: dict[str, Handler] = {
    "hash": _hash,
    "hash64": _hash64,
    "hash128": _hash128,
    "hash_bytes": _hash_bytes,
}

if hasattr(mmh3, "mmh3_32_digest"):  # earlier versions read their seeds and flags in other ways
    for _name, _handler in _HANDLERS.items():
        overload(_function := getattr(mmh3, _name), prefix="mmh3.")(checked(_function, _handler))
