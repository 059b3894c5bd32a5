"""Values as text: `str`, `repr` and `format`."""

from __future__ import annotations

from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    INTEGERS,
    NUMBERS,
    TEXTS,
    Unsupported,
    Value,
    as_float,
    as_int,
    flag,
    misfit,
)
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.datetime import components, parse_format
from gpmr.compiler.lib.str.concat import built, join, joined
from gpmr.model import records, types
from gpmr.model.types import STR

_SAMPLES = {"bool": 1, "int": 1, "float": 1.0, "str": ""}
_WRONG_SPEC = "a format does not suit its value, or is unusual"


def as_str(e: Emitter, value: Value) -> Value:
    def plain(one: Value) -> Value:
        if one.kind == "str":
            return one
        if one.kind in NUMBERS:
            return _number(e, one)
        if _defines(one, "__str__"):
            raise Unsupported(f"str() of {one.type}, which has its own __str__")
        return parse_format.as_str(e, one) or as_repr(False, e, one)

    return e.dispatch(plain, value)


def as_repr(only_ascii: bool, e: Emitter, value: Value, /) -> Value:
    show = partial(as_repr, only_ascii, e)

    def plain(one: Value) -> Value:
        if one.kind in TEXTS:
            flags = flag(one.kind == "bytes"), flag(only_ascii)
            return built(e, STR, "str/classes.h", "quote", one.code, *flags)
        if one.kind == "None":
            return e.text("None")
        if one.kind in NUMBERS and not one.dtype:
            return _number(e, one)
        is_own = one.kind == "sequence" or isinstance(type_impls.of(one), lists.ScratchListImpl)
        if is_own and type_impls.class_of(one) is list:
            return joined(e, [e.text("["), join(e, e.text(", "), one, show), e.text("]")])
        if is_own and type_impls.class_of(one) is tuple:
            end = f"{one.code}.length == 1 ? {e.text(',)').code} : {e.text(')').code}"
            return joined(e, [e.text("("), join(e, e.text(", "), one, show), e.compute(STR, end)])
        if not isinstance(one.type, types.Tuple) or _defines(one, "__repr__"):
            raise Unsupported(f"the text of {one.type}", advice="format its parts")
        texts = _around_items(one.type)
        if only_ascii:
            texts = [text.encode("ascii", "backslashreplace").decode() for text in texts]
        pairs = zip(map(show, one.parts), map(e.text, texts[1:]), strict=True)
        return joined(e, [e.text(texts[0]), *(part for pair in pairs for part in pair)])

    return e.dispatch(plain, value)


def as_format(e: Emitter, value: Value, spec: Value | None = None, /) -> Value:
    def plain(one: Value) -> Value:
        if _defines(one, "__format__"):
            raise Unsupported(f"format() of {one.type}, which has its own __format__")
        if spec is None or (spec.known and spec.known() == ""):
            return as_str(e, one)
        if spec.kind != "str":
            raise misfit("format()", one, spec)
        is_empty = "false" if spec.known else f"{spec.code}.size == 0"
        return e.either(is_empty, partial(as_str, e, one), partial(_by_spec, e, one, spec))

    return e.dispatch(plain, value)


def converted(e: Emitter, value: Value, conversion: str | None) -> Value:
    """After `!s`, `!r` or `!a`."""
    if conversion is None:
        return value
    return as_str(e, value) if conversion == "s" else as_repr(conversion == "a", e, value)


def padded(e: Emitter, text: Value, spec: Value) -> Value:
    """Of a str or, for `%`, of bytes."""
    parsed = _parsed(e, spec)
    e.require(f"{parsed}.is_for_text()", _WRONG_SPEC)
    return built(e, text.type, "str/format.h", "format_text", text.code, parsed)


def _by_spec(e: Emitter, value: Value, spec: Value) -> Value:
    if components.name_of(value) in ("date", "datetime", types.AWARE.kind, "time"):
        return parse_format.strftime(e, value, spec)
    if value.kind not in _SAMPLES or value.dtype == "bool":
        raise Unsupported(f"a format for {value.type}", advice="convert it with str() or !s first")
    known = _checked(value.kind, spec.known()) if spec.known else None
    if value.kind == "str":
        return padded(e, value, spec)
    parsed = _parsed(e, spec)

    def whole() -> Value:
        e.require(f"{parsed}.is_for_int()", _WRONG_SPEC)
        return built(e, STR, "str/format.h", "format_int", as_int(value), parsed)

    def real() -> Value:
        e.require(f"{parsed}.is_for_float()", _WRONG_SPEC)
        return built(e, STR, "str/format_float.h", "format_float", as_float(value), parsed)

    if value.kind not in INTEGERS or known:
        return real() if value.kind == "float" or str(known)[-1] in "eEfFgG%" else whole()
    return e.either(f"{parsed}.type && {parsed}.is_for_float()", real, whole)


def _checked(kind: str, spec: str) -> str:
    try:
        format(_SAMPLES[kind], spec)
    except ValueError as error:
        raise Unsupported(f"the format {spec!r}: {error}") from None
    if spec[-1] in "nc":
        raise Unsupported(f"the format {spec!r}", advice="use `,` to group digits, or chr()")
    return spec


def _parsed(e: Emitter, spec: Value) -> str:
    e.headers.add("str/format.h")
    parsed = e.variable("Spec")
    e.require(f"parse_spec({spec.code}, {parsed})", _WRONG_SPEC)
    return parsed


def _number(e: Emitter, value: Value) -> Value:
    if value.kind == "bool":
        return e.compute(STR, f"{value.code} ? {e.text('True').code} : {e.text('False').code}")
    if value.kind == "int":
        return built(e, STR, "str/format.h", "write_int", value.code)
    if value.dtype == "float32":
        raise Unsupported("the text of numpy.float32", advice="convert it with float() first")
    return built(e, STR, "str/format_float.h", "format_float", value.code, "Spec{}")


def _defines(value: Value, method: str) -> bool:
    class_ = type_impls.named_class(value)
    return class_ is not None and records.overrides(class_, method)


def _around_items(type_: types.Tuple) -> list[str]:
    """What a tuple's repr has before, between and after them."""
    if isinstance(names := type_.names, types.Fields):
        form = f"{names.class_.__name__}({', '.join(name + '={}' for name in names)})"
    else:
        form = repr((...,) * len(type_.items)).replace("Ellipsis", "{}")
    return form.split("{}")
