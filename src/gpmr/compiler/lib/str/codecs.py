"""Changing a string character by character: `translate`, `encode` and `decode`."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Unsupported, Value, constant_of, misfit, static
from gpmr.compiler.lib.str.concat import built, like
from gpmr.model.support.frozen import frozen
from gpmr.model.types import BYTES, STR

# As in kernels/str/editing.h.
_KEPT, _REFUSED, _DIRECT = 0, 1, 256
_OF_ONE_BYTE = ("ascii", "iso8859-", "cp125", "cp437", "cp850", "koi8-", "mac-roman")

Outcome = str | bytes | int
"""What a character becomes: a text, `_KEPT` or `_REFUSED`."""


@frozen
class _Table:
    """What `str.maketrans` gives inside a function."""

    items: tuple[tuple[int, Any], ...]

    def __str__(self) -> str:
        return "a table from str.maketrans()"


def make_table(class_: Any, e: Emitter, /, *arguments: Value) -> Value:
    try:
        table = class_.maketrans(*(constant_of(a, "an argument of maketrans()") for a in arguments))
    except (TypeError, ValueError) as error:
        raise Unsupported(f"this call to maketrans(): {error}") from None
    return e.text(table) if class_ is bytes else static(_Table(tuple(_outcomes(table).items())))


def translate(e: Emitter, text: Value, table: Value, /, delete: Value | None = None) -> Value:
    if text.kind == "bytes":
        if table.kind != "None":
            e.require(f"{like(text, table)}.size == 256", "a table is not 256 bytes", ValueError)
        nothing = e.text(b"")
        codes = (nothing if table == NONE else table).code, like(text, delete or nothing)
        return built(e, BYTES, "str/editing.h", "translate_bytes", text.code, *codes)
    if delete:
        raise misfit("translate()", table, delete)
    if isinstance(table.obj, _Table):
        return _mapped(e, text, dict(table.obj.items), _KEPT)
    return _mapped(e, text, _outcomes(constant_of(table, "a table for translate()")), _KEPT)


def encode(
    e: Emitter, text: Value, /, encoding: Value | None = None, errors: Value | None = None
) -> Value:
    if text.kind != "str":
        raise Unsupported("bytes.encode()")
    codec, handler = _options(encoding, errors)
    if codec != "utf-8":
        otherwise: Outcome = {"ignore": b"", "replace": b"?"}.get(handler, _REFUSED)
        table: dict[int, Outcome] = {ord(c): bytes([n]) for n, c in _characters(codec).items()}
        text = _mapped(e, text, table | dict.fromkeys(range(128), _KEPT), otherwise)
        raises = UnicodeEncodeError if handler == "strict" else None
        e.require(f"{text.code}.size >= 0", f"a character is not in {codec}", raises)
    return e.compute(BYTES, f"encode({text.code})")


def decode(
    e: Emitter, text: Value, /, encoding: Value | None = None, errors: Value | None = None
) -> Value:
    if text.kind != "bytes":
        raise Unsupported("str.decode()")
    codec, handler = _options(encoding, errors)
    mark = {"ignore": "", "replace": "\ufffd"}.get(handler)
    raises = UnicodeDecodeError if handler == "strict" else None
    if codec != "utf-8":
        table: dict[int, Outcome] = {**_characters(codec), **dict.fromkeys(range(128), _KEPT)}
        found = _mapped(e, text, table, _REFUSED if mark is None else mark)
        e.require(f"{found.code}.size >= 0", f"the bytes are not valid {codec}", raises)
        return found
    if mark is not None:
        return built(e, STR, "str/editing.h", "decode_leniently", text.code, e.text(mark).code)
    return e.attempt(STR, "decode", text.code, fails="the bytes are not valid UTF-8", raises=raises)


def _options(encoding: Value | None, errors: Value | None) -> tuple[str, str]:
    name = constant_of(encoding, "an encoding") if encoding else "utf-8"
    handler = constant_of(errors, "an error handler") if errors else "strict"
    try:
        codec = codecs.lookup(name).name
        codecs.lookup_error(handler)
    except (LookupError, TypeError, ValueError) as error:
        raise Unsupported(f"this encoding: {error}") from None
    if codec != "utf-8" and not codec.startswith(_OF_ONE_BYTE):
        raise Unsupported(f"the encoding {name}", advice="use UTF-8, or one such as Latin-1")
    return codec, handler


def _characters(codec: str) -> dict[int, str]:
    decoded = {byte: bytes([byte]).decode(codec, "ignore") for byte in range(128, 256)}
    return {byte: character for byte, character in decoded.items() if character}


def _outcomes(table: Any) -> dict[int, Outcome]:
    if type(table) is not dict or not all(type(key) in (int, str) for key in table):
        raise Unsupported("this table for translate()", advice="make it with str.maketrans()")
    try:
        texts = {k: "" if v is None else v if type(v) is str else chr(v) for k, v in table.items()}
        "".join(texts.values()).encode()
    except (TypeError, ValueError, OverflowError) as error:
        raise Unsupported(f"this table for translate(): {error}") from None
    return {key: text for key, text in texts.items() if type(key) is int and 0 <= key < 1 << 21}


def _mapped(e: Emitter, text: Value, table: Mapping[int, Outcome], otherwise: Outcome) -> Value:
    far = sorted(point for point in table if point >= _DIRECT)
    start, heap = 8 * (_DIRECT + 2 + 2 * len(far)), bytearray()

    def entry(outcome: Outcome) -> int:
        if isinstance(outcome, int):
            return outcome
        data, offset = outcome.encode() if isinstance(outcome, str) else outcome, start + len(heap)
        heap.extend(data)
        return offset | len(data) << 32 | (len(data) == len(outcome)) << 63

    direct = ((point, table.get(point, otherwise)) for point in range(_DIRECT))
    words = [entry(chr(p) if outcome == _KEPT and p < 128 else outcome) for p, outcome in direct]
    words += [entry(otherwise), len(far), *(n for p in far for n in (p, entry(table[p])))]
    packed = e.text(np.array(words, np.uint64).tobytes() + heap)
    return built(e, STR, "str/editing.h", "translate", text.code, f"{packed.code}.data")
