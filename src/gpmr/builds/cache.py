"""Built code, kept under a hash of everything that went into it.

The files are loaded as code, so only a folder that no one else can write to is used. Each has a
checksum beside it, since loading one that a crash or a full disk has damaged kills the process.
"""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpmr.model.errors import DeviceError

_VERSION = "v1"


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    wanted = Path(os.environ.get("GPMR_CACHE_DIR") or Path(base, "gpmr"), _VERSION).absolute()
    try:
        wanted.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = wanted.stat()
    except OSError:
        return _temporary()
    private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return wanted if private and os.access(wanted, os.W_OK) else _temporary()


def get_or_build(recipe: list[str], suffix: str, build: Callable[[Path], object]) -> Path:
    """Return the file that `build` writes, building it unless the cache has an intact copy."""
    path = folder() / (hashlib.sha256("\0".join(recipe).encode()).hexdigest()[:40] + suffix)
    checksum = path.with_name(f"{path.name}.sha256")
    with suppress(OSError):
        if checksum.read_bytes() == _digest(path):
            return path
    draft = path.with_name(f"draft-{os.urandom(16).hex()}{suffix}")
    try:
        build(draft)
        checksum.write_bytes(_digest(draft))
        draft.replace(path)
    except OSError as error:
        raise DeviceError(f"cannot write compiled code to {path.parent}: {error}") from None
    finally:
        draft.unlink(missing_ok=True)
    return path


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


@cache
def _temporary() -> Path:
    path = tempfile.mkdtemp(prefix="gpmr-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)
