"""The two compilers: the system's for the CPU, and NVRTC for a GPU.

Neither may fuse a multiplication and an addition, which would round differently from Python.
"""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import threading
from functools import cache as memoised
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
_loading = threading.Lock()


def cpu_compiler() -> list[str] | None:
    """The command in `CXX`, else the first of the usual names."""
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(command[0]):
            return [path, *command[1:]]
    return None


def build_for_cpu(source: str, compiler: list[str]) -> Path:
    text = headers.assemble(source, "cpu")

    def build(path: Path) -> None:
        import subprocess

        command = [*compiler, *_CPU_FLAGS, "-x", "c++", "-", "-o", str(path), "-lm"]
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
        if done.returncode:
            log = done.stderr.decode(errors="replace")[:2000]
            raise DeviceError(
                f"{compiler[0]} could not build the job. CXX can name another C++17 compiler, and "
                f"the device python needs none:\n{log}"
            )

    binary = os.stat(compiler[0])
    identity = f"{os.path.realpath(compiler[0])} {binary.st_size} {binary.st_mtime_ns}"
    return cache.get_or_build([text, *compiler, *_CPU_FLAGS, identity, _processor()], ".so", build)


def build_for_cuda(source: str, capability: int, *options: str) -> Path:
    """Needs no GPU and no driver."""
    from cupy.cuda import nvrtc

    text = headers.assemble(source, "cuda")
    # The first call loads NVRTC. Version 13.0 cannot build on another thread until that has ended.
    with _loading:
        supported = nvrtc.getSupportedArchs()
    # A driver can finish the build for a GPU that is newer than NVRTC.
    known = max((n for n in supported if n <= capability), default=capability)
    native = known == capability
    flags = ["--std=c++17", "-w", "--fmad=false", f"-arch={'sm' if native else 'compute'}_{known}"]
    flags += options

    def build(path: Path) -> None:
        program = nvrtc.createProgram(text, "job.cu", [], [])
        try:
            nvrtc.compileProgram(program, flags)
            path.write_bytes(nvrtc.getCUBIN(program) if native else nvrtc.getPTX(program))
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program)[:2000]
            raise DeviceError(f"NVRTC could not build the job: {error}\n{log}") from None
        finally:
            nvrtc.destroyProgram(program)

    recipe = [text, *flags, str(nvrtc.getVersion())]
    return cache.get_or_build(recipe, ".cubin" if native else ".ptx", build)


@memoised
def _processor() -> str:
    """Code built for this processor may not run on another that shares the home folder."""
    try:
        with open("/proc/cpuinfo", encoding="utf-8") as info:
            return next(line for line in info if line.startswith(("flags", "Features")))
    except (OSError, StopIteration):
        return platform.processor() + platform.machine()
