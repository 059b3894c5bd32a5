"""A run on one device without a checkpoint: each step is one task, which holds its own shuffle."""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakSet

from gpmr.devices.memory.block_source import BlockSource
from gpmr.driver.run import LocalResult, Run, RunOptions, StepResult, StepStats, warn
from gpmr.model.data.blocks import Block
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.plan import MapInput, StepEnd
from gpmr.model.sources import Source
from gpmr.results.trace import Bar
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Blocks, resident_bytes
from gpmr.tasks.base.context import TaskContext, TaskOptions, WorkerResources
from gpmr.tasks.pipeline import ReducerRewrite
from gpmr.workers.executor import ThreadExecutor


class DirectRun(Run):
    """A run that calls `tasks.pipeline` in this process, with no scheduler."""

    _new_executor = ThreadExecutor

    def __init__(self, options: RunOptions, resources: WorkerResources) -> None:
        super().__init__(options, resources.spill_dir)
        self._resources = resources
        self._held: WeakSet[Block] = WeakSet()  # what steps have read or made, while it is in use

    def broadcast_limit(self) -> int:
        resources = self._resources
        budget = resources.device.memory_budget(resources.memory, resources.device_memory)
        return max(budget.broadcast, budget.shared)

    def fetch(self, result: LocalResult) -> Blocks:
        return result.computed

    def prefixes(self, source: Source) -> tuple[int, ...]:
        # One small split spares starting every lane on a large one. The map then ends by itself.
        return (1,)

    def finish(self, result: LocalResult) -> StepResult:
        if self.options.shards:
            self.options.shards.write(result.computed, self.options.watch)
        return result

    def _attempt(
        self, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None, backoff: int
    ) -> tuple[LocalResult, StepStats]:
        options, executor = self.options, self._new_executor()
        resources = self._resources
        for one in inputs:
            self._held.update(one.source.blocks if isinstance(one.source, BlockSource) else ())
        if backoff or self._held:
            held = resident_bytes(self._held)
            resources = replace(resources, backoff=backoff, resident_bytes=held)
        shared = options.skips, options.strict, options.watch, warn
        context = TaskContext(resources, TaskOptions(*shared, feeds_step=self._depth > 0), executor)
        executor.cancel = context.cancel
        try:
            pairs = pipeline.run(context, inputs, last, rewrite)
        except BaseException as error:
            context.discard()
            if isinstance(error, RecordFailed):
                raise error.located() from error.failure.cause
            raise
        finally:
            executor.cancel = lambda: None
        context.release()
        self._held.update(pairs.blocks)
        context.trim_heap_if_spilled()
        name = min(context.used_devices, default=context.device.name)
        self.trace.bars += [
            Bar(f"{name} lane {span.lane + 1}", span.stage, span.began, span.ended)
            for span in executor.timeline
        ]
        times = executor.elapsed, executor.work, executor.span
        shuffle = context.strategy, context.shuffled_bytes
        stats = StepStats(
            context.metrics,
            context.used_devices or {name},
            *shuffle,
            dict(context.stages),
            *times,
            context.operations,
        )
        return LocalResult(pairs), stats
