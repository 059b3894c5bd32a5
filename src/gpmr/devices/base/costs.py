"""What a program costs on a device, and how a GPU and the cores therefore share some records.

One thread maps a record. A GPU has so many threads that a launch lasts as long as its longest
record, but each is hundreds of times slower than a core. So the cores take the longest records, as
many as makes the later of the two finish soonest. That may be all of them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The guesses for a program that has not been timed: a core's seconds for each byte, and how many
# times slower a GPU's thread is on long records, where it waits for memory, and on short ones.
_CORE_SECONDS, _GPU_SLOWNESS, _GPU_SLOWNESS_AT_ARITHMETIC = 1e-8, 250, 25
_MIN_SHARED_SECONDS = 0.02  # a shorter launch does not repay a build for the cores and a copy
# A GPU's timing shrinks by this for each list of which it gets nothing, so that it is tried again.
# A trial takes as long as a whole record, and so must be rare.
_IDLE_DISCOUNT = 0.98


@dataclass
class ProgramCosts:
    """What a program has taken on one device, for each byte of its records. Lanes share it."""

    scratch: float = 64
    """The bytes of scratch space, for the records that run at once."""
    spool: float = 4
    """The bytes that their pairs take in a spool."""
    seconds: float | None = None
    """One thread's time, if that has been measured."""
    idle_lists: int = 0
    """How many lists have gone wholly to another device since this one was last timed."""
    has_mapped: bool = False
    """Whether it has mapped some input here, so that its kernels are built."""

    def add_timing(self, seconds: float, size: float) -> None:
        """Blend in a launch whose busiest thread had records of this size in bytes."""
        self.seconds = (seconds / size + (self.seconds or seconds / size)) / 2
        self.idle_lists = 0


def loads(sizes: NDArray[np.int64], threads: float) -> NDArray[np.float64]:
    """Return for each n the bytes that the busiest thread gets, without the n longest records.

    The `sizes` descend.
    """
    return np.maximum(sizes, np.cumsum(sizes[::-1])[::-1] / threads)


def share_of_cores(
    sizes: NDArray[np.int64],
    gpu: ProgramCosts,
    threads: float,
    cpu: ProgramCosts,
    cores: float,
    *,
    is_slow: bool = False,
) -> int:
    """Return how many of the longest records the cores should take. The `sizes` descend.

    `is_slow` says that records have been seen to run long, whatever their size.
    """
    slowness = _GPU_SLOWNESS_AT_ARITHMETIC if is_slow else _GPU_SLOWNESS
    on_gpu = gpu.seconds or slowness * (cpu.seconds or _CORE_SECONDS)
    gpu_seconds = on_gpu * _IDLE_DISCOUNT**gpu.idle_lists * loads(sizes, threads)
    if gpu_seconds[0] < _MIN_SHARED_SECONDS and not is_slow:
        return 0
    on_core = cpu.seconds or on_gpu / slowness
    core_seconds = on_core * np.maximum(sizes[0], np.cumsum(sizes) / cores)
    # They take at least one, which keeps their rate known.
    return 1 + int(np.maximum(core_seconds, np.append(gpu_seconds[1:], 0)).argmin())
