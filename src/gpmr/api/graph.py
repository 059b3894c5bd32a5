"""The tree behind a job: nodes that give records, with the stages that follow each.

A dataset is a list of `Branch`es. Stages wait there until a step needs pairs, and are then fused
into that step's mapper. A `Demand` passes from each step to the nodes that it reads.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from gpmr.api import explain
from gpmr.api.cpu_first import Part
from gpmr.api.explain import Account, Inputs
from gpmr.compiler.analysis import projection
from gpmr.driver.run import Run, StepResult
from gpmr.io.memory.cached import CachedSource
from gpmr.model import plan, stages
from gpmr.model.errors import InputError
from gpmr.model.plan import MapInput, MapNode, StepEnd
from gpmr.model.sources import Source
from gpmr.model.stages import Stage
from gpmr.results.trace import Timed

UNCHANGED, MAP_ONLY, SORT = (
    plan.ImplicitMapper(plan.unchanged),
    plan.MapOnly(),
    plan.Reduction(None),
)


class Demand(NamedTuple):
    """What later steps want of some records, so that no more than that is done."""

    in_order: bool = True
    """Whether their order matters. A join that feeds only a sum need not sort."""
    stages: tuple[Stage, ...] = ()
    """The stages that they go through before they are kept whole. Those choose the columns."""

    def before(self, mapper: MapNode) -> Demand:
        """Return the demand on a mapper's input, if this is the demand on its pairs."""
        own = mapper.stages()
        draws = any(stage.verb == stages.SAMPLE for stage in own or ())
        return Demand(self.in_order or draws, () if own is None else own + self.stages)

    def reader(self, mapper: MapNode) -> MapNode:
        """Return a mapper that reads all of a record that this one and the stages after it do."""
        goes_on = len(self.stages) > len(mapper.stages() or ())
        return plan.FusedMapper(stages.fuse(self.stages)) if goes_on else mapper


class JobNode(ABC):
    """A part of a job that gives records: an input, or a step with all that leads to it."""

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """Yield the sources and plan nodes of the job up to here."""

    @abstractmethod
    def open(self, run: Run, demand: Demand) -> Source:
        """Return the source of its records, running the steps that produce them."""

    @abstractmethod
    def explain(self, demand: Demand, mapper: MapNode = UNCHANGED) -> Account:
        """Describe the job up to here, as the input of `mapper`."""

    def is_repeatable(self) -> bool:
        """Return whether all the input up to here can be read again."""
        return all(part.repeatable() for part in self.parts() if isinstance(part, Source))

    def is_in_key_order(self) -> bool:
        """Return whether its records are sure to be pairs in key order, if order is demanded."""
        return False

    def counted(self) -> JobNode:
        """Return a node that gives as many records, and is cheaper if their values can go."""
        return self


Input = tuple[JobNode, MapNode]


class Branch(NamedTuple):
    """The records of a node after some stages."""

    node: JobNode
    stages: tuple[Stage, ...] = ()

    def then(self, stage: Stage) -> Branch:
        return Branch(self.node, (*self.stages, stage))

    def as_input(self) -> Input:
        """Return it as a step's input. Its records must be pairs."""
        match self.stages:
            case ():
                return self.node, UNCHANGED
            case (stages.KEYLESS,):
                return self.node, plan.ImplicitMapper(plan.keyless)
            case (Stage("map", function),) if function:
                return self.node, plan.RecordMapper(function)
        return self.node, plan.FusedMapper(stages.fuse(self.stages))


def inputs_of(branches: Iterable[Branch], *more: Stage) -> list[Input]:
    """Return some branches as a step's inputs, after further stages."""
    return [Branch(node, (*own, *more)).as_input() for node, own in branches]


class Read(JobNode):
    """The records of a source."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def parts(self) -> Iterator[Part]:
        yield self.source

    def open(self, run: Run, demand: Demand) -> Source:
        return self.source

    def explain(self, demand: Demand, mapper: MapNode = UNCHANGED) -> Account:
        source = projection.prune_columns(self.source, demand.reader(mapper))
        return Account([f"read    {source}"], source.layout(), partial(_size_of, source))


def _size_of(source: Source) -> int | None:
    try:
        return source.rough_bytes()
    except InputError:  # a job can be explained before its files exist
        return None


class Computed(Read):
    """The pairs of a job that has run."""

    def __init__(self, product: StepResult) -> None:
        self._product = product

    @property
    def source(self) -> Source:  # type: ignore[override]
        return self._product.source

    def open(self, run: Run, demand: Demand) -> Source:
        return run.source_of(self._product, lambda: self._cached)

    @cached_property
    def _cached(self) -> Source:
        """The pairs as a source that a cluster's workers keep, so that they are sent once."""
        return CachedSource(self.source)


class Step(JobNode):
    """The maps of some inputs, and what ends them."""

    def __init__(self, inputs: list[Input], last: StepEnd = MAP_ONLY) -> None:
        self.inputs = inputs
        self.last = last

    def as_inputs(self) -> list[Input]:
        """Return its pairs as another step's inputs. Mappers without a reduce join that step."""
        return self.inputs if self.last is MAP_ONLY else [(self, UNCHANGED)]

    def inputs_for(self, last: plan.Reduction) -> list[Input]:
        """Return inputs that do as well as `as_inputs` for a step that ends in this way."""
        return self.as_inputs()

    def branches(self) -> list[Branch]:
        """Return its pairs as records, in a form with which further stages are fused."""
        chains = [(node, mapper.stages()) for node, mapper in self.as_inputs()]
        found = [Branch(node, chain) for node, chain in chains if chain is not None]
        return found if len(found) == len(chains) else [Branch(self)]

    def parts(self) -> Iterator[Part]:
        for node in dict(self.inputs):
            yield from node.parts()
        yield from (mapper for _, mapper in self.inputs)
        yield self.last

    def is_in_key_order(self) -> bool:
        return self.last.gives_key_order()

    def run(self, run: Run, demand: Demand) -> Any:
        """Run it, after the steps that it reads, and return its `StepResult`."""
        return run.step(self.opened(run, demand), self.last)

    def open(self, run: Run, demand: Demand) -> Source:
        with run.feeding():
            source: Source = self.run(run, demand).source
        return source

    def explain(self, demand: Demand, mapper: MapNode = UNCHANGED) -> Account:
        return explain.describe_step(self.accounts(demand), self.last)

    def opened(self, run: Run, demand: Demand) -> list[MapInput]:
        """Run the steps that it reads, and return each input with only the columns in use."""
        wanted = list(zip(self.inputs, self._demands(demand), strict=True))
        shared: dict[JobNode, Demand] = {}
        for (node, _), own in wanted:  # a step that is read twice runs once, and keeps all columns
            shared[node] = Demand(own.in_order or shared[node].in_order) if node in shared else own
        sources = {node: node.open(run, own) for node, own in shared.items()}
        with Timed(run.trace, "read"):
            found = [
                MapInput(projection.prune_columns(sources[node], own.reader(fn)), fn)
                for (node, fn), own in wanted
            ]
            for map_input in found:
                # The first call of `layout` looks into the input, and is remembered.
                map_input.mapper.check(map_input.source.layout())
        return found

    def accounts(self, demand: Demand) -> Inputs:
        """Return the description of the job behind each input, with the input's mapper."""
        wanted = zip(self.inputs, self._demands(demand), strict=True)
        return [(node.explain(own, mapper), mapper) for (node, mapper), own in wanted]

    def _demands(self, demand: Demand) -> list[Demand]:
        """Return the demand on each input, given that on the step's own pairs."""
        later = demand.stages if self.last.passes_pairs() else ()
        mapped = Demand(self.last.needs_order(demand.in_order), later)
        return [mapped.before(mapper) for _, mapper in self.inputs]


def without_values(inputs: list[Input]) -> list[Input]:
    """Return inputs with the same keys, whose fused mappers need not read or keep the values."""
    return [
        Branch(node, mapper.stages()).then(stages.DROP_VALUES).as_input()
        if isinstance(mapper, plan.FusedMapper)
        else (node, mapper)
        for node, mapper in inputs
    ]
