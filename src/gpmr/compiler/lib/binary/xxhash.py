"""The objects and the functions of the `xxhash` package."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

import xxhash

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, overload
from gpmr.compiler.core.values import Value, integer
from gpmr.compiler.lib import integers
from gpmr.compiler.lib.binary.arguments import checked, low_word, utf8
from gpmr.compiler.lib.binary.hash_objects import Algorithm, HashImpl, absorb, new
from gpmr.compiler.lib.str import radix

_HEADERS = dict.fromkeys(("xxh32", "xxh64"), "hashes/xxhash.h")
_HEADERS |= dict.fromkeys(("xxh3_64", "xxh3_128"), "hashes/xxh3.h")

_Form = Callable[[Emitter, str, int], Value]
"""A function that translates one form of a hash, given its C++ and its size in bytes."""


def _as_int(e: Emitter, code: str, size: int) -> Value:
    return replace(e.compute(integers.type_for(8 * size), code), bounds=(0, 256**size - 1))


def _as_bytes(e: Emitter, code: str, size: int) -> Value:
    return e.call_method(_as_int(e, code, size), "to_bytes", integer(size))


def _as_hex(e: Emitter, code: str, size: int) -> Value:
    return radix.to_hex(e, _as_bytes(e, code, size))


def _of_object(form: _Form, e: Emitter, hasher: Value, /) -> Value:
    e.access(Use.READ, impl := type_impls.as_(HashImpl, hasher))
    return form(e, f"{hasher.code}->finish()", impl.sample.digest_size)


class _XxhashImpl(HashImpl):
    """A hash object whose digest is an int, and that int's bytes."""

    methods: ClassVar[dict[str, Handler]] = {
        **HashImpl.methods,
        "intdigest": partial(_of_object, _as_int),
    }

    def digest(self, e: Emitter, hasher: Value) -> Value:
        return _of_object(_as_bytes, e, hasher)


def _state(e: Emitter, algorithm: Algorithm, seed: Value | None) -> str:
    e.headers.add(algorithm.header)
    return f"{algorithm.cpp}({low_word(e, seed or integer(0))})"


def _construct(
    algorithm: Algorithm,
    e: Emitter,
    data: Value | None = None,
    seed: Value | None = None,
    *,
    input: Value | None = None,  # the name of `data` before version 4
) -> Value:
    absorb(e, hasher := new(e, _XxhashImpl, algorithm, _state(e, algorithm, seed)), data or input)
    return hasher


def _at_once(
    algorithm: Algorithm,
    form: _Form,
    e: Emitter,
    data: Value | None = None,
    seed: Value | None = None,
    *,
    input: Value | None = None,
) -> Value:
    whole = utf8("a hash function", data or input or e.text(b""))
    code = f"{_state(e, algorithm, seed)}.finish({whole}, {whole}.size)"
    return form(e, code, algorithm.make_sample().digest_size)


def _register(name: str, header: str) -> None:
    algorithm = Algorithm(name.capitalize(), header, class_ := getattr(xxhash, name))
    overload(class_)(checked(class_, partial(_construct, algorithm)))
    for suffix, form in {"digest": _as_bytes, "hexdigest": _as_hex, "intdigest": _as_int}.items():
        function = getattr(xxhash, f"{name}_{suffix}")
        overload(function)(checked(function, partial(_at_once, algorithm, form)))


for _name, _header in _HEADERS.items():
    _register(_name, _header)
