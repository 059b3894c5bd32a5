"""A run on one device without a checkpoint: each step is one task, which holds its own shuffle."""

from __future__ import annotations

from dataclasses import replace

from gpmr.driver.run import LocalResult, Run, RunOptions, StepResult, StepStats, warn
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.plan import MapInput, StepEnd
from gpmr.results.trace import Bar
from gpmr.tasks import pipeline
from gpmr.tasks.base.context import TaskContext, TaskOptions, WorkerResources
from gpmr.tasks.pipeline import ReducerRewrite
from gpmr.workers.executor import ThreadExecutor


class DirectRun(Run):
    """A run that calls `tasks.pipeline` in this process, with no scheduler."""

    def __init__(self, options: RunOptions, resources: WorkerResources) -> None:
        super().__init__(options)
        self._resources = resources

    def finish(self, result: LocalResult) -> StepResult:
        if self.options.shards:
            self.options.shards.write(result.computed)
        return result

    def _attempt(
        self, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None, backoff: int
    ) -> tuple[LocalResult, StepStats]:
        options, executor = self.options, ThreadExecutor()
        resources = replace(self._resources, backoff=backoff) if backoff else self._resources
        context = TaskContext(
            resources, TaskOptions(options.skips, options.strict, options.watch, warn), executor
        )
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
