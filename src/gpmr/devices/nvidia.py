"""What the NVIDIA driver says about itself and its GPUs, without CuPy.

The Makefile runs this file to choose an extra before anything is installed, so it imports only the
standard library.
"""

from __future__ import annotations

import ctypes

LIBRARY = "libcuda.so.1"
# Threads of one warp wait for each other in the table, which needs Volta's scheduling.
MIN_CAPABILITY = 70

_MIN_CAPABILITY_FOR_CUDA_13 = 75
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # members of CUdevice_attribute


def driver_version() -> int | None:
    """Return the newest CUDA that the driver runs, such as 13, or None if there is no driver."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000


def best_toolkit(driver_version: int) -> int:
    """Return the newest CUDA, 12 or 13, that the driver runs and that builds for all its GPUs."""
    if driver_version < 13:
        return 12
    return (
        12
        if any(MIN_CAPABILITY <= n < _MIN_CAPABILITY_FOR_CUDA_13 for n in _capabilities())
        else 13
    )


def _capabilities() -> list[int]:
    """Return each GPU's compute capability, such as 70. This starts the driver, which is slow."""
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for index in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        found.append(10 * major.value + minor.value)
    return found


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        return None


if __name__ == "__main__" and (version := driver_version() or 0) >= 12:
    print(f"cuda{best_toolkit(version)}")
