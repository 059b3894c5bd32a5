"""A run that has several workers or a checkpoint: each step becomes phases of tasks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from gpmr.closures import run_state
from gpmr.devices.memory.host import HOST
from gpmr.driver.checkpoint import fingerprint, fingerprint_v1
from gpmr.driver.checkpoint.journal import Checkpoint
from gpmr.driver.distributed import gathering, reduce_phase, splitting, write_phase
from gpmr.driver.distributed.gathering import RemoteResult
from gpmr.driver.distributed.loop import Driver
from gpmr.driver.distributed.map_phases import ClusterFiles, RowMapPhase, SplitMapPhase
from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.driver.distributed.steps import MIN_SAVED_TASKS, StepRunner, WorkItems
from gpmr.driver.run import LocalResult, Run, RunOptions, StepResult, StepStats, repeatable
from gpmr.io.arrow import table_source
from gpmr.model.errors import UsageError
from gpmr.model.plan import Limit, MapInput, Reduction, Scan, StepEnd, Write, codes_of, name_of
from gpmr.model.sources import Source
from gpmr.model.support.frozen import frozen
from gpmr.results import export
from gpmr.scheduler.phases import Phase, Task
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.base.context import WorkerResources
from gpmr.tasks.pipeline import ReducerRewrite
from gpmr.tasks.reduce import scan
from gpmr.workers.protocol import work
from gpmr.workers.protocol.inputs import TaskInput

_CODE = "code or side data"  # a key in checkpoints, and the words of their error
_MAX_BROADCAST_BYTES = 64 << 20
_PREFIXES = 1, 16, 256, 4096
_MAX_FETCHED_BYTES = 64 << 20  # a larger result that was written stays on a cluster until read


class _ScanPhase(RowMapPhase):
    """A scan's sweep up, or its sweep down once it has `starts`."""

    label = "reduce"
    can_isolate_crashes = True
    starts: list[Any] | None = None
    """The state before each work item."""

    def _items(self, task: Task, pair_range: Any) -> Any:
        return (pair_range,) if self.starts is None else (pair_range, self.starts[task.start])


@frozen
class DistributedResult:
    """A step's pairs, which lie on the workers."""

    source: PhaseOutputs

    def __len__(self) -> int:
        return len(self.source)


class DistributedRun(Run):
    """A run whose tasks the `Driver` hands to workers."""

    _runner: StepRunner

    def __init__(
        self,
        options: RunOptions,
        driver: Driver,
        resources: WorkerResources,
        files: ClusterFiles | None,
    ) -> None:
        """Take the driver's own `resources`, and on a cluster the places of the input `files`."""
        super().__init__(options, resources.spill_dir)
        self.remote_result: RemoteResult | None = None
        """The result, if it has been left on the workers."""
        self._driver = driver
        self._pool = driver.pool
        self._resources = resources
        self._files = files
        self._step_count = 0

    @property
    def _work_options(self) -> dict[str, Any]:
        """The options that each phase's work takes, which may differ from step to step."""
        return {"skips": self.options.skips, "strict": self.options.strict}

    def step(self, inputs: list[MapInput], last: StepEnd) -> DistributedResult:
        self._step_count += 1
        fingerprints = None
        if checkpoint := self._driver.checkpoint:
            fingerprints = self._check_fingerprints(checkpoint, inputs, last)
        result: DistributedResult = super().step(inputs, last)
        result.source.fingerprint = fingerprints
        return result

    def step_of_phases(
        self, title: str, complete: Callable[[StepRunner, ClusterFiles | None], DriverPhase]
    ) -> None:
        """Run a step that has no plan. `complete` runs its phases, and returns the map phase."""
        self._step_count += 1
        runner = StepRunner(self._driver, str(self._step_count), 0)
        stats = runner.stats([complete(runner, self._files)])
        self.trace.title = title
        self._finished.append((stats, self.trace.cut()))

    def source_of(self, result: StepResult, cached: Callable[[], Source]) -> Source:
        size = sum(block.nbytes for block in result.computed.blocks)
        stays = self._pool.is_remote and size <= self._resources.memory // 8
        return cached() if stays else result.source

    @property
    def checkpoint_name(self) -> str | None:
        return checkpoint.name if (checkpoint := self._driver.checkpoint) else None

    def broadcast_limit(self) -> int:
        if self._driver.checkpoint:  # a run that resumes it may have another budget
            return 0
        budgets = (self._driver.infos[worker].budget for worker in self._driver.workers())
        return min(_MAX_BROADCAST_BYTES, *(budget.broadcast for budget in budgets))

    def fetch(self, result: DistributedResult) -> Blocks:
        pairs = gathering.gather(self._driver, result.source, self._resources)
        return Blocks(HOST, list(export.slices(pairs, _MAX_BROADCAST_BYTES, len(result.source))))

    def prefixes(self, source: Source) -> tuple[int, ...]:
        # A phase cannot end early, so each try reads several times as far as the one before.
        return () if isinstance(source, PhaseOutputs) or self._driver.checkpoint else _PREFIXES

    def finish(self, result: DistributedResult) -> StepResult:
        pairs, shards = result.source, self.options.shards
        if shards:
            sizes = self._rows_per_item(pairs), self._step_count
            write_phase.write(self._runner, pairs, shards, self.options.watch, *sizes)
            if self._pool.is_remote and pairs.size > min(
                _MAX_FETCHED_BYTES, self._resources.memory // 4
            ):
                self.remote_result = RemoteResult(
                    self._driver, pairs, shards.folder, self._resources
                )
                return self.remote_result
        return LocalResult(gathering.gather(self._driver, pairs, self._resources))

    def _check_fingerprints(
        self, checkpoint: Checkpoint, inputs: list[MapInput], last: StepEnd
    ) -> dict[str, str]:
        """Return a step's fingerprints, once the checkpoint has proved to be of this job."""
        name, packages = f"step {self._step_count}", run_state.current.get().reader.packages
        parts = _identity(inputs, last, skips=self.options.skips)
        if checkpoint.version > 1:
            fingerprints = {part: fingerprint.of(obj, packages) for part, obj in parts.items()}
            checkpoint.require(name, fingerprints)
            return fingerprints
        fingerprints = {part: fingerprint_v1.of(obj) for part, obj in parts.items()}
        checkpoint.require(name, fingerprints)
        # From here on, it is also held to what the first version overlooked.
        checkpoint.require(f"{name} version 2", {_CODE: fingerprint.of(parts[_CODE], packages)})
        return fingerprints

    def _attempt(
        self, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None, backoff: int
    ) -> tuple[DistributedResult, StepStats]:
        # Checkpoints hold this name, and those that the methods below give their phases and facts.
        name = f"{self._step_count}.{int(bool(rewrite))}.{backoff}"
        self._runner = StepRunner(self._driver, name, backoff)
        reduction = last if isinstance(last, Reduction) else None
        map_phases = [
            self._map(f"map {n}", map_input, last, rewrite) for n, map_input in enumerate(inputs)
        ]
        outputs = self._outputs(map_phases)
        outputs.is_divisible = not any(map_input.mapper.is_raw for map_input in inputs)
        if reduction:
            outputs = self._outputs([self._reduce(outputs, reduction, rewrite)])
            outputs.shards = reduction.shards or 1
        elif isinstance(last, Scan):
            outputs = self._outputs([self._scan(outputs, last)])
        for phase in map_phases:
            self._release_behind(phase)
        return DistributedResult(outputs), self._runner.stats(map_phases)

    def _release_behind(self, phase: Phase, depth: int = 0) -> None:
        """Free the outputs behind a step's input. The input stays, in case a map task is lost."""
        for earlier in phase.dependencies:
            if depth and isinstance(earlier, DriverPhase):
                self._driver.release(earlier)
            self._release_behind(earlier, depth + 1)

    def _map(
        self,
        name: str,
        map_input: MapInput,
        last: StepEnd,
        rewrite: ReducerRewrite | None,
    ) -> DriverPhase:
        """Run the map phase of one input."""
        source, pool = map_input.source, self._pool
        reduction = last if isinstance(last, Reduction) else None
        limit = last if isinstance(last, Limit) else None
        described = (
            source.layout(),
            table_source.columns_of(source),
            source.in_memory,
            source.common(),
        )
        map_work = work.MapWork(
            TaskInput(*described),
            map_input.mapper,
            reduction,
            rewrite,
            last if isinstance(last, Limit | Write) else None,
            **self._work_options,
        )
        broadcast = pool.broadcast(map_work)
        speeds = self._driver.speeds(
            _speed_key(map_input.mapper.function), described[0], reduction is None
        )
        phase: RowMapPhase | SplitMapPhase
        work_items: WorkItems | None
        total: int | None
        if isinstance(source, PhaseOutputs):
            phase, total = RowMapPhase(broadcast, pool, source, speeds), len(source)
            work_items = self._row_items(phase, source, name)
        else:
            phase = SplitMapPhase(pool, self._files, broadcast, speeds, source.common())
            phase.pairs_wanted = limit.count if limit else math.inf
            work_items, total = splitting.cut(self._runner, self._resources, phase, map_input, name)
        phase.can_isolate_crashes = not map_input.mapper.is_raw
        with self.options.watch(total, source.unit) as show:
            self._runner.complete(
                phase, name, work_items, lambda done: show(min(done, total or done))
            )
        return phase

    def _reduce(
        self, runs: PhaseOutputs, reduction: Reduction, rewrite: ReducerRewrite | None
    ) -> DriverPhase:
        """Cut the map's sorted runs into ranges of keys, and run the reduce phase on them."""

        def cut() -> list[tuple[str, int]]:
            is_quick = reduction.is_raw or reduction.reducer is None or reduction.plain_fold()
            min_bytes = reduce_phase.MIN_TASK_BYTES * bool(is_quick)
            ranges = reduce_phase.cut(
                runs, len(self._driver.workers()), min_bytes, self._max_task_bytes()
            )
            return [(start.hex(), size) for start, size in ranges]

        reduce_work = work.ReduceWork(reduction, rewrite, **self._work_options)
        ranges = self._runner.fact("ranges", cut)
        cuts = [bytes.fromhex(start) for start, _ in ranges[1:]]
        speeds = self._driver.speeds(_speed_key(reduction.held()[0]), runs.layout())
        broadcast = self._pool.broadcast(reduce_work)
        phase = reduce_phase.ReducePhase(broadcast, self._pool, runs, cuts, speeds)
        phase.max_task_size = self._max_task_bytes()
        phase.can_isolate_crashes = not reduction.is_raw
        self.trace.ranges = [size for _, size in ranges]
        self._runner.complete(phase, "reduce", [(size, None) for _, size in ranges if len(runs)])
        return phase

    def _scan(self, records: PhaseOutputs, node: Scan) -> DriverPhase:
        """Run a scan's two phases, between which the driver scans the tasks' totals."""
        scan_work = work.ScanWork(node, **self._work_options)
        broadcast = self._pool.broadcast(scan_work)
        up, down = (_ScanPhase(broadcast, self._pool, records) for _ in range(2))
        self._runner.complete(up, "up", self._row_items(up, records, "up"))
        totals = self._outputs([up])
        _, states = export.whole(gathering.gather(self._driver, totals, self._resources))
        down.starts, down.max_items = scan.prefixes_of(node.fold, states), 1
        down.rows = [range(up.rows[t.start].start, up.rows[t.stop - 1].stop) for t in totals.tasks]
        homes = (task.holder for task in totals.tasks)
        self._runner.complete(down, "down", list(zip(map(len, down.rows), homes, strict=True)))
        return down

    def _row_items(self, phase: RowMapPhase, pairs: PhaseOutputs, name: str) -> WorkItems:
        """Return the work items of a phase over an earlier one's pairs, and limit its tasks."""
        phase.max_task_size = max(1, len(pairs) * self._max_task_bytes() // max(1, pairs.size))
        return phase.cut_rows(self._runner.fact(f"{name} rows", lambda: self._rows_per_item(pairs)))

    def _rows_per_item(self, pairs: PhaseOutputs) -> int:
        return max(1, -(-len(pairs) // (2 * MIN_SAVED_TASKS * len(self._driver.workers()))))

    def _max_task_bytes(self) -> int:
        """Return the most bytes of pairs for one task, so that they need not be spilled."""
        sharers = 1 if self._pool.is_remote else len(self._driver.workers())
        return max(1, self._resources.memory // (8 * sharers))

    def _outputs(self, phases: list[DriverPhase]) -> PhaseOutputs:
        return PhaseOutputs(phases, self._driver.workers)


def _identity(inputs: list[MapInput], last: StepEnd, *, skips: bool) -> dict[str, Any]:
    """Return what a step's result depends on, under the names that messages give the parts."""
    sources = [map_input.source for map_input in inputs]
    try:
        if not repeatable(inputs):
            raise NotImplementedError
        identities = [
            (None if isinstance(s, PhaseOutputs) else s.layout().identity(), s.identity())
            for s in sources
        ]
    except NotImplementedError:
        raise UsageError(
            "a checkpoint needs input that can be read again; save the pipe or stream to a file"
        ) from None
    code = [map_input.mapper.identity() for map_input in inputs], last.identity(), skips
    return {_CODE: code, "input": identities}


def _speed_key(function: Any) -> Any:
    """Return what tells a function's work apart from run to run, without keeping its data."""
    return codes if any(codes := codes_of(function)) else name_of(function)
