"""Methods of str and bytes. A new one is a row in `METHODS` and a function in a header."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gpmr.compiler.core.emitter import Emitter, LazyIterable, Pull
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
from gpmr.compiler.lib.str import codecs
from gpmr.compiler.lib.str.concat import built, like
from gpmr.compiler.ops import iteration
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen

_EMPTY_SEPARATOR = "the separator is empty"


@frozen
class SplitIterable(LazyIterable):
    """The result of split, rsplit or splitlines, before anything has asked for a list."""

    splitter: str
    fields: str
    element: types.Type
    back: bool
    python_class = list

    def start(self, e: Emitter) -> Pull:
        if self.back:
            return iteration.start(e, self.materialize(e))
        return iteration.cursor(e, self.splitter, self.fields, self.element)

    def materialize(self, emitter: Emitter) -> Value:
        return emitter.attempt(
            types.Sequence("list", self.element),
            f"list_pieces<{flag(self.back)}>",
            "run",
            f"{self.splitter}{{{self.fields}}}",
            fails=Stop.SCRATCH_FULL,
        )

    def __str__(self) -> str:
        return f"list[{self.element}]"


def _unicode(text: Value) -> str:
    return flag(text.kind == "str")


def _bounds(start: Value, stop: Value) -> str:
    first = "0" if start.kind == "None" else as_int(start)
    return f"{first}, {'LARGEST' if stop.kind == 'None' else as_int(stop)}"


def _split(
    back: bool, e: Emitter, text: Value, sep: Value = NONE, maxsplit: Value | None = None
) -> Value:
    fields = f"{text.code}, {as_int(maxsplit or integer(-1))}"
    if sep.kind == "None":
        splitter = f"WordSplitter<{_unicode(text)}, {flag(back)}>"
    else:
        e.require(f"{like(text, sep)}.size > 0", _EMPTY_SEPARATOR, ValueError)
        splitter, fields = f"FieldSplitter<{flag(back)}>", f"{fields}, {sep.code}"
    return static(SplitIterable(splitter, fields, text.type, back))


def _splitlines(e: Emitter, text: Value, keepends: Value | None = None) -> Value:
    keeps = as_int(keepends or integer(0))
    if keepends and keepends.kind != "bool":
        e.require(f"{keeps} == (int){keeps}", "`keepends` is huge")
    splitter = f"LineSplitter<{_unicode(text)}>"
    return static(SplitIterable(splitter, f"{text.code}, {keeps} != 0", text.type, False))


def _partition(back: bool, e: Emitter, text: Value, sep: Value, /) -> Value:
    call = f"find_cut<{flag(back)}>", text.code, like(text, sep)
    cut = e.attempt(text.type, *call, fails=_EMPTY_SEPARATOR, raises=ValueError)
    left, right = (
        e.compute(text.type, f"{f}({text.code}, {cut.code})") for f in ("before", "after")
    )
    return tuple_of([left, cut, right])


def _strip(ends: str, e: Emitter, text: Value, chars: Value = NONE, /) -> Value:
    arguments = text.code if chars.kind == "None" else f"{text.code}, {like(text, chars)}"
    return e.compute(text.type, f"strip<{_unicode(text)}, {ends}>({arguments})")


def _case(upper: bool, e: Emitter, text: Value, /) -> Value:
    return built(e, text.type, "str/letters.h", f"change_case<{flag(upper)}>", text.code)


def _recase(how: str, e: Emitter, text: Value, /) -> Value:
    return built(e, text.type, "str/classes.h", f"recase<{how}>", text.code)


def _test(function: str, wanted: str, e: Emitter, text: Value, /) -> Value:
    e.headers.add("str/classes.h")
    return e.compute(types.BOOL, f"{function}({text.code}, {wanted})")


def _isascii(e: Emitter, text: Value, /) -> Value:
    return e.compute(types.BOOL, f"is_ascii({text.code})")


def _isspace(e: Emitter, text: Value, /) -> Value:
    rest = _strip("true, false", e, text)
    return e.compute(types.BOOL, f"{text.code}.size > 0 && {rest.code}.size == 0")


def _all_are(class_: str, e: Emitter, text: Value, /) -> Value:
    e.headers.add("str/letters.h")
    return e.compute(types.BOOL, f"all_are<{_unicode(text)}, {class_}>({text.code})")


def _affix(
    function: str,
    e: Emitter,
    text: Value,
    wanted: Value,
    start: Value = NONE,
    stop: Value = NONE,
    /,
) -> Value:
    def test(one: Value) -> Value:
        return e.compute(
            types.BOOL, f"{function}({text.code}, {like(text, one)}, {_bounds(start, stop)})"
        )

    long_tuple = isinstance(wanted.type, types.Sequence) and wanted.type.kind == "tuple"
    if wanted.kind == "tuple" or long_tuple:
        return iteration.any_of(e, wanted, lambda one: e.dispatch(test, one).code)
    return test(wanted)


def _needle(e: Emitter, text: Value, wanted: Value) -> str:
    """In bytes, it may be an int."""
    if text.kind != "bytes" or wanted.type != types.INT:
        return like(text, wanted)
    e.require(f"(u64){wanted.code} < 256", "a byte is out of range", ValueError)
    return f"{e.text(bytes(range(256))).code}.part({wanted.code}, {wanted.code} + 1)"


def _find(
    back: bool, e: Emitter, text: Value, wanted: Value, start: Value = NONE, stop: Value = NONE, /
) -> Value:
    arguments = f"{text.code}, {_needle(e, text, wanted)}, {_bounds(start, stop)}"
    return e.compute(types.INT, f"find<{flag(back)}>({arguments})")


def _index(back: bool, e: Emitter, text: Value, wanted: Value, /, *bounds: Value) -> Value:
    found = invoke(partial(_find, back), "index()", e, text, wanted, *bounds)
    e.require(f"{found.code} >= 0", "index() finds nothing", ValueError)
    return found


def _count(
    e: Emitter, text: Value, wanted: Value, start: Value = NONE, stop: Value = NONE, /
) -> Value:
    arguments = f"{text.code}, {_needle(e, text, wanted)}, {_bounds(start, stop)}"
    return e.compute(types.INT, f"count_in({arguments})")


def _without(function: str, e: Emitter, text: Value, affix: Value, /) -> Value:
    return e.compute(text.type, f"{function}({text.code}, {like(text, affix)})")


def _replace(
    e: Emitter, text: Value, old: Value, new: Value, count: Value | None = None, /
) -> Value:
    arguments = text.code, like(text, old), like(text, new), as_int(count or integer(-1))
    return built(e, text.type, "str/editing.h", "replace", *arguments)


def _pad(align: str, e: Emitter, text: Value, width: Value, fill: Value | None = None, /) -> Value:
    fill = fill or _literal(e, text, " ")
    e.require(f"length({like(text, fill)}) == 1", "a fill is not one character", TypeError)
    arguments = text.code, as_int(width), fill.code, f"'{align}'"
    return built(e, text.type, "str/editing.h", "pad", *arguments)


def _zfill(e: Emitter, text: Value, width: Value, /) -> Value:
    return _pad("z", e, text, width, _literal(e, text, "0"))


def _literal(e: Emitter, text: Value, characters: str) -> Value:
    return e.text(characters if text.kind == "str" else characters.encode())


def _for_str(method: Callable[..., Value], e: Emitter, text: Value, /) -> Value:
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
    "lower": partial(_case, False),
    "upper": partial(_case, True),
    "title": partial(_recase, "AS_TITLE"),
    "capitalize": partial(_recase, "AS_SENTENCE"),
    "swapcase": partial(_recase, "SWAPPED"),
    "casefold": partial(_for_str, partial(_recase, "FOLDED")),
    "isupper": partial(_test, "is_in_case", "UPPER"),
    "islower": partial(_test, "is_in_case", "LOWER"),
    "istitle": partial(_test, "is_in_case", "TITLE"),
    "isalnum": partial(_test, "all_in", "ALNUM"),
    "isdecimal": partial(_for_str, partial(_test, "all_in", "DECIMAL")),
    "isnumeric": partial(_for_str, partial(_test, "all_in", "NUMERIC")),
    "isprintable": partial(_for_str, partial(_test, "all_in", "PRINTABLE")),
    "isascii": _isascii,
    "isspace": _isspace,
    "isalpha": partial(_all_are, "ALPHA"),
    "isdigit": partial(_all_are, "DIGIT"),
    "startswith": partial(_affix, "starts_with"),
    "endswith": partial(_affix, "ends_with"),
    "find": partial(_find, False),
    "rfind": partial(_find, True),
    "index": partial(_index, False),
    "rindex": partial(_index, True),
    "count": _count,
    "removeprefix": partial(_without, "without_prefix"),
    "removesuffix": partial(_without, "without_suffix"),
    "replace": _replace,
    "ljust": partial(_pad, "<"),
    "rjust": partial(_pad, ">"),
    "center": partial(_pad, "c"),
    "zfill": _zfill,
    "translate": codecs.translate,
    "encode": codecs.encode,
    "decode": codecs.decode,
}
