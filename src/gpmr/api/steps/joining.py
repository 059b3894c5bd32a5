"""The plan of a join, which is chosen as the job runs.

The side with the smaller input is mapped first. If its pairs are few enough they are *broadcast*:
every worker indexes them, and looks up the other side's pairs as they are mapped. Only the matches
are then sorted, and not even those if their order makes no difference or the left side is in key
order already. Otherwise both sides go through the shuffle.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpmr.api import explain, graph
from gpmr.api.explain import Account
from gpmr.api.graph import MAP_ONLY, SORT, UNCHANGED, Demand, Input, Step
from gpmr.driver.run import Run
from gpmr.model import stages
from gpmr.model.block_steps import DropKeys, How, Probe, ShuffleJoin, Side
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.plan import BlockStep, MapInput, MapNode, StepEnd, unchanged

# An input up to this many times the limit on a broadcast is tried, since its mapper may shrink it.
_MAX_SHRINKAGE = 64


class Join(Step):
    """The join of two sides, each of which is some inputs."""

    def __init__(self, left: list[Input], right: list[Input], how: How) -> None:
        if how.filters_left:
            right = graph.without_values(right)
        super().__init__(left + right, ShuffleJoin(None, how=how))
        self._left_count = len(left)
        self._how = how
        self._left_is_sorted = len(left) == 1 and all(
            node.is_in_key_order() and mapper.only_filters() for node, mapper in left
        )

    def run(self, run: Run, demand: Demand) -> Any:
        return run.step(*self.planned(run, demand))

    def planned(self, run: Run, demand: Demand) -> tuple[list[MapInput], StepEnd]:
        """Run all that precedes the step that joins the sides, and return that step."""
        in_order = demand.in_order or run.must_keep_order
        inputs = self.opened(run, demand._replace(in_order=in_order))
        sides = [inputs[: self._left_count], inputs[self._left_count :]]
        sizes = [_total(one.source.rough_bytes() for one in side) for side in sides]
        limit = run.broadcast_limit() if run.may_reorder else 0
        small = self._smaller(sizes)
        if small is not None and limit and not _MAX_SHRINKAGE * limit < sizes[small] < math.inf:
            run.has_reordered = True
            mapped = run.step(sides[small], MAP_ONLY)
            sides[small] = [MapInput(mapped.source, UNCHANGED)]
            if mapped.source.rough_bytes() <= limit:
                pairs = run.fetch(mapped).blocks or [blocks.NO_PAIRS]
                return self._broadcasting(sides, small, pairs, in_order=in_order)
        return self._shuffling(*sides)

    def explain(self, demand: Demand, mapper: MapNode = UNCHANGED) -> Account:
        inputs = self.accounts(demand)
        sides = inputs[: self._left_count], inputs[self._left_count :]
        sizes = [_total(account.size() for account, _ in side) for side in sides]
        if (small := self._smaller(sizes)) is None:
            method = "both sides are sorted by key"
        else:
            which = "smaller" if math.inf in sizes else ("left", "right")[small]
            rest = self._what_is_sorted(small, in_order=demand.in_order)
            rest = "the other's keys are looked up in it" if math.inf in sizes else rest
            method = (
                f"the {which} side is broadcast, and {rest}; if it is too large, both are sorted"
            )
        return explain.describe_join(*sides, self._how, method)

    def _demands(self, demand: Demand) -> list[Demand]:
        left, right = (stages.AS_LEFT, *demand.stages), (stages.AS_RIGHT, *demand.stages)
        if self._how.filters_left:
            left, right = demand.stages, ()
        return [
            Demand(demand.in_order, left if at < self._left_count else right).before(mapper)
            for at, (_, mapper) in enumerate(self.inputs)
        ]

    def _smaller(self, sizes: list[float]) -> int | None:
        """Return the side to broadcast, 0 or 1. An outer join keeps all of both, and has none."""
        return None if self._how is How.OUTER else int(sizes[1] <= sizes[0])

    def _broadcasting(
        self, sides: list[list[MapInput]], small: int, pairs: list[Block], *, in_order: bool
    ) -> tuple[list[MapInput], StepEnd]:
        """Return the step that joins the sides, given the pairs of the small one."""
        left, right = sides
        if small == 1:
            sorts = in_order and not self._left_is_sorted
            return _followed(left, Probe(pairs, self._how)), SORT if sorts else MAP_ONLY
        if self._how is How.INNER and not in_order:
            return _followed(right, Probe(pairs, How.INNER, is_swapped=True)), MAP_ONLY
        # The left side leads the order, so it can only thin out the right before the shuffle.
        return self._shuffling(left, _followed(right, Probe(pairs, How.SEMI)))

    def _what_is_sorted(self, small: int, *, in_order: bool) -> str:
        """Describe the step that `_broadcasting` returns."""
        if small == 1:
            sorts = in_order and not self._left_is_sorted
            return "only the result is sorted" if sorts else "nothing is sorted"
        if self._how is How.INNER and not in_order:
            return "nothing is sorted"
        return "sorted with only its matches"

    def _shuffling(
        self, left: list[MapInput], right: list[MapInput]
    ) -> tuple[list[MapInput], StepEnd]:
        marked = _followed(left, Side(is_left=True)) + _followed(right, Side(is_left=False))
        return marked, self.last


class WriteStep(Step):
    """A step that ends in `Write`. A join that only looks up stored pairs streams into it."""

    def run(self, run: Run, demand: Demand) -> Any:
        (join, mapper), *others = self.inputs
        drops_keys = mapper.only_drops_keys()
        if others or not isinstance(join, Join) or not (mapper is UNCHANGED or drops_keys):
            return super().run(run, demand)
        with run.feeding():
            inputs, last = join.planned(run, *self._demands(demand))
            if last is not MAP_ONLY or inputs[0].mapper.function is not unchanged:
                inputs = [MapInput(run.step(inputs, last).source, mapper)]
            elif drops_keys:
                inputs = _followed(inputs, DropKeys())
        return run.step(inputs, self.last)


def _followed(inputs: list[MapInput], step: BlockStep) -> list[MapInput]:
    return [replace(one, mapper=one.mapper.followed_by(step)) for one in inputs]


def _total(sizes: Iterable[int | None]) -> float:
    """Return the sum of some sizes, which is infinite if one is not known."""
    return sum(math.inf if size is None else size for size in sizes)
