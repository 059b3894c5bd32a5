"""The objects that `hashlib` and `xxhash` make, which lie in scratch space."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Value
from gpmr.compiler.lib.binary.arguments import checked, utf8
from gpmr.compiler.lib.str import radix
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen


@frozen
class Algorithm:
    """A hash function, as kernels/hashes/hasher.h describes one."""

    cpp: str
    header: str
    make_sample: Callable[[], Any]
    """Makes such an object in CPython, which has the same attributes and takes the same types."""


def _update(e: Emitter, hasher: Value, /, *arguments: Value) -> Value:
    sample = type_impls.as_(HashImpl, hasher).sample
    return checked(sample.update, lambda e, data, /: absorb(e, hasher, data))(e, *arguments)


def _copy(e: Emitter, hasher: Value, /) -> Value:
    e.access(Use.READ, impl := type_impls.as_(HashImpl, hasher))
    return new(e, type(impl), impl.algorithm, hasher.code, "copy_hasher")


def _digest(e: Emitter, hasher: Value, /) -> Value:
    e.access(Use.READ, impl := type_impls.as_(HashImpl, hasher))
    digest = impl.digest(e, hasher)
    e.flow.sizes[digest.code] = impl.sample.digest_size
    return digest


class HashImpl(TypeImpl):
    """The hash objects that are created at one allocation site. None grows, or holds a pointer."""

    words, logs_changes = 1, True
    methods: ClassVar[dict[str, Handler]] = {
        "copy": _copy,
        "digest": _digest,
        "hexdigest": lambda e, hasher, /: radix.to_hex(e, _digest(e, hasher)),
        "update": _update,
    }

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm, self.sample = algorithm, algorithm.make_sample()
        self.cpp, self.python_class = f"Hasher<{algorithm.cpp}>*", type(self.sample)

    def __str__(self) -> str:
        return f"a {self.sample.name} object"

    def digest(self, e: Emitter, hasher: Value) -> Value:
        """Return the bytes of an object's digest."""
        call = "digest_of", "thread", hasher.code, str(self.sample.digest_size)
        return e.attempt(types.BYTES, *call, fails=Stop.SCRATCH_FULL)

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        is_constant = name in ("block_size", "digest_size", "name")
        return e.literal(getattr(self.sample, name)) if is_constant else None


def new(
    e: Emitter, impl: type[HashImpl], algorithm: Algorithm, source: str, make: str = "make_hasher"
) -> Value:
    """Emit the creation of an object by a C++ function, which by default takes its first state."""
    e.headers.add(algorithm.header)
    site = e.sites.at((e.where, algorithm), partial(impl, algorithm))
    e.access(Use.CREATE, site)
    return e.attempt(types.Custom(site), make, "thread", source, fails=Stop.SCRATCH_FULL)


def absorb(e: Emitter, hasher: Value, data: Value | None) -> None:
    """Emit `hasher.update(data)`, unless there is no data."""
    if data:
        e.access(Use.WRITE, type_impls.of(hasher), is_plain=True)
        e.emit(f"{hasher.code}->update({utf8('a hash function', data)});")
