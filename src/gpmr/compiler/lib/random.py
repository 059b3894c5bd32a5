"""`random.Random(seed)`, made in the function. Its methods use the same draws as CPython's do."""

from __future__ import annotations

import hashlib
import math
import random
from bisect import bisect_right
from itertools import accumulate
from typing import Any, ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, overload
from gpmr.compiler.core.type_impls import TypeImpl, in_python
from gpmr.compiler.core.values import NONE, TEXTS, Unsupported, Value, as_int, misfit, static
from gpmr.compiler.ops import wide_integers
from gpmr.compiler.prelude.basics import require, require_integer
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.wide_ints import UNSIGNED

IS_GPMR_PRELUDE = True
_INT_SEED_BYTES = 16


@overload(random.Random)
def _new(e: Emitter, x: Value = NONE, /) -> Value:
    e.headers.add("random/twister.h")
    e.access(Use.CREATE, site := e.sites.at((e.where, random.Random), _RandomImpl))
    generator = e.attempt(types.Custom(site), "take", "thread", "1", fails=Stop.SCRATCH_FULL)
    _seed(e, generator, x)
    return generator


def _seed(e: Emitter, generator: Value, a: Value = NONE) -> None:
    if a.kind == "None":
        raise Unsupported("a random generator without a seed", topic="random()")
    if a.dtype or not (a.kind in TEXTS or wide_integers.is_int(a)):
        raise misfit("a random generator's seed", a)
    number = e.call(static(_text_seed if a.kind in TEXTS else _int_seed), a)
    e.emit(f"{_changed(e, generator)}->seed({number.code});")


def _text_seed(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return data + hashlib.sha512(data).digest()


def _int_seed(number: int) -> bytes:
    return abs(number).to_bytes(_INT_SEED_BYTES, "big")


def _changed(e: Emitter, generator: Value) -> str:
    """Log a draw, and return C++ for the generator."""
    e.access(Use.WRITE, type_impls.of(generator), is_plain=True)
    return generator.code


def _fraction(e: Emitter, generator: Value, /) -> Value:
    return e.compute(types.FLOAT, f"{_changed(e, generator)}->fraction()")


def _bits(e: Emitter, generator: Value, k: Value, /) -> Value:
    e.require(f"(u64){as_int(k)} <= 64", "getrandbits() is not given 0 to 64")
    type_ = types.INT if k.const is not None and k.const < 64 else UNSIGNED
    return e.compute(type_, f"{_changed(e, generator)}->bits({k.code})")


def _below(generator: Any, limit: int) -> Any:
    """Return an int from 0 up to a positive limit. This is an intrinsic."""


@overload(_below)
def _draw_below(e: Emitter, generator: Value, limit: Value, /) -> Value:
    return e.compute(types.INT, f"{_changed(e, generator)}->below({as_int(limit)})")


def _uniform(generator: Any, a: Any, b: Any) -> Any:
    width = b - a
    return a + width * generator.random()


def _randrange(generator: Any, start: int, stop: int | None = None, step: int = 1) -> Any:
    require(stop is not None or (type(step) is int and step == 1))
    require_integer(step)
    if not (numbers := range(start) if stop is None else range(start, stop, step)):
        raise ValueError
    return generator.choice(numbers)


def _randint(generator: Any, a: int, b: int) -> Any:
    return generator.randrange(a, b + 1)


def _choice(generator: Any, seq: Any) -> Any:
    if not (size := len(seq)):
        raise IndexError
    return seq[_below(generator, size)]


def _shuffle(generator: Any, x: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        chosen = _below(generator, last + 1)
        x[last], x[chosen] = x[chosen], x[last]


def _sample(generator: Any, population: Any, k: int) -> list[Any]:
    """Draw from a shrinking list if that is smaller than a set of `k`, or else by retrying."""
    require(isinstance(population, (list, tuple, range, str, bytes)))
    require(isinstance(k, int))
    if not 0 <= k <= (size := len(population)):
        raise ValueError
    slots = 1 if k > 5 else 0
    while 0 < slots < 3 * k:
        slots *= 4
    places = []
    if size <= 21 + slots:
        left = list(range(size))
        for _ in range(k):
            places.append(left[chosen := _below(generator, len(left))])
            left[chosen] = left[-1]
            left.pop()
    else:
        taken = set()
        while len(places) < k:
            if (chosen := _below(generator, size)) not in taken:
                taken.add(chosen)
                places.append(chosen)
    return [population[place] for place in places]


def _choices(
    generator: Any, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
) -> list[Any]:
    size = len(population)
    if weights is None and cum_weights is None:
        return [population[int(generator.random() * size)] for _ in range(k)]
    require(weights is None or cum_weights is None)
    edges = cum_weights if weights is None else list(accumulate(weights))
    require(len(edges) == size > 0)
    total = edges[-1] + 0.0
    if not 0 < total < math.inf:
        raise ValueError
    inner = edges[:-1]
    return [population[bisect_right(inner, generator.random() * total)] for _ in range(k)]


class _RandomImpl(TypeImpl):
    """The generators that are created at one allocation site."""

    cpp, words, python_class, logs_changes = "Twister*", 1, random.Random, True
    methods: ClassVar[dict[str, Handler]] = {
        "choice": in_python(_choice),
        "choices": in_python(_choices),
        "getrandbits": _bits,
        "randint": in_python(_randint),
        "random": _fraction,
        "randrange": in_python(_randrange),
        "sample": in_python(_sample),
        "seed": _seed,
        "shuffle": in_python(_shuffle),
        "uniform": in_python(_uniform),
    }

    def __str__(self) -> str:
        return "a Random"

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"
