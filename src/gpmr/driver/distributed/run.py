"""A run that is spread over workers, or has a checkpoint: each step becomes phases of tasks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from gpmr.closures import run_state
from gpmr.driver.checkpoint import fingerprint, fingerprint_v1
from gpmr.driver.checkpoint.journal import Checkpoint
from gpmr.driver.distributed import gathering, reduce_phase, splitting, write_phase
from gpmr.driver.distributed.gathering import RemoteResult
from gpmr.driver.distributed.loop import Driver
from gpmr.driver.distributed.map_phases import Files, RowMapPhase, SplitMapPhase
from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.driver.distributed.steps import SAVES, Grains, StepRunner
from gpmr.driver.run import LocalResult, Run, RunOptions, StepResult, StepStats, repeatable
from gpmr.io.arrow import table_source
from gpmr.model.errors import UsageError
from gpmr.model.plan import MapInput, Reduction, Scan, StepEnd, name_of
from gpmr.model.sources import Source
from gpmr.results import export
from gpmr.scheduler.phases import Phase, Task
from gpmr.tasks.base.context import WorkerResources
from gpmr.tasks.pipeline import ReducerRewrite
from gpmr.tasks.reduce import scan
from gpmr.workers.protocol import work
from gpmr.workers.protocol.inputs import TaskInput

_CODE = "code or side data"
_FETCHED = 64 << 20  # a written result of up to this size comes to the driver at once


class _Sweeping(RowMapPhase):
    """A scan's way up, or with each grain's `starts` its way down."""

    kind = "reduce"
    isolates = True
    starts: list[Any] | None = None

    def _items(self, task: Task, stretch: Any) -> Any:
        return (stretch,) if self.starts is None else (stretch, self.starts[task.start])


class DistributedResult(NamedTuple):
    source: PhaseOutputs


class DistributedRun(Run):
    _runner: StepRunner

    def __init__(
        self, options: RunOptions, driver: Driver, home: WorkerResources, files: Files | None
    ) -> None:
        """`home` is what the driver itself has."""
        super().__init__(options)
        self.left: RemoteResult | None = None
        self._driver = driver
        self._pool = driver.pool
        self._home = home
        self._files = files
        self._steps = 0
        self._flags: dict[str, Any] = {"skips": options.skips, "strict": options.strict}

    def step(self, inputs: list[MapInput], last: StepEnd) -> DistributedResult:
        self._steps += 1
        prints = None
        if checkpoint := self._driver.checkpoint:
            prints = self._identify(checkpoint, inputs, last)
        product: DistributedResult = super().step(inputs, last)
        product.source.fingerprint = prints
        return product

    def source_of(self, product: StepResult, lodged: Callable[[], Source]) -> Source:
        size = sum(block.nbytes for block in product.computed.blocks)
        stays = self._pool.is_remote and size <= self._home.memory // 8
        return lodged() if stays else product.source

    def finish(self, product: DistributedResult) -> StepResult:
        pairs, wanted = product.source, self.options.shards
        if wanted:
            write_phase.write(self._runner, pairs, wanted, self._row_step(pairs), self._steps)
            if self._pool.is_remote and pairs.size > min(_FETCHED, self._home.memory // 4):
                self.left = RemoteResult(self._driver, pairs, wanted.folder, self._home)
                return self.left
        return LocalResult(gathering.gather(self._driver, pairs, self._home))

    def _identify(
        self, checkpoint: Checkpoint, inputs: list[MapInput], last: StepEnd
    ) -> dict[str, str]:
        """Return a step's fingerprints, once the checkpoint has proved to be of this job."""
        name, packages = f"step {self._steps}", run_state.current.get().reader.packages
        parts = _identity(inputs, last, skips=self.options.skips)
        if checkpoint.version > 1:
            prints = {part: fingerprint.of(obj, packages) for part, obj in parts.items()}
            checkpoint.require(name, prints)
            return prints
        prints = {part: fingerprint_v1.of(obj) for part, obj in parts.items()}
        checkpoint.require(name, prints)
        # From here on, it is also held to what the first version overlooked.
        checkpoint.require(f"{name} version 2", {_CODE: fingerprint.of(parts[_CODE], packages)})
        return prints

    def _attempt(
        self, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None, backoff: int
    ) -> tuple[DistributedResult, StepStats]:
        name = f"{self._steps}.{int(bool(rewrite))}.{backoff}"
        self._runner = StepRunner(self._driver, name, backoff)
        reduction = last if isinstance(last, Reduction) else None
        stages = [
            self._map(f"map {n}", map_input, reduction, rewrite)
            for n, map_input in enumerate(inputs)
        ]
        outputs = self._outputs(stages)
        outputs.is_divisible = not any(map_input.mapper.is_raw for map_input in inputs)
        if reduction:
            outputs = self._outputs([self._reduce(outputs, reduction, rewrite)])
            outputs.shards = reduction.shards or 1
        elif isinstance(last, Scan):
            outputs = self._outputs([self._scan(outputs, last)])
        for stage in stages:
            self._spare(stage)
        return DistributedResult(outputs), self._runner.stats(stages)

    def _spare(self, stage: Phase, depth: int = 0) -> None:
        """Frees what lies behind a step's input. The input stays, in case a map is lost."""
        for earlier in stage.dependencies:
            if depth and isinstance(earlier, DriverPhase):
                self._driver.release(earlier)
            self._spare(earlier, depth + 1)

    def _map(
        self,
        name: str,
        map_input: MapInput,
        reduction: Reduction | None,
        rewrite: ReducerRewrite | None,
    ) -> DriverPhase:
        source, pool = map_input.source, self._pool
        described = (
            source.layout(),
            table_source.columns_of(source),
            source.in_memory,
            source.common(),
        )
        own = work.MapWork(
            TaskInput(*described), map_input.mapper, reduction, rewrite, **self._flags
        )
        broadcast = pool.broadcast(own)
        speeds = self._driver.speeds(
            _speed_key(map_input.mapper.function), described[0], reduction is None
        )
        stage: RowMapPhase | SplitMapPhase
        grains: Grains | None
        total: int | None
        if isinstance(source, PhaseOutputs):
            stage, total = RowMapPhase(broadcast, pool, source, speeds), len(source)
            grains = self._rows(stage, source, name)
        else:
            stage = SplitMapPhase(pool, self._files, broadcast, speeds, source.common())
            grains, total = splitting.cut(self._runner, self._home, stage, map_input, name)
        stage.isolates = not map_input.mapper.is_raw
        with self.options.watch(total, source.unit) as show:
            self._runner.complete(stage, name, grains, lambda done: show(min(done, total or done)))
        return stage

    def _reduce(
        self, runs: PhaseOutputs, reduction: Reduction, rewrite: ReducerRewrite | None
    ) -> DriverPhase:
        def cut() -> list[tuple[str, int]]:
            is_quick = reduction.is_raw or reduction.reducer is None or reduction.plain_fold()
            least = reduce_phase.WORTH_A_TASK * bool(is_quick)
            found = reduce_phase.cut(runs, len(self._driver.workers()), least, self._largest())
            return [(start.hex(), size) for start, size in found]

        own = work.ReduceWork(reduction, rewrite, **self._flags)
        found = self._runner.fact("ranges", cut)
        cuts = [bytes.fromhex(start) for start, _ in found[1:]]
        speeds = self._driver.speeds(_speed_key(reduction.held()[0]), runs.layout())
        broadcast = self._pool.broadcast(own)
        stage = reduce_phase.ReducePhase(broadcast, self._pool, runs, cuts, speeds)
        stage.max_task_size = self._largest()
        stage.isolates = not reduction.is_raw
        self.trace.ranges = [size for _, size in found]
        self._runner.complete(stage, "reduce", [(size, None) for _, size in found if len(runs)])
        return stage

    def _scan(self, records: PhaseOutputs, plan: Scan) -> DriverPhase:
        own = work.ScanWork(plan, **self._flags)
        broadcast = self._pool.broadcast(own)
        up, down = (_Sweeping(broadcast, self._pool, records) for _ in range(2))
        self._runner.complete(up, "up", self._rows(up, records, "up"))
        totals = self._outputs([up])
        _, states = export.whole(gathering.gather(self._driver, totals, self._home))
        down.starts, down.max_items = scan.prefixes_of(plan.fold, states), 1
        down.rows = [range(up.rows[t.start].start, up.rows[t.stop - 1].stop) for t in totals.tasks]
        homes = (task.holder for task in totals.tasks)
        self._runner.complete(down, "down", list(zip(map(len, down.rows), homes, strict=True)))
        return down

    def _rows(self, stage: RowMapPhase, given: PhaseOutputs, name: str) -> Grains:
        stage.max_task_size = max(1, len(given) * self._largest() // max(1, given.size))
        return stage.cut_rows(self._runner.fact(f"{name} rows", lambda: self._row_step(given)))

    def _row_step(self, given: PhaseOutputs) -> int:
        return max(1, -(-len(given) // (2 * SAVES * len(self._driver.workers()))))

    def _largest(self) -> int:
        """The bytes of pairs that one task takes, so that they need not be spilled."""
        sharers = 1 if self._pool.is_remote else len(self._driver.workers())
        return max(1, self._home.memory // (8 * sharers))

    def _outputs(self, stages: list[DriverPhase]) -> PhaseOutputs:
        return PhaseOutputs(stages, self._driver.workers)


def _identity(inputs: list[MapInput], last: StepEnd, *, skips: bool) -> dict[str, Any]:
    """Return what a step's result depends on, under the names that messages give the parts."""
    sources = [map_input.source for map_input in inputs]
    try:
        if not repeatable(inputs):
            raise NotImplementedError
        identities = [
            (None if isinstance(s, PhaseOutputs) else s.layout(), s.identity()) for s in sources
        ]
    except NotImplementedError:
        raise UsageError(
            "a checkpoint needs input that can be read again; save the pipe or stream to a file"
        ) from None
    code = [map_input.mapper.identity() for map_input in inputs], last.identity(), skips
    return {_CODE: code, "input": identities}


def _speed_key(function: Any) -> Any:
    return getattr(getattr(function, "func", function), "__code__", None) or name_of(function)
