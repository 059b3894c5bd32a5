"""The plan's nodes that work on whole blocks of pairs, and so call no function of the user's.

A `BlockStep` changes a mapper's pairs on their way to the end of the step. tasks/blocks/ has the
code for these nodes.
"""

from __future__ import annotations

from dataclasses import field
from enum import StrEnum

from gpmr.model.data.blocks import Block
from gpmr.model.plan import BlockStep, ImplicitMapper, Reduction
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
