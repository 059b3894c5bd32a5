"""Moving bytes to and from a command's three pipes on one thread, so that none can block another.

kernels/cpu/streaming/pipes.h does that without the interpreter lock. Without a C++ compiler, Python
makes the same system calls.
"""

from __future__ import annotations

import fcntl
import os
import select
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int64, c_void_p
from functools import cache
from typing import IO, Any

import numpy as np

from gpmr.builds import host
from gpmr.model.sources import Bytes

_WAIT_MILLISECONDS = 50  # the longest that a cancelled command goes unnoticed
NO_BYTES: Bytes = np.empty(0, np.uint8)


class Pipe:
    """This process's end of a pipe, and the buffer that is being written to it or read from it."""

    def __init__(self, file: IO[bytes] | None, capacity: int = 0) -> None:
        """Ask the system to let the pipe hold `capacity` bytes, unless that is 0."""
        assert file is not None
        self.file = file
        self.buffer = NO_BYTES
        self.done = 0
        """How many bytes of the buffer have been written, or filled."""
        os.set_blocking(file.fileno(), False)
        if capacity and hasattr(fcntl, "F_SETPIPE_SZ"):
            with suppress(OSError):  # each user has an allowance
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, capacity)

    @property
    def is_open(self) -> bool:
        return not self.file.closed

    @property
    def needs_buffer(self) -> bool:
        """Whether it is open, and its buffer is used up."""
        return self.is_open and self.done == len(self.buffer)


def exchange(stdin: Pipe, stdout: Pipe, stderr: Pipe) -> None:
    """Write and read for a short while, and close the pipes that end. None may need a buffer."""
    pipes = stdin, stdout, stderr
    if (native := _native()) is None:
        _exchange_once(pipes)
        return
    words = (c_int64 * 15)()
    for at, pipe in zip(range(0, 15, 5), pipes, strict=True):
        descriptor = pipe.file.fileno() if pipe.is_open else -1
        words[at : at + 4] = [descriptor, pipe.buffer.ctypes.data, len(pipe.buffer), pipe.done]
    native(words, _WAIT_MILLISECONDS)
    for pipe, done, has_ended in zip(pipes, words[3::5], words[4::5], strict=True):
        pipe.done = done
        if has_ended:
            pipe.file.close()


def _exchange_once(pipes: tuple[Pipe, Pipe, Pipe]) -> None:
    watched, by_descriptor = select.poll(), {p.file.fileno(): p for p in pipes if p.is_open}
    for descriptor, pipe in by_descriptor.items():
        watched.register(descriptor, select.POLLOUT if pipe is pipes[0] else select.POLLIN)
    for descriptor, _ in watched.poll(_WAIT_MILLISECONDS):
        pipe = by_descriptor[descriptor]
        move = os.writev if pipe is pipes[0] else os.readv
        try:
            count = move(descriptor, [pipe.buffer[pipe.done :].data])
        except BlockingIOError:
            continue
        except BrokenPipeError:
            count = 0
        pipe.done += count
        if not count:
            pipe.file.close()


@cache
def _native() -> Callable[[Any, int], None] | None:
    if (library := host.library("cpu/streaming/pipes.h")) is None:
        return None
    library.gpmr_exchange.argtypes, library.gpmr_exchange.restype = (c_void_p, c_int64), None
    return library.gpmr_exchange
