"""MD5, SHA-1, SHA-256, SHA-512 and BLAKE2b of the `hashlib` module."""

from __future__ import annotations

import hashlib
from functools import cache, partial
from typing import Any

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, invoke, overload
from gpmr.compiler.core.values import Unsupported, Value, constant_of
from gpmr.compiler.lib.binary.arguments import buffer, checked
from gpmr.compiler.lib.binary.hash_objects import Algorithm, HashImpl, absorb, new
from gpmr.model.types import BYTES

_HEADERS = {
    "md5": "hashes/md5.h",
    "sha1": "hashes/sha.h",
    "sha256": "hashes/sha.h",
    "sha512": "hashes/sha512.h",
}
_BLOCK = hashlib.blake2b().block_size


@cache
def _algorithm(name: str, **options: int) -> Algorithm:
    make = partial(getattr(hashlib, name), usedforsecurity=False, **options)
    return Algorithm(name.capitalize(), _HEADERS.get(name, "hashes/blake2.h"), make)


def _plain(
    name: str,
    e: Emitter,
    data: Value | None = None,
    *,
    string: Value | None = None,
    usedforsecurity: Value | None = None,
) -> Value:
    """Compile the constructor of an algorithm without parameters."""
    algorithm = _algorithm(name)
    absorb(e, hasher := new(e, HashImpl, algorithm, f"{algorithm.cpp}()"), data or string)
    return hasher


def _blake2b(
    e: Emitter,
    data: Value | None = None,
    *,
    string: Value | None = None,
    digest_size: Value | None = None,
    key: Value | None = None,
    salt: Value | None = None,
    person: Value | None = None,
    usedforsecurity: Value | None = None,
) -> Value:
    def limited(given: Value | None, most: int) -> str:
        code = buffer("blake2b()", given or e.text(b""))
        if given:
            e.require(f"{code}.size <= {most}", "an option of blake2b() is too long", ValueError)
        return code

    size = int(constant_of(digest_size, "a digest's size")) if digest_size else 64
    if not 1 <= size <= hashlib.blake2b.MAX_DIGEST_SIZE:
        e.hand_back("blake2b() is given no valid size")
    secret = limited(key, hashlib.blake2b.MAX_KEY_SIZE)
    options = limited(salt, hashlib.blake2b.SALT_SIZE), limited(person, hashlib.blake2b.PERSON_SIZE)
    state = f"Blake2b({size}, {secret}.size, {', '.join(options)})"
    hasher = new(e, HashImpl, _algorithm("blake2b", digest_size=size), state)
    if key:
        zeros = f"{e.text(bytes(_BLOCK)).code}.part(0, -{secret}.size & {_BLOCK - 1})"
        absorb(e, hasher, key)
        absorb(e, hasher, Value(BYTES, zeros))
    absorb(e, hasher, data or string)
    return hasher


_HANDLERS: dict[str, Handler] = {name: partial(_plain, name) for name in _HEADERS}
_HANDLERS["blake2b"] = _blake2b


@overload(hashlib.new)
def _new(e: Emitter, name: Value, *arguments: Value, **named: Value) -> Value:
    spelled = constant_of(name, "the name of a hash function")

    def new(*given: Any, **options: Any) -> object:
        return hashlib.new(spelled, *given, **options)

    def handler(e: Emitter, /, *given: Value, **options: Value) -> Value:
        known = hashlib.new(spelled, usedforsecurity=False).name
        if known not in _HANDLERS:
            raise Unsupported(f"the hash function {spelled}", topic="hashlib()")
        return invoke(_HANDLERS[known], "new()", e, *given, **options)

    return checked(new, handler)(e, *arguments, **named)


for _name, _handler in _HANDLERS.items():
    overload(_function := getattr(hashlib, _name))(checked(_function, _handler))
