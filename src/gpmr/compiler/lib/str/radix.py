"""Compiles `bytes.hex()` and `bytes.fromhex()`, and the steps that `base64` shares with them."""

from __future__ import annotations

from gpmr.compiler.core.emitter import Emitter, Raises
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Unsupported, Value, as_int, integer, misfit, static
from gpmr.compiler.lib.str.concat import build_text
from gpmr.model.outcomes.stops import Stop
from gpmr.model.types import BYTES, INT, STR

HEX_DIGITS = b"0123456789ABCDEF"
_PADDING, _IGNORED, _INVALID = 253, 254, 255  # as in kernels/str/radix.h


def encoded(e: Emitter, data: Value, alphabet: bytes) -> Value:
    """Return bytes as the digits of an alphabet of 16, 32 or 64, with padding."""
    function = f"to_digits<{_bits(alphabet)}>"
    return build_text(e, BYTES, "str/radix.h", function, data.code, f"{e.text(alphabet).code}.data")


def decoded(
    e: Emitter,
    text: Value,
    alphabet: bytes,
    *,
    ignored: bytes = b"",
    ignores_case: bool = False,
    raises: Raises = None,
) -> Value:
    """Return the bytes that `encoded` would spell as a text, but for its `ignored` characters."""
    values = dict.fromkeys(ignored, _IGNORED) | {ord("="): _PADDING}
    for digits in alphabet, alphabet.lower() * ignores_case:
        values |= {digit: value for value, digit in enumerate(digits)}
    table = e.text(bytes(values.get(byte, _INVALID) for byte in range(256)))
    e.headers.add("str/radix.h")
    e.require(f"thread.reserve({text.code}.size)", Stop.SCRATCH_FULL)
    call = f"from_digits<{_bits(alphabet)}>", "thread", text.code, f"{table.code}.data"
    reason = f"a text is not plain base {len(alphabet)}"
    return e.attempt(BYTES, *call, fails=reason, raises=raises)


def _bits(alphabet: bytes) -> int:
    return len(alphabet).bit_length() - 1


def to_hex(
    e: Emitter, data: Value, /, sep: Value | None = None, bytes_per_sep: Value | None = None
) -> Value:
    """Compile `bytes.hex()`."""
    if data.type != BYTES:
        raise Unsupported("str.hex()")
    if sep or bytes_per_sep:
        if not sep or sep.type != STR:
            raise misfit("bytes.hex()", sep or data)
        step = as_int(bytes_per_sep or integer(1))
        is_plain = f"{sep.code}.size == 1 && {step} == (int){step}"
        e.require(is_plain, "hex() is given an unusual separator")
        return e.call(static(_separated), data, sep, Value(INT, step))
    digits = build_text(e, STR, "str/radix.h", "to_hex", data.code)
    if size := e.flow.size_of(data.code):
        e.flow.sizes[digits.code] = 2 * size
    return digits


def _separated(data: bytes, sep: str, step: int) -> str:
    """Return `data.hex(sep, step)`. A positive step counts its groups from the right."""
    size = abs(step) or len(data) + 1
    first = -(-len(data) % size) if step > 0 else 0
    return sep.join(data[max(at, 0) : at + size].hex() for at in range(first, len(data), size))


@overload(bytes.fromhex, prefix="bytes.")
def _fromhex(e: Emitter, string: Value, /) -> Value:
    if string.type != STR:
        raise misfit("bytes.fromhex()", string)
    spaces = b" \t\n\r\v\f"
    return decoded(e, string, HEX_DIGITS, ignored=spaces, ignores_case=True, raises=ValueError)
