"""The plan of `distinct`.

The shuffle is stable, so the first pair of a key is that of its first record. To put those back in
input order, the pairs are numbered before it, and sorted by their numbers afterwards.
"""

from __future__ import annotations

from typing import Any

from gpmr.api import graph
from gpmr.api.explain import Account
from gpmr.api.graph import MAP_ONLY, SORT, UNCHANGED, Demand, Input, JobNode, Step
from gpmr.driver.run import Run
from gpmr.model import plan, stages
from gpmr.model.block_steps import FirstOfEachKey, Numbering
from gpmr.model.folds import Count
from gpmr.model.plan import MapInput

_BY_POSITION = plan.FusedMapper(stages.fuse([stages.VALUES]))
_SORTS_BACK = "sort    back into input order"


class Deduplication(Step):
    """A step whose values are the first of each key, in input order. Its keys mean nothing."""

    def __init__(self, inputs: list[Input]) -> None:
        super().__init__(inputs, FirstOfEachKey(None))

    def run(self, run: Run, demand: Demand) -> Any:
        if not (demand.in_order or run.must_keep_order):
            run.has_reordered = True
            return super().run(run, demand)
        mapped = run.step(self.opened(run, demand), MAP_ONLY)
        firsts = run.step([MapInput(mapped.source, Numbering(plan.unchanged))], self.last)
        del mapped
        return run.step([MapInput(firsts.source, _BY_POSITION)], SORT)

    def explain(self, demand: Demand, mapper: plan.MapNode = UNCHANGED) -> Account:
        account = super().explain(demand)
        return account._replace(lines=account.lines + [_SORTS_BACK] * demand.in_order)

    def counted(self) -> JobNode:
        return Step(graph.without_values(self.inputs), plan.Reduction(Count()))
