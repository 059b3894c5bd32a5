"""Finding and creating this machine's devices, and advising on those that it cannot use."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
from functools import cache
from importlib.util import find_spec

from gpmr.builds import toolchains
from gpmr.devices import nvidia
from gpmr.devices.base.launch import CompiledDevice
from gpmr.devices.cpu import CpuDevice
from gpmr.devices.nvidia import driver_version
from gpmr.model.errors import DeviceError, UsageError
from gpmr.model.support.frozen import frozen

ON_HOST = "cpu", "python", "inline"
"""The devices that need no GPU."""

_reported: set[str] = set()


@frozen
class Gpus:
    """The usable GPUs' descriptions by index, and why there are none or some are left out."""

    found: dict[int, str]
    problem: str = ""
    has_driver: bool = True


@cache
def gpus() -> Gpus:
    """Return the GPUs that gpmr can use. This imports CuPy if there is a driver."""
    if (version := driver_version()) is None:
        return Gpus({}, "no NVIDIA driver is installed", has_driver=False)
    if version < 12:
        return Gpus({}, f"the NVIDIA driver supports CUDA {version}; update it to 12 or later")
    try:
        from cupy.cuda import nvrtc, runtime
    except ImportError as error:
        state = "is not installed" if error.name == "cupy" else "cannot be imported"
        return Gpus({}, f"CuPy {state}; run `{_install_command(version)}`")
    try:
        every = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        return Gpus({}, f"CUDA finds no GPU ({error})")
    try:
        least = max(nvidia.MIN_CAPABILITY, min(nvrtc.getSupportedArchs()))
    except (RuntimeError, ImportError, OSError):
        return Gpus({}, f"NVRTC, the CUDA compiler, is missing; run `{_install_command(version)}`")
    capabilities = [10 * gpu["major"] + gpu["minor"] for gpu in every]
    found = {
        index: f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        for index, gpu in enumerate(every)
        if capabilities[index] >= least
    }
    if too_old := [n for n in capabilities if nvidia.MIN_CAPABILITY <= n < least]:
        return Gpus(
            found,
            f"CUDA 13 cannot build for a GPU of compute capability {too_old[0] / 10}; "
            f"run `pip uninstall cupy-cuda13x` and then `{_install_command(12)}`",
        )
    return Gpus(found, "" if found else "no GPU has compute capability 7.0 or later")


def _install_command(driver_version: int) -> str:
    """Return the command that installs the CuPy that suits this machine."""
    return f"pip install 'cupy-cuda{nvidia.best_toolkit(driver_version)}x[ctk]>=14'"


def advice() -> str | None:
    """Return a warning if the machine has an NVIDIA driver but a GPU that cannot be used."""
    status, are_hidden = gpus(), os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    is_amiss = status.has_driver and status.problem and not are_hidden
    which = "a" if status.found else "the"
    return f"{which} GPU is not used: {status.problem}" if is_amiss else None


def is_first_mention(advice: str) -> bool:
    """Return True the first time that this process is given a piece of advice."""
    is_new = advice not in _reported
    _reported.add(advice)
    return is_new


def is_started() -> bool:
    """Return whether CuPy is imported, so that a GPU is partly paid for and may hold arrays."""
    return sys.modules.get("cupy") is not None


def may_defer_gpus() -> bool:
    """Return whether the compiled CPU can stand in for GPUs that nothing has started yet."""
    return _has_unstarted_gpus() and bool(toolchains.cpu_compiler())


def _has_unstarted_gpus() -> bool:
    """Return whether GPUs are likely, as far as can be told without starting one."""
    return not is_started() and (driver_version() or 0) >= 12 and find_spec("cupy") is not None


def _start(wanted: list[str]) -> None:
    """Create the CUDA contexts of the wanted GPUs, while another thread imports CuPy.

    Both take about as long, and this needs no interpreter lock. Whatever fails here fails again for
    CuPy, which says why.
    """
    driver = ctypes.CDLL(nvidia.LIBRARY)
    count, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return
    for index in range(count.value):
        is_wanted = {"auto", "cuda", f"cuda:{index}"}.intersection(wanted)
        if is_wanted and not driver.cuDeviceGet(ctypes.byref(device), index):
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


def check_name(name: object) -> None:
    """Raise `UsageError` unless this is a valid name for a device."""
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|python|inline|cuda(:\d+)?", name):
        raise UsageError(
            f"unknown device {name!r}; choose auto, cuda, cuda:N, cpu, python or inline"
        )


def resolve(wanted: list[str]) -> list[str]:
    """Return the full names of the wanted devices. Raise `DeviceError` for a missing GPU."""
    for name in wanted:
        check_name(name)
    if set(wanted).difference(ON_HOST) and _has_unstarted_gpus():
        threading.Thread(target=_start, args=[wanted], name="gpmr-start").start()
    names: list[str] = []
    for name in wanted:
        if name in ON_HOST:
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


def create(name: str, max_workers: int | None, sharers: int = 1) -> CompiledDevice | None:
    """Return a compiled device, or None for the CPU of a machine without a C++ compiler.

    `sharers` is the number of workers that use the same GPU.
    """
    if name == "cpu":
        compiler = toolchains.cpu_compiler()
        return CpuDevice(compiler, max_workers) if compiler else None
    from gpmr.devices.cuda.device import CudaDevice

    return CudaDevice(int(name.partition(":")[2]), max_workers, sharers)
