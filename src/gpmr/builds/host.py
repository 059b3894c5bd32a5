"""Optional native helpers for the host, used whichever device runs the job.

Every caller has a slower fallback that needs no C++ compiler.
"""

from __future__ import annotations

import ctypes
import threading
from collections import defaultdict
from functools import cache

from gpmr.builds import toolchains
from gpmr.model.errors import DeviceError

_build_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def library(header: str, *options: str) -> ctypes.CDLL | None:
    """Build and load a header as a shared library, with extra compiler options.

    Return None if there is no C++ compiler, if the build fails, or if code cannot be loaded from
    the cache's folder (a `noexec` mount, for example).
    """
    if (compiler := toolchains.cpu_compiler()) is None:
        return None
    with _build_locks[header]:
        return _build_and_load(header, (*compiler, *options))


@cache
def _build_and_load(header: str, command: tuple[str, ...]) -> ctypes.CDLL | None:
    try:
        path = toolchains.build_for_cpu(f'#include "{header}"', list(command))
        return ctypes.CDLL(str(path))
    except (DeviceError, OSError):
        return None
