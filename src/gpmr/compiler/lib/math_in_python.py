"""Parts of `math` that are compiled from Python, like any helper. To raise is to hand back."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

from gpmr.compiler.prelude.basics import drained

__all__ = [
    "comb",
    "degrees",
    "dist",
    "factorial",
    "gcd",
    "isclose",
    "isqrt",
    "lcm",
    "modf",
    "perm",
    "prod",
    "radians",
]


def whole(x: Any) -> int:
    """An argument that must be an integer."""
    return int(operator.index(x))


def real(x: Any) -> float:
    """An argument that must be a number."""
    return math.ldexp(x, 0)


def degrees(x: float, /) -> float:
    return real(x) * (180.0 / math.pi)


def radians(x: float, /) -> float:
    return real(x) * (math.pi / 180.0)


def modf(x: float, /) -> tuple[float, float]:
    fraction = math.fmod(x, 1.0)
    return fraction, math.copysign(real(x) - fraction, x)


def isclose(a: float, b: float, *, rel_tol: float = 1e-09, abs_tol: float = 0.0) -> bool:
    a, b, rel_tol, abs_tol = real(a), real(b), real(rel_tol), real(abs_tol)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    gap = abs(b - a)
    return gap <= abs(rel_tol * b) or gap <= abs(rel_tol * a) or gap <= abs_tol


def dist(p: Iterable[float], q: Iterable[float], /) -> float:
    distance = 0.0
    for a, b in zip(drained(p), drained(q), strict=True):
        distance = math.hypot(distance, real(a) - real(b))
    return distance


def prod(iterable: Iterable[Any], /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def gcd(*integers: int) -> int:
    a = 0
    for item in integers:
        b = whole(item)
        while b:
            a, b = b, a % b
    return abs(a)


def lcm(*integers: int) -> int:
    a = 1
    for item in integers:
        b = whole(item)
        a = abs(a // gcd(a, b) * b) if a and b else 0
    return a


def isqrt(n: int, /) -> int:
    n = whole(n)
    root = int(math.sqrt(n))
    return root - 1 if root * root > n else root  # rounding n to a float can only raise the root


def factorial(n: int, /) -> int:
    return perm(n, n)


def perm(n: int, k: int | None = None, /) -> int:
    n, k = whole(n), whole(n if k is None else k)
    if n < 0 or k < 0:
        raise ValueError
    return prod(range(n - k + 1, n + 1)) if k <= n else 0


def comb(n: int, k: int, /) -> int:
    n, k = whole(n), whole(k)
    if n < 0 or k < 0:
        raise ValueError
    ways = 1
    for taken in range(min(k, n - k)):
        ways = ways * (n - taken) // (taken + 1)
    return ways if k <= n else 0
