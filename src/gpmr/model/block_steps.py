"""The plan's nodes that work on whole blocks of pairs.

A `BlockStep` changes a mapper's pairs on their way to the end of the step. tasks/blocks/ has the
code for these nodes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from enum import StrEnum
from typing import Any

from gpmr.model.data.blocks import Block
from gpmr.model.plan import BlockStep, ImplicitMapper, MapNode, Reduction, name_of
from gpmr.model.stages import stages_in
from gpmr.model.support.frozen import frozen


class How(StrEnum):
    """The kinds of join. The values are public."""

    INNER = "inner"
    LEFT = "left"
    OUTER = "outer"
    SEMI = "semi"
    ANTI = "anti"

    @property
    def filters_left(self) -> bool:
        """Whether the result is some of the left pairs as they are, without any right value."""
        return self in (How.SEMI, How.ANTI)


@frozen
class Side(BlockStep):
    """Marks each value as from one side of a `ShuffleJoin`."""

    is_left: bool


@frozen
class Probe(BlockStep):
    """Joins each block with all the pairs of a small side, which every worker gets whole.

    The pairs stay in the order of the block. `how` treats the block as the left side, and is not
    `OUTER`.
    """

    small: list[Block] = field(repr=False)
    how: How
    is_swapped: bool = False
    """Whether the small side's value comes first in each joined value."""


@frozen
class Reverse(BlockStep):
    """Replaces each key with bytes that sort in the opposite order."""


@frozen
class DropKeys(BlockStep):
    """Replaces each key with None."""


@frozen
class Apply(BlockStep):
    """Replaces a block's pairs with those that `function(key, values)` gives for parts of it.

    Each value is given to the function exactly once, through an iterator.
    """

    function: Callable[..., Any]
    by_key: bool = False
    """Whether a part is some of one key's values. If not, it is a run of consecutive pairs, which
    must all have the same key."""


class ApplyingMapper(MapNode):
    """The node of a mapper whose pairs go through an `Apply`, which is all that follows it."""

    @property
    def applied(self) -> Apply:
        assert isinstance(self.after[0], Apply)
        return self.after[0]

    def title(self) -> str:
        return " → ".join(filter(None, map(name_of, [*self._fused(), self.applied.function])))

    def call_groups(self) -> list[list[Any]]:
        return [[self.function, *self._fused()], [self.applied.function]]

    def _fused(self) -> list[Any]:
        """Return the functions of the stages before the `Apply`."""
        return [stage.function for stage in stages_in(self.function) if stage.function]


class Numbering(ImplicitMapper):
    """The mapper that makes each value of an earlier step's pairs `(position, value)`."""


@frozen
class ShuffleJoin(Reduction):
    """The end of a step that joins the pairs of two `Side`s."""

    how: How = How.INNER

    def title(self) -> str:
        return f"{self.how} join"


class FirstOfEachKey(Reduction):
    """The end of a step that keeps only the first pair of each key."""

    def title(self) -> str:
        return "distinct"
