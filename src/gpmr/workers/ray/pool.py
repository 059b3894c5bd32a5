"""The pool on a Ray cluster: an actor for each GPU, or for each node that has none.

Ray neither restarts the actors nor retries their calls: it would rebuild a lost output only on the
same actor, and hang where it has no capacity for that. A frozen actor gives no error, so each is
sent a heartbeat, and ended if it does not answer.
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
from gpmr.workers.pool import AttemptEnded, Event, Pool, WorkerJoined, WorkerLost
from gpmr.workers.protocol.messages import Broadcast, TaskRequest
from gpmr.workers.protocol.output_store import FetchRequest, Page
from gpmr.workers.protocol.work import Work
from gpmr.workers.ray import actor, connection
from gpmr.workers.ray.actor import ActorDirectory, DriverContext
from gpmr.workers.ray.files import NodeFile
from gpmr.workers.ray.modules import UserModules
from gpmr.workers.ray.serialization import RayBroadcast, SerializedItems, WorkBroadcast
from gpmr.workers.settings import EngineSettings

T = TypeVar("T")

# The time between checks of the nodes and workers. With more than `_WORKERS_PER_HEARTBEAT` workers
# it grows in proportion, which bounds the driver's load.
_HEARTBEAT_SECONDS = 0.5
_WORKERS_PER_HEARTBEAT = 100
# How long closing waits for the actors to clean up before it kills them.
_CLOSE_WAIT_SECONDS = 5.0
# Workers' numbers are unique across engines, since a cached dataset knows its keepers by name.
_serials = count(1)


@dataclass(eq=False)
class _Placement:
    """A worker's place on a node, which its replacement inherits."""

    node: int
    host: str
    device: str
    all_devices: list[str]
    """The device of every worker on the node, among which its memory and cores are shared."""
    cores: int
    resources: dict[str, float]
    """The resources that the actor asks Ray for."""
    failed_starts: int = 0


@dataclass(eq=False)
class _WorkerActor:
    """A worker's actor, from when it is created until it is evicted."""

    name: str
    placement: _Placement
    handle: Any
    is_ready: bool = False
    pinged_at: float | None = None
    """When its unanswered heartbeat was sent, if there is one."""

    def on_pong(self, answer: Future[Any]) -> None:
        self.pinged_at = None


class RayPool(Pool):
    """A pool that follows the cluster's nodes, and replaces each lost worker whose node lives.

    With `leaves`, closing it also releases the connection. Nodes are known by small numbers.
    """

    is_remote = True

    def __init__(
        self, address: str, devices: list[str], settings: EngineSettings, leaves: bool
    ) -> None:
        super().__init__()
        self.no_workers_reason = (
            f"no node of the cluster {address} has the devices {', '.join(devices)}"
        )
        self.files: dict[str, NodeFile] = {}
        """Which nodes have each file that a job has found. Later jobs' cached splits need it."""
        self._devices = devices
        self._settings = settings
        self._leaves = leaves
        self._class = ray.remote(concurrency_groups=actor.CONCURRENCY_GROUPS)(actor.GpmrWorker)
        # Ray's ID of each node, by its number.
        self._ids: list[str] = []
        self._alive: set[int] = set()
        self._members: dict[str, _WorkerActor] = {}
        self._vacant: list[_Placement] = []
        self._file_actors: dict[int, Any] = {}
        # The `ActorDirectory` in the object store, or None if it must be made again.
        self._directory: Any = None
        self._fetchers = ThreadPoolExecutor(actor.CONCURRENCY_GROUPS["serve"], "gpmr-fetch")
        self._modules = UserModules()
        self._modules_broadcast = RayBroadcast.of({})
        self._last_check = -math.inf
        self._pending: list[Event] = []
        self._check_cluster()
        self.own_node = self._node_number(ray.get_runtime_context().get_node_id())

    @property
    def starting_workers(self) -> int:
        return len(self._vacant) + sum(not member.is_ready for member in self._members.values())

    def events(self, timeout: float) -> list[Event]:
        self._check_cluster()
        found = super().events(0 if self._pending else timeout)
        pending, self._pending = self._pending, []
        return found + pending

    def broadcast(self, content: T) -> Broadcast[T]:
        if not isinstance(content, Work):
            return RayBroadcast.of(content)
        if self._modules.refresh(run := run_state.current.get()):
            self._modules_broadcast = RayBroadcast.of(self._modules.files)
        return WorkBroadcast.of(content, run)

    def pack_items(self, items: T, common: tuple[Any, Broadcast[Any]] | None) -> Broadcast[T]:
        return SerializedItems.of(items, common)

    def start(self, worker: str, request: TaskRequest) -> None:
        if member := self._members.get(worker):
            if self._directory is None:
                ready = {name: m.handle for name, m in self._members.items() if m.is_ready}
                self._directory = ray.put(ActorDirectory(ready, self.file_servers()))
            context = DriverContext(os.getcwd(), self._directory, self._modules_broadcast)
            self._watch(member, "run", member.handle.run.remote(request, context))

    def cancel(self, worker: str, output: str, *, at_once: bool) -> None:
        if member := self._members.get(worker):
            self._watch(member, "cancel", member.handle.cancel.remote(output, at_once))

    def page(self, worker: str, request: FetchRequest, number: int) -> Future[Page]:
        member = self._members.get(worker)
        return self._fetchers.submit(
            actor.fetch_page, worker, member and member.handle, request, number
        )

    def forget(self, worker: str, outputs: list[str], caches: list[str]) -> None:
        if member := self._members.get(worker):
            self._watch(member, "forget", member.handle.forget.remote(outputs, caches))

    def evict(self, worker: str, why: str) -> None:
        if (member := self._members.pop(worker, None)) is None:
            return
        ray.kill(member.handle)
        self._directory, placement = None, member.placement
        if member.is_ready:
            self._pending.append(WorkerLost(worker, why))
        else:
            placement.failed_starts += 1
            self.no_workers_reason = f"a worker on {placement.host} could not start: {why}"
        self._vacant.append(placement)

    def nodes(self) -> set[int]:
        """Return the nodes that have a worker, or are starting one."""
        placements = *self._vacant, *(member.placement for member in self._members.values())
        return {placement.node for placement in placements}

    def file_servers(self) -> dict[int, list[Any]]:
        """Return the actors that can read each node's files."""
        found = {node: [file_actor] for node, file_actor in self._file_actors.items()}
        for member in self._members.values():
            if member.is_ready:
                found.setdefault(member.placement.node, []).append(member.handle)
        return found

    def start_file_actor(self, node: int) -> Any:
        """Start an actor that only serves a node's files, for when no worker there can."""
        if old := self._file_actors.get(node):
            ray.kill(old)
        self._file_actors[node], self._directory = self._create_actor(node, {"num_cpus": 0}), None
        return self._file_actors[node]

    def close(self) -> None:
        handles = [
            *(member.handle for member in self._members.values()),
            *self._file_actors.values(),
        ]
        ready = [handle for servers in self.file_servers().values() for handle in servers]
        self._members.clear()
        self._file_actors.clear()
        self._vacant.clear()
        self._last_check = math.inf
        if ray.is_initialized():
            with suppress(RayError):
                closing = [handle.close.remote() for handle in ready]
                ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_WAIT_SECONDS)
                for handle in handles:
                    ray.kill(handle)
        if self._leaves:
            self._leaves = False
            connection.leave()

    def _node_number(self, node: str) -> int:
        """Return the number of the node with this ID, assigning one if it is new."""
        if node not in self._ids:
            self._ids.append(node)
        return self._ids.index(node)

    def _check_cluster(self) -> None:
        """If a heartbeat is due, start workers on new nodes, and replace lost or silent ones."""
        now = time.monotonic()
        interval = _HEARTBEAT_SECONDS * max(1, len(self._members) / _WORKERS_PER_HEARTBEAT)
        if now - self._last_check < interval:
            return
        self._last_check = now
        self._check_nodes()
        self._replace_lost_workers()
        self._check_workers(now)

    def _check_nodes(self) -> None:
        numbers = {node: at for at, node in enumerate(self._ids)}
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        for key in alive.keys() - numbers.keys():
            numbers[key] = self._node_number(key)
        known, self._alive = self._alive, {numbers[key] for key in alive}
        self._file_actors = {
            node: handle for node, handle in self._file_actors.items() if node in self._alive
        }
        self.awaits_nodes = not any(node["Resources"].get("CPU") for node in alive.values())
        for key, node in alive.items():
            if numbers[key] not in known:
                for placement in self._placements(numbers[key], node):
                    self._start_worker(placement)

    def _replace_lost_workers(self) -> None:
        vacant = [placement for placement in self._vacant if placement.node in self._alive]
        self._vacant = []
        for placement in vacant:
            if placement.failed_starts < retries.MAX_WORKER_STARTS:
                self._start_worker(placement)
            else:
                self.warnings.append(self.no_workers_reason)

    def _check_workers(self, now: float) -> None:
        for member in list(self._members.values()):
            if member.placement.node not in self._alive:
                self.evict(member.name, "its node was lost")
            elif member.pinged_at is None and member.is_ready:
                member.pinged_at = now
                future = self._watch(member, "ping", member.handle.forget.remote([], []))
                future.add_done_callback(member.on_pong)
            elif now - (member.pinged_at or now) > self._settings.timeout:
                self.evict(member.name, "it stopped answering")

    def _placements(self, number: int, node: dict[str, Any]) -> Iterator[_Placement]:
        """Yield a placement for each worker that the node should have."""
        cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        on_gpus = [name for name in self._devices if name in ("auto", "cuda") and gpus]
        on_cpus = [
            name.replace("auto", "cpu")
            for name in self._devices
            if cpus and name != "cuda" and name not in on_gpus
        ]
        host, others = node["NodeManagerHostname"], ["other"] * len(on_gpus) * max(0, gpus - 1)
        for name in on_gpus * gpus:
            all_devices = [name] * len(on_gpus) + others + on_cpus
            share = math.floor(1000 / len(on_gpus)) / 1000
            yield _Placement(
                number, host, name, all_devices, cpus, {"num_cpus": 0, "num_gpus": share}
            )
        for name in on_cpus:
            cores = min(cpus / len(on_cpus), self._settings.max_workers or cpus)
            resources = {"num_cpus": math.floor(cores) or math.floor(1000 * cores) / 1000}
            yield _Placement(number, host, name, [*on_gpus, *others, *on_cpus], cpus, resources)

    def _start_worker(self, placement: _Placement) -> None:
        name = f"{placement.host}/{placement.device.replace('auto', 'cuda')}#{next(_serials)}"
        handle = self._create_actor(placement.node, placement.resources)
        self._members[name] = member = _WorkerActor(name, placement, handle)
        version = sys.modules["gpmr"].__version__
        share = placement.device, placement.all_devices, placement.cores
        self._watch(member, "start", handle.start.remote(name, version, self._settings, *share))

    def _create_actor(self, node: int, resources: dict[str, float]) -> Any:
        on_node = NodeAffinitySchedulingStrategy(self._ids[node], soft=False)
        options = {"scheduling_strategy": on_node, "max_restarts": 0, "max_task_retries": 0}
        options["runtime_env"] = {"env_vars": process.startup_variables()}
        return self._class.options(**options, **resources).remote(node)

    def _watch(self, member: _WorkerActor, call: str, answer: Any) -> Future[Any]:
        """Put the answer to an actor's call into the inbox when it comes, and return its future."""
        future: Future[Any] = answer.future()
        future.add_done_callback(lambda done: self._inbox.put((member, call, done)))
        return future

    def _digest(self, entry: Any) -> Iterator[Event]:
        if entry is None or entry[0].name not in self._members:
            return
        member, call, future = entry
        if (error := future.exception()) is not None:
            self.evict(member.name, _reason(error, started=member.is_ready))
        elif call == "start":
            member.is_ready, member.placement.failed_starts, self._directory = True, 0, None
            yield WorkerJoined(member.name, member.placement.node, future.result())
        elif call == "run":
            outcome, logged = pickle.loads(future.result())
            logs.replay(logged)
            yield AttemptEnded(member.name, outcome)


def _reason(error: BaseException, *, started: bool) -> str:
    """Return why an actor's call failed, as the end of a message."""
    if isinstance(cause := getattr(error, "cause", None), Error):
        return str(cause)
    # Ray reports a failed import in an actor only as the text of its traceback.
    if "No module named 'gpmr'" in str(error):
        return "gpmr is not installed there"
    return "its process died" if started and cause is None else str(error).strip()
