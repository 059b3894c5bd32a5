"""Compiles `translate`, `encode` and `decode`.

UTF-8 needs no conversion. `str.translate` and the single-byte encodings all use one C++ function,
with a table that is built while compiling.
"""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Unsupported, Value, constant_of, misfit, static
from gpmr.compiler.lib.str.concat import build_text, same_type_code
from gpmr.model.support.frozen import frozen
from gpmr.model.types import BYTES, STR

# These match `Mapping` in kernels/str/editing.h.
_KEPT, _REFUSED, _DIRECT_ENTRIES = 0, 1, 256
_SINGLE_BYTE_CODECS = ("ascii", "iso8859-", "cp125", "cp437", "cp850", "koi8-", "mac-roman")

Replacement = str | bytes | int
"""What a character becomes: a text, `_KEPT` or `_REFUSED`."""


@frozen
class _TranslationTable:
    """The result of `str.maketrans()` in a compiled function. It exists only while compiling."""

    items: tuple[tuple[int, Any], ...]

    def __str__(self) -> str:
        return "a table from str.maketrans()"


def make_table(class_: Any, e: Emitter, /, *arguments: Value) -> Value:
    """Compile `maketrans()` of str or bytes, whose arguments must be constants."""
    try:
        table = class_.maketrans(*(constant_of(a, "an argument of maketrans()") for a in arguments))
    except (TypeError, ValueError) as error:
        raise Unsupported(f"this call to maketrans(): {error}") from None
    return (
        e.text(table)
        if class_ is bytes
        else static(_TranslationTable(tuple(_replacements(table).items())))
    )


def translate(e: Emitter, text: Value, table: Value, /, delete: Value | None = None) -> Value:
    """Compile `translate()`. For a str, the table must be a constant or side data."""
    if text.kind == "bytes":
        if table.kind != "None":
            e.require(
                f"{same_type_code(text, table)}.size == 256", "a table is not 256 bytes", ValueError
            )
        empty = e.text(b"")
        codes = (empty if table == NONE else table).code, same_type_code(text, delete or empty)
        return build_text(e, BYTES, "str/editing.h", "translate_bytes", text.code, *codes)
    if delete:
        raise misfit("translate()", table, delete)
    if isinstance(table.obj, _TranslationTable):
        return _translate_with(e, text, dict(table.obj.items), _KEPT)
    return _translate_with(
        e, text, _replacements(constant_of(table, "a table for translate()")), _KEPT
    )


def encode(
    e: Emitter, text: Value, /, encoding: Value | None = None, errors: Value | None = None
) -> Value:
    """Compile `str.encode()`, for UTF-8 or a single-byte encoding."""
    if text.kind != "str":
        raise Unsupported("bytes.encode()")
    codec, handler = _codec_and_handler(encoding, errors)
    if codec != "utf-8":
        default: Replacement = {"ignore": b"", "replace": b"?"}.get(handler, _REFUSED)
        table: dict[int, Replacement] = {
            ord(c): bytes([n]) for n, c in _high_characters(codec).items()
        }
        text = _translate_with(e, text, table | dict.fromkeys(range(128), _KEPT), default)
        raises = UnicodeEncodeError if handler == "strict" else None
        e.require(f"{text.code}.size >= 0", f"a character is not in {codec}", raises)
    return e.compute(BYTES, f"encode({text.code})")


def decode(
    e: Emitter, text: Value, /, encoding: Value | None = None, errors: Value | None = None
) -> Value:
    """Compile `bytes.decode()`, for UTF-8 or a single-byte encoding."""
    if text.kind != "bytes":
        raise Unsupported("str.decode()")
    codec, handler = _codec_and_handler(encoding, errors)
    substitute = {"ignore": "", "replace": "\ufffd"}.get(handler)
    raises = UnicodeDecodeError if handler == "strict" else None
    if codec != "utf-8":
        table: dict[int, Replacement] = {
            **_high_characters(codec),
            **dict.fromkeys(range(128), _KEPT),
        }
        decoded_text = _translate_with(
            e, text, table, _REFUSED if substitute is None else substitute
        )
        e.require(f"{decoded_text.code}.size >= 0", f"the bytes are not valid {codec}", raises)
        return decoded_text
    if substitute is not None:
        return build_text(
            e, STR, "str/editing.h", "decode_leniently", text.code, e.text(substitute).code
        )
    return e.attempt(STR, "decode", text.code, fails="the bytes are not valid UTF-8", raises=raises)


def _codec_and_handler(encoding: Value | None, errors: Value | None) -> tuple[str, str]:
    """Return the codec's canonical name and the error handler, refusing other encodings."""
    name = constant_of(encoding, "an encoding") if encoding else "utf-8"
    handler = constant_of(errors, "an error handler") if errors else "strict"
    try:
        codec = codecs.lookup(name).name
        codecs.lookup_error(handler)
    except (LookupError, TypeError, ValueError) as error:
        raise Unsupported(f"this encoding: {error}") from None
    if codec != "utf-8" and not codec.startswith(_SINGLE_BYTE_CODECS):
        raise Unsupported(f"the encoding {name}", advice="use UTF-8, or one such as Latin-1")
    return codec, handler


def _high_characters(codec: str) -> dict[int, str]:
    """Return the character for each byte from 128 up that a single-byte codec defines."""
    decoded = {byte: bytes([byte]).decode(codec, "ignore") for byte in range(128, 256)}
    return {byte: character for byte, character in decoded.items() if character}


def _replacements(table: Any) -> dict[int, Replacement]:
    """Return a `translate()` table as replacement texts by code point."""
    if type(table) is not dict or not all(type(key) in (int, str) for key in table):
        raise Unsupported("this table for translate()", advice="make it with str.maketrans()")
    try:
        texts = {k: "" if v is None else v if type(v) is str else chr(v) for k, v in table.items()}
        "".join(texts.values()).encode()
    except (TypeError, ValueError, OverflowError) as error:
        raise Unsupported(f"this table for translate(): {error}") from None
    return {key: text for key, text in texts.items() if type(key) is int and 0 <= key < 1 << 21}


def _translate_with(
    e: Emitter, text: Value, table: Mapping[int, Replacement], default: Replacement
) -> Value:
    """Pack a table as a C++ `Mapping`, and emit the translation of a text with it.

    `default` is for characters that the table lacks. If any character is `_REFUSED`, the result has
    a negative size, which the caller must check.
    """
    indirect = sorted(point for point in table if point >= _DIRECT_ENTRIES)
    start, heap = 8 * (_DIRECT_ENTRIES + 2 + 2 * len(indirect)), bytearray()

    def entry(replacement: Replacement) -> int:
        if isinstance(replacement, int):
            return replacement
        data, offset = (
            replacement.encode() if isinstance(replacement, str) else replacement,
            start + len(heap),
        )
        heap.extend(data)
        return offset | len(data) << 32 | (len(data) == len(replacement)) << 63

    direct = ((point, table.get(point, default)) for point in range(_DIRECT_ENTRIES))
    words = [
        entry(chr(p) if replacement == _KEPT and p < 128 else replacement)
        for p, replacement in direct
    ]
    words += [entry(default), len(indirect), *(n for p in indirect for n in (p, entry(table[p])))]
    packed = e.text(np.array(words, np.uint64).tobytes() + heap)
    return build_text(e, STR, "str/editing.h", "translate", text.code, f"{packed.code}.data")
