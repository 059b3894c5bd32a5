"""A folder with the finished tasks of a job. docs/formats.md describes it.

Workers write the blocks, and a task counts once the driver has added a line for it to the journal.
So the driver may die at any moment: a file without its line, or half a line, is passed over.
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
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.plan import Strategy
from gpmr.model.sources import PairRows
from gpmr.workers.protocol.messages import OutputSummary, TaskResult

VERSION = 2
JOURNAL = "journal.jsonl"
_BLOCKS = ".blocks"
_START = b'{"format":"gpmr checkpoint","version":'


class _Finished(NamedTuple):
    start: int
    stop: int
    file: str
    """Its name in the folder, or "" if the task left no pairs."""
    size: int
    receipt: TaskResult


class Checkpoint:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.version = VERSION
        """That of its format, which says how the job's fingerprints are taken."""
        self._facts: dict[str, Any] = {}
        self._tasks = defaultdict[str, list[_Finished]](list)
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
        self._file.close()

    def fact(self, name: str, make: Callable[[], Any]) -> Any:
        """What the first run decided."""
        if name not in self._facts:
            self._facts[name] = self._add({"fact": name, "value": make()})["value"]
        return self._facts[name]

    def knows(self, name: str) -> bool:
        return name in self._facts

    def require(self, name: str, fingerprints: dict[str, str]) -> None:
        known = self.fact(name, lambda: fingerprints)
        if changed := [part for part in fingerprints if known.get(part) != fingerprints[part]]:
            raise UsageError(
                f"the checkpoint {self.folder} is of another job: the {' and the '.join(changed)} "
                "changed. Delete that folder to start afresh, or name another"
            )

    def new_file(self) -> str:
        return os.path.join(self._root, uuid.uuid4().hex + _BLOCKS)

    @staticmethod
    def discard(name: str) -> None:
        """An output that does not count, if it is a file."""
        if os.path.isabs(name):
            with suppress(OSError):
                os.unlink(name)

    def record(self, stage: str, start: int, stop: int, file: str, receipt: TaskResult) -> None:
        with atomic_output.explaining(self.folder):
            kept = {"file": os.path.basename(file), "bytes": file and os.path.getsize(file)}
        self._add({"stage": stage, "start": start, "stop": stop, **kept, **_to_json(receipt)})

    def finished(self, stage: str) -> Iterator[tuple[int, int, str, TaskResult]]:
        """The latest first, without those whose files are gone or cut short."""
        for task in reversed(self._tasks[stage]):
            file = task.file and os.path.join(self._root, task.file)
            with suppress(OSError):
                if not file or os.path.getsize(file) == task.size:
                    yield task.start, task.stop, file, task.receipt

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another job is using the checkpoint {self.folder}") from None
        except OSError:  # a file system without locks
            pass

    def _load(self) -> None:
        self._file.seek(0)
        text = self._file.readall()
        *lines, torn = text.split(b"\n")
        try:
            head, *entries = map(json.loads, lines or [b"null"])
            if not _START.startswith(text[: len(_START)]):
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
            self._add({"format": "gpmr checkpoint", "version": VERSION})
        wanted = {task.file for tasks in self._tasks.values() for task in tasks}
        for name in os.listdir(self._root):
            if name.endswith(_BLOCKS) and name not in wanted:
                self.discard(os.path.join(self._root, name))

    def _add(self, entry: dict[str, Any]) -> dict[str, Any]:
        """It gives the entry as a later run will read it."""
        line = data = json.dumps(entry, separators=(",", ":")).encode() + b"\n"
        with atomic_output.explaining(self.folder):
            while data:
                data = data[self._file.write(data) :]
        read: dict[str, Any] = json.loads(line)
        return read


def _to_json(receipt: TaskResult) -> dict[str, Any]:
    summary, layout = receipt.summary, receipt.summary.layout
    return {
        "tally": receipt.metrics.to_json(),
        "pairs": summary.count,
        "size": summary.size,
        "types": [
            list(map(checkpoint_file.type_to_json, side)) for side in (layout.keys, layout.values)
        ],
        "samples": [[code.hex(), weight] for code, weight in summary.samples],
        "value": receipt.value,
        "devices": receipt.devices,
        "strategy": receipt.strategy,
        "shuffled": receipt.shuffled_bytes,
        "operations": receipt.operations,
    }


def _from_json(line: dict[str, Any]) -> _Finished:
    keys, values = (tuple(map(checkpoint_file.type_from_json, side)) for side in line["types"])
    samples = [(bytes.fromhex(code), weight) for code, weight in line["samples"]]
    receipt = TaskResult(
        TaskMetrics.from_json(line["tally"] | {"retries": 0}),
        OutputSummary(line["pairs"], line["size"], PairRows(keys, values), samples),
        line["value"],
        devices=line["devices"],
        strategy=Strategy(line["strategy"]),
        shuffled_bytes=line["shuffled"],
        operations=line["operations"] and tuple(line["operations"]),
    )
    file = os.path.basename(line["file"])
    return _Finished(line["start"], line["stop"], file, line["bytes"], receipt)
