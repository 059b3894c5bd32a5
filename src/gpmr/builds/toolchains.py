"""Runs the two C++ compilers: the system's for the CPU, and NVRTC for a GPU.

Neither may fuse a multiplication with an addition, which would round differently from Python.
"""

from __future__ import annotations

import functools
import os
import platform
import shlex
import shutil
import threading
from pathlib import Path

from gpmr.builds import cache, headers
from gpmr.model.errors import DeviceError

_CPU_FLAGS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-w", "-fno-exceptions", "-fno-threadsafe-statics"),
    *(
        "-ffp-contract=off",
        "-fno-builtin-pow",
        "-fno-math-errno",
        "-fno-strict-aliasing",
        "-fno-tree-slp-vectorize",
    ),
    *(["-march=native"] if platform.machine() == "x86_64" else []),
]
# After a long run of checks that may return, g++ guesses that a loop is cold, and leaves it scalar.
_VECTOR_FLAGS = ["-ftree-vectorize", "-fno-guess-branch-probability"]
_nvrtc_loading = threading.Lock()


def cpu_compiler() -> list[str] | None:
    """Return the C++ compiler's command: `CXX` if set, else a usual name. None if not found."""
    configured = shlex.split(os.environ.get("CXX", ""))
    for command in [configured] if configured else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(command[0]):
            return [path, *command[1:]]
    return None


def build_for_cpu(source: str, compiler: list[str]) -> Path:
    """Return the path of a shared library built from the source, using the cache.

    Raises:
        DeviceError: The compiler failed, or its output cannot be written.
    """
    text = headers.assemble(source, "cpu")
    flags = _VECTOR_FLAGS * (headers.WANTS_VECTORS in source) + _CPU_FLAGS
    flags += ["-fpeel-loops"] * (headers.WANTS_UNROLLING in source)

    def build(path: Path) -> None:
        import subprocess

        command = [*compiler, *flags, "-x", "c++", "-", "-o", str(path), "-lm"]
        completed = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
        if completed.returncode:
            log = completed.stderr.decode(errors="replace")[:2000]
            raise DeviceError(
                f"{compiler[0]} could not build the job. CXX can name another C++17 compiler, and "
                f"the device python needs none:\n{log}"
            )

    binary = os.stat(compiler[0])
    identity = f"{os.path.realpath(compiler[0])} {binary.st_size} {binary.st_mtime_ns}"
    return cache.get_or_build([text, *compiler, *flags, identity, _cpu_features()], ".so", build)


def build_for_cuda(source: str, capability: int, *options: str) -> Path:
    """Return the path of a cubin or PTX file for a compute capability, using the cache.

    This needs neither a GPU nor a driver.

    Raises:
        DeviceError: NVRTC failed, or its output cannot be written.
    """
    from cupy.cuda import nvrtc

    text = headers.assemble(source, "cuda")
    # The first call loads NVRTC. Version 13.0 cannot build on another thread until that has ended.
    with _nvrtc_loading:
        supported = nvrtc.getSupportedArchs()
    # For a GPU that is newer than NVRTC, build PTX, which the driver finishes compiling.
    architecture = max((n for n in supported if n <= capability), default=capability)
    is_native = architecture == capability
    flags = [
        "--std=c++17",
        "-w",
        "--fmad=false",
        f"-arch={'sm' if is_native else 'compute'}_{architecture}",
    ]
    flags += options

    def build(path: Path) -> None:
        program = nvrtc.createProgram(text, "job.cu", [], [])
        try:
            nvrtc.compileProgram(program, flags)
            path.write_bytes(nvrtc.getCUBIN(program) if is_native else nvrtc.getPTX(program))
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program)[:2000]
            raise DeviceError(f"NVRTC could not build the job: {error}\n{log}") from None
        finally:
            nvrtc.destroyProgram(program)

    inputs = [text, *flags, str(nvrtc.getVersion())]
    return cache.get_or_build(inputs, ".cubin" if is_native else ".ptx", build)


@functools.cache
def _cpu_features() -> str:
    """Return this processor's features, as a part of the cache key.

    Code built with `-march=native` may not run on another machine that shares the home folder.
    """
    try:
        with open("/proc/cpuinfo", encoding="utf-8") as info:
            return next(line for line in info if line.startswith(("flags", "Features")))
    except (OSError, StopIteration):
        return platform.processor() + platform.machine()
