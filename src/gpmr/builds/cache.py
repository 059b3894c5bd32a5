"""The on-disk build cache. Each file is named by a hash of all the inputs of its build.

Cached files are loaded as code, so the cache only uses a folder that no other user can write to.
Each file has a checksum beside it, because loading one that a crash or a full disk has damaged
kills the process.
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

_LAYOUT_VERSION = "v1"


def folder() -> Path:
    """Return the cache's folder, or a temporary one if that is not both private and writable."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    preferred = Path(
        os.environ.get("GPMR_CACHE_DIR") or Path(base, "gpmr"), _LAYOUT_VERSION
    ).absolute()
    try:
        preferred.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = preferred.stat()
    except OSError:
        return _temporary_folder()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return preferred if is_private and os.access(preferred, os.W_OK) else _temporary_folder()


def get_or_build(inputs: list[str], suffix: str, build: Callable[[Path], object]) -> Path:
    """Return the cached file for these inputs, calling `build(path)` if it is missing or damaged.

    `build` writes to a temporary name that is then renamed, so concurrent processes never see half
    a file.

    Raises:
        DeviceError: The file cannot be written.
    """
    path = folder() / (hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:40] + suffix)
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
def _temporary_folder() -> Path:
    """Return a folder that is private to this process and is removed when it exits."""
    path = tempfile.mkdtemp(prefix="gpmr-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)
