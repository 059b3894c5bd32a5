"""The methods that run a job at once, and give its records: as a list, a count or a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Literal

from gpmr.api import graph, running
from gpmr.api.engine import Engine
from gpmr.api.graph import Branch, Demand, Input, Step
from gpmr.api.progress import Progress
from gpmr.devices.memory.host import HOST
from gpmr.driver.run import LocalResult, Outcome, Run, RunOptions
from gpmr.io.fs import paths
from gpmr.model import plan, stages
from gpmr.model.folds import Count
from gpmr.model.plan import PREFIX_SPLIT_BYTES
from gpmr.model.selections import checked_count
from gpmr.model.sources import Layout
from gpmr.results import export, record_tables
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Blocks

OnError = Literal["raise", "skip"]


class Collecting:
    """The base of `Dataset` that gives its records to the caller."""

    _branches: list[Branch]

    def collect(
        self,
        engine: Engine | None = None,
        *,
        on_error: OnError = "raise",
        strict: bool = False,
        checkpoint: paths.Path | None = None,
        progress: Progress = None,
    ) -> list[Any]:
        """Run the job, and return all its records. It raises what `Pairs.run` does.

        Args:
            engine: As for `Pairs.run`.
            on_error: As for `Pairs.run`.
            strict: As for `Pairs.run`.
            checkpoint: As for `Pairs.run`.
            progress: As for `Pairs.run`.

        Returns:
            A list of the records, in order.

        Example:
            >>> gpmr.from_items([1, 2, 3]).transform(lambda n: n * n).collect()
            [1, 4, 9]
        """
        options = running.options_of(on_error, strict, checkpoint, progress)
        return self._records_in(self._computed_by(engine, options))

    def count(
        self,
        engine: Engine | None = None,
        *,
        on_error: OnError = "raise",
        strict: bool = False,
        checkpoint: paths.Path | None = None,
        progress: Progress = None,
    ) -> int:
        """Run the job, and count its records. It raises what `Pairs.run` does.

        Args:
            engine: As for `Pairs.run`.
            on_error: As for `Pairs.run`.
            strict: As for `Pairs.run`.
            checkpoint: As for `Pairs.run`.
            progress: As for `Pairs.run`.

        Returns:
            The number of records.

        Example:
            >>> gpmr.from_items(["tea", "", "jam"]).filter(bool).count()
            2
        """
        options = running.options_of(on_error, strict, checkpoint, progress)
        result, _ = running.run_step(counting(self._branches), engine, options)
        return sum(export.whole(result.computed)[1])

    def take(
        self,
        n: int,
        engine: Engine | None = None,
        *,
        on_error: OnError = "raise",
        strict: bool = False,
        checkpoint: paths.Path | None = None,
        progress: Progress = None,
    ) -> list[Any]:
        """Run the job as far as its first records. It raises what `Pairs.run` does.

        Reading stops soon after there are enough, and a record that would fail later is no error.
        A sort, join or reduce before it still reads all its input.

        Args:
            n: The most records to return.
            engine: As for `Pairs.run`.
            on_error: As for `Pairs.run`.
            strict: As for `Pairs.run`.
            checkpoint: As for `Pairs.run`.
            progress: As for `Pairs.run`.

        Returns:
            A list of the first `n` records, or of all if there are fewer.

        Raises:
            UsageError: `n` is not an integer of 0 or more.

        Example:
            >>> gpmr.from_items(["4", "5", "six"]).transform(int).take(2)
            [4, 5]
        """
        n = checked_count("take", n)
        options = running.options_of(on_error, strict, checkpoint, progress)
        if n == 0:
            return []
        step = Step(graph.inputs_of(self._branches, stages.KEYLESS), plan.Limit(n))
        result, _ = running.execute(partial(_taken, step.inputs, n), step, engine, options)
        return export.whole(result.computed)[1]

    def to_arrow(
        self,
        engine: Engine | None = None,
        *,
        on_error: OnError = "raise",
        strict: bool = False,
        checkpoint: paths.Path | None = None,
        progress: Progress = None,
    ) -> Any:
        """Run the job, and return its records as a table. It raises what `Pairs.run` does.

        Each field of a row, dict, named tuple or dataclass is a column of that name, and a record
        within one is a struct. Other records are in `value`, or for tuples `value_0` and so on. The
        keys of `Pairs` come first, and are named likewise after `key`.

        Args:
            engine: As for `Pairs.run`.
            on_error: As for `Pairs.run`.
            strict: As for `Pairs.run`.
            checkpoint: As for `Pairs.run`.
            progress: As for `Pairs.run`.

        Returns:
            A `pyarrow.Table` with a row for each record.

        Raises:
            UsageError: No Arrow type holds all of a column's cells.

        Example:
            >>> words = gpmr.from_items(["tea", "milk"])
            >>> words.transform(lambda w: {"word": w, "size": len(w)}).to_arrow().to_pydict()
            {'word': ['tea', 'milk'], 'size': [3, 4]}
        """
        options = running.options_of(on_error, strict, checkpoint, progress)
        return record_tables.table(self._computed_by(engine, options), self._layout)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Run the job on the default engine, and export the table of `to_arrow` piece by piece."""
        reader = record_tables.reader(self._computed_by(None, running.options_of()), self._layout)
        return reader.__arrow_c_stream__(requested_schema)

    def _as_step(self) -> Step:
        """Return the step whose pairs hold the records."""
        return Step(graph.inputs_of(self._branches, stages.KEYLESS))

    def _layout(self) -> Layout | None:
        """Return the layout of the pairs of `_as_step`, if that can be told without running it."""
        return self._as_step().explain(Demand()).layout

    def _records_in(self, computed: Blocks) -> list[Any]:
        """Return the records that the pairs of `_as_step` hold."""
        return export.whole(computed)[1]

    def _computed_by(self, engine: Engine | None, options: RunOptions) -> Blocks:
        return running.run_step(self._as_step(), engine, options)[0].computed


def counting(branches: list[Branch]) -> Step:
    """Return the step whose one value, if it has any, is the number of records."""
    branches = [
        Branch(branch.node.counted()) if branch.stages == (stages.VALUES,) else branch
        for branch in branches
    ]
    return Step(graph.inputs_of(branches, stages.TALLY), plan.Reduction(Count()))


def _taken(inputs: list[Input], n: int, run: Run) -> Outcome:
    records = first(inputs, n, run, lambda result: run.finish(result).computed)
    return LocalResult(Blocks(HOST, lists=([None] * len(records), records))), run.report()


def first(inputs: list[Input], n: int, run: Run, gather: Callable[[Any], Blocks]) -> list[Any]:
    """Return the first `n` values of some inputs, each of which is opened only if it is needed.

    `gather` brings a step's result into this process.
    """
    records: list[Any] = []
    for one in inputs:
        (map_input,) = Step([one]).opened(run, Demand())
        limit, found = plan.Limit(n - len(records)), []
        for prefix in _prefixes(run, map_input):
            pairs = gather(run.step([replace(map_input, prefix=prefix)], limit))
            if len(found := list(islice(_values(pairs), limit.count))) == limit.count:
                break
        if len(records := records + found) == n:
            break
    return records


def _prefixes(run: Run, map_input: plan.MapInput) -> Iterator[int | None]:
    """Yield each `MapInput.prefix` to try in turn. The last is None, for all of the source."""
    source = map_input.source
    if source.repeatable() and not (run.options.has_state or pipeline.gives_messages(map_input)):
        size = source.rough_bytes() or math.inf
        yield from (count for count in run.prefixes(source) if count * PREFIX_SPLIT_BYTES < size)
    yield None


def _values(pairs: Blocks) -> Iterator[Any]:
    """Yield the values of a `Limit`'s result, and raise a deferred failure in its place."""
    for keys, values in export.batches(pairs):
        for has_failed, value in zip(keys, values, strict=True):
            if has_failed:
                raise value.located()
            yield value
