"""The plan of a job: the nodes by which the API describes each step to the engine.

A step maps each of its inputs with a `MapNode`, and ends in a `StepEnd`. A node says for itself
which functions it holds, what input it takes and how it is shown. It cannot run itself from this
layer, so tasks/pipeline.py chooses the code for it, as driver/distributed/run.py chooses the phases
for a step's end.

Checkpoints hash a node by the names, order and values of its fields that differ from their
defaults. So a field must keep its name and place, and a new one needs a default.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gpmr.model.delimited import DelimitedRows
from gpmr.model.errors import UsageError
from gpmr.model.folds import Fold, Reducer, parts_of
from gpmr.model.sources import Layout, Lines, Source, UserChunks, WholeFiles
from gpmr.model.support.frozen import frozen

Mapper = Callable[..., Any]


class Strategy(StrEnum):
    """How early a reduction shrinks its pairs. The values are public, and checkpoints hold them."""

    AUTO = "auto"
    """Accumulate if possible and worthwhile. Otherwise combine if keys repeat in the first bin."""
    ACCUMULATE = "accumulate"
    """Fold each pair into a hash table as it is emitted."""
    PARTIAL = "partial"
    """Sort and shrink each chunk's pairs before they enter a bin."""
    COMBINE = "combine"
    """Shrink each bin as it is sorted."""
    NONE = "none"
    """Keep every pair until the reduce."""


class NotPlain(Exception):
    """A mapper emitted a value on which a fold would not agree with `sum`, `min` or `max`."""


@dataclass(frozen=True, eq=False)
class Udf:
    """A function that emits pairs for each record or group, with how it is to be run."""

    mapper: Mapper
    reducer: Reducer | None = None
    """The fold that takes each pair as it is emitted, if any."""
    skips: bool = False
    """Whether a record that fails is counted and passed over."""
    label: str | None = None
    """Its name in messages, where the function is gpmr's own."""
    keeps_key: bool = False
    """Whether it is a combiner, which must emit its pairs under the key that it was given."""
    drops_values: bool = False
    """Whether every value is stored as None, as when pairs are only counted."""
    plain: type | None = None
    """The class that every value must have. Another class, NaN or -0.0 raises `NotPlain`."""
    summary: tuple[str, ...] = ()
    """The built-ins whose results it gets, as a tuple, in place of a key's values."""
    traced: bool = False
    """Whether the caller needs to know which record emitted each pair."""

    @property
    def name(self) -> str:
        """The name by which messages refer to it."""
        return self.label or name_of(self.mapper)

    @property
    def key(self) -> tuple[Any, ...]:
        """A value that is equal for two UDFs of a run that do the same, while both are alive."""
        details = [value for name, value in vars(self).items() if name not in ("mapper", "reducer")]
        return id(self.mapper), repr(self.reducer), *details


class PlanNode:
    """A part of a step. Its fields hold the user's functions, the main one first."""

    is_raw = False
    """Whether its functions take whole arrays. They are not compiled, and may keep state."""
    shuffles = False
    """Whether it groups the step's pairs by key."""

    def held(self) -> list[Any]:
        """Return its fields' values, among which are all its functions and folds."""
        return list(vars(self).values())

    def title(self) -> str:
        """Return its name in the report, or "" if it is not shown there."""
        return repr(main) if isinstance(main := self.held()[0], Reducer) else name_of(main)

    def call_groups(self) -> list[list[Any]]:
        """Return its functions outside folds, in a list for each UDF that calls them."""
        return [[one] for one in self.held() if callable(one)]

    def user_folds(self) -> list[Fold]:
        """Return its folds that are made of the user's functions."""
        folds = [part for one in self.held() if isinstance(one, Reducer) for part in parts_of(one)]
        return [fold for fold in folds if isinstance(fold, Fold)]

    def table_fold(self) -> Reducer | None:
        """Return the fold that it would have the map apply in a hash table, if any."""
        return None

    def identity(self) -> Any:
        """Return what a checkpoint's fingerprint hashes for it."""
        return self


class _Implicit(PlanNode):
    """A node that stands for what the user left out. Reports and checkpoints pass over it."""

    def held(self) -> list[Any]:
        return []

    def title(self) -> str:
        return ""

    def identity(self) -> Any:
        return None


@frozen
class MapNode(PlanNode):
    """How one input becomes pairs. The options are those of `map_chunks`."""

    function: Mapper
    rows: int | None = None
    located: bool = False
    state: Callable[[], Any] | None = None

    def check(self, layout: Layout) -> None:
        """Raise `UsageError` if it cannot map input of this layout."""
        if not layout.has_records:
            raise UsageError("from_chunks() gives no records; use map_chunks() on it")


class RecordMapper(MapNode):
    """The node of `map`: a function of each record."""

    def identity(self) -> Any:
        return self.function


class ImplicitMapper(_Implicit, MapNode):
    """The node of an input that has no mapper of the user's: `unchanged` or `keyless`."""


class ChunkMapper(MapNode):
    """The node of `map_chunks`: a function of each chunk's arrays."""

    is_raw = True

    def check(self, layout: Layout) -> None:
        if isinstance(layout, WholeFiles):
            raise UsageError("map_chunks() takes lines; leave out whole=True")
        if (
            self.rows
            and isinstance(layout, Lines | UserChunks)
            and not isinstance(layout, DelimitedRows)
        ):
            raise UsageError(
                "map_chunks() takes `rows` for arrays, tables and pairs; text is cut by chunk_size"
            )


@frozen
class MapInput:
    """One input of a step, with its mapper."""

    source: Source
    mapper: MapNode


class StepEnd(PlanNode):
    """The last node of a step, which says what is done with the mapped pairs."""

    def sole_reducer(self) -> object:
        """Return the reducer if nothing else sees the values first, so that it may be rewritten."""
        return None


class MapOnly(_Implicit, StepEnd):
    """The end of a step whose result is its mapped pairs, in input order."""


@frozen
class Reduction(StepEnd):
    """The node of `reduce`, or without a reducer of `sort`. The fields are their arguments."""

    reducer: Reducer | Mapper | ChunkReducer | None
    combine: Mapper | None = None
    partition: Callable[..., Any] | None = None
    shards: int | None = None
    sort_values: bool = False
    strategy: Strategy = Strategy.AUTO

    shuffles = True

    def title(self) -> str:
        return super().title() if self.reducer else "sort"

    def sole_reducer(self) -> object:
        return None if self.combine else self.reducer

    def plain_fold(self) -> Reducer | None:
        """Return the reducer if it is a fold whose states can stand in for values at any time."""
        fold, untouched = self.reducer, not (self.combine or self.sort_values)
        return fold if isinstance(fold, Reducer) and not fold._needs_all and untouched else None

    def table_fold(self) -> Reducer | None:
        return self.plain_fold() if self.strategy in (Strategy.AUTO, Strategy.ACCUMULATE) else None


@frozen
class ChunkReducer:
    """The functions that only `reduce_chunks` takes."""

    function: Callable[..., Any]
    groups: Callable[[Any], int] | None = None
    sorter: Callable[[Any], Any] | None = None


class ChunkReduction(Reduction):
    """The node of `reduce_chunks`: a function of sorted groups as arrays."""

    reducer: ChunkReducer
    is_raw = True

    def held(self) -> list[Any]:
        return [*vars(self.reducer).values(), *super().held()]


@frozen
class Scan(StepEnd):
    """The node of `scan`: a fold over each prefix of the records, which `keyless` has mapped."""

    fold: Reducer
    emit: Mapper | None

    def title(self) -> str:
        return f"scan with {self.fold!r}"

    def call_groups(self) -> list[list[Any]]:
        folding = [function for fold in self.user_folds() for function in fold._functions]
        return [[self.emit, *folding]] if self.emit else []


def unchanged(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    """Map a record that is already a pair."""
    return pair


def keyless(record: Any) -> tuple[None, Any]:
    """Map a record to a pair that has it as its value."""
    return None, record


def name_of(function: object) -> str:
    """Return the name of a function, a `partial` or a callable object, for messages."""
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))
