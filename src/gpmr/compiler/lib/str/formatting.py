"""Compiles `str()`, `repr()`, `ascii()` and `format()`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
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
    constant_of,
    flag,
    misfit,
)
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.str.concat import build_text, join, joined
from gpmr.model import types
from gpmr.model.types import STR

_SAMPLES = {"bool": 1, "int": 1, "float": 1.0, "str": ""}
"""A value of each type, for asking CPython whether a constant spec is valid."""
_WRONG_SPEC = "a format does not suit its value, or is unusual"


def as_str(e: Emitter, value: Value) -> Value:
    """Compile `str(value)`."""

    def of_member(member: Value) -> Value:
        if member.kind == "str":
            return member
        if member.kind in NUMBERS:
            return _number_as_str(e, member)
        if own := type_impls.call_special(e, "__str__", member):
            return own
        impl = type_impls.of(member)
        return (impl and impl.as_str(e, member)) or as_repr(False, e, member)

    return e.dispatch(of_member, likely_scalar(e, value))


def likely_scalar(e: Emitter, value: Value) -> Value:
    """Hand back an array or object in a value that, for all that is known, is any JSON.

    The text of such a value is mostly a scalar's, and the code for the rest triples a GPU's build.
    """

    def scalar(member: Value) -> Value:
        if isinstance(member.type, types.StoredBlob):
            e.hand_back("str() is given a JSON array or object; repr() compiles")
        return member

    members = types.members_of(value.type)
    is_any = STR in members and any(isinstance(one, types.StoredBlob) for one in members)
    return e.dispatch(scalar, value) if is_any else value


def as_repr(only_ascii: bool, e: Emitter, value: Value, /) -> Value:
    """Compile `repr(value)`, or `ascii(value)` if `only_ascii`."""
    repr_of = partial(as_repr, only_ascii, e)

    def of_member(member: Value) -> Value:
        if member.kind in TEXTS:
            flags = flag(member.kind == "bytes"), flag(only_ascii)
            return build_text(e, STR, "str/classes.h", "quote", member.code, *flags)
        if member.kind == "None":
            return e.text("None")
        if found := type_impls.call_special(e, "__repr__", member):
            if only_ascii and not isinstance(member.type, types.Scalar):  # the user's own text
                raise Unsupported(f"ascii() of {member.type}", advice="use repr()")
            return found
        if member.kind in NUMBERS and not member.dtype:
            return _number_as_str(e, member)
        if (impl := type_impls.of(member)) and (found := impl.as_repr(e, member, only_ascii)):
            return found
        if type_impls.class_of(member) is dict:
            return _dict_repr(e, member, repr_of)
        is_plain_sequence = member.kind == "sequence" or isinstance(impl, lists.ScratchListImpl)
        if is_plain_sequence and type_impls.class_of(member) is list:
            return joined(e, [e.text("["), join(e, e.text(", "), member, repr_of), e.text("]")])
        if is_plain_sequence and type_impls.class_of(member) is tuple:
            end = f"{member.code}.length == 1 ? {e.text(',)').code} : {e.text(')').code}"
            return joined(
                e, [e.text("("), join(e, e.text(", "), member, repr_of), e.compute(STR, end)]
            )
        if not isinstance(member.type, types.Tuple) or member.kind != "tuple":
            raise Unsupported(f"the text of {member.type}", advice="format its parts")
        texts = _repr_punctuation(member.type)
        if only_ascii:
            texts = [text.encode("ascii", "backslashreplace").decode() for text in texts]
        pairs = zip(map(repr_of, member.parts), map(e.text, texts[1:]), strict=True)
        return joined(e, [e.text(texts[0]), *(part for pair in pairs for part in pair)])

    return e.dispatch(of_member, value)


def _dict_repr(e: Emitter, entries: Value, repr_of: Callable[[Value], Value]) -> Value:
    def of_entry(entry: Value) -> Value:
        key, item = entry.parts
        return joined(e, [repr_of(key), e.text(": "), repr_of(item)])

    where, e.where = e.where, (e.where, entries.type)  # a record is copied to a site of its own
    inside = join(e, e.text(", "), e.call_method(entries, "items"), of_entry)
    e.where = where
    return joined(e, [e.text("{"), inside, e.text("}")])


def as_format(e: Emitter, value: Value, spec: Value | None = None, /) -> Value:
    """Compile `format(value, spec)`. The generated code parses the spec, so it may be computed."""

    def of_member(member: Value) -> Value:
        if spec and spec.kind != "str":
            raise misfit("format()", member, spec)
        if member.kind not in _SAMPLES and (
            own := type_impls.call_special(e, "__format__", member, spec or e.text(""))
        ):
            return own
        if spec is None or (spec.known and spec.known() == ""):
            return as_str(e, member)
        is_empty = "false" if spec.known else f"{spec.code}.size == 0"
        return e.either(
            is_empty, partial(as_str, e, member), partial(_format_with_spec, e, member, spec)
        )

    return e.dispatch(of_member, likely_scalar(e, value))


def converted(e: Emitter, value: Value, conversion: str | None) -> Value:
    """Apply a field's conversion: "s", "r", "a", or None for none."""
    if conversion is None:
        return value
    return as_str(e, value) if conversion == "s" else as_repr(conversion == "a", e, value)


def padded(e: Emitter, text: Value, spec: Value) -> Value:
    """Apply a spec's width, alignment and precision to a str, or for `%` to bytes."""
    parsed = parse_spec(e, spec)
    e.require(f"{parsed}.is_for_text()", _WRONG_SPEC)
    return build_text(e, text.type, "str/format.h", "format_text", text.code, parsed)


def _format_with_spec(e: Emitter, value: Value, spec: Value) -> Value:
    """Format a value that is not a union, with a spec that is not empty."""
    if (impl := type_impls.of(value)) and (text := impl.as_format(e, value, spec)):
        return text
    if value.kind not in _SAMPLES or value.dtype == "bool":
        raise Unsupported(f"a format for {value.type}", advice="convert it with str() or !s first")
    if value.kind in INTEGERS:
        return format_whole(e, value, spec, _digits)
    if spec.known:
        check_spec(_SAMPLES[value.kind], spec.known())
    if value.kind == "str":
        return padded(e, value, spec)
    return _format_float(e, value, parse_spec(e, spec))


def format_whole(
    e: Emitter, number: Value, spec: Value, digits: Callable[[Emitter, Value, str], Value]
) -> Value:
    """Format an int. `digits` does that, given a C++ `Spec`, unless the spec is for a float."""
    known = check_spec(_SAMPLES["int"], spec.known()) if spec.known else None
    parsed = parse_spec(e, spec)

    def as_whole() -> Value:
        e.require(f"{parsed}.is_for_int()", _WRONG_SPEC)
        return digits(e, number, parsed)

    def as_real() -> Value:
        return _format_float(e, type_impls.call_special(e, "__float__", number) or number, parsed)

    if known:
        return as_real() if known[-1] in "eEfFgG%" else as_whole()
    return e.either(f"{parsed}.type && {parsed}.is_for_float()", as_real, as_whole)


def _digits(e: Emitter, number: Value, parsed: str) -> Value:
    return build_text(e, STR, "str/format.h", "format_int", as_int(number), parsed)


def _format_float(e: Emitter, number: Value, parsed: str) -> Value:
    e.require(f"{parsed}.is_for_float()", _WRONG_SPEC)
    return build_text(e, STR, "str/format_float.h", "format_float", as_float(number), parsed)


def check_spec(sample: object, spec: str) -> str:
    """Return a constant spec, refusing one that is invalid for the sample or is not compiled."""
    try:
        format(sample, spec)
    except ValueError as error:
        raise Unsupported(f"the format {spec!r}: {error}", advice="") from None
    if spec[-1] in "nc":
        raise Unsupported(f"the format {spec!r}", advice="use `,` to group digits, or chr()")
    return spec


def parse_spec(e: Emitter, spec: Value) -> str:
    """Emit the parsing of a spec, and return the name of the C++ `Spec`."""
    e.headers.add("str/format.h")
    parsed = e.variable("Spec")
    e.require(f"parse_spec({spec.code}, {parsed})", _WRONG_SPEC)
    return parsed


def _number_as_str(e: Emitter, value: Value) -> Value:
    if value.kind == "bool":
        return e.compute(STR, f"{value.code} ? {e.text('True').code} : {e.text('False').code}")
    if value.kind == "int":
        text = build_text(e, STR, "str/format.h", "write_int", value.code)
        is_known = value.known or value.const is not None  # as in the format f"<{COUNT}I"
        return replace(text, known=lambda: str(constant_of(value, ""))) if is_known else text
    if value.dtype == "float32":
        raise Unsupported("the text of numpy.float32", advice="convert it with float() first")
    return build_text(e, STR, "str/format_float.h", "format_float", value.code, "Spec{}")


def _repr_punctuation(type_: types.Tuple) -> list[str]:
    """Return the texts that a tuple's repr has before, between and after its items."""
    if isinstance(names := type_.names, types.Fields):
        form = f"{names.class_.__name__}({', '.join(name + '={}' for name in names)})"
    else:
        form = repr((...,) * len(type_.items)).replace("Ellipsis", "{}")
    return form.split("{}")
