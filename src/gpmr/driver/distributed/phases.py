"""A phase together with its work, and the outputs that some phases have left on the workers."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from gpmr.devices.memory.block_source import joint_layout
from gpmr.model.outcomes.skips import MOST_SKIPS
from gpmr.model.sources import PairRows, Sizing, Source, Split
from gpmr.scheduler.phases import Phase, Speeds, Task
from gpmr.scheduler.policy import Scheduler
from gpmr.workers.protocol.inputs import Manifest, PairRange
from gpmr.workers.protocol.messages import Broadcast, TaskRequest, TaskResult
from gpmr.workers.protocol.selections import OutputRef, RowSelection


@dataclass
class AcceptedAttempt:
    """What a task's accepted attempt gave."""

    name: str
    receipt: TaskResult
    seconds: float = 0.0


class DriverPhase(Phase):
    kind: str
    """As the timeline names it."""
    report_stage: str | None = None
    """The stage of the report that its time counts towards, if that is not `kind`."""
    holds = True
    """Whether its outputs stay on the workers, and so can be lost."""
    is_lasting = True
    """Whether a checkpoint keeps its tasks."""
    isolates = False
    """Whether Python workers could run it, and find the record that kills."""
    backoff = 0
    """How often memory has run out for its step."""

    def __init__(
        self, work: Broadcast[Any], needs: Sequence[Phase] = (), speeds: Speeds | None = None
    ) -> None:
        super().__init__(needs, speeds)
        self.work = work
        self.results: dict[Task, AcceptedAttempt] = {}
        """They stay while a lost output is made again, so that it is counted once."""
        self.key: str | None = None
        """Its name in the checkpoint, if there is one."""
        self.version = 0
        """It changes whenever an output moves."""
        self.is_numbered = False
        """Whether a later stage has counted on the number of pairs in each output."""
        self.progress = 0
        self._with_skips: set[Task] = set()

    def order(self, task: Task, worker: str, output: str) -> TaskRequest:
        raise NotImplementedError

    def accept(self, task: Task, worker: str, receipt: TaskResult) -> None:
        """Before the checkpoint hears of it."""

    def trim_skips(self, task: Task) -> None:
        """Take in a finished task's skipped records, and drop all but the stage's first."""
        if not self.results[task].receipt.metrics.skips:
            return
        tasks, self._with_skips, room = sorted({task, *self._with_skips}), set(), MOST_SKIPS
        for one in tasks:
            skips = self.results[one].receipt.metrics.skips
            del skips[room:]
            room -= len(skips)
            if skips:
                self._with_skips.add(one)

    def is_intact(self, start: int, stop: int, receipt: TaskResult) -> bool:
        """Whether what an earlier run left of a task is still there."""
        return True

    def feed(self) -> bool:
        """Adds grains from a stream, if it is short of them. It says whether it did."""
        return False

    def where(self, task: Task) -> str:
        return f"a task of the {self.kind} phase"

    def let_go(self, holder: str | None) -> list[Task]:
        """Of the outputs that a worker held. A checkpoint still has them; others are made again."""
        if not self.key:
            return Scheduler.requeue_outputs(self, holder)
        tasks = list(self.done_by_holder.pop(holder, ()))
        for task in tasks:
            self.finish(task, None)
        return tasks

    def done(self) -> list[AcceptedAttempt]:
        return [self.results[task] for task in sorted(self.results)]


class PhaseOutputs(Source):
    """Of some complete stages, in order. As a source it is only described, and never cut."""

    in_memory = True

    def __init__(self, stages: Sequence[DriverPhase], workers: Callable[[], list[str]]) -> None:
        self.stages = list(stages)
        self.shards = 1
        self.is_divisible = True
        """Whether a task would give the same pairs again, so that two may each read part."""
        self.fingerprint: Any = None
        self.tasks = [task for stage in stages for task in sorted(stage.results)]
        self._workers = workers
        summaries = [self.done(task).receipt.summary for task in self.tasks]
        self.size = sum(summary.size for summary in summaries)
        self.befores = [0, *accumulate(summary.count for summary in summaries)]
        self._layout = joint_layout([summary.layout for summary in summaries if summary.count])
        self._shared: tuple[Any, Broadcast[Manifest]] | None = None

    def __len__(self) -> int:
        return self.befores[-1]

    def __bool__(self) -> bool:
        return True

    def layout(self) -> PairRows:
        return self._layout

    def identity(self) -> Any:
        return self.fingerprint

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        raise NotImplementedError

    @staticmethod
    def done(task: Task) -> AcceptedAttempt:
        done: AcceptedAttempt = task.phase.results[task]
        return done

    def holder(self, position: int, workers: list[str] | None = None) -> str:
        """Any worker can stand in for the one that wrote a checkpoint's file."""
        if (holder := self.tasks[position].holder) is not None:
            return holder
        workers = workers or self._workers()
        return workers[position % len(workers)]

    def manifest(self, positions: range) -> Manifest:
        found: Manifest = {}
        workers = self._workers() if any(stage.key for stage in self.stages) else None
        for at in positions:
            if self.befores[at] < self.befores[at + 1]:
                held = OutputRef(at, self.done(self.tasks[at]).name, self.befores[at])
                found.setdefault(self.holder(at, workers), []).append(held)
        return found

    def shared(self, share: Callable[[Manifest], Broadcast[Manifest]]) -> Broadcast[Manifest]:
        """The whole manifest. It is made once for all the tasks that read it, and after a loss."""
        version = [stage.version for stage in self.stages]
        if self._shared is None or self._shared[0] != version:
            self._shared = version, share(self.manifest(range(len(self.tasks))))
        return self._shared[1]

    def stretch(self, start: int, stop: int) -> PairRange:
        positions = range(bisect_right(self.befores, start) - 1, bisect_left(self.befores, stop))
        return PairRange(self.manifest(positions), RowSelection(start, stop))

    def grains(self, step: int) -> Iterator[tuple[range, str | None]]:
        """Stretches of at most `step` rows, each with its holder."""
        for stage in self.stages:
            stage.is_numbered = True
        for at, task in enumerate(self.tasks):
            rows = range(self.befores[at], self.befores[at + 1])
            own = step if self.is_divisible else max(1, len(rows))
            yield from ((rows[n : n + own], task.holder) for n in range(0, len(rows), own))
