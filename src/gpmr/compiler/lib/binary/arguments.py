"""Checks the arguments of functions that take bytes, as the installed libraries would."""

from __future__ import annotations

from collections.abc import Callable

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, invoke
from gpmr.compiler.core.values import TEXTS, Unsupported, Value, as_int, is_wide, misfit
from gpmr.compiler.ops import wide_integers
from gpmr.model.types import BYTES

_SAMPLES = {"bytes": b"", "str": "", "bool": True, "None": None}


def buffer(what: str, data: Value) -> str:
    """Return C++ for bytes. Refuse any other type, though CPython takes an array too."""
    if data.type != BYTES:
        raise misfit(what, data)
    return data.code


def utf8(what: str, data: Value) -> str:
    """Return C++ for bytes, or for the UTF-8 of a str."""
    if data.kind not in TEXTS:
        raise misfit(what, data)
    return data.code


def low_word(e: Emitter, number: Value) -> str:
    """Return C++ for the low 64 bits of an int, which is all that a seed keeps of it."""
    if number.dtype:
        raise misfit("a seed", number)
    return (
        f"{wide_integers.as_wide(e, number)}.low" if is_wide(number) else f"(u64){as_int(number)}"
    )


def checked(function: Callable[..., object], handler: Handler) -> Callable[..., Value]:
    """Return a handler that first calls the real function, on samples of its arguments' types.

    Which keywords exist, and whether a str is taken, depend on the library's version. So a call is
    refused if that one raises.
    """
    label = f"{function.__name__.removeprefix('openssl_')}()"

    def sample(value: Value) -> object:
        if not (value.kind in _SAMPLES or value.kind == "int" or is_wide(value)):
            raise misfit(label, value)
        return _SAMPLES.get(value.kind, 1)

    def check(e: Emitter, /, *arguments: Value, **named: Value) -> Value:
        try:
            function(*map(sample, arguments), **{name: sample(v) for name, v in named.items()})
        except (TypeError, ValueError) as error:
            raise Unsupported(f"this call to {label}: {error}", advice="") from None
        return invoke(handler, label, e, *arguments, **named)

    return check
