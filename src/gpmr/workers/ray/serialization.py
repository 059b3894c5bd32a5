"""How functions, splits and blocks travel between processes.

They are pickled here and not by Ray, whose own copy of cloudpickle would make second copies of the
user's classes.
"""

from __future__ import annotations

import copyreg
import linecache
import pickle
import threading
import uuid
from collections import OrderedDict
from contextvars import ContextVar
from typing import Any

import numpy as np
import ray

from gpmr.closures import snapshot
from gpmr.closures.run_state import RunState
from gpmr.compiler.analysis import source
from gpmr.devices.python import pickling
from gpmr.io.fs.paths import Handle
from gpmr.model import pickles
from gpmr.model.sources import Split
from gpmr.model.support.frozen import frozen
from gpmr.workers.protocol.messages import Broadcast
from gpmr.workers.protocol.work import Work

# A smaller broadcast travels within each request, which is quicker than the object store.
_MAX_INLINE_BYTES = 64 << 10
# How many unpickled broadcasts a process keeps, dropping the least recently used.
_MAX_OPEN_BROADCASTS = 8

_open: OrderedDict[str, Any] = OrderedDict()
_opening = threading.RLock()
# The work of the request that is being unpickled, which holds its source's common data.
_work: ContextVar[Broadcast[Any]] = ContextVar("work")


@frozen
class RayBroadcast:
    """A `Broadcast` whose `data` is a pickle, or a large one's reference in the object store."""

    name: str
    data: Any

    @staticmethod
    def of(content: Any) -> RayBroadcast:
        data = pickles.dumps(content)
        return RayBroadcast(
            uuid.uuid4().hex, data if len(data) <= _MAX_INLINE_BYTES else ray.put(data)
        )

    def open(self) -> Any:
        with _opening:
            if self.name not in _open:
                data = self.data if isinstance(self.data, bytes) else get(self.data)
                _open[self.name] = pickle.loads(data)
            _open.move_to_end(self.name)
            while len(_open) > _MAX_OPEN_BROADCASTS:
                _open.popitem(last=False)
            return _open[self.name]


@frozen
class WorkBroadcast:
    """A `Broadcast` of work: a snapshot of it, and the text of its functions' source files.

    The compiler needs that source, and the files may not be on the node.
    """

    broadcast: RayBroadcast

    @staticmethod
    def of(work: Work, run: RunState) -> WorkBroadcast:
        codes = {f.__code__.co_filename: f.__code__ for f in run.closure.functions}
        texts = {path: text for path, code in codes.items() if (text := source.text_of(code))}
        typed = [f for f in run.closure.functions if f.__code__.co_filename not in texts]
        at_a_prompt = {f.__code__: text for f in typed if (text := source.verified_text(f))}
        process = run.process.for_another_node(run.reader.names)
        work_snapshot = snapshot.take(work, run, process, "the job")
        return WorkBroadcast(RayBroadcast.of((texts, at_a_prompt, work_snapshot)))

    def open(self) -> Any:
        texts, at_a_prompt, work_snapshot = self.broadcast.open()
        for path, text in texts.items():  # without a time, the entry never goes stale
            linecache.cache[path] = len(text), None, text.splitlines(True), path
        for code, text in at_a_prompt.items():
            source.accept_source(code, text)
        return work_snapshot.restore()


@frozen
class SerializedItems:
    """One request's items, pickled with their source's common data only as a reference."""

    data: bytes
    work: Broadcast[Any] | None

    @staticmethod
    def of(items: Any, common: tuple[Any, Broadcast[Any]] | None) -> SerializedItems:
        def reduce(obj: Any) -> Any:
            if common and obj is common[0]:
                return _common, ()
            if isinstance(obj, Handle):
                return Handle, (obj.path,)
            if isinstance(obj, Split) and obj.files():  # the worker reads those itself
                return copyreg.__newobj__, (type(obj),), vars(obj)  # type: ignore[attr-defined]
            return NotImplemented

        return SerializedItems(pickling.dumps(items, reduce), common and common[1])

    def open(self) -> Any:
        if self.work:
            _work.set(self.work)
        return pickle.loads(self.data)


def _common() -> Any:
    return _work.get().open().task_input.common_data


def get(reference: Any) -> Any:
    """Return `ray.get(reference)`, which alone may stall for a second if two actors cross-fetch."""
    ray.wait([reference], fetch_local=True)
    return ray.get(reference)


def pack(obj: Any) -> tuple[bytes, list[Any]]:
    """Pickle an object with its arrays apart, so that Ray copies them straight to its store."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickles.dumps(obj, buffers=buffers)
    return data, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def unpack(message: tuple[bytes, list[Any]]) -> Any:
    """Rebuild the object from `pack`. Its arrays still lie in the object store."""
    return pickle.loads(message[0], buffers=message[1])
