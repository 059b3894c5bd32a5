"""A job, as the API describes it to the engine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from gpmr.model.folds import Reducer
from gpmr.model.sources import Source
from gpmr.model.support.frozen import frozen

Mapper = Callable[..., Any]
Strategy = Literal["auto", "accumulate", "partial", "combine", "none"]
STRATEGIES: tuple[str, ...] = get_args(Strategy)


class NotPlain(Exception):
    """A value on which a fold would not agree with `sum`, `min` or `max`."""


@dataclass(frozen=True, eq=False)
class Udf:
    """A function that gives pairs, run on each record or group."""

    mapper: Mapper
    reducer: Reducer | None = None
    """If set, each pair is folded as it is given."""
    skips: bool = False
    """A record that fails is counted and passed over."""
    label: str | None = None
    """Its name in messages, where the function is gpmr's own."""
    keeps_key: bool = False
    """It is a combiner, and must give its pairs under the key that it was given."""
    drops_values: bool = False
    """Every value is stored as None."""
    plain: type | None = None
    """Every value must be of this class, and neither NaN nor -0.0, or `NotPlain` is raised."""
    summary: tuple[str, ...] = ()
    """In place of a key's values comes a tuple of what these built-ins give for them."""
    traced: bool = False
    """The number of pairs that each record gave is wanted."""

    @property
    def name(self) -> str:
        return self.label or name_of(self.mapper)

    @property
    def key(self) -> tuple[Any, ...]:
        """What is equal for two steps of one run that do the same, while both are alive."""
        details = [value for name, value in vars(self).items() if name not in ("mapper", "reducer")]
        return id(self.mapper), repr(self.reducer), *details


@frozen
class ChunkMapper:
    function: Callable[..., Any]
    rows: int | None = None
    located: bool = False
    state: Callable[[], Any] | None = None


@frozen
class ChunkReducer:
    function: Callable[..., Any]
    groups: Callable[[Any], int] | None = None
    sorter: Callable[[Any], Any] | None = None


@frozen
class MapInput:
    """One input of a job. Without a mapper, its records are already the pairs."""

    source: Source
    mapper: Mapper | ChunkMapper | None


@frozen
class Reduction:
    """Without a reducer, the pairs are only sorted."""

    reducer: Reducer | Mapper | ChunkReducer | None
    combine: Mapper | None = None
    partition: Callable[..., Any] | None = None
    shards: int | None = None
    sort_values: bool = False
    strategy: Strategy = "auto"


@frozen
class Scan:
    fold: Reducer
    emit: Mapper | None


def name_of(function: object) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))
