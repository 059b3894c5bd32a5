"""`Row`, the record of a table or of a structured array, as CPython sees it."""

from __future__ import annotations

from functools import cache
from typing import Any


class Row(tuple[Any, ...]):
    """A tuple whose items are also `row.name` and `row["name"]`."""

    __slots__ = ()
    _names: tuple[str, ...] = ()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index not in self._names:
                raise KeyError(f"{index!r} is not among the fields {', '.join(self._names)}")
            index = self._names.index(index)
        return super().__getitem__(index)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name!r} is not among the fields {', '.join(self._names)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._names, tuple(self))


@cache
def row_class(names: tuple[str, ...]) -> type[Row]:
    fields = {
        name: property(lambda row, at=at: tuple.__getitem__(row, at))  # type: ignore[misc]
        for at, name in enumerate(names)
        if not name.startswith("_")
    }
    return type("Row", (Row,), {"__slots__": (), "_names": names, **fields})


def _rebuilt(names: tuple[str, ...], items: tuple[Any, ...]) -> Row:
    return row_class(names)(items)
