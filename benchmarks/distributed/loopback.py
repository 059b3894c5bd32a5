"""A Ray cluster of several nodes on this machine, which contacts nothing beyond 127.0.0.1.

Import it before Ray. Left alone, Ray looks up a route to a public address, reports its usage, and
asks cloud metadata addresses where it is running.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # or other tests starve the workers until they count as frozen
    "AWS_EC2_METADATA_DISABLED": "true",  # where a worker without S3 credentials would ask for some
}
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # or Ray keeps one in ~/.ray

import psutil
import ray
from ray._private.node import Node
from ray._private.ray_constants import ENABLE_RAY_CLUSTER
from ray.cluster_utils import Cluster

if ENABLE_RAY_CLUSTER:
    raise RuntimeError("Ray was imported before this module, so it would not stay on 127.0.0.1")

_QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 1000,
    "health_check_failure_threshold": 3,
    "object_manager_pull_timeout_ms": 1000,
}


def _no_api_server(node: Any, **options: Any) -> None:
    """Start no API server, which asks for metadata even without a dashboard, whatever is set."""
    node._webui_url = ""


if not hasattr(Node, "start_api_server"):
    raise RuntimeError("this Ray starts its servers in another way; find out what it contacts")
Node.start_api_server = _no_api_server  # type: ignore[method-assign,assignment]


class Loopback:
    """A running cluster: a head without CPUs, and `nodes` that can be added and removed."""

    def __init__(self, store: int, notices_loss_soon: bool) -> None:
        self.nodes: list[Any] = []
        self._store = store
        self._cluster = Cluster()
        self._add(num_cpus=0, _system_config=_QUICK_HEALTH_CHECKS if notices_loss_soon else {})
        self.address: str = self._cluster.address

    def add(self, cpus: int = 1, gpus: int = 0, **variables: str) -> Any:
        """Start a node with extra environment variables, and return it."""
        self.nodes.append(self._add(num_cpus=cpus, num_gpus=gpus, env_vars=variables))
        return self.nodes[-1]

    def remove(self, node: Any) -> None:
        """Kill a node with all its processes, as if its machine had lost power."""
        self.nodes.remove(node)
        children = self._raylet(node).children(recursive=True)
        self._cluster.remove_node(node, allow_graceful=False)
        _kill(children)

    def workers(self, node: Any) -> list[psutil.Process]:
        """Return gpmr's worker processes on a node."""
        found = []
        for process in self._raylet(node).children():
            try:
                found += [process] * "".join(process.cmdline()).startswith("ray::GpmrWorker")
            except psutil.Error:
                continue
        return found

    def stop(self) -> None:
        """Disconnect from the cluster, and end all its processes."""
        ray.shutdown()
        children = [p for node in self.nodes for p in self._raylet(node).children(recursive=True)]
        self._cluster.shutdown()
        _kill(children)

    def _add(self, **options: Any) -> Any:
        return self._cluster.add_node(
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            object_store_memory=self._store,
            resources={"TPU": 0},  # looking for one asks a metadata address
            **options,
        )

    @staticmethod
    def _raylet(node: Any) -> psutil.Process:
        return psutil.Process(node.all_processes["raylet"][0].process.pid)


@contextmanager
def started(
    *cpus: int, gpus: int = 0, store: int = 200 << 20, notices_loss_soon: bool = True
) -> Iterator[Loopback]:
    """Run a cluster with a node for each number of CPUs. Within the block, "auto" means it."""
    folder = tempfile.mkdtemp(prefix="ray")
    os.environ["RAY_TMPDIR"] = folder
    cluster = Loopback(store, notices_loss_soon)
    try:
        for count in cpus:
            cluster.add(count, gpus)
        os.environ["RAY_ADDRESS"] = cluster.address
        yield cluster
    finally:
        cluster.stop()
        os.environ.pop("RAY_ADDRESS", None)
        shutil.rmtree(os.environ.pop("RAY_TMPDIR"), ignore_errors=True)


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        try:
            process.kill()
        except psutil.Error:
            continue
