"""Base64, Base32 and Base16 of the `base64` module.

A text with misplaced padding, or with any other fault, is handed back: what CPython makes of one
depends on its version.
"""

from __future__ import annotations

import base64
import string
from functools import partial

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload_each
from gpmr.compiler.core.values import NONE, Unsupported, Value, boolean, constant_of
from gpmr.compiler.lib.binary.arguments import buffer, utf8
from gpmr.compiler.lib.str import radix

_BASE32 = f"{string.ascii_uppercase}234567".encode()
_ALPHANUMERIC = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}".encode()
_STANDARD, _FOR_URLS = _ALPHANUMERIC + b"+/", _ALPHANUMERIC + b"-_"
_SPACES = b" \t\r\n"
_NO = boolean(False)


def _encode(alphabet: bytes, e: Emitter, s: Value) -> Value:
    buffer("base64's encoding", s)
    return radix.encoded(e, s, alphabet)


def _decode(alphabet: bytes, e: Emitter, s: Value, casefold: Value = _NO) -> Value:
    utf8("base64's decoding", s)
    return radix.decoded(e, s, alphabet, ignores_case=bool(constant_of(casefold, "`casefold`")))


def _decode64(alphabet: bytes, ignored: bytes, e: Emitter, s: Value) -> Value:
    utf8("base64's decoding", s)
    return radix.decoded(e, s, alphabet, ignored=ignored)


def _alphabet(altchars: Value) -> bytes:
    last = constant_of(altchars, "`altchars`")
    if last is None:
        return _STANDARD
    if type(last) is not bytes or len(last) != 2 or len({*last} - {*_ALPHANUMERIC, *b"="}) != 2:
        raise Unsupported(f"the `altchars` {last!r}, which are not two marks", advice="")
    return _ALPHANUMERIC + last


def _b64encode(e: Emitter, s: Value, altchars: Value = NONE) -> Value:
    return _encode(_alphabet(altchars), e, s)


def _b64decode(e: Emitter, s: Value, altchars: Value = NONE, validate: Value = _NO) -> Value:
    ignored = b"" if constant_of(validate, "`validate`") else _SPACES
    return _decode64(_alphabet(altchars), ignored, e, s)


overload_each(
    {
        base64.b16decode: partial(_decode, radix.HEX_DIGITS),
        base64.b16encode: partial(_encode, radix.HEX_DIGITS),
        base64.b32decode: partial(_decode, _BASE32),
        base64.b32encode: partial(_encode, _BASE32),
        base64.b64decode: _b64decode,
        base64.b64encode: _b64encode,
        base64.standard_b64decode: partial(_decode64, _STANDARD, _SPACES),
        base64.standard_b64encode: partial(_encode, _STANDARD),
        base64.urlsafe_b64decode: partial(_decode64, _FOR_URLS, _SPACES),
        base64.urlsafe_b64encode: partial(_encode, _FOR_URLS),
    },
    prefix="base64.",
)
