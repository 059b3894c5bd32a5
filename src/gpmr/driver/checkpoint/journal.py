"""A checkpoint: a folder with the finished tasks of a job. docs/formats.md describes it.

Workers write the blocks, and a task counts once the driver has added a line for it to the journal.
So the driver may die at any moment: a file without its line, or half a line, is passed over.

Every JSON key in this module is a stored format, as are the fields of `TaskMetrics` and `Skip`. So
a line calls its phase "stage" and its metrics "tally".
"""

from __future__ import annotations

import fcntl
import json
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from gpmr.io import checkpoint_file
from gpmr.io.write import atomic_output
from gpmr.model.errors import InputError, UsageError
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import Strategy
from gpmr.model.sources import PairRows
from gpmr.workers.protocol.messages import OutputSummary, TaskResult

VERSION = 2
JOURNAL = "journal.jsonl"
_BLOCKS_SUFFIX = ".blocks"
_JOURNAL_START = b'{"format":"gpmr checkpoint","version":'


class _FinishedTask(NamedTuple):
    """A task that the journal records: its work items, its file and its result."""

    start: int
    stop: int
    file: str
    """Its name in the folder, or "" if the task left no pairs."""
    size: int
    """The size of the file, by which one that was cut short is told."""
    result: TaskResult


class Checkpoint:
    """An open checkpoint, locked against other jobs until it is closed."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.version = VERSION
        """The version of its format, which says how the job's fingerprints are taken."""
        self._facts: dict[str, Any] = {}
        self._tasks = defaultdict[str, list[_FinishedTask]](list)
        self._root = os.path.abspath(folder)
        journal = os.path.join(self._root, JOURNAL)
        with atomic_output.explaining(folder):
            os.makedirs(folder, exist_ok=True)
            if os.listdir(folder) and not os.path.exists(journal):
                raise UsageError(f"{folder} holds other files; give a checkpoint its own folder")
            self._file = open(journal, "a+b", buffering=0)  # noqa: SIM115
        try:
            self._lock()
            self._load()
        except BaseException:
            self.close()
            raise
        self.name: str = self.fact("name", lambda: uuid.uuid4().hex)

    def close(self) -> None:
        """Close the journal, which releases the lock."""
        self._file.close()

    def fact(self, name: str, make: Callable[[], Any]) -> Any:
        """Return the value recorded under a name, after recording `make()` if there is none."""
        if name not in self._facts:
            self._facts[name] = self._append({"fact": name, "value": make()})["value"]
        return self._facts[name]

    def knows(self, name: str) -> bool:
        """Return whether a fact has been recorded."""
        return name in self._facts

    def require(self, name: str, fingerprints: dict[str, str]) -> None:
        """Record fingerprints as a fact, or raise `UsageError` if they differ from the recorded."""
        known = self.fact(name, lambda: fingerprints)
        if changed := [part for part in fingerprints if known.get(part) != fingerprints[part]]:
            raise UsageError(
                f"the checkpoint {self.folder} is of another job: the {' and the '.join(changed)} "
                "changed. Delete that folder to start afresh, or name another"
            )

    def new_file(self) -> str:
        """Return a new path in the folder, for an attempt's blocks."""
        return os.path.join(self._root, uuid.uuid4().hex + _BLOCKS_SUFFIX)

    @staticmethod
    def discard(name: str) -> None:
        """Delete an output that does not count, if its name is a file's path."""
        if os.path.isabs(name):
            with suppress(OSError):
                os.unlink(name)

    def record(self, phase_key: str, start: int, stop: int, file: str, result: TaskResult) -> None:
        """Record that a task has finished. `file` holds its pairs, or is "" if it left none."""
        with atomic_output.explaining(self.folder):
            where = {"file": os.path.basename(file), "bytes": file and os.path.getsize(file)}
        self._append(
            {"stage": phase_key, "start": start, "stop": stop, **where, **_to_json(result)}
        )

    def finished(self, phase_key: str) -> Iterator[tuple[int, int, str, TaskResult]]:
        """Yield the start, stop, file and result of a phase's recorded tasks, the latest first.

        Tasks whose files are gone or cut short are left out.
        """
        for task in reversed(self._tasks[phase_key]):
            file = task.file and os.path.join(self._root, task.file)
            with suppress(OSError):
                if not file or os.path.getsize(file) == task.size:
                    yield task.start, task.stop, file, task.result

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another job is using the checkpoint {self.folder}") from None
        except OSError:  # a file system without locks
            pass

    def _load(self) -> None:
        """Read or begin the journal, cut off a torn last line, and delete unrecorded files."""
        self._file.seek(0)
        text = self._file.readall()
        *lines, torn = text.split(b"\n")
        try:
            head, *entries = map(json.loads, lines or [b"null"])
            if not _JOURNAL_START.startswith(text[: len(_JOURNAL_START)]):
                raise ValueError("it is of another program")
            self.version = head["version"] if lines else VERSION
            if self.version > VERSION:
                raise UsageError(
                    f"the checkpoint {self.folder} is from a later gpmr; update this one"
                )
            for entry in entries:
                if "fact" in entry:
                    self._facts[entry["fact"]] = entry["value"]
                else:
                    self._tasks[entry["stage"]].append(_from_json(entry))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"the checkpoint {self.folder} is damaged ({error!r}); delete it to start afresh"
            ) from None
        self._file.truncate(len(text) - len(torn))
        if not lines:
            self._append({"format": "gpmr checkpoint", "version": VERSION})
        recorded = {task.file for tasks in self._tasks.values() for task in tasks}
        for name in os.listdir(self._root):
            if name.endswith(_BLOCKS_SUFFIX) and name not in recorded:
                self.discard(os.path.join(self._root, name))

    def _append(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Add a line to the journal, and return its entry as a later run will read it."""
        line = data = json.dumps(entry, separators=(",", ":")).encode() + b"\n"
        with atomic_output.explaining(self.folder):
            while data:
                data = data[self._file.write(data) :]
        read: dict[str, Any] = json.loads(line)
        return read


def _to_json(result: TaskResult) -> dict[str, Any]:
    summary, layout = result.summary, result.summary.layout
    return {
        "tally": result.metrics.to_json(),
        "pairs": summary.count,
        "size": summary.size,
        "types": [
            list(map(checkpoint_file.type_to_json, side)) for side in (layout.keys, layout.values)
        ],
        "samples": [[code.hex(), weight] for code, weight in summary.samples],
        "value": result.value,
        "devices": result.devices,
        "strategy": result.strategy,
        "shuffled": result.shuffled_bytes,
        "operations": result.operations,
    }


def _from_json(line: dict[str, Any]) -> _FinishedTask:
    keys, values = (tuple(map(checkpoint_file.type_from_json, side)) for side in line["types"])
    samples = [(bytes.fromhex(code), weight) for code, weight in line["samples"]]
    result = TaskResult(
        TaskMetrics.from_json(line["tally"] | {"retries": 0}),
        OutputSummary(line["pairs"], line["size"], PairRows(keys, values), samples),
        line["value"],
        devices=line["devices"],
        strategy=Strategy(line["strategy"]),
        shuffled_bytes=line["shuffled"],
        operations=line["operations"] and tuple(line["operations"]),
    )
    file = os.path.basename(line["file"])
    return _FinishedTask(line["start"], line["stop"], file, line["bytes"], result)
