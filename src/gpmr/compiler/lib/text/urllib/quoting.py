"""Percent-encoding and its reverse."""

from __future__ import annotations

from functools import partial
from urllib import parse

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload, overload_each
from gpmr.compiler.core.values import NONE, TEXTS, Value, misfit
from gpmr.compiler.lib.str.concat import build_text
from gpmr.compiler.lib.text.str_arguments import overload_for_str
from gpmr.compiler.prelude.basics import require
from gpmr.model.types import BYTES, STR

_HEADER = "text/url.h"


def _quote(
    uses_plus: bool,
    e: Emitter,
    string: Value,
    safe: Value | None = None,
    encoding: Value = NONE,
    errors: Value = NONE,
) -> Value:
    safe = safe or e.text("" if uses_plus else "/")
    if string.kind == "str":
        codec = e.text("utf-8") if encoding == NONE else encoding
        string = e.call_method(string, "encode", codec, *([] if errors == NONE else [errors]))
    elif (string.kind, encoding, errors) != ("bytes", NONE, NONE):
        raise misfit("quote()", string)
    if safe.kind not in TEXTS:
        raise misfit("quote()", string, safe)
    space = "'+'" if uses_plus else "0"
    return build_text(e, STR, _HEADER, "percent_encode", string.code, safe.code, space)


overload_each({parse.quote: partial(_quote, False), parse.quote_plus: partial(_quote, True)})


@overload(parse.unquote_to_bytes)
def _unquote_to_bytes(e: Emitter, string: Value) -> Value:
    if string.kind not in TEXTS:
        raise misfit("unquote_to_bytes()", string)
    return build_text(e, BYTES, _HEADER, "percent_decode", string.code)


@overload_for_str(parse.unquote)
def _unquote(string: str, encoding: str = "utf-8", errors: str = "replace") -> str:
    if "%" not in string:
        return string
    # CPython decodes only the runs of ASCII. In UTF-8 the rest comes through unchanged anyway.
    require(encoding in ("utf-8", "utf8", "UTF-8") or string.isascii())
    return parse.unquote_to_bytes(string).decode(encoding, errors)


@overload_for_str(parse.unquote_plus)
def _unquote_plus(string: str, encoding: str = "utf-8", errors: str = "replace") -> str:
    return parse.unquote(string.replace("+", " "), encoding, errors)
