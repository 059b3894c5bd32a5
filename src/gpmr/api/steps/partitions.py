"""The plan of `map_partitions`.

Every cut of the input is allowed, and the best is none at all: a function that is given each record
alone is a plain mapper, which is fused, folded and spread like any other. That is done wherever it
cannot show in the result. Any other function gets runs of stored records, in a step of its own.
"""

from __future__ import annotations

from typing import Any

from gpmr.api import graph
from gpmr.api.explain import Account
from gpmr.api.graph import UNCHANGED, Branch, Demand, Input, Step
from gpmr.compiler.analysis import partition_loops, reducer_rewrite
from gpmr.compiler.analysis.carried_state import Carried
from gpmr.driver.run import Run
from gpmr.io.memory.cached import CachedSource
from gpmr.model import plan, stages
from gpmr.model.block_steps import Apply, ApplyingMapper
from gpmr.model.folds import Sum
from gpmr.model.stages import Stage


class Applying(Step):
    """A step whose mappers' pairs go through an `Apply`. No later step is fused with it."""

    def __init__(self, inputs: list[Input], step: Apply) -> None:
        def applying(node: graph.JobNode, mapper: plan.MapNode) -> Input:
            # A cache has been cut once and for all.
            is_cached = isinstance(node, graph.Read) and isinstance(node.source, CachedSource)
            apart = not (step.by_key or is_cached)
            return node, ApplyingMapper(mapper.function, located=apart, after=(step,))

        super().__init__([applying(*one) for one in inputs])

    def as_inputs(self) -> list[Input]:
        return [(self, UNCHANGED)]

    def _demands(self, demand: Demand) -> list[Demand]:
        return [Demand() for _ in self.inputs]


class _SummingPartitions(Applying):
    """The step of a function that keeps only sums. A reducer that adds them makes it needless."""

    def __init__(self, inputs: list[Input], step: Apply, alone: list[Input]) -> None:
        super().__init__(inputs, step)
        self._alone = alone

    def inputs_for(self, last: plan.Reduction) -> list[Input]:
        reducer = last.sole_reducer()
        only_adds = isinstance(reducer, Sum) or reducer_rewrite.summary_of(reducer) == ("sum",)
        return self._alone if only_adds else self.as_inputs()


class Unskipping(Step):
    """A step in which a failure is always an error, since one key has all the records."""

    def run(self, run: Run, demand: Demand) -> Any:
        inputs = self.opened(run, demand)
        with run.without_skips():
            return run.step(inputs, self.last)


class UnlessEmpty(Step):
    """The pairs of a step, or of another if it has had no records. No later step is fused with it.

    Unless it `counts_records`, it is enough that the first step gives no pairs.
    """

    def __init__(self, step: Step, otherwise: Step, *, counts_records: bool = True) -> None:
        super().__init__([(step, UNCHANGED), (otherwise, UNCHANGED)])
        self._step, self._otherwise = step, otherwise
        self._counts_records = counts_records

    def as_inputs(self) -> list[Input]:
        return [(self, UNCHANGED)]

    def run(self, run: Run, demand: Demand) -> Any:
        result = self._step.run(run, demand)
        is_empty = not len(result) and not (self._counts_records and run.last_records)
        return self._otherwise.run(run, demand) if is_empty else result

    def explain(self, demand: Demand, mapper: plan.MapNode = UNCHANGED) -> Account:
        return self._step.explain(demand, mapper)


def partitioned(branches: list[Branch], stage: Stage) -> Step:
    """Return the step that maps some records by partitions. `stage` maps each one alone."""
    function, alone = stage.function, graph.inputs_of(branches, stage)
    if (carried := partition_loops.carried_by(function)) is Carried.NOTHING:
        return Step(alone)
    inputs = graph.inputs_of(branches, stages.KEYLESS)
    step = Apply(plan.named(plan.name_of(function), stages.on_partition, function))
    if carried is Carried.SUMS:
        return _SummingPartitions(inputs, step, alone)
    return Applying(inputs, step)
