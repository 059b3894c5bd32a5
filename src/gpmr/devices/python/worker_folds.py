"""Folding splits in Python workers, so that the workers also do most of the merging.

One thread cannot merge the dicts of many workers as fast as they make them. So where keys repeat,
a worker returns its states as a pickle that the job does not open. The job sends that along with a
later split, whose worker merges it with its own. Only the job holds it in between, so a worker that
dies loses nothing. Where keys do not repeat, the worker packs its states for the shuffle.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import NamedTuple, cast

from gpmr.devices.python import interpreter
from gpmr.model import pickles
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.partial import PartialResult
from gpmr.model.plan import Udf
from gpmr.model.sources import Chunk, PreloadedSplit

_FEW_KEYS = 1 << 11  # the job merges this many in less time than it takes to send a split
# Unpickling, merging and pickling a key take about as long as mapping a pair.
_MIN_PAIRS_PER_CARRIED_KEY = 2

NO_RECORDS = PreloadedSplit(cast("Chunk", None), 0)
"""The split that goes with a call of `merge`, which reads none."""


class Folded(NamedTuple):
    """A worker's fold states, which are in exactly one of three forms, and its metrics."""

    result: PartialResult
    """The metrics, and any states that the job is to merge itself."""
    carried: bytes | None = None
    """The pickled states, for another worker to merge."""
    block: Block | None = None
    """The keys and their states, for the shuffle."""

    @property
    def metrics(self) -> TaskMetrics:
        return self.result.metrics


def fold(
    udf: Udf, chunk: Chunk, *, carried: Sequence[bytes], max_carried: int, packs: bool
) -> Folded:
    """Map and fold a chunk, and merge in the states that are `carried` from earlier ones.

    Up to `max_carried` keys may be carried further. If it `packs`, more come as a block.
    """
    result = _with_carried(udf, interpreter.fold(udf, chunk), carried)
    keys, metrics = len(result.states), result.metrics
    if _FEW_KEYS < keys <= min(max_carried, metrics.pairs // _MIN_PAIRS_PER_CARRIED_KEY):
        return Folded(PartialResult(metrics=metrics), carried=pickles.dumps(result.states))
    if packs and keys > _FEW_KEYS:
        return Folded(PartialResult(metrics=metrics), block=blocks.of_pairs(*result.unordered()))
    return Folded(result)


def merge(udf: Udf, chunk: Chunk, *, carried: Sequence[bytes], max_carried: int) -> Folded:
    """Merge states that were carried to the end of the input."""
    result = _with_carried(udf, PartialResult(), carried)
    if len(result.states) > max_carried:
        return Folded(result)
    return Folded(PartialResult(), carried=pickles.dumps(result.states))


def unpickled(carried: bytes) -> PartialResult:
    """Return the states that a worker has left for carrying."""
    result = PartialResult(states=pickle.loads(carried))
    result.restore_keys()
    return result


def _with_carried(udf: Udf, own: PartialResult, carried: Sequence[bytes]) -> PartialResult:
    """Return some states merged after the carried ones, whose spelling of a key is kept."""
    if not carried:
        return own
    assert udf.reducer is not None
    merged = unpickled(carried[0])
    for later in (*map(unpickled, carried[1:]), own):
        merged.absorb(later, udf.reducer)
    merged.metrics = own.metrics
    return merged
