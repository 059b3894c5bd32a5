"""The normal forms and two properties of `unicodedata`, in the running Python's Unicode version."""

from __future__ import annotations

import unicodedata

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Value, flag
from gpmr.compiler.lib.str.concat import build_text
from gpmr.compiler.lib.text.str_arguments import require_str
from gpmr.model.types import BOOL, INT, STR

_NORMALIZE = "text/normalize.h"


@overload(unicodedata.normalize)
def _normalize(e: Emitter, form: Value, text: Value, /) -> Value:
    require_str("normalize()", form, text)
    return _in_form(e, form, text, only_tests=False)


@overload(unicodedata.is_normalized)
def _is_normalized(e: Emitter, form: Value, text: Value, /) -> Value:
    require_str("is_normalized()", form, text)
    return e.compute(BOOL, f"{_in_form(e, form, text, only_tests=True).code}.size >= 0")


@overload(unicodedata.category)
def _category(e: Emitter, character: Value, /) -> Value:
    e.headers.add("text/category.h")
    return e.compute(STR, f"category_of({_code_point(e, 'category()', character)})")


@overload(unicodedata.combining)
def _combining(e: Emitter, character: Value, /) -> Value:
    e.headers.add(_NORMALIZE)
    point = _code_point(e, "combining()", character)
    return e.compute(INT, f"NormalEntry({point}).combining_class()")


def _in_form(e: Emitter, name: Value, text: Value, *, only_tests: bool) -> Value:
    form = e.variable("int", f"form_named({name.code})")
    e.require(form, "there is no such normal form")
    return build_text(e, STR, _NORMALIZE, "normalize_text", text.code, form, flag(only_tests))


def _code_point(e: Emitter, label: str, character: Value) -> str:
    require_str(label, character)
    reason = f"{label} is not given one character"
    return e.attempt(INT, "ordinal", character.code, fails=reason, raises=TypeError).code
