"""The compiled side of a stored scalar, whose host side is a `types.StoredScalar`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Value
from gpmr.model import types


class StoredImpl(type_impls.TypeImpl):
    """How compiled code holds a stored scalar, orders it as a key, and folds it in the table.

    The defaults suit a type of one word. If such a type defines `hashed`, that must be its word,
    which is what the host hashes for side data.
    """

    cpp = "i64"
    """For a type of several words, a struct of just those words."""
    accessors: tuple[str, ...] = ("",)
    """What follows a value's C++ to give each of its words, such as `.utc`."""
    read_sums: Callable[[list[int]], list[Any]] | None = None
    """The objects for some sums of words, or None if the values cannot be added."""

    def words_of(self, value: Value) -> list[str]:
        """Return C++ for each of a value's words."""
        return [value.code + accessor for accessor in self.accessors]

    def key_parts(self, value: Value) -> tuple[Value, ...]:
        """Return the ints that sort a key among those of its rank, as `key_order` does."""
        return tuple(Value(types.INT, word) for word in self.words_of(value))

    def pack_extreme(self, e: Emitter, value: Value) -> str:
        """Return C++ for one i64 that holds a whole value, and is ordered as the values are."""
        return f"(i64){value.code}"

    def unpack_extreme(self, word: str) -> str:
        """Return C++ for the value that `pack_extreme` put in a u64."""
        return word

    def split_extremes(self, packed: Any) -> list[Any]:
        """Return an array for each word, given an int64 array of what `pack_extreme` gives."""
        return [packed]


def of(type_: types.Type) -> StoredImpl | None:
    """Return the impl of a stored scalar, or None for any other type."""
    impl = type_impls.of(Value(type_))
    return impl if isinstance(impl, StoredImpl) else None
