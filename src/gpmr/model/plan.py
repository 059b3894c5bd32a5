"""The plan of a job: the nodes by which the API describes each step to the engine.

A step maps each of its inputs with a `MapNode`, and ends in a `StepEnd`. A node says for itself
which functions it holds, what input it takes and how it is shown. It cannot run itself from this
layer, so tasks/pipeline.py chooses the code for it, as driver/distributed/run.py chooses the phases
for a step's end.

Checkpoints hash a node by the names, order and values of its fields that differ from their
defaults. So a field must keep its name and place, and a new one needs a default.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import islice
from types import CodeType
from typing import Any, NamedTuple, Protocol, Self

from gpmr.model.data.blocks import Block
from gpmr.model.delimited import DelimitedRows
from gpmr.model.errors import UsageError
from gpmr.model.folds import Count, Reducer, parts_of
from gpmr.model.sources import (
    Layout,
    Lines,
    Sizing,
    Source,
    Split,
    TextRecords,
    UserChunks,
    WholeFiles,
)
from gpmr.model.stages import KEYLESS, SAMPLE, VALUES, Stage, stages_in
from gpmr.model.support.frozen import frozen

Mapper = Callable[..., Any]

PREFIX_SPLIT_BYTES = 256 << 10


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
    defers_failure: bool = False
    """Whether a failing record ends its chunk with the pair `(True, its RecordFailed)`."""
    max_pairs: int | None = None
    """How many of its first pairs are wanted, if not all. A device may give more."""
    is_muted: bool = False
    """Whether it is translated without its prints and logging, only to find its types."""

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

    def user_folds(self) -> list[Reducer]:
        """Return its folds that call the user's functions."""
        folds = [part for one in self.held() if isinstance(one, Reducer) for part in parts_of(one)]
        return [fold for fold in folds if fold._functions]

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
class BlockStep:
    """A change to a mapper's pairs that is made a block at a time. See model/block_steps.py."""


@frozen
class MapNode(PlanNode):
    """How one input becomes pairs. The options are those of `map_chunks`."""

    function: Mapper
    rows: int | None = None
    located: bool = False
    state: Callable[[], Any] | None = None
    after: tuple[BlockStep, ...] = ()

    def stages(self) -> tuple[Stage, ...] | None:
        """Return what it does to each record, or None if nothing can be fused with it."""
        return None

    def only_filters(self) -> bool:
        """Return whether it maps pairs to some of themselves, or to all."""
        own = self.stages()
        return own is not None and not self.after and all(s.verb in ("filter", SAMPLE) for s in own)

    def only_drops_keys(self) -> bool:
        """Return whether it maps pairs to their values, with None for each key."""
        return self.stages() == (VALUES, KEYLESS) and not self.after

    def followed_by(self, step: BlockStep) -> MapNode:
        return replace(self, after=(*self.after, step))

    def check(self, layout: Layout) -> None:
        """Raise `UsageError` if it cannot map input of this layout."""
        if not layout.has_records:
            raise UsageError("from_chunks() gives no records; use map_chunks() on it")


class RecordMapper(MapNode):
    """The node of `map`: a function of each record."""

    def stages(self) -> tuple[Stage, ...]:
        return (Stage("map", self.function),)

    def identity(self) -> Any:
        return self.function


class FusedMapper(MapNode):
    """The node of several stages, whose function is what `stages.fuse` made of them."""

    def stages(self) -> tuple[Stage, ...]:
        return tuple(stages_in(self.function))

    def call_groups(self) -> list[list[Any]]:
        return [[self.function, *(stage.function for stage in self.stages() if stage.function)]]

    def identity(self) -> Any:
        return self.stages(), self.after


class ImplicitMapper(_Implicit, MapNode):
    """The node of an input that has no mapper of the user's: `unchanged` or `keyless`."""

    def stages(self) -> tuple[Stage, ...] | None:
        return () if self.function is unchanged else None


class ChunkMapper(MapNode):
    """The node of `map_chunks`: a function of each chunk's arrays."""

    is_raw = True

    def check(self, layout: Layout) -> None:
        if isinstance(layout, WholeFiles):
            raise UsageError("map_chunks() takes lines; leave out whole=True")
        if isinstance(layout, TextRecords):
            raise UsageError("map_chunks() takes single lines; leave out `delimiter` and `lines`")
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
    prefix: int | None = None
    """If set, only this many of the first splits are mapped, and they are cut small."""

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        """Return the splits to map, and their total size if it is known."""
        if self.prefix is None:
            return self.source.splits(sizing)
        size = min(sizing.chunk_size or PREFIX_SPLIT_BYTES, sizing.largest or PREFIX_SPLIT_BYTES)
        small = replace(sizing, chunk_size=size, bulk=None, resident=None, direct=0, ahead=size)
        return islice(self.source.splits(small)[0], self.prefix), None


class StepEnd(PlanNode):
    """The last node of a step, which says what is done with the mapped pairs."""

    def passes_pairs(self) -> bool:
        """Return whether its result is some of the mapped pairs, of which it reads only keys."""
        return False

    def needs_order(self, in_order: bool) -> bool:
        """Return whether the order of the mapped pairs matters, given whether its result's does."""
        return True

    def gives_key_order(self) -> bool:
        """Return whether its result is sure to be in key order, if order is asked of it."""
        return False

    def sole_reducer(self) -> object:
        """Return the reducer if nothing else sees the values first, so that it may be rewritten."""
        return None

    def for_counters(self) -> StepEnd:
        """Return the node for values that hold `Counter`s, which may be this one."""
        return self


class MapOnly(_Implicit, StepEnd):
    """The end of a step whose result is its mapped pairs, in input order."""

    def passes_pairs(self) -> bool:
        return True

    def needs_order(self, in_order: bool) -> bool:
        return in_order


@frozen
class Limit(StepEnd):
    """The end of a step whose result starts with its first `count` pairs, or else has them all.

    Its mappers give None as every key, and defer a failure, which may lie past the limit.
    """

    count: int

    def title(self) -> str:
        return f"take({self.count})"


class WriterBudget(NamedTuple):
    """What a `BlockWriter` may use: its threads, the size of a piece, and the bytes that wait."""

    threads: int
    piece: int
    held: int


class BlockWriter(Protocol):
    """What writes a step's pairs as they come. Each task of a distributed step calls it."""

    def __call__(
        self,
        space: Any,
        blocks: Iterable[tuple[int, Block]],
        budget: WriterBudget,
        advance: Callable[[int], object],
    ) -> str:
        """Write the blocks, tell `advance` each number of rows, and return an account of it.

        Each block comes with the number of its series. Their order is that of the series, and
        within one that in which they come.
        """

    @property
    def takes_series(self) -> bool:
        """Whether it is quick even if the blocks of many series come by turns."""

    def title(self) -> str:
        """Return its name in the report."""

    def identity(self) -> str:
        """Return what a checkpoint's fingerprint hashes for it."""


@frozen
class Write(StepEnd):
    """The end of a step that streams its pairs to a writer, whose accounts are its values."""

    writer: BlockWriter

    def held(self) -> list[Any]:
        return []

    def passes_pairs(self) -> bool:
        return True

    def title(self) -> str:
        return self.writer.title()

    def identity(self) -> Any:
        return self.writer.identity()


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

    def passes_pairs(self) -> bool:
        return self.reducer is None

    def needs_order(self, in_order: bool) -> bool:
        return not ((fold := self.plain_fold()) and fold._in_any_order)

    def gives_key_order(self) -> bool:
        return self.reducer is None

    def only_counts(self) -> bool:
        """Return whether its result depends on no value."""
        fold = self.plain_fold()
        return bool(fold and all(isinstance(part, Count) for part in parts_of(fold)))

    def sole_reducer(self) -> object:
        return None if self.combine else self.reducer

    def for_counters(self) -> Reduction:
        fold = self.reducer._for_counters() if isinstance(self.reducer, Reducer) else self.reducer
        return self if fold is self.reducer else replace(self, reducer=fold)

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

    def gives_key_order(self) -> bool:
        return True

    def only_counts(self) -> bool:
        """Return whether the state before each record is its position."""
        return type(self.fold) is Count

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
    if stages := stages_in(function):
        names = [name_of(stage.function) for stage in stages if stage.function]
        return " → ".join(filter(None, names)) or "the records"
    inner = function if hasattr(function, "__name__") else getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))


def named(name: str, function: Mapper, *arguments: Any) -> Mapper:
    """Return a `partial` of one of gpmr's functions, which messages call by the user's name.

    With an empty name, it is left out of the name of a fused mapper.
    """
    bound = partial(function, *arguments)
    vars(bound)["__name__"] = name
    return bound


class InPython(partial[Any]):
    """A named `partial` of what can never compile. It runs in CPython without a warning."""

    def __new__(cls, name: str, function: Mapper, /, *arguments: Any) -> Self:
        bound = super().__new__(cls, function, *arguments)
        vars(bound)["__name__"] = name
        return bound

    def __reduce__(self) -> tuple[Any, ...]:
        return InPython, (name_of(self), self.func, *self.args)


def codes_of(function: object) -> tuple[CodeType | None, ...]:
    """Return the code of a function, of the one in a `partial`, or of each stage of a fused one."""
    parts: list[object] = [stage.function for stage in stages_in(function)] or [function]
    return tuple(getattr(getattr(part, "func", part), "__code__", None) for part in parts)
