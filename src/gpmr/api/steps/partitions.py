"""The plan of `map_partitions`.

Every cut of the input is allowed, and the best is none at all: a function that is given each record
alone is a plain mapper, which is fused, folded and spread like any other. That is done wherever it
cannot show in the result. Any other function gets runs of stored records, in a step of its own.
"""

from __future__ import annotations

from gpmr.api import graph
from gpmr.api.graph import UNCHANGED, Branch, Demand, Input, Step
from gpmr.compiler.analysis import partition_loops, reducer_rewrite
from gpmr.compiler.analysis.carried_state import Carried
from gpmr.model import plan, stages
from gpmr.model.block_steps import Apply, ApplyingMapper
from gpmr.model.folds import Sum
from gpmr.model.stages import Stage


class Applying(Step):
    """A step whose mappers' pairs go through an `Apply`. No later step is fused with it."""

    def __init__(self, inputs: list[Input], step: Apply) -> None:
        apart = not step.by_key
        super().__init__(
            [
                (node, ApplyingMapper(mapper.function, located=apart, after=(step,)))
                for node, mapper in inputs
            ]
        )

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
