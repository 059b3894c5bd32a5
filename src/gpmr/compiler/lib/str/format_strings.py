"""Compiles `%` and `str.format()`. A template is parsed while compiling, so it must be constant."""

from __future__ import annotations

import operator
import re
import string
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    NUMBERS,
    Unsupported,
    Value,
    as_float,
    constant_of,
    integer,
    is_wide,
    misfit,
)
from gpmr.compiler.lib.str import formatting
from gpmr.compiler.lib.str.concat import joined
from gpmr.compiler.ops import indexing
from gpmr.model import types

_PERCENT = re.compile(r"%(?:\(([^()]*)\))?([-+ #0]*)([0-9]*)(?:\.([0-9]*))?[hlL]?(.?)", re.DOTALL)
_ACCESSOR = re.compile(r"\.([^.\[]+)|\[([^\]]+)\]")


def percent_format(e: Emitter, template: Value, operand: Value) -> Value:
    """Compile `template % operand`, for str or bytes."""
    source = constant_of(template, "a template")
    is_bytes = isinstance(source, bytes)
    text = source.decode("latin-1") if is_bytes else source
    fields = [match for match in _PERCENT.finditer(text) if match[0] != "%%"]
    keyed = [match[1] is not None for match in fields]
    if any(keyed) and all(keyed) and not is_bytes and type_impls.class_of(operand) is dict:
        values = [indexing.item(e, operand, e.text(match[1])) for match in fields]
    elif any(keyed):
        raise misfit("this template", operand)
    elif type_impls.class_of(operand) is tuple and operand.kind != "tuple":
        e.require(f"{operand.code}.length == {len(fields)}", "a tuple does not fit its template")
        values = [indexing.item(e, operand, integer(at)) for at in range(len(fields))]
    elif len(values := list(operand.parts) if operand.kind == "tuple" else [operand]) != len(
        fields
    ):
        raise Unsupported(f"a template for {len(fields)} values, given {len(values)}")
    parts, position = [], 0

    def literal(stop: int) -> None:
        if between := text[position:stop].replace("%%", "%"):
            parts.append(e.text(between.encode("latin-1") if is_bytes else between))

    for match, value in zip(fields, values, strict=True):
        literal(match.start())
        shown = formatting.likely_scalar(e, value) if match[5] == "s" else value
        parts.append(e.dispatch(partial(_percent_field, e, template.type, match), shown))
        position = match.end()
    literal(len(text))
    return joined(e, parts or [template])


def _percent_field(e: Emitter, type_: types.Type, match: re.Match[str], value: Value) -> Value:
    """Format one field of a `%` template, by translating it to a `format()` spec."""
    _, flags, width, precision, code = match.groups()
    size = width + ("" if precision is None else f".{precision or 0}")
    if code in (("s", "b") if type_ == types.BYTES else ("s", "r", "a")):
        text = value if type_ == types.BYTES else formatting.converted(e, value, code)
        if text.type != type_:
            raise misfit(f"`{match[0]}`", value)
        spec = ("<" if "-" in flags else ">") + size
        return formatting.padded(e, text, e.text(spec)) if size else text
    is_integer = code in ("d", "i", "u", "x", "X", "o")
    if not (precision is None if is_integer else code in ("e", "E", "f", "F", "g", "G")):
        raise Unsupported(f"`{match[0]}` in a template", advice="write an f-string")
    if code not in "xXo":
        value = type_impls.call_special(e, "__int__" if is_integer else "__float__", value) or value
    is_number = value.kind in NUMBERS or is_wide(value)
    if not is_number or (code in "xXo" and (value.kind == "float" or value.dtype)):
        raise misfit(f"`{match[0]}`", value)
    if not is_integer:
        number = Value(types.FLOAT, as_float(value))
    elif value.kind == "float":
        number = e.attempt(types.INT, "truncate", value.code, fails="`%d` is given a huge float")
    else:
        number = value if is_wide(value) else e.compute(types.INT, value.code)
    options = ["<" if "-" in flags else "", "+" if "+" in flags else " " if " " in flags else ""]
    options += ["#" * ("#" in flags), "0" * ("0" in flags and "-" not in flags)]
    spec = "".join(options) + size + ("" if code in "diu" else code)
    return replace(formatting.as_format(e, number, e.text(spec)), type=type_)


def format_method(e: Emitter, template: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """Compile `str.format()`, with attributes, indices and nested specs in its fields."""
    if template.kind != "str":
        raise Unsupported("bytes.format()")
    positional, numbers, numbering_styles = (
        [e.materialize(value) for value in arguments],
        count(),
        set[bool](),
    )

    def look_up(field: str) -> Value:
        name, accessors = re.split(r"(?=[.\[])|\Z", field, maxsplit=1)
        if name and not name.isdecimal():
            value = keywords[name]
        else:
            numbering_styles.add(bool(name))
            value = positional[int(name) if name else next(numbers)]
        if len(numbering_styles) > 1 or _ACCESSOR.sub("", accessors):
            raise ValueError(f"its field {field!r} is not valid")
        for attribute, index in _ACCESSOR.findall(accessors):
            value = e.dispatch(partial(_access, e, attribute, index), value)
        return value

    def parts_of(text: str, depth: int) -> Iterator[Value]:
        for literal, field, spec, conversion in string.Formatter().parse(text):
            if literal:
                yield e.text(literal)
            if field is not None:
                if depth > 1 or conversion not in (None, "s", "r", "a"):
                    raise ValueError(f"its field {field!r} is not valid")
                value = formatting.converted(e, look_up(field), conversion)
                yield formatting.as_format(e, value, joined(e, [*parts_of(spec or "", depth + 1)]))

    try:
        return joined(e, list(parts_of(constant_of(template, "a template"), 0)))
    except ValueError as error:
        raise Unsupported(f"this template: {error}") from None
    except LookupError:
        raise Unsupported("a template with more fields than format() is given") from None


def _access(e: Emitter, attribute: str, index: str, value: Value) -> Value:
    """Apply one `.attribute` or `[index]` of a field's name to a value."""
    if index:
        return indexing.item(e, value, integer(int(index)) if index.isdecimal() else e.text(index))
    found = type_impls.first_answer(
        (value,), operator.methodcaller("attribute", e, value, attribute)
    )
    if found := found or indexing.field(attribute, value):
        return found
    raise Unsupported(f"the attribute `{attribute}` of {value.type} in a template", topic="member")
