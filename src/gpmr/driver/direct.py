"""A run on one device without a checkpoint: each step is one task, and its shuffle stays in it."""

from __future__ import annotations

from dataclasses import replace

from gpmr.driver.run import Figures, Here, Last, Product, Run, Wishes, warn
from gpmr.model.outcomes.partial import Failed
from gpmr.model.plan import Feed
from gpmr.results.trace import Bar
from gpmr.tasks import pipeline
from gpmr.tasks.base.context import Job, Options, Resources
from gpmr.tasks.pipeline import Shortcut
from gpmr.workers.executor import ThreadCrew


class DirectRun(Run):
    def __init__(self, wishes: Wishes, resources: Resources) -> None:
        super().__init__(wishes)
        self._resources = resources

    def finish(self, product: Here) -> Product:
        if self.wishes.shards:
            self.wishes.shards.write(product.computed)
        return product

    def _attempt(
        self, feeds: list[Feed], last: Last, shortcut: Shortcut | None, squeeze: int
    ) -> tuple[Here, Figures]:
        wishes, crew = self.wishes, ThreadCrew()
        resources = replace(self._resources, squeeze=squeeze) if squeeze else self._resources
        job = Job(resources, Options(wishes.skips, wishes.strict, wishes.watch, warn), crew)
        crew.cancel = job.cancel
        try:
            computed = pipeline.run(job, feeds, last, shortcut)
        except BaseException as error:
            job.discard()
            if isinstance(error, Failed):
                raise error.located() from error.failure.cause
            raise
        finally:
            crew.cancel = lambda: None
        name = min(job.used, default=job.device.name)
        self.trace.bars += [
            Bar(f"{name} lane {spell.lane + 1}", spell.stage, spell.began, spell.ended)
            for spell in crew.spells
        ]
        times = crew.elapsed, crew.work, crew.span
        shuffle = job.strategy, job.shuffled_bytes
        figures = Figures(
            job.tally, job.used or {name}, *shuffle, dict(job.stages), *times, job.operations
        )
        return Here(computed), figures
