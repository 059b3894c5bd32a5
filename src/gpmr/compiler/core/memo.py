"""The results that emitted code has computed, so that `counts[key] += 1` looks its key up once.

A result can be used again if every path here has computed it in this round of this loop, from
the same values, and has not changed its container since. Each has a name in the emitter's `env`,
from which the merging of paths drops it unless all of them have it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from gpmr.compiler.core.values import Value
from gpmr.model import types
from gpmr.model.types import Type


class Memo:
    """The results of one translation, each by the container and the values that gave it."""

    def __init__(self) -> None:
        self.loop: object = None
        """What stands for the innermost loop."""
        self.assignments = Counter[str]()
        """How many assignments to each Python variable have been emitted."""
        self._origins: dict[str, Hashable] = {}
        self._results: dict[Hashable, tuple[str, Any]] = {}
        self._names = defaultdict[Hashable, list[str]](list)

    def note_read(self, name: str, value: Value, path: tuple[int, ...] = ()) -> None:
        """Note that a value is a copy of a variable, and so equals its other copies."""
        if value.code:
            self._origins[value.code] = name, path, self.assignments[name], self.loop
        for index, part in enumerate(() if value.tests else value.parts):
            self.note_read(name, part, (*path, index))

    def recall(self, env: dict[str, Type], place: Hashable, values: tuple[Value, ...]) -> Any:
        """Return a result that still holds, or None."""
        name, result = self._results.get(self._key(place, values), ("", None))
        return result if name in env else None

    def keep(
        self, env: dict[str, Type], place: Hashable, values: tuple[Value, ...], result: Any
    ) -> None:
        """Remember a result until `place` changes. Keeping it again renews it."""
        key = self._key(place, values)
        name, earlier = self._results.get(key, ("", None))
        if earlier is not result:
            name = f"result {sum(map(len, self._names.values()))}"
            self._results[key] = name, result
            self._names[place].append(name)
        env[name] = types.NONE

    def drop(self, env: dict[str, Type], place: Hashable) -> None:
        """Forget the results that depend on a container, because it changes."""
        for name in self._names.get(place, ()):
            env.pop(name, None)

    def _key(self, place: Hashable, values: tuple[Value, ...]) -> Hashable:
        return place, self.loop, tuple(map(self._identity, values))

    def _identity(self, value: Value) -> Hashable:
        origin = self._origins.get(value.code, value.code)
        return value.type, origin, value.tests, tuple(map(self._identity, value.parts))
