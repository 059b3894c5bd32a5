"""Which devices this machine has, and what to do about those it lacks."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache

from gpmr.compiler import toolchains
from gpmr.devices.base import Device
from gpmr.devices.cpu import CpuDevice
from gpmr.model.errors import DeviceError, UsageError
from gpmr.model.frozen import frozen

# Threads of one warp wait for each other in the table, which needs Volta's scheduling.
_LEAST_CAPABILITY = (7, 0)


@frozen
class Gpus:
    """The usable GPUs' descriptions by index, or why there are none."""

    found: dict[int, str]
    problem: str = ""
    has_driver: bool = True


def driver_version() -> int | None:
    """The newest CUDA that the NVIDIA driver runs, such as 13, without loading CuPy."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    return None if library.cuDriverGetVersion(ctypes.byref(version)) else version.value // 1000


@cache
def gpus() -> Gpus:
    if (version := driver_version()) is None:
        return Gpus({}, "no NVIDIA driver is installed", has_driver=False)
    if version < 12:
        return Gpus({}, f"the NVIDIA driver supports CUDA {version}; update it to 12 or later")
    remedy = f"in gpmr's folder, run `pip install '.[cuda{min(version, 13)}]'`"
    try:
        from cupy.cuda import nvrtc, runtime
    except ImportError:
        return Gpus({}, f"CuPy cannot be imported; {remedy}")
    try:
        every = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        return Gpus({}, f"CUDA finds no GPU ({error})", has_driver=not hidden)
    try:
        nvrtc.getVersion()
    except (RuntimeError, ImportError, OSError):
        return Gpus({}, f"NVRTC, the CUDA compiler, is missing; {remedy}")
    found = {
        index: f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        for index, gpu in enumerate(every)
        if (gpu["major"], gpu["minor"]) >= _LEAST_CAPABILITY
    }
    return Gpus(found, "" if found else "no GPU has compute capability 7.0 or later")


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|python|cuda(:\d+)?", name):
        raise UsageError(f"unknown device {name!r}; choose auto, cuda, cuda:N, cpu or python")


def resolve(wanted: list[str]) -> list[str]:
    """Each device by its full name. Asking for a GPU that is not there is an error."""
    names: list[str] = []
    for name in wanted:
        check_name(name)
        if name in ("cpu", "python"):
            names.append(name)
            continue
        present = [f"cuda:{index}" for index in gpus().found]
        if name == "auto":
            names += present or ["cpu"]
        elif not present:
            raise DeviceError(f"cannot use {name}: {gpus().problem}. The device cpu needs no GPU")
        elif name == "cuda" or name in present:
            names += present if name == "cuda" else [name]
        else:
            raise DeviceError(f"there is no {name}; this machine has {', '.join(present)}")
    return names


def create(name: str, max_workers: int | None, sharers: int = 1) -> Device | None:
    """A compiled device, or None for the CPU of a machine without a C++ compiler."""
    if name == "cpu":
        compiler = toolchains.cpu_compiler()
        return CpuDevice(compiler, max_workers) if compiler else None
    from gpmr.devices.cuda import CudaDevice

    return CudaDevice(int(name.partition(":")[2]), max_workers, sharers)
