"""An engine's arguments, and each worker's share of a machine."""

from __future__ import annotations

from gpmr.devices import discovery
from gpmr.devices.memory import machine
from gpmr.devices.python.device import PythonDevice
from gpmr.io.memory.cached import CacheMemory
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.context import WorkerResources

_FEWEST_LANES = 4
_FEEDERS = 14  # the cores that it takes to keep a GPU's link full, and that the CPU leaves alone


@frozen
class Settings:
    """`memory` is for a whole machine."""

    memory: int | None
    device_memory: int | None
    chunk_size: int | None
    spill_dir: str | None
    max_workers: int | None
    timeout: float

    @property
    def host_memory(self) -> int:
        return self.memory or 2 * machine.memory() // 3

    def resources(self, device: str, among: list[str], cores: int | None = None) -> WorkerResources:
        """For one `among` all the workers of a machine, which share its memory and its cores."""
        cores = cores or machine.cores()

        def share(sharers: int, left: int = cores) -> int:
            return min(self.max_workers or cores, max(1, left // sharers))

        python, twins = PythonDevice(share(len(among))), among.count(device)
        gpus = sum(name not in ("cpu", "python") for name in among)
        left = max(cores // 8, cores - _FEEDERS * gpus)
        lanes = share(twins, left) if device == "cpu" else self.max_workers
        if gpus > 1 and device != "cpu":  # more would only wait for a core, or the interpreter lock
            lanes = min(lanes or cores, max(_FEWEST_LANES, 5 * cores // (4 * gpus)))
        own = python if device == "python" else discovery.create(device, lanes, twins)
        memory = max(1, self.host_memory // len(among))
        sizes = memory, self.device_memory, self.chunk_size
        keep = CacheMemory(memory // 2, self.spill_dir)
        return WorkerResources(own or python, python, own is None, *sizes, self.spill_dir, keep)
