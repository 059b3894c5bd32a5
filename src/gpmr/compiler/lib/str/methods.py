"""Compiles the methods of str and bytes.

To add one, add a row to `METHODS` and a function to a header in `kernels/str`. A handler's
parameters mirror the Python method's, after any that `partial` fixes, the emitter and the string
itself.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import invoke
from gpmr.compiler.core.values import (
    NONE,
    Unsupported,
    Value,
    as_int,
    flag,
    integer,
    static,
    tuple_of,
)
from gpmr.compiler.lib.str import codecs, radix
from gpmr.compiler.lib.str.concat import build_text, same_type_code
from gpmr.compiler.lib.str.splits import SplitIterable
from gpmr.compiler.ops import indexing, iteration
from gpmr.model import types

_EMPTY_SEPARATOR = "the separator is empty"


def _is_unicode(text: Value) -> str:
    """Return the C++ flag that selects Unicode rules for a str, and ASCII rules for bytes."""
    return flag(text.kind == "str")


def _bounds(e: Emitter, text: Value, start: Value, stop: Value) -> str:
    """Return C++ for the optional `start` and `end` arguments of a method, and their bookmark."""
    first = "0" if start.kind == "None" else as_int(start)
    last = "LARGEST" if stop.kind == "None" else as_int(stop)
    return f"{first}, {last}, {indexing.bookmark(e, text, start, stop)}"


def _split(
    from_right: bool, e: Emitter, text: Value, sep: Value = NONE, maxsplit: Value | None = None
) -> Value:
    fields = f"{text.code}, {as_int(maxsplit or integer(-1))}"
    if sep.kind == "None" and maxsplit is None:
        splitter, from_right = f"AllWords<{_is_unicode(text)}>", False
    elif sep.kind == "None":
        splitter = f"WordSplitter<{_is_unicode(text)}, {flag(from_right)}>"
    else:
        e.require(f"{same_type_code(text, sep)}.size > 0", _EMPTY_SEPARATOR, ValueError)
        splitter, fields = f"FieldSplitter<{flag(from_right)}>", f"{fields}, {sep.code}"
    return static(SplitIterable(splitter, fields, text.type, from_right))


def _splitlines(e: Emitter, text: Value, keepends: Value | None = None) -> Value:
    keeps = as_int(keepends or integer(0))
    if keepends and keepends.kind != "bool":
        e.require(f"{keeps} == (int){keeps}", "`keepends` is huge")
    splitter = f"LineSplitter<{_is_unicode(text)}>"
    return static(SplitIterable(splitter, f"{text.code}, {keeps} != 0", text.type, False))


def _partition(from_right: bool, e: Emitter, text: Value, sep: Value, /) -> Value:
    call = f"find_cut<{flag(from_right)}>", text.code, same_type_code(text, sep)
    cut = e.attempt(text.type, *call, fails=_EMPTY_SEPARATOR, raises=ValueError)
    left, right = (
        e.compute(text.type, f"{f}({text.code}, {cut.code})") for f in ("before", "after")
    )
    return tuple_of([left, cut, right])


def _strip(ends: str, e: Emitter, text: Value, chars: Value = NONE, /) -> Value:
    """Compile a strip. `ends` is C++ for whether to strip the left and the right."""
    arguments = text.code if chars.kind == "None" else f"{text.code}, {same_type_code(text, chars)}"
    return e.compute(text.type, f"strip<{_is_unicode(text)}, {ends}>({arguments})")


def _change_case(upper: bool, e: Emitter, text: Value, /) -> Value:
    return build_text(e, text.type, "str/letters.h", f"change_case<{flag(upper)}>", text.code)


def _recase(how: str, e: Emitter, text: Value, /) -> Value:
    return build_text(e, text.type, "str/classes.h", f"recase<{how}>", text.code)


def _class_test(function: str, wanted: str, e: Emitter, text: Value, /) -> Value:
    e.headers.add("str/classes.h")
    return e.compute(types.BOOL, f"{function}({text.code}, {wanted})")


def _isascii(e: Emitter, text: Value, /) -> Value:
    return e.compute(types.BOOL, f"is_ascii({text.code})")


def _isspace(e: Emitter, text: Value, /) -> Value:
    rest = _strip("true, false", e, text)
    return e.compute(types.BOOL, f"{text.code}.size > 0 && {rest.code}.size == 0")


def _all_are(class_: str, e: Emitter, text: Value, /) -> Value:
    e.headers.add("str/letters.h")
    return e.compute(types.BOOL, f"all_are<{_is_unicode(text)}, {class_}>({text.code})")


def _has_affix(
    function: str,
    e: Emitter,
    text: Value,
    wanted: Value,
    start: Value = NONE,
    stop: Value = NONE,
    /,
) -> Value:
    """Compile `startswith` or `endswith`, for one affix or a tuple of them."""

    def test(one: Value) -> Value:
        arguments = f"{text.code}, {same_type_code(text, one)}, {_bounds(e, text, start, stop)}"
        return e.compute(types.BOOL, f"{function}({arguments})")

    is_runtime_tuple = isinstance(wanted.type, types.Sequence) and wanted.type.kind == "tuple"
    if wanted.kind == "tuple" or is_runtime_tuple:
        return iteration.any_of(e, wanted, lambda one: e.dispatch(test, one).code)
    return test(wanted)


def _needle(e: Emitter, text: Value, wanted: Value) -> str:
    """Return C++ for the text to search for. For bytes, it may be given as an int."""
    if text.kind != "bytes" or wanted.type != types.INT:
        return same_type_code(text, wanted)
    e.require(f"(u64){wanted.code} < 256", "a byte is out of range", ValueError)
    return f"{e.text(bytes(range(256))).code}.part({wanted.code}, {wanted.code} + 1)"


def _find(
    from_right: bool,
    e: Emitter,
    text: Value,
    wanted: Value,
    start: Value = NONE,
    stop: Value = NONE,
    /,
) -> Value:
    arguments = f"{text.code}, {_needle(e, text, wanted)}, {_bounds(e, text, start, stop)}"
    return e.compute(types.INT, f"find<{flag(from_right)}>({arguments})")


def _index(from_right: bool, e: Emitter, text: Value, wanted: Value, /, *bounds: Value) -> Value:
    found = invoke(partial(_find, from_right), "index()", e, text, wanted, *bounds)
    e.require(f"{found.code} >= 0", "index() finds nothing", ValueError)
    return found


def _count(
    e: Emitter, text: Value, wanted: Value, start: Value = NONE, stop: Value = NONE, /
) -> Value:
    arguments = f"{text.code}, {_needle(e, text, wanted)}, {_bounds(e, text, start, stop)}"
    return e.compute(types.INT, f"count_in({arguments})")


def _remove_affix(function: str, e: Emitter, text: Value, affix: Value, /) -> Value:
    return e.compute(text.type, f"{function}({text.code}, {same_type_code(text, affix)})")


def _replace(
    e: Emitter, text: Value, old: Value, new: Value, count: Value | None = None, /
) -> Value:
    arguments = (
        text.code,
        same_type_code(text, old),
        same_type_code(text, new),
        as_int(count or integer(-1)),
    )
    return build_text(e, text.type, "str/editing.h", "replace", *arguments)


def _pad(align: str, e: Emitter, text: Value, width: Value, fill: Value | None = None, /) -> Value:
    """Compile a method that pads. `align` is as in `pad` of kernels/str/editing.h."""
    fill = fill or _literal_like(e, text, " ")
    e.require(
        f"length({same_type_code(text, fill)}) == 1", "a fill is not one character", TypeError
    )
    arguments = text.code, as_int(width), fill.code, f"'{align}'"
    return build_text(e, text.type, "str/editing.h", "pad", *arguments)


def _zfill(e: Emitter, text: Value, width: Value, /) -> Value:
    return _pad("z", e, text, width, _literal_like(e, text, "0"))


def _literal_like(e: Emitter, text: Value, characters: str) -> Value:
    """Return a literal of the same type as `text`."""
    return e.text(characters if text.kind == "str" else characters.encode())


def _str_only(method: Callable[..., Value], e: Emitter, text: Value, /) -> Value:
    if text.kind != "str":
        raise Unsupported("a method that bytes do not have")
    return method(e, text)


METHODS: dict[str, Callable[..., Value]] = {
    "split": partial(_split, False),
    "rsplit": partial(_split, True),
    "splitlines": _splitlines,
    "partition": partial(_partition, False),
    "rpartition": partial(_partition, True),
    "strip": partial(_strip, "true, true"),
    "lstrip": partial(_strip, "true, false"),
    "rstrip": partial(_strip, "false, true"),
    "lower": partial(_change_case, False),
    "upper": partial(_change_case, True),
    "title": partial(_recase, "AS_TITLE"),
    "capitalize": partial(_recase, "AS_SENTENCE"),
    "swapcase": partial(_recase, "SWAPPED"),
    "casefold": partial(_str_only, partial(_recase, "FOLDED")),
    "isupper": partial(_class_test, "is_in_case", "UPPER"),
    "islower": partial(_class_test, "is_in_case", "LOWER"),
    "istitle": partial(_class_test, "is_in_case", "TITLE"),
    "isalnum": partial(_class_test, "all_in", "ALNUM"),
    "isdecimal": partial(_str_only, partial(_class_test, "all_in", "DECIMAL")),
    "isnumeric": partial(_str_only, partial(_class_test, "all_in", "NUMERIC")),
    "isprintable": partial(_str_only, partial(_class_test, "all_in", "PRINTABLE")),
    "isascii": _isascii,
    "isspace": _isspace,
    "isalpha": partial(_all_are, "ALPHA"),
    "isdigit": partial(_all_are, "DIGIT"),
    "startswith": partial(_has_affix, "starts_with"),
    "endswith": partial(_has_affix, "ends_with"),
    "find": partial(_find, False),
    "rfind": partial(_find, True),
    "index": partial(_index, False),
    "rindex": partial(_index, True),
    "count": _count,
    "removeprefix": partial(_remove_affix, "without_prefix"),
    "removesuffix": partial(_remove_affix, "without_suffix"),
    "replace": _replace,
    "ljust": partial(_pad, "<"),
    "rjust": partial(_pad, ">"),
    "center": partial(_pad, "c"),
    "zfill": _zfill,
    "translate": codecs.translate,
    "encode": codecs.encode,
    "decode": codecs.decode,
    "hex": radix.to_hex,
}
