"""The plan of a reduce whose keys are hot, and whose reducer needs only summaries of their values.

One thread reduces a key, however many values it has. So if a sample of a large input shows a hot
key, each summary (compiler/analysis/summaries.py) becomes folds of its own, and their results are
joined by key for the rest of the reducer. Distinct values move into the key, and so spread over the
whole device or cluster. Sums alone need no hot key, since they spare the shuffle.

The plan is only ever a faster way to the same answer. If any part of it fails or does not compile,
the step runs as it was written.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gpmr.api import graph
from gpmr.api.explain import Account
from gpmr.api.graph import MAP_ONLY, UNCHANGED, Branch, Demand, Input, Read, Step
from gpmr.api.steps.joining import Join
from gpmr.closures import bytecode, walk
from gpmr.compiler.analysis import summaries as analysis
from gpmr.compiler.analysis.summaries import SplitReducer, Summary
from gpmr.compiler.frontend import messages
from gpmr.compiler.purity.libraries import MUTATING_METHODS
from gpmr.driver.run import Run
from gpmr.model import folds, plan, selections
from gpmr.model.block_steps import How, Numbering
from gpmr.model.errors import CompileError, RecordError, UsageError
from gpmr.model.folds import Reducer
from gpmr.model.plan import MapInput, MapNode, Reduction
from gpmr.model.selections import CountDistinct
from gpmr.model.stages import Stage
from gpmr.model.summarising import mappers
from gpmr.model.summarising.mappers import Function, Kind
from gpmr.results import export
from gpmr.tasks import pipeline

_MIN_INPUT_BYTES = 64 << 20  # less does not repay the builds of the further steps
_SAMPLE_PAIRS = 4096
# A key is hot if it has this share of the sample, and so many pairs that this is no chance.
_HOT_SHARE, _MIN_HOT_PAIRS = 1 / 32, 16
_EFFECTS = MUTATING_METHODS | messages.NAMES | {"counter"}

Folding = Callable[[list[Branch]], Step]
"""Returns the step that gives one result for each key of some pairs."""


class _Plan(NamedTuple):
    """Some foldings, and the reducer that takes their results as its one value."""

    foldings: list[Folding]
    reducer: Function
    needs_positions: bool = False


class Summarising(Step):
    """A step that ends in a `Reduction`, and runs as folds if that is exact and faster."""

    last: Reduction

    def __init__(
        self, inputs: list[Input], last: Reduction, split: SplitReducer | None = None
    ) -> None:
        """Take the parts of the reducer too, if its own source does not show them."""
        super().__init__(inputs, last)
        self._split = split

    def run(self, run: Run, demand: Demand) -> Any:
        inputs = self.opened(run, demand)
        if not self._may_gain(run, inputs) or not (found := self._plan(run, inputs[0])):
            return run.step(inputs, self.last)
        with run.as_one_step(inputs, self.last):
            is_fused = len(found.foldings) == 1 and not (found.needs_positions or run.options.skips)
            if not is_fused:
                inputs = [MapInput(run.step(inputs, MAP_ONLY).source, UNCHANGED)]
            pairs = [Branch(Read(one.source), one.mapper.stages() or ()) for one in inputs]
            joined, *others = (folding(pairs) for folding in found.foldings)
            for other in others:
                joined = Join(joined.as_inputs(), other.as_inputs(), How.INNER)
            last = replace(self.last, reducer=found.reducer)
            with suppress(RecordError, CompileError, UsageError), run.on_trial():
                return Step(joined.as_inputs(), last).run(run, demand)
            return run.step(inputs, self.last)

    def explain(self, demand: Demand, mapper: MapNode = UNCHANGED) -> Account:
        account = super().explain(demand, mapper)
        if self._has_summaries():
            account.lines.append(
                "fold    its summaries instead, if the input is large and a key is hot"
            )
        return account

    def _has_summaries(self) -> bool:
        if self.last.sort_values:
            return False
        if isinstance(reducer := self.last.sole_reducer(), Reducer):
            return any(isinstance(part, CountDistinct) for part in folds.parts_of(reducer))
        return (self._split or analysis.split(reducer)) is not None

    def _may_gain(self, run: Run, inputs: list[MapInput]) -> bool:
        """Return whether the input is large, and the run may read it twice in other steps."""
        if isinstance(self.last.reducer, Reducer) and not self.last.reducer._needs_all:
            return False
        if run.options.has_state or run.options.checkpoint is not None:
            return False
        if any(one.mapper.stages() is None or not one.source.repeatable() for one in inputs):
            return False
        return (
            sum(one.source.rough_bytes() or 0 for one in inputs) >= _MIN_INPUT_BYTES
            and self._has_summaries()
            and not pipeline.gives_messages(inputs[0])  # which the sample would repeat
            and pipeline.rewrite_of(inputs, self.last) is None
        )

    def _plan(self, run: Run, first: MapInput) -> _Plan | None:
        keys, values = _sample(run, first)
        most = max(Counter(keys).values(), default=0)
        is_hot = most >= max(_MIN_HOT_PAIRS, _HOT_SHARE * len(keys))
        if isinstance(reducer := self.last.reducer, Reducer):
            return _plan_of_fold(reducer) if is_hot else None
        split = self._split or analysis.split(reducer)
        assert split is not None
        only_sums = all(summary.kind is Kind.SUM for summary in split.summaries)
        return _plan_of_function(split, values) if is_hot or (only_sums and keys) else None


def _sample(run: Run, map_input: MapInput) -> tuple[list[Any], list[Any]]:
    """Return the keys and values of an input's first pairs, or none if they cannot be had."""
    if map_input.mapper is UNCHANGED:  # stored pairs would be passed on whole
        map_input = replace(map_input, mapper=plan.RecordMapper(mappers.itself))
    for prefix in run.prefixes(map_input.source)[:1]:
        with suppress(RecordError, CompileError), run.unreported():
            mapped = run.fetch(run.step([replace(map_input, prefix=prefix)], MAP_ONLY))
            for block in export.slices(mapped, most=_SAMPLE_PAIRS):
                return block.keys.to_keys(), block.values.to_list()
    return [], []


def _plan_of_function(split: SplitReducer, values: list[Any]) -> _Plan | None:
    """Return the plan of a reducer function, or None if some of its values rule that out."""
    closure = walk.closure_of([summary.item_of for summary in split.summaries], [values])
    codes = [bytecode.references(function.__code__) for function in closure.functions]
    if any(code.stores or code.names & _EFFECTS for code in codes):
        return None
    try:
        found = [_with_check(summary, values) for summary in split.summaries]
    except Exception:  # which the reducer may never meet, or else will raise itself
        return None
    sums = [summary for summary in found if summary.kind is Kind.SUM]
    others = [summary for summary in found if summary.kind is not Kind.SUM]
    foldings: list[Folding] = [partial(_folded_summary, summary) for summary in others]
    if sums:
        terms = partial(mappers.terms, tuple(summary.item_of for summary in sums))
        foldings.append(lambda pairs: _folded(pairs, terms, folds.Sum()))
    places = _places(len(foldings))
    getters = [
        partial(mappers.part, places[-1], sums.index(one))
        if one.kind is Kind.SUM
        else places[others.index(one)]
        for one in found
    ]
    reducer = partial(mappers.reduced, split.rest, partial(mappers.gathered, tuple(getters)))
    return _Plan(foldings, reducer, any(summary.kind is Kind.COUNTS for summary in found))


def _with_check(summary: Summary, values: list[Any]) -> Summary:
    """Return a summary whose items must be like those of some values. Raise if those are not."""
    items = [item for value in values for item in summary.item_of(value)]
    check = mappers.check_for(summary.kind, next((i for i in items if i is not None), None))
    for item in items:
        check(item)
    return summary._replace(item_of=partial(mappers.checked, summary.item_of, check))


def _folded_summary(summary: Summary, pairs: list[Branch]) -> Step:
    kind, item_of, size = summary
    if kind is Kind.DISTINCT:
        return _distinct(item_of, pairs)
    if kind is Kind.COUNTS:
        numbered = Step([(pairs[0].node, Numbering(plan.unchanged))])
        mapper = partial(mappers.position_by_item, item_of)
        counted = _folded([Branch(numbered)], mapper, folds.Several((folds.Min(), folds.Count())))
        return _folded([Branch(counted)], mappers.entry, selections.Distinct())
    fold: Reducer = folds.Min() if kind is Kind.LEAST else folds.Max()
    if size > 1:
        fold = selections.Bottom(size) if kind is Kind.LEAST else selections.Top(size)
    return _folded(pairs, partial(mappers.item, item_of), fold)


def _plan_of_fold(fold: Reducer) -> _Plan:
    """Return the plan of a fold with `CountDistinct`, whose other parts are folded together."""
    parts = folds.parts_of(fold)
    counts = [part for part in parts if isinstance(part, CountDistinct)]
    others = [part for part in parts if not isinstance(part, CountDistinct)]
    foldings: list[Folding] = [partial(_counted, part._bits) for part in counts]
    if others:
        foldings.append(lambda pairs: _folded(pairs, mappers.itself, folds.Several(tuple(others))))
    places = _places(len(foldings))

    def getter(own: Reducer) -> Function:
        if isinstance(own, CountDistinct):
            return places[counts.index(own)]
        if not isinstance(own, folds.Several):
            return partial(mappers.part, places[-1], others.index(own))
        results = partial(mappers.gathered, tuple(map(getter, own.parts)))
        return (
            partial(mappers.named, own.names, results)
            if isinstance(own, folds.Labelled)
            else results
        )

    return _Plan(foldings, partial(mappers.reduced, mappers.paired, getter(fold)))


def _counted(bits: int | None, pairs: list[Branch]) -> Step:
    """Return the step that counts each key's distinct values, or estimates that by a sketch."""
    if bits is None:
        return _distinct(mappers.unless_none, pairs)
    registers = _folded(pairs, partial(mappers.by_register, bits), folds.Max())
    sums = _folded([Branch(registers)], mappers.register_terms, folds.Sum())
    return Step(_mapped([Branch(sums)], partial(mappers.estimated, bits)))


def _distinct(item_of: Function, pairs: list[Branch]) -> Step:
    once = _folded(pairs, partial(mappers.by_item, item_of), folds.Count())
    return _folded([Branch(once)], mappers.one_item, folds.Sum())


def _places(count: int) -> list[Function]:
    """Return the functions that find each of so many results, once they are joined in turn."""
    if count == 1:
        return [mappers.itself]
    earlier = partial(mappers.part, mappers.itself, 0)
    inner = [partial(mappers.composed, place, earlier) for place in _places(count - 1)]
    return [*inner, partial(mappers.part, mappers.itself, 1)]


def _folded(pairs: list[Branch], mapper: Function, fold: Reducer) -> Step:
    return Step(_mapped(pairs, mapper), Reduction(fold))


def _mapped(pairs: list[Branch], mapper: Function) -> list[Input]:
    return graph.inputs_of(pairs, Stage("map", mapper))
