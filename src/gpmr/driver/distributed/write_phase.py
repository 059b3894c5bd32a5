"""The write phase of a spread job.

Each attempt writes its shards in a folder of its own. The driver moves those of an accepted attempt
into the draft, which gets its real name last.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gpmr.devices.memory.host import HOST
from gpmr.driver.checkpoint import fingerprint
from gpmr.driver.distributed.map_phases import RowMapPhase
from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.driver.distributed.steps import StepRunner
from gpmr.io.write import atomic_output, drafts, formats
from gpmr.io.write.columns import Outline
from gpmr.results import to_rows
from gpmr.results.to_rows import Form, Shards
from gpmr.scheduler.phases import Task
from gpmr.tasks.base.block_store import Blocks
from gpmr.workers.pool import Pool
from gpmr.workers.protocol import work
from gpmr.workers.protocol.messages import Broadcast, LocalBroadcast, TaskRequest, TaskResult
from gpmr.workers.protocol.selections import ShardSelection

_LARGEST = 1 << 30


class _Surveying(RowMapPhase):
    kind = "write"
    holds = is_lasting = False

    def _items(self, task: Task, stretch: Any) -> Any:
        return stretch


class _Writing(DriverPhase):
    kind = "write"
    holds = False

    def __init__(
        self,
        broadcast: Broadcast[Any],
        own: work.WriteWork,
        pool: Pool,
        pairs: PhaseOutputs,
        draft: str,
    ) -> None:
        super().__init__(broadcast, pairs.stages)
        self.max_task_size = _LARGEST
        self._own = own
        self._pool = pool
        self._pairs = pairs
        self._draft = draft

    def order(self, task: Task, worker: str, output: str) -> TaskRequest:
        pairs = self._pairs
        wanted = ShardSelection(range(task.start, task.stop), pairs.shards, len(pairs))
        return TaskRequest(
            output, self.work, LocalBroadcast((pairs.shared(self._pool.broadcast), wanted))
        )

    def accept(self, task: Task, worker: str, receipt: TaskResult) -> None:
        """From now on its value is its files' sizes."""
        with atomic_output.explaining(self._own.shards.folder):
            for name in self._names(task.start, task.stop):
                written = os.path.join(self._own.attempts, receipt.value, name)
                os.replace(written, os.path.join(self._draft, name))
            receipt.value = self._sizes(task.start, task.stop)

    def is_intact(self, start: int, stop: int, receipt: TaskResult) -> bool:
        with suppress(OSError):
            return bool(self._sizes(start, stop) == receipt.value)
        return False

    def _names(self, start: int, stop: int) -> list[str]:
        ending = self._own.shards.format.ending
        return [
            atomic_output.shard_name(at, self._pairs.shards, ending) for at in range(start, stop)
        ]

    def _sizes(self, start: int, stop: int) -> list[int]:
        return [os.path.getsize(os.path.join(self._draft, n)) for n in self._names(start, stop)]


def write(runner: StepRunner, pairs: PhaseOutputs, shards: Shards, step: int, steps: int) -> None:
    """`step` is the rows in a grain of a survey. The job has that many `steps`."""

    def surveyed(form: Form | None) -> list[Any]:
        stage = _Surveying(pool.broadcast(work.SurveyWork(shards, form)), pool, pairs)
        runner.complete(stage, "survey", stage.cut_rows(step))
        return [done.receipt.value for done in stage.done()]

    def note_written() -> None:
        if checkpoint:
            checkpoint.fact(shards.identity(), lambda: steps)

    pool, checkpoint = runner.pool, runner.driver.checkpoint
    if checkpoint and shards.is_written(checkpoint.knows):
        # An earlier run was killed before it could return.
        if checkpoint.fact(shards.identity(), int) == steps:
            return
        atomic_output.check_folder(shards.folder)
    if not len(pairs):
        note_written()
        shards.write(Blocks(HOST, shards=pairs.shards))
        return
    form: Form = pairs.layout()
    if not to_rows.is_typed(pairs.layout()):
        form = Outline()
        for outline in surveyed(None):
            form.add(outline)
    names, types = to_rows.names_of(form, shards.names), None
    if formats.has_types(shards.format):
        types = formats.joint_types(shards.folder, shards.format, names, surveyed(form))
    lasting = fingerprint.of([checkpoint.name, shards.identity()])[:32] if checkpoint else None
    with (
        atomic_output.draft_folder(shards.folder, lasting) as draft,
        _attempts(shards, draft) as folder,
    ):
        own = work.WriteWork(shards, form, types, folder)
        stage = _Writing(pool.broadcast(own), own, pool, pairs, draft)
        runner.complete(
            stage, f"write {lasting}", [(pairs.size // pairs.shards, None)] * pairs.shards
        )
        note_written()


@contextmanager
def _attempts(shards: Shards, draft: str) -> Iterator[str]:
    folder = f"{draft}-attempts"
    with drafts.temporary(folder):
        with atomic_output.explaining(shards.folder):
            os.makedirs(folder, exist_ok=True)
        yield folder
