"""The lazy result of splitting a string."""

from __future__ import annotations

from gpmr.compiler.core.emitter import Emitter, LazyIterable, Pull
from gpmr.compiler.core.values import Value, flag
from gpmr.compiler.ops import iteration
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen


@frozen
class SplitIterable(LazyIterable):
    """The result of `split`, `rsplit` or `splitlines`, before anything has needed a list.

    A loop over it finds each piece in place, without scratch space. `rsplit` finds its pieces from
    the right, so it always builds the list.
    """

    splitter: str
    """The C++ struct that finds the pieces."""
    fields: str
    """C++ for that struct's initial fields."""
    element: types.Type
    from_right: bool
    python_class = list

    @property
    def code(self) -> str:
        """C++ for a splitter that has not started."""
        return f"{self.splitter}{{{self.fields}}}"

    def length(self, e: Emitter) -> Value:
        return e.compute(types.INT, f"count_pieces({self.code})")

    def start(self, e: Emitter) -> Pull:
        if self.from_right:
            return iteration.start(e, self.materialize(e))
        return iteration.cursor(e, self.splitter, self.fields, self.element)

    def materialize(self, emitter: Emitter) -> Value:
        return emitter.attempt(
            types.Sequence("list", self.element),
            f"list_pieces<{flag(self.from_right)}>",
            "thread",
            self.code,
            fails=Stop.SCRATCH_FULL,
        )

    def __str__(self) -> str:
        return f"list[{self.element}]"
