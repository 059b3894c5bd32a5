"""`json.dumps`, of JSON values and of the function's own."""

from __future__ import annotations

import json
from typing import Any

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Passing, overload
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    Unsupported,
    Value,
    boolean,
    constant_of,
    flag,
    static,
    underlying,
)
from gpmr.compiler.lib.json import reading
from gpmr.compiler.lib.json.containers import observed
from gpmr.compiler.lib.json.inserting import scalar_text
from gpmr.compiler.lib.str import formatting
from gpmr.compiler.ops import iteration
from gpmr.compiler.prelude import json_methods
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.documents import JsonType

_YES, _NO = boolean(True), boolean(False)
_NOT_FINITE = "json.dumps() is given NaN or an infinity, and allow_nan=False"
_IRREGULAR = "json.dumps() is given JSON that is too deep, or has an odd string or float"


class _Dump:
    """The translation of one call, which adds each part of a value to a C++ `JsonDumper`."""

    def __init__(self, e: Emitter, encoder: json.JSONEncoder, default: Value) -> None:
        self._e, self._encoder, self._default = e, encoder, default
        indent: Any = encoder.indent or ""
        margin = indent if isinstance(indent, str) else " " * indent
        texts = encoder.item_separator, encoder.key_separator, margin
        flags = encoder.ensure_ascii, encoder.allow_nan, encoder.sort_keys
        fields = [e.text(text).code for text in texts]
        fields += map(flag, (encoder.indent is not None, *flags))
        e.headers.add("json/dumping.h")
        self._dumper = e.variable("JsonDumper", f"{{{', '.join(fields)}}}")

    def text_of(self, value: Value) -> Value:
        self._add(value, ())
        finish = f"{self._dumper}.out.finish"
        return self._e.attempt(types.STR, finish, "thread", fails=Stop.SCRATCH_FULL)

    def _call(self, method: str, *arguments: str) -> None:
        call = f"{self._dumper}.{method}({', '.join(['thread', *arguments])})"
        self._e.require(call, Stop.SCRATCH_FULL)

    def _add(self, value: Value, above: tuple[types.Type, ...]) -> None:
        """Add a value. `above` has the types of those that hold it, or that it stands for."""
        e = self._e

        def plain(member: Value) -> None:
            part = underlying(member)
            class_ = type_impls.own_class(part)
            inside = (*above, part.type)
            if class_ is None or part.type in above:
                raise Unsupported(f"json.dumps() of {part.type}", advice="convert it first")
            if isinstance(part.type, JsonType):
                self._add_json(part, above)
            elif issubclass(class_, dict):
                self._add_dict(part, inside)
            elif issubclass(class_, list | tuple):
                self._add_sequence(part, inside)
            elif not _is_scalar(part):
                self._add(self._substitute(part), inside)
            elif part.kind == "str":
                self._call("add_string", part.code)
            elif part.kind == "float":
                reading.check(e, f"dump_float(thread, {self._dumper}, {part.code})", _NOT_FINITE)
            else:
                self._call("add", self._spelled(part))

        e.dispatch(plain, e.materialize(value))

    def _substitute(self, value: Value) -> Value:
        """Return what `default` gives for a value that JSON has no form for."""
        class_ = type_impls.own_class(value)
        if self._default.kind == "None" or issubclass(class_ or int, str | int | float):
            advice = "convert it first, or pass default=str"
            raise Unsupported(f"json.dumps() of {value.type}", advice=advice)
        log, start = self._e.accesses, self._e.accesses.position
        substitute = self._e.materialize(self._e.call(self._default, value))
        if log.places(Use.WRITE, start) - log.places(Use.CREATE, start):
            # CPython has by now copied the items of some containers, but not of others.
            raise Unsupported("json.dumps() whose default has effects", advice="convert first")
        return substitute

    def _spelled(self, scalar: Value) -> str:
        """Return C++ for the text of a key, or of a value other than a str."""
        if type_impls.class_of(scalar) is int:  # of any size
            return formatting.as_str(self._e, scalar).code
        if not _is_scalar(scalar) or not (text := scalar_text(self._e, scalar)):
            raise Unsupported(f"json.dumps() of {scalar.type} as a key", advice="use str() of it")
        if scalar.kind == "float" and not self._encoder.allow_nan:
            self._e.require(f"is_finite({scalar.code})", _NOT_FINITE)
        return text.code

    def _add_sequence(self, items: Value, inside: tuple[types.Type, ...]) -> None:
        def add(item: Value) -> None:
            self._call("start_item")
            self._add(item, inside)

        self._call("open", "'['")
        iteration.each(self._e, items, add)
        self._e.carry_on()
        self._call("close", "']'")

    def _add_dict(self, entries: Value, inside: tuple[types.Type, ...]) -> None:
        e = self._e

        def add_key(key: Value) -> None:
            self._call("add_key", self._spelled(underlying(key)))

        def add(pair: Value) -> None:
            e.dispatch(add_key, pair.parts[0])
            self._add(pair.parts[1], inside)

        self._call("open", "'{'")
        where, e.where = e.where, (e.where, inside)
        if self._encoder.sort_keys:
            iteration.each(e, e.call(static(json_methods.sorted_items), entries), add)
        else:
            iteration.each(e, e.call_method(entries, "items"), add)
        e.where = where
        e.carry_on()
        self._call("close", "'}'")

    def _add_json(self, container: Value, above: tuple[types.Type, ...]) -> None:
        """Add a JSON container. Its walk pauses at each stored scalar, which is added here."""
        e = self._e
        walk, done = e.variable("JsonWalk", f"{{{container.code}}}"), e.label()

        def resume() -> None:
            observed(e, container)
            call = f"dump_json(thread, {reading.edits(e)}, {self._dumper}, {walk})"
            reading.check(e, call, _IRREGULAR)
            e.jump(done, f"!{walk}.is_paused")
            if scalars := reading.stored_scalars(e, f"{walk}.value"):
                with e.tolerating(), e.statement():  # the container may well hold none
                    self._add(reading.union_of(scalars), above)

        e.loop(resume, is_short=True)
        e.land(done)


def _is_scalar(value: Value) -> bool:
    """Return whether `json` writes a value itself. Of NumPy's, only a float64 is a float."""
    is_plain = value.kind in ("None", "str", *NUMBERS) and value.dtype in (None, "float64")
    return is_plain or type_impls.class_of(value) is int


@overload(json.dumps, Passing.RAW, "json.")
def _dumps(
    e: Emitter,
    obj: Value,
    *,
    ensure_ascii: Value = _YES,
    check_circular: Value = _YES,
    allow_nan: Value = _YES,
    indent: Value = NONE,
    separators: Value = NONE,
    default: Value = NONE,
    sort_keys: Value = _NO,
) -> Value:
    if type_impls.class_of(separators) is list:
        raise Unsupported("json.dumps() with a list of separators", advice="write a tuple")
    given = {"ensure_ascii": ensure_ascii, "check_circular": check_circular}
    given |= {"allow_nan": allow_nan, "sort_keys": sort_keys}
    given |= {"indent": indent, "separators": separators}
    options = {name: constant_of(v, f"an option `{name}`") for name, v in given.items()}
    try:
        encoder = json.JSONEncoder(**options)
        encoder.encode([{"": 0}, 0])
    except (TypeError, ValueError) as error:
        raise Unsupported(f"json.dumps() with these options: {error}", advice="") from None
    with e.handling([]):  # CPython raises its own errors, which may differ from those in here
        return _Dump(e, encoder, default).text_of(obj)
