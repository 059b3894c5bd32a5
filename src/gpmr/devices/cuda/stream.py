"""A lane's CUDA stream."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

import cupy
from cupy.cuda import driver

from gpmr.devices.cuda import driver_calls

_MIN_POLL_SECONDS, _POLL_SHARE = 0.002, 1 / 16  # the share is of the time that has passed


class CudaStream:
    """A non-blocking stream, on which work is queued without releasing the interpreter lock."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._ready = cupy.cuda.Event(disable_timing=True)
        self._done = cupy.cuda.Event(block=True, disable_timing=True)
        self._context = driver.ctxGetCurrent()
        self._call = partial(driver_calls.call, self._context)

    def copy(self, to: int, source: int, size: int) -> None:
        """Queue a copy. The source must be pinned, or the call itself would wait."""
        self._call("cuMemcpyAsync", to, source, size, self._stream.ptr)

    def wait_for_default_stream(self) -> None:
        """Make later work on this stream wait for what the default stream has queued.

        That stream may still be clearing the table, or using memory that has been allocated again.
        """
        self._call("cuEventRecord", self._ready.ptr, None)
        self._call("cuStreamWaitEvent", self._stream.ptr, self._ready.ptr, 0)

    def launch(self, kernel: Any, blocks: int, threads: int, words: list[int]) -> None:
        """Queue a kernel."""
        driver_calls.launch(kernel, blocks, threads, words, self._stream)

    def wait(self, *, spins: bool) -> None:
        """Wait for all queued work, by spinning or by sleeping.

        Sleeping frees the core for other lanes, but waking takes as long as a small job.
        """
        if spins:
            self._stream.synchronize()
        else:
            self._call("cuEventRecord", self._done.ptr, self._stream.ptr)
            self._done.synchronize()

    def poll(self) -> None:
        """Wait for a long kernel, by looking at growing intervals.

        All streams share eight hardware queues. The event for which `wait` sleeps would hold up
        its whole queue until the kernel has ended, and so only eight kernels could run at once.
        """
        began = time.perf_counter()
        while not driver_calls.is_done(self._context, self._stream):
            time.sleep(max(_MIN_POLL_SECONDS, _POLL_SHARE * (time.perf_counter() - began)))
