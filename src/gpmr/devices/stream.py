"""A lane's CUDA stream, on which work is queued without giving up the interpreter lock.

CuPy releases the lock around every call. Queueing takes microseconds, but getting the lock back
among many lanes takes far longer, and so those calls bounded the rate of every file job.
"""

from __future__ import annotations

import ctypes
from ctypes import c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

import cupy
from cupy.cuda import driver

from gpmr.devices import cuda_space

_SIGNATURES = {
    "cuCtxSetCurrent": [c_void_p],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuMemcpyAsync": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
}
_has_run: set[int] = set()


class Stream:
    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._ready = cupy.cuda.Event(disable_timing=True)
        self._done = cupy.cuda.Event(block=True, disable_timing=True)  # sleeps, and frees the core
        self._context = driver.ctxGetCurrent()

    def copy(self, to: int, source: int, size: int) -> None:
        """From pinned memory, or else the call itself would wait."""
        self._call("cuMemcpyAsync", to, source, size, self._stream.ptr)

    def follow_the_space(self) -> None:
        """Its stream may still be clearing the table, or using memory that it has given out."""
        self._call("cuEventRecord", self._ready.ptr, None)
        self._call("cuStreamWaitEvent", self._stream.ptr, self._ready.ptr, 0)

    def launch(self, kernel: Any, blocks: int, threads: int, words: list[int]) -> None:
        """A kernel's first launch may wait for the whole GPU, and Ctrl-C must work meanwhile."""
        if (function := kernel.kernel.ptr) not in _has_run:
            with self._stream:
                kernel((blocks,), (threads,), (cuda_space.struct(words),))
            _has_run.add(function)
            return
        argument = (ctypes.c_uint64 * len(words))(*words)
        arguments = (c_void_p * 1)(ctypes.addressof(argument))
        shape = blocks, 1, 1, threads, 1, 1
        self._call("cuLaunchKernel", function, *shape, 0, self._stream.ptr, arguments, None)

    def wait(self) -> None:
        self._call("cuEventRecord", self._done.ptr, self._stream.ptr)
        self._done.synchronize()

    def _call(self, name: str, *arguments: Any) -> None:
        calls = _calls()
        if error := calls["cuCtxSetCurrent"](self._context) or calls[name](*arguments):
            raise driver.CUDADriverError(error)


@cache
def _calls() -> dict[str, Any]:
    library = ctypes.PyDLL("libcuda.so.1")
    for name, types in _SIGNATURES.items():
        getattr(library, name).argtypes = types
    return {name: getattr(library, name) for name in _SIGNATURES}
