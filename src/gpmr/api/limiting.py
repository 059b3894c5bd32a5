"""The first records of a dataset as a dataset, on which `gpmr run --limit` tries a job."""

from __future__ import annotations

from collections.abc import Iterator

from gpmr.api import collecting, dataset, graph
from gpmr.api.cpu_first import Part
from gpmr.api.explain import Account
from gpmr.api.graph import Branch, Demand
from gpmr.devices.memory.block_source import BlockSource
from gpmr.driver.run import Run
from gpmr.io.memory.items import ItemSource
from gpmr.io.memory.limited import LimitedSource
from gpmr.model import plan, stages
from gpmr.model.sources import Source


def limited(records: dataset.Dataset, count: int | None) -> dataset.Dataset:
    """Return the first `count` records, or all if that is None. Nothing is read until a job runs.

    A reader's records keep their layout and locations, so a job compiles and fails as on them all.
    """
    if count is None:
        return records
    match records._branches:
        case [Branch(graph.Read(source=source), ())] if not isinstance(source, BlockSource):
            return dataset.Dataset(LimitedSource(source, count))
    step = graph.Step(graph.inputs_of(records._branches, stages.KEYLESS), plan.Limit(count))
    return dataset._Derived([Branch(_Taken(step, count))])


class _Taken(graph.JobNode):
    """The records that `take` would give, from stages or earlier steps."""

    def __init__(self, step: graph.Step, count: int) -> None:
        self._step = step
        self._count = count

    def parts(self) -> Iterator[Part]:
        return self._step.parts()

    def open(self, run: Run, demand: Demand) -> Source:
        with run.feeding():
            return ItemSource(collecting.first(self._step.inputs, self._count, run, run.fetch))

    def explain(self, demand: Demand, mapper: plan.MapNode = graph.UNCHANGED) -> Account:
        return self._step.explain(Demand())._replace(layout=None)
