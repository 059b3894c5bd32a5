"""The limits that Linux's control groups, of version 1 or 2, put on this process.

Slurm, systemd and Kubernetes nest their groups, and a limit on any group above this process's paths
binds it too.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")

# Above `memory.high` a process is throttled almost to a halt.
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def memory_limits() -> Iterator[int]:
    """Yield each limit on memory, in bytes."""
    for group in _groups("memory"):
        for name in _MEMORY_FILES:
            yield from _numbers(group / name)


def cpu_quotas() -> Iterator[float]:
    """Yield each quota of processor time, in cores."""
    for group in _groups("cpu"):
        for names in _QUOTA_FILES:
            match [number for name in names for number in _numbers(group / name)]:
                case [quota, period]:
                    yield quota / period


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's group, and those of the visible groups above it."""
    paths: dict[str, Path] = {}
    for line in _text(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))
    for line in _text(PROCESS / "mountinfo").splitlines():
        if " - cgroup" not in line:
            continue
        _, _, _, root, folder, *_, file_system, _, options = line.split(" ")
        name = "" if file_system == "cgroup2" else controller  # version 2 names no controllers
        if name in paths and (not name or name in options.split(",")):
            # A container mounts its paths group as the top, whatever that is called outside.
            inner = paths[name].relative_to(root) if paths[name].is_relative_to(root) else Path()
            yield from (folder / level for level in (inner, *inner.parents))


def _numbers(path: Path) -> list[int]:
    """Return the numbers in a file, without `max` and `-1`, which mean that there is no limit."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
