"""Makes the tests' builds cheap, and has NVRTC check their programs on a machine without a GPU."""

import hashlib
import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

import gpmr.kernels
from gpmr.builds import cache as build_cache
from gpmr.builds import toolchains

# The empty macro turns off the kernels' forced inlining, which g++ does even at -O0.
UNOPTIMIZED = ["-O0", "-Dalways_inline="]
# These leave out unused functions and tables, and the libraries that Python has already loaded.
_FOR_GCC = "-ftoplevel-reorder -fno-asynchronous-unwind-tables -nodefaultlibs -lgcc"
_LIKE_A_GPU = ["-U__SSE2__", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
_WRAPPER = "unoptimized"
_DECLARATION = re.compile(r"^(.+) (\w+)\{\};$", re.MULTILINE)
_INCIDENTAL = re.compile(r'= ".*"|\b(?:L|LITERAL|mark)?\d\w*(?![\w>])')


def unoptimized(compiler):
    """Return a value for `CXX` whose flags come after gpmr's own, and so override them."""
    compiler = optimized(compiler)  # as a worker of xdist inherits the setting
    version = subprocess.run([*compiler, "--version"], capture_output=True, text=True).stdout
    flags = " ".join([*UNOPTIMIZED, _FOR_GCC if "Free Software Foundation" in version else ""])
    return shlex.join(["sh", "-c", f'exec "$@" {flags}', _WRAPPER, *compiler])


def like_a_gpu(compiler):
    """Return a value for `CXX` that takes a GPU's paths, and crashes at a misaligned access."""
    return shlex.join([*compiler, *(flag for flag in _LIKE_A_GPU if flag not in compiler)])


def optimized(compiler):
    """Return the compiler's own command, given one that may come from `unoptimized`."""
    return compiler[compiler.index(_WRAPPER) + 1 :] if _WRAPPER in compiler else compiler


def check_for_a_gpu(source):
    """Have NVRTC check a program's syntax and types, unless it has passed all its kinds of line.

    Most programs only rearrange the lines of others, with other names and numbers.
    """
    log, kinds = _log_of_checks(), _kinds_of_line(source)
    if not kinds <= set(log.read_text().splitlines()):
        toolchains.build_for_cuda(source, 90, "--fdevice-syntax-only")
        with log.open("a") as file:
            file.write("".join(f"{kind}\n" for kind in kinds - set(log.read_text().splitlines())))


def _kinds_of_line(source):
    """Return a program's lines with types for its variables. Those that use its sink name that."""
    types = {name: type_ for type_, name in _DECLARATION.findall(source)}
    typed = re.sub(r"\w+", lambda word: types.get(word[0], word[0]), source)
    lines = _INCIDENTAL.sub("0", typed).splitlines()
    return {f"{line} {lines[-1]}" if "sink" in line or "State" in line else line for line in lines}


@cache
def _log_of_checks():
    """Return the file, shared by all processes, of the lines that passed with today's headers."""
    digest = hashlib.sha256()
    for header in sorted(Path(gpmr.kernels.__file__).parent.rglob("*.h")):
        digest.update(header.read_bytes())
    (log := build_cache.folder() / f"checked-{digest.hexdigest()[:16]}.txt").touch()
    return log
