"""`html.escape` and `html.unescape`."""

from __future__ import annotations

import html

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Value
from gpmr.compiler.lib.str.concat import build_text
from gpmr.compiler.lib.text.str_arguments import overload_for_str, require_str
from gpmr.model.types import STR


@overload(html.unescape)
def _unescape(e: Emitter, s: Value) -> Value:
    require_str("unescape()", s)
    result = build_text(e, STR, "text/html.h", "unescape_html", s.code)
    e.require(f"{result.code}.size >= 0", "a character reference has hundreds of digits")
    return result


@overload_for_str(html.escape)
def _escape(s: str, quote: object = True) -> str:
    text = s.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace('"', "&quot;").replace("'", "&#x27;") if quote else text
