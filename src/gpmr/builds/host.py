"""Native code for the host, whatever the device is. Each use has a slower way that needs none."""

from __future__ import annotations

import ctypes
import threading
from collections import defaultdict
from functools import cache

from gpmr.builds import toolchains
from gpmr.model.errors import DeviceError

_building: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def library(header: str, *options: str) -> ctypes.CDLL | None:
    """None without a C++ compiler, or where programs may not run from the cache's folder."""
    if (compiler := toolchains.cpu_compiler()) is None:
        return None
    with _building[header]:
        return _built(header, (*compiler, *options))


@cache
def _built(header: str, command: tuple[str, ...]) -> ctypes.CDLL | None:
    try:
        path = toolchains.build_for_cpu(f'#include "{header}"', list(command))
        return ctypes.CDLL(str(path))
    except (DeviceError, OSError):
        return None
