"""An actor for each GPU of a cluster, or for each node that has none.

Ray neither restarts them nor retries their calls: it would rebuild a lost output only on the same
actor, and hang where it has no room for that. A frozen actor gives no error, so each is asked for
a sign of life, and ended if none comes.
"""

from __future__ import annotations

import math
import os
import pickle
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gpmr.closures import logs, process, run_state
from gpmr.model import retries
from gpmr.model.errors import Error
from gpmr.workers.pool import Answered, Event, Joined, Lost, Pool
from gpmr.workers.protocol.messages import Broadcast, TaskRequest
from gpmr.workers.protocol.output_store import FetchRequest, Page
from gpmr.workers.protocol.work import Work
from gpmr.workers.ray import actor, connection
from gpmr.workers.ray.actor import Context, Directory
from gpmr.workers.ray.files import NodeFile
from gpmr.workers.ray.modules import Modules
from gpmr.workers.ray.serialization import RayBroadcast, SerializedItems, WorkBroadcast
from gpmr.workers.settings import Settings

T = TypeVar("T")

_BEAT = 0.5  # seconds between looks at the nodes, and at each of up to `_AT_A_BEAT` workers
_AT_A_BEAT = 100
_FAREWELL = 5.0
_serials = count(1)  # of all engines, since a cached dataset knows its keepers by name


@dataclass(eq=False)
class _Seat:
    """A worker's place on a node. The worker that follows a lost one has the same."""

    node: int
    host: str
    device: str
    among: list[str]
    cores: int
    demands: dict[str, float]
    failed_starts: int = 0


@dataclass(eq=False)
class _Member:
    name: str
    seat: _Seat
    handle: Any
    is_ready: bool = False
    asked: float | None = None
    """Since when it has owed a sign of life."""

    def hear(self, answer: Future[Any]) -> None:
        self.asked = None


class RayPool(Pool):
    is_remote = True

    def __init__(self, address: str, devices: list[str], settings: Settings, leaves: bool) -> None:
        super().__init__()
        self.problem = f"no node of the cluster {address} has the devices {', '.join(devices)}"
        self.files: dict[str, NodeFile] = {}
        """Where earlier jobs found theirs, which cached splits still need to know."""
        self._devices = devices
        self._settings = settings
        self._leaves = leaves
        self._class = ray.remote(concurrency_groups=actor.GROUPS)(actor.GpmrWorker)
        self._ids: list[str] = []
        self._alive: set[int] = set()
        self._members: dict[str, _Member] = {}
        self._vacant: list[_Seat] = []
        self._clerks: dict[int, Any] = {}
        self._directory: Any = None
        self._fetchers = ThreadPoolExecutor(actor.GROUPS["serve"], "gpmr-fetch")
        self._modules = Modules()
        self._shipped_modules = RayBroadcast.of({})
        self._looked = -math.inf
        self._pending: list[Event] = []
        self._tend()
        self.own_node = self._number(ray.get_runtime_context().get_node_id())

    @property
    def expected(self) -> int:
        return len(self._vacant) + sum(not member.is_ready for member in self._members.values())

    def events(self, timeout: float) -> list[Event]:
        self._tend()
        found = super().events(0 if self._pending else timeout)
        pending, self._pending = self._pending, []
        return found + pending

    def share(self, content: T) -> Broadcast[T]:
        if not isinstance(content, Work):
            return RayBroadcast.of(content)
        if self._modules.look(run := run_state.current.get()):
            self._shipped_modules = RayBroadcast.of(self._modules.files)
        return WorkBroadcast.of(content, run)

    def enclose(self, items: T, common: tuple[Any, Broadcast[Any]] | None) -> Broadcast[T]:
        return SerializedItems.of(items, common)

    def start(self, worker: str, order: TaskRequest) -> None:
        if member := self._members.get(worker):
            if self._directory is None:
                ready = {name: m.handle for name, m in self._members.items() if m.is_ready}
                self._directory = ray.put(Directory(ready, self.lenders()))
            context = Context(os.getcwd(), self._directory, self._shipped_modules)
            self._watch(member, "run", member.handle.run.remote(order, context))

    def cancel(self, worker: str, output: str, *, at_once: bool) -> None:
        if member := self._members.get(worker):
            self._watch(member, "cancel", member.handle.cancel.remote(output, at_once))

    def page(self, worker: str, request: FetchRequest, number: int) -> Future[Page]:
        member = self._members.get(worker)
        return self._fetchers.submit(
            actor.page_of, worker, member and member.handle, request, number
        )

    def forget(self, worker: str, outputs: list[str], caches: list[str]) -> None:
        if member := self._members.get(worker):
            self._watch(member, "forget", member.handle.forget.remote(outputs, caches))

    def dismiss(self, worker: str, why: str) -> None:
        if (member := self._members.pop(worker, None)) is None:
            return
        ray.kill(member.handle)
        self._directory, seat = None, member.seat
        if member.is_ready:
            self._pending.append(Lost(worker, why))
        else:
            seat.failed_starts += 1
            self.problem = f"a worker on {seat.host} could not start: {why}"
        self._vacant.append(seat)

    def nodes(self) -> set[int]:
        """Those that have a worker, or are starting one."""
        return {seat.node for seat in (*self._vacant, *(m.seat for m in self._members.values()))}

    def lenders(self) -> dict[int, list[Any]]:
        found = {node: [clerk] for node, clerk in self._clerks.items()}
        for member in self._members.values():
            if member.is_ready:
                found.setdefault(member.seat.node, []).append(member.handle)
        return found

    def hire_clerk(self, node: int) -> Any:
        """An actor that only lends a node's files, where no worker can."""
        if old := self._clerks.get(node):
            ray.kill(old)
        self._clerks[node], self._directory = self._actor(node, {"num_cpus": 0}), None
        return self._clerks[node]

    def close(self) -> None:
        handles = [*(member.handle for member in self._members.values()), *self._clerks.values()]
        ready = [handle for own in self.lenders().values() for handle in own]
        self._members.clear()
        self._clerks.clear()
        self._vacant.clear()
        self._looked = math.inf
        if ray.is_initialized():
            with suppress(RayError):
                farewells = [handle.close.remote() for handle in ready]
                ray.wait(farewells, num_returns=len(farewells), timeout=_FAREWELL)
                for handle in handles:
                    ray.kill(handle)
        if self._leaves:
            self._leaves = False
            connection.leave()

    def _number(self, node: str) -> int:
        if node not in self._ids:
            self._ids.append(node)
        return self._ids.index(node)

    def _tend(self) -> None:
        now = time.monotonic()
        if now - self._looked < _BEAT * max(1, len(self._members) / _AT_A_BEAT):
            return
        self._looked = now
        self._look_at_nodes()
        self._refill_seats()
        self._look_at_members(now)

    def _look_at_nodes(self) -> None:
        numbers = {node: at for at, node in enumerate(self._ids)}
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        for key in alive.keys() - numbers.keys():
            numbers[key] = self._number(key)
        known, self._alive = self._alive, {numbers[key] for key in alive}
        self._clerks = {node: own for node, own in self._clerks.items() if node in self._alive}
        self.is_bare = not any(node["Resources"].get("CPU") for node in alive.values())
        for key, node in alive.items():
            if numbers[key] not in known:
                for seat in self._seats(numbers[key], node):
                    self._seat(seat)

    def _refill_seats(self) -> None:
        vacant, self._vacant = [seat for seat in self._vacant if seat.node in self._alive], []
        for seat in vacant:
            if seat.failed_starts < retries.MAX_WORKER_STARTS:
                self._seat(seat)
            else:
                self.complaints.append(self.problem)

    def _look_at_members(self, now: float) -> None:
        for member in list(self._members.values()):
            if member.seat.node not in self._alive:
                self.dismiss(member.name, "its node was lost")
            elif member.asked is None and member.is_ready:
                member.asked = now
                future = self._watch(member, "ping", member.handle.forget.remote([], []))
                future.add_done_callback(member.hear)
            elif now - (member.asked or now) > self._settings.timeout:
                self.dismiss(member.name, "it stopped answering")

    def _seats(self, number: int, node: dict[str, Any]) -> Iterator[_Seat]:
        cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        on_gpus = [name for name in self._devices if name in ("auto", "cuda") and gpus]
        on_cpus = [
            name.replace("auto", "cpu")
            for name in self._devices
            if cpus and name != "cuda" and name not in on_gpus
        ]
        host, others = node["NodeManagerHostname"], ["other"] * len(on_gpus) * max(0, gpus - 1)
        for name in on_gpus * gpus:
            among = [name] * len(on_gpus) + others + on_cpus
            share = math.floor(1000 / len(on_gpus)) / 1000
            yield _Seat(number, host, name, among, cpus, {"num_cpus": 0, "num_gpus": share})
        for name in on_cpus:
            cores = min(cpus / len(on_cpus), self._settings.max_workers or cpus)
            demands = {"num_cpus": math.floor(cores) or math.floor(1000 * cores) / 1000}
            yield _Seat(number, host, name, [*on_gpus, *others, *on_cpus], cpus, demands)

    def _seat(self, seat: _Seat) -> None:
        name = f"{seat.host}/{seat.device.replace('auto', 'cuda')}#{next(_serials)}"
        self._members[name] = member = _Member(name, seat, self._actor(seat.node, seat.demands))
        details = sys.modules["gpmr"].__version__, self._settings, seat.device, seat.among
        self._watch(member, "start", member.handle.start.remote(name, *details, seat.cores))

    def _actor(self, node: int, demands: dict[str, float]) -> Any:
        there = NodeAffinitySchedulingStrategy(self._ids[node], soft=False)
        options = {"scheduling_strategy": there, "max_restarts": 0, "max_task_retries": 0}
        options["runtime_env"] = {"env_vars": process.startup_variables()}
        return self._class.options(**options, **demands).remote(node)

    def _watch(self, member: _Member, call: str, answer: Any) -> Future[Any]:
        future: Future[Any] = answer.future()
        future.add_done_callback(lambda done: self._inbox.put((member, call, done)))
        return future

    def _digest(self, entry: Any) -> Iterator[Event]:
        if entry is None or entry[0].name not in self._members:
            return
        member, call, future = entry
        if (error := future.exception()) is not None:
            self.dismiss(member.name, _reason(error, started=member.is_ready))
        elif call == "start":
            member.is_ready, member.seat.failed_starts, self._directory = True, 0, None
            yield Joined(member.name, member.seat.node, future.result())
        elif call == "run":
            outcome, logged = pickle.loads(future.result())
            logs.replay(logged)
            yield Answered(member.name, outcome)


def _reason(error: BaseException, *, started: bool) -> str:
    if isinstance(cause := getattr(error, "cause", None), Error):
        return str(cause)
    # Ray reports a failed import in an actor only as the text of its traceback.
    if "No module named 'gpmr'" in str(error):
        return "gpmr is not installed there"
    return "its process died" if started and cause is None else str(error).strip()
