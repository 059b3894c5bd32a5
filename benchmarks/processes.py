"""Measurements that need a process of their own. This file is also that process."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import gpmr


def command(arguments: list[str], cache: Path) -> tuple[float, int]:
    """The seconds and peak resident bytes of the `gpmr` command."""
    began = time.perf_counter()
    peak = _child(["command", *arguments], cache)
    return time.perf_counter() - began, int(peak)


def new_mapper(device: str, path: Path, cache: Path) -> float:
    """The seconds that a started engine takes to compile a mapper, Unicode tables included."""
    return _child(["mapper", device, str(path)], cache)


def lowered_words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.lower().split():
        yield word, 1


def _child(arguments: list[str], cache: Path) -> float:
    done = subprocess.run(
        [sys.executable, "-m", __name__, *arguments],
        env=os.environ | {"GPMR_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SystemExit(f"gpmr failed:\n{done.stderr}")
    return float(done.stderr.split()[-1])


def _print_peak() -> None:
    """The high-water mark of this program alone: getrusage would count the parent's too."""
    status = Path("/proc/self/status")
    kilobytes = status.read_text().split("VmHWM:")[1].split()[0] if status.exists() else 0
    print(1024 * int(kilobytes), file=sys.stderr)


def _main() -> None:
    if sys.argv.pop(1) == "command":
        from gpmr.cli.main import main

        atexit.register(_print_peak)
        main()
    else:
        with gpmr.Engine(sys.argv[1]) as engine:
            gpmr.from_items([0]).map(lambda x: (x, x)).reduce(gpmr.Count()).run(engine)
            job = gpmr.read_text(sys.argv[2]).map(lowered_words).reduce(gpmr.Sum())
            print(job.run(engine, strict=True).report.stages["compile"], file=sys.stderr)


if __name__ == "__main__":
    _main()
