"""A job, as the API describes it to the engine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpmr.model.folds import Reducer

Mapper = Callable[[Any], Any]


@dataclass(frozen=True)
class Step:
    """One map and its fold. With `skips`, a record that fails is counted and passed over."""

    mapper: Mapper
    reducer: Reducer
    skips: bool = False


def name_of(function: object) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))
