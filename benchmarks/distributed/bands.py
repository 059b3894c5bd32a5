"""A matrix product whose workers read the matrices themselves."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

BAND = 256  # rows of the left matrix in one chunk


def band_of(folder: Path, top: int) -> tuple[int, Any, Any]:
    """Load the chunk that starts at row `top`: that band of the left matrix, and the right one."""
    return top, _matrix(folder / "a.npy")[top : top + BAND], _matrix(folder / "b.npy")


@cache
def _matrix(path: Path) -> Any:
    """Map a matrix, as the same array each time, so that a task copies it to its GPU once."""
    return np.asarray(np.load(path, mmap_mode="r"))


def product(tiles: tuple[int, Any, Any]) -> tuple[Any, Any]:
    """Multiply one band, and return its rows under their numbers."""
    top, left, right = tiles
    return np.arange(top, top + len(left)), left @ right
