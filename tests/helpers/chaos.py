"""Kills and freezes a real cluster's processes at a chosen point of a job."""

import itertools
import random
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil
import pytest

from benchmarks.distributed import loopback
from gpmr.workers.protocol.selections import KeySelection, ShardSelection
from gpmr.workers.ray.pool import RayPool

FAULTS = ("kill a node", "kill a worker", "freeze a worker")
MOMENTS = ("map", "shuffle", "reduce", "write")
_PATIENCE = 4  # seconds


def choice(seed):
    """Return a seed's fault and moment. Any twelve seeds in a row have every pair."""
    return FAULTS[seed % 3], MOMENTS[seed % 4]


def restore(cluster, engine, workers=2):
    """Add nodes until that many have a ready worker, and return the node of each worker."""
    while len(cluster.nodes) < workers:
        cluster.add()
    driver, deadline = engine._driver, time.monotonic() + 90
    while True:
        driver.wait_for_workers()
        found = {name: node_of(cluster, engine, name) for name in driver.infos}
        if len(found) == workers and all(found.values()):
            return found
        assert time.monotonic() < deadline, "the workers did not come back"
        time.sleep(0.1)


def node_of(cluster, engine, worker):
    """Return a worker's node, or None if the worker does not answer."""
    pool = engine._driver.pool
    with suppress(KeyError, StopIteration, loopback.ray.exceptions.RayError):
        member = pool._members[worker]
        loopback.ray.get(member.handle.forget.remote([], []), timeout=5)
        return next(
            node for node in cluster.nodes if node.node_id == pool._ids[member.placement.node]
        )
    return None


@contextmanager
def striking(cluster, engine, seed):
    """Inject a seed's fault into the block's job, holding the driver so that the phase waits."""
    (fault, moment), chance, nodes = choice(seed), random.Random(seed), restore(cluster, engine)
    start, struck, frozen = RayPool.start, [], []
    countdown = itertools.count(chance.randrange({"map": 5, "reduce": 3}.get(moment, 2)), -1)

    def strike(worker):
        if fault == "kill a node":
            cluster.remove(nodes[worker])
        elif fault == "kill a worker":
            for process in cluster.workers(nodes[worker]):
                process.kill()
        else:
            frozen.extend(cluster.workers(nodes[worker]))
            for process in frozen:
                process.suspend()
        struck.append(worker)

    def start_and_strike(pool, worker, request):
        wanted = getattr(request.items, "content", [None])[-1]
        phase = {KeySelection: "reduce", ShardSelection: "write"}.get(type(wanted), "map")
        is_due = phase == moment.replace("shuffle", "reduce") and next(countdown) == 0
        if is_due and moment == "shuffle":  # the one that this task is about to fetch from
            strike(next(other for other in nodes if other != worker))
        start(pool, worker, request)
        if is_due and moment != "shuffle":
            time.sleep(chance.uniform(0, 0.01))
            strike(worker)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RayPool, "start", start_and_strike)
        if fault == "freeze a worker":  # at other times, a busy machine would look the same
            pool = engine._driver.pool
            patch.setattr(pool, "_settings", replace(pool._settings, timeout=_PATIENCE))
            patch.setattr(engine._driver, "timeout", _PATIENCE)
        try:
            yield
        finally:
            for process in frozen:
                with suppress(psutil.Error):
                    process.kill()
    assert struck, f"the job had no {moment} to {fault} in"
