"""Calls of the CUDA driver that only queue work, made without releasing the interpreter lock.

CuPy releases the lock around every call. Queueing takes microseconds, but winning the lock back
among many lanes takes far longer, and would limit the rate of every job that reads files.
"""

from __future__ import annotations

import ctypes
import struct
from ctypes import c_char_p, c_size_t, c_ubyte, c_uint, c_void_p
from functools import cache
from typing import Any

import numpy as np
from cupy.cuda import driver

_SIGNATURES = {
    "cuCtxSetCurrent": [c_void_p],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuMemcpyAsync": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemsetD8Async": [c_void_p, c_ubyte, c_size_t, c_void_p],
    "cuStreamQuery": [c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
}
_NOT_READY = 600
_contexts: dict[int, int] = {}
"""The CUDA context of each kernel that has run, by the kernel's handle."""


def call(context: int, name: str, *arguments: Any) -> None:
    """Call one of the driver's functions in a context, and raise its error as CuPy would."""
    calls = _calls()
    if error := calls["cuCtxSetCurrent"](context) or calls[name](*arguments):
        raise driver.CUDADriverError(error)


def is_done(context: int, stream: Any) -> bool:
    """Return whether all of a stream's work has ended."""
    try:
        call(context, "cuStreamQuery", stream.ptr)
    except driver.CUDADriverError as error:
        if error.status != _NOT_READY:
            raise
        return False
    return True


def call_on(device: int, name: str, *arguments: Any) -> None:
    """Call one of the driver's functions on the default stream of the current GPU, by its index."""
    call(_context_of(device), name, *arguments, None)


@cache
def _context_of(device: int) -> int:
    """Return the context of a GPU, which must be the current one at the first call."""
    return int(driver.ctxGetCurrent())


def launch(kernel: Any, blocks: int, threads: int, words: list[int], stream: Any) -> None:
    """Queue a kernel whose one argument is a struct of 64-bit words.

    A kernel's first launch goes through CuPy, since it may wait for the whole GPU and Ctrl-C must
    work meanwhile.
    """
    if (context := _contexts.get(function := kernel.kernel.ptr)) is None:
        fields = np.dtype([(f"word{index}", np.uint64) for index in range(len(words))])
        with stream:  # CuPy passes a host array of one element by value
            kernel((blocks,), (threads,), (np.array(words, np.uint64).view(fields),))
        _contexts[function] = driver.ctxGetCurrent()
        return
    # An array of ctypes would need a new class whenever the garbage collector has freed the last.
    arguments = ctypes.byref(c_char_p(struct.pack(f"{len(words)}Q", *words)))
    shape = blocks, 1, 1, threads, 1, 1
    call(context, "cuLaunchKernel", function, *shape, 0, stream.ptr, arguments, None)


@cache
def _calls() -> dict[str, Any]:
    library = ctypes.PyDLL("libcuda.so.1")
    for name, types in _SIGNATURES.items():
        getattr(library, name).argtypes = types
    return {name: getattr(library, name) for name in _SIGNATURES}
