"""Methods of str and bytes. A new one is a row in `METHODS` and a function in a header."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpmr.compiler import iteration
from gpmr.compiler.emitter import Emitter, Pull, Stream
from gpmr.compiler.values import NONE, Unsupported, Value, as_int, integer, static, tuple_of
from gpmr.model import types
from gpmr.model.stops import Stop

_EMPTY_SEPARATOR = "the separator is empty"


@dataclass(frozen=True)
class Pieces(Stream):
    """The result of split or rsplit, before anything has asked for a list."""

    splitter: str
    fields: str
    element: types.Type
    back: bool

    def start(self, e: Emitter) -> Pull:
        if self.back:
            return iteration.start(e, self.lasting(e))
        return iteration.cursor(e, self.splitter, self.fields, self.element)

    def lasting(self, emitter: Emitter) -> Value:
        return emitter.attempt(
            types.Sequence("list", self.element),
            f"list_pieces<{_flag(self.back)}>",
            "run",
            f"{self.splitter}{{{self.fields}}}",
            fails=Stop.SCRATCH_FULL,
        )

    def __str__(self) -> str:
        return f"list[{self.element}]"


def _flag(on: bool) -> str:
    return str(on).lower()


def _unicode(text: Value) -> str:
    return _flag(text.kind == "str")


def _like(text: Value, other: Value) -> str:
    if other.type != text.type:
        raise Unsupported(f"{other.type} where {text.type} is needed")
    return other.code


def _bounds(start: Value, stop: Value) -> str:
    first = "0" if start.kind == "None" else as_int(start)
    return f"{first}, {'LARGEST' if stop.kind == 'None' else as_int(stop)}"


def _split(
    back: bool, e: Emitter, text: Value, sep: Value = NONE, maxsplit: Value | None = None
) -> Value:
    fields = f"{text.code}, {as_int(maxsplit or integer(-1))}"
    if sep.kind == "None":
        splitter = f"WordSplitter<{_unicode(text)}, {_flag(back)}>"
    else:
        e.require(f"{_like(text, sep)}.size > 0", _EMPTY_SEPARATOR)
        splitter, fields = f"FieldSplitter<{_flag(back)}>", f"{fields}, {sep.code}"
    return static(Pieces(splitter, fields, text.type, back))


def _partition(back: bool, e: Emitter, text: Value, sep: Value, /) -> Value:
    function = f"find_cut<{_flag(back)}>"
    cut = e.attempt(text.type, function, text.code, _like(text, sep), fails=_EMPTY_SEPARATOR)
    left, right = (
        e.compute(text.type, f"{f}({text.code}, {cut.code})") for f in ("before", "after")
    )
    return tuple_of([left, cut, right])


def _strip(ends: str, e: Emitter, text: Value, chars: Value = NONE, /) -> Value:
    arguments = text.code if chars.kind == "None" else f"{text.code}, {_like(text, chars)}"
    return e.compute(text.type, f"strip<{_unicode(text)}, {ends}>({arguments})")


def _case(upper: bool, e: Emitter, text: Value, /) -> Value:
    e.headers.add("letters.h")
    function = f"change_case<{_flag(upper)}>"
    return e.attempt(text.type, function, "run", text.code, fails=Stop.SCRATCH_FULL)


def _all_are(flag: str, e: Emitter, text: Value, /) -> Value:
    e.headers.add("letters.h")
    return e.compute(types.BOOL, f"all_are<{_unicode(text)}, {flag}>({text.code})")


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
            types.BOOL, f"{function}({text.code}, {_like(text, one)}, {_bounds(start, stop)})"
        )

    long_tuple = isinstance(wanted.type, types.Sequence) and wanted.type.kind == "tuple"
    if wanted.kind == "tuple" or long_tuple:
        return iteration.any_of(e, wanted, lambda one: e.dispatch(test, one).code)
    return test(wanted)


def _find(
    back: bool, e: Emitter, text: Value, wanted: Value, start: Value = NONE, stop: Value = NONE, /
) -> Value:
    arguments = f"{text.code}, {_like(text, wanted)}, {_bounds(start, stop)}"
    return e.compute(types.INT, f"find<{_flag(back)}>({arguments})")


def _encode(e: Emitter, text: Value, /) -> Value:
    if text.kind != "str":
        raise Unsupported("bytes.encode()")
    return e.compute(types.BYTES, f"encode({text.code})")


def _decode(e: Emitter, text: Value, /) -> Value:
    if text.kind != "bytes":
        raise Unsupported("str.decode()")
    return e.attempt(types.STR, "decode", text.code, fails="the bytes are not valid UTF-8")


METHODS: dict[str, Callable[..., Value]] = {
    "split": partial(_split, False),
    "rsplit": partial(_split, True),
    "partition": partial(_partition, False),
    "rpartition": partial(_partition, True),
    "strip": partial(_strip, "true, true"),
    "lstrip": partial(_strip, "true, false"),
    "rstrip": partial(_strip, "false, true"),
    "lower": partial(_case, False),
    "upper": partial(_case, True),
    "isalpha": partial(_all_are, "ALPHA"),
    "isdigit": partial(_all_are, "DIGIT"),
    "startswith": partial(_affix, "starts_with"),
    "endswith": partial(_affix, "ends_with"),
    "find": partial(_find, False),
    "rfind": partial(_find, True),
    "encode": _encode,
    "decode": _decode,
}
