"""An engine's arguments, and each worker's share of a machine."""

from __future__ import annotations

from gpmr.devices import discovery
from gpmr.devices.memory import machine
from gpmr.devices.python.device import PythonDevice
from gpmr.devices.python.inline import INLINE, InlineDevice
from gpmr.io.memory.cached import CacheMemory
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.context import WorkerResources

# Each of several GPUs gets at least this many lanes, so that reads, copies and kernels overlap.
_MIN_GPU_LANES = 4
# The cores that it takes to keep one GPU's link full. A CPU worker beside GPUs leaves those alone,
# but gets at least an eighth of all.
_CORES_PER_GPU = 14


@frozen
class EngineSettings:
    """The arguments of an `Engine` that its workers need. `memory` is for a whole machine."""

    memory: int | None
    device_memory: int | None
    chunk_size: int | None
    spill_dir: str | None
    max_workers: int | None
    timeout: float

    @property
    def host_memory(self) -> int:
        """The machine's budget: `memory`, or by default two thirds of what it has."""
        return self.memory or 2 * machine.memory() // 3

    def resources(
        self, device: str, all_devices: list[str], cores: int | None = None
    ) -> WorkerResources:
        """Create one worker's device, with its share of the machine's memory and cores.

        `all_devices` names the device of every worker on the machine, this one's included.
        """
        cores = cores or machine.cores()

        def share(sharers: int, spare_cores: int = cores) -> int:
            return min(self.max_workers or cores, max(1, spare_cores // sharers))

        python = InlineDevice() if device == INLINE else PythonDevice(share(len(all_devices)))
        same_device = all_devices.count(device)
        gpus = sum(name not in discovery.ON_HOST for name in all_devices)
        spare_cores = max(cores // 8, cores - _CORES_PER_GPU * gpus)
        lanes = share(same_device, spare_cores) if device == "cpu" else self.max_workers
        if gpus > 1 and device != "cpu":  # more would only wait for a core, or the interpreter lock
            lanes = min(lanes or cores, max(_MIN_GPU_LANES, 5 * cores // (4 * gpus)))
        created = python if device == python.name else discovery.create(device, lanes, same_device)
        memory = max(1, self.host_memory // len(all_devices))
        sizes = memory, self.device_memory, self.chunk_size
        keep = CacheMemory(memory // 2, self.spill_dir)
        is_gpu = device not in discovery.ON_HOST
        beside = discovery.create("cpu", python.lanes, 1) if is_gpu else None
        return WorkerResources(
            created or python, python, created is None, *sizes, self.spill_dir, keep, beside
        )
