"""The draws of `Dataset.sample`, which depend on where a record comes from and never on its value.

Each input record has a *place*: a number that no cut of the input changes; see `Chunk.place`. A
draw is a hash of the seed, that place, and how many draws the stage has already made for the same
input record, as it does after a `flat_map`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from gpmr.model import intrinsics


class Draws:
    """The draws of one loop in CPython. `place` returns that of its current input record."""

    def __init__(self, place: Callable[[], int]) -> None:
        self._place = place
        self._latest: dict[int, tuple[int, int]] = {}
        """The place and number of each stage's last draw."""

    def next(self, salt: int, stage: int) -> float:
        """Return a stage's next draw."""
        place = self._place()
        last_place, last = self._latest.get(stage, (None, 0))
        self._latest[stage] = place, (number := last + 1 if place == last_place else 0)
        return intrinsics.uniform(salt + place, number)


draws: ContextVar[Draws] = ContextVar("draws")


def draw(salt: int, stage: int) -> float:
    """Return a number from 0 up to 1. compiler/frontend/fusion.py has the compiled form."""
    return draws.get().next(salt, stage)


def at_random(fraction: float, salt: int, stage: int) -> bool:
    """Return whether to keep a record. `stage` counts the earlier samples in the same mapper."""
    return draw(salt, stage) < fraction
