"""A matrix product whose workers read the matrices themselves."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

BAND = 256


def band_of(folder: Path, top: int) -> tuple[int, Any, Any]:
    return top, _matrix(folder / "a.npy")[top : top + BAND], _matrix(folder / "b.npy")


@cache
def _matrix(path: Path) -> Any:
    """The same array each time, so that a task copies it to its GPU once."""
    return np.asarray(np.load(path, mmap_mode="r"))


def product(tiles: tuple[int, Any, Any]) -> tuple[Any, Any]:
    top, left, right = tiles
    return np.arange(top, top + len(left)), left @ right
