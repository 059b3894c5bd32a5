"""Traces where a function's ints come from, to find the operations that need 128 bits.

An operator on 64-bit ints hands the record back if it overflows, which is cheap and seldom wrong.
But in `(a * h + b) % p` the product is meant to overflow. So an operator that reduces its operand
looks up the operations that led to it, and the next translation computes those in 128 bits.

Values are known by their C++, and the order of assignments is ignored. Nothing here bears on what
a function computes, only on how often it is handed back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator


class IntegerFlow:
    """The sources of the ints in one translation, and of the texts that ints are read from."""

    def __init__(self) -> None:
        self.variables: set[str] = set()
        """The names of the Python variables, with which those of their C++ variables start."""
        self.products: dict[str, Hashable] = {}
        """The site of each result that overflows easily, as that of `*` or `<<` does."""
        self.sums: dict[str, Hashable] = {}
        """The site of each result that overflows only if an operand is huge."""
        self.sizes: dict[str, int] = {}
        """The most bytes that a text has, where that is known, as for a digest."""
        self.has_wide_ints = False
        """Whether an operator has been given an int past 64 bits so far, such as a hash."""
        self.bits: set[str] = set()
        """The wide results that are one bit of a fingerprint, or that make room for one."""
        self._sources: defaultdict[str, set[str]] = defaultdict(set)

    def link(self, result: str, *sources: str) -> None:
        """Record that a value is a copy of another, or is computed from some."""
        self._sources[result].update(sources)

    def sites_behind(self, code: str, *, is_thorough: bool) -> set[Hashable]:
        """Return the sites of the products in the expression that gives a value.

        If `is_thorough`, add that expression's sums, and the products that reach it by variables.
        """
        near = list(self._behind(code, through_variables=False))
        if not is_thorough:
            return {self.products[one] for one in near if one in self.products}
        far = self._behind(code, through_variables=True)
        products = {self.products[one] for one in far if one in self.products}
        return products | {self.sums[one] for one in near if one in self.sums}

    def is_fingerprint(self, code: str) -> bool:
        """Return whether an int is put together a bit at a time, as a SimHash is."""
        return not self.bits.isdisjoint(self._behind(code, through_variables=True))

    def size_of(self, code: str) -> int | None:
        """Return the most bytes that a text has, or None if that is not known."""
        behind = self._behind(code, through_variables=True)
        origins = [one for one in behind if one not in self._sources]
        sizes = [self.sizes[one] for one in origins if one in self.sizes]
        return max(sizes, default=None) if len(sizes) == len(origins) else None

    def _behind(self, code: str, *, through_variables: bool) -> Iterator[str]:
        """Yield a value, and all that it is copied or computed from."""
        seen, pending = {code}, [code]
        while pending:
            yield (one := pending.pop())
            if through_variables or one.partition("_")[0] not in self.variables:
                pending += self._sources.get(one, seen) - seen
                seen.update(pending)
