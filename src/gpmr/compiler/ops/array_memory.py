"""Where an array that a function may change lies in scratch space, and when it may be read.

Most functions never change an array, so theirs are plain values, and a slice may be a copy. One
that does is translated again with `LOCAL_ARRAYS` thawed. Each array that it makes then has a
`Memory`, which its views share as NumPy's do.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import native_type
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen

Length = int | str
Lengths = tuple[Length, ...]
Index = tuple[str, ...]

LOCAL_ARRAYS = "the function's own arrays"
"""Their key among the thawed values, and their place in the access log."""
HEADER = 8
"""The bytes before such an array's elements, which say whether it was given in a pair."""


def size_of(shape: Lengths) -> Length:
    """Return the number of elements, as an int if it is known and otherwise as C++."""
    known = math.prod(n for n in shape if isinstance(n, int))
    unknown = [n for n in shape if isinstance(n, str)]
    return f"({' * '.join([f'{known}LL', *unknown])})" if unknown else known


def bytes_of(dtype: str, shape: Lengths) -> Length:
    """Return the size of the elements in bytes, in the form that `size_of` has."""
    return size_of((np.dtype(dtype).itemsize, *shape))


@frozen
class Memory:
    """The places of an array's elements. Addresses and steps are C++, in bytes."""

    dtype: str
    shape: Lengths
    header: str
    """The address of the header, which all views of one array have in common."""
    first: str
    steps: Lengths
    on_keep: Callable[[], None] | None = field(default=None, compare=False)
    """Called when a reference to these elements is stored."""

    def address(self, index: Index) -> str:
        offsets = (f"{at} * {step}" for at, step in zip(index, self.steps, strict=True))
        return f"({' + '.join([self.first, *offsets])})"

    def element(self, index: Index) -> str:
        """Return C++ for an element, which can be read or assigned."""
        return f"(*({native_type(self.dtype)}*){self.address(index)})"

    def through(self, e: Emitter, shape: Lengths, locate: Callable[[Index], Index]) -> Memory:
        """Return a view's memory. `locate` gives each element's index here, and must be affine."""
        axes = range(len(shape))
        first = e.variable("u64", self.address(locate(("0",) * len(shape))))
        units = (tuple(str(int(axis == moved)) for axis in axes) for moved in axes)
        steps = tuple(e.variable("i64", f"{self.address(locate(u))} - {first}") for u in units)
        return replace(self, shape=shape, first=first, steps=steps)

    def is_apart_or_same(self, other: Memory) -> str:
        """Return C++ for whether the two share no element, or else have each at the same index."""
        apart = f"{self.header} != {other.header}"
        if len(self.shape) != len(other.shape):
            return apart
        ours, theirs = ((m.first, *m.shape, *m.steps) for m in (self, other))
        same = " && ".join(f"{a} == {b}" for a, b in zip(ours, theirs, strict=True))
        return f"({apart} || ({same}))"


def contiguous(dtype: str, shape: Lengths, header: str) -> Memory:
    """Return the memory of an array whose elements follow its header in C order."""
    steps = tuple(bytes_of(dtype, shape[axis + 1 :]) for axis in range(len(shape)))
    return Memory(dtype, shape, header, f"({header} + {HEADER})", steps)


def allocated(e: Emitter, dtype: str, shape: Lengths) -> Memory:
    """Emit the allocation of an array, whose elements are not yet set."""
    e.headers.add("runtime/arrays.h")
    header = e.variable("u64", "0")
    e.require(f"new_array(thread, {bytes_of(dtype, shape)}, {header})", Stop.SCRATCH_FULL)
    return contiguous(dtype, shape, header)


def are_changed(e: Emitter) -> bool:
    """Return whether the function changes any array."""
    return LOCAL_ARRAYS in e.sites.thawed


@dataclass(eq=False)
class Deferral:
    """Whether one expression may read memory later than CPython does, as a lazy array would."""

    is_safe: bool = True

    def forbid(self, e: Emitter) -> None:
        """Ask for another pass, in which the expression is evaluated where it stands."""
        e.sites.changed |= self.is_safe
        self.is_safe = False

    def watching(
        self, e: Emitter, place: Hashable, at: Callable[[Index], str]
    ) -> Callable[[Index], str]:
        """Wrap the reader of an array's elements, to forbid it if `place` may change before a read.

        That is so after a change, and in any loop that has begun since now.
        """
        since, loops = e.accesses.position, e.open_loops

        def watched(index: Index) -> str:
            if e.open_loops > loops or place in e.accesses.places(Use.WRITE, since):
                self.forbid(e)
            e.access(Use.READ, place)
            return at(index)

        return watched
