"""The plain Python loop, whose answer every device must match.

The Python device runs whole chunks through it, and tasks run the records that compiled code hands
back.
"""

from __future__ import annotations

import contextvars
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from types import GeneratorType
from typing import Any

import numpy as np

from gpmr.closures import origins
from gpmr.devices.python import debuggers, pickling
from gpmr.devices.python.batch_folds import MAX_PENDING_VALUES, NO_VALUE
from gpmr.devices.python.pending_pairs import PendingPairs
from gpmr.io.text.line_numbers import LineAt
from gpmr.model import counters, intrinsics, sampling, stages
from gpmr.model.data import blocks, limits
from gpmr.model.data.blocks import Block
from gpmr.model.data.keys import canonical
from gpmr.model.errors import not_a_pair
from gpmr.model.outcomes.failures import RecordFailed, RecordFailure, fold_error
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.partial import PartialResult
from gpmr.model.outcomes.skips import MAX_SKIPS, Skip
from gpmr.model.plan import NotPlain, Udf, name_of
from gpmr.model.records import Row
from gpmr.model.sources import Chunk, Location

_MAX_RECORD_CHARS = 200  # of a record in a message
_MAX_ERROR_CHARS = 500  # of a skipped record's error
_PAIRS_PER_BATCH = 1 << 14
_MAX_UNCOUNTED_KEYS = 1 << 10  # so few are still in the cache when they are counted
# A tuple of fewer strings than _SHORT_TUPLE, each shorter than _SHORT_TEXT, is far below the limit
# on a key's size, and needs no exact check.
_SHORT_TEXT, _SHORT_TUPLE = 1 << 16, 1 << 10
_SCALAR_CLASSES = frozenset({int, float, str, bytes, bool, type(None)})


@dataclass
class LoopOutput:
    """A block of pairs in input order."""

    block: Block
    owners: Any = None
    """On the host, the position of the record that emitted each pair."""


def fold(
    udf: Udf, chunk: Chunk, handed_back: dict[int, int] | None = None, *, lists_skips: bool = True
) -> PartialResult:
    """Map and fold every record of a chunk, or only those that were `handed_back`.

    That dict gives, by position, how many pairs and counts a record has already emitted, which are
    dropped here. Unless it `lists_skips`, skipped records are only counted, which is several times
    faster.
    """
    out, reducer = PartialResult(), udf.reducer
    assert reducer is not None
    states, lift, merge = out.states, reducer._lift, reducer._merge
    pending = PendingPairs(reducer, out)

    def run() -> None:
        pairs = _pairs(udf, chunk, handed_back, out.metrics, lists_skips, pending)
        for position, raw, key, value in pairs:
            try:
                states[key] = merge(states.get(key), lift(value))
            except Exception as error:  # not the record's own failure, so never skipped
                has_other_form = reducer._for_counters() is not reducer
                if has_other_form and isinstance(error, intrinsics.CounterFound):
                    raise
                trace = str(fold_error(reducer, error))
                raise _failed(udf, chunk, position, raw, error, trace) from None

    contextvars.copy_context().run(run)
    pending.fold()
    return out


def emit(
    udf: Udf,
    chunk: Chunk,
    positions: list[int] | None,
    metrics: TaskMetrics,
    *,
    lists_skips: bool = True,
) -> Iterator[LoopOutput]:
    """Yield the pairs of every record, or of those at `positions`, a batch at a time.

    A batch is gathered in one flat list, since so many tuples would keep the garbage collector
    busy.
    """
    context = contextvars.copy_context()
    handed_back = None if positions is None else dict.fromkeys(positions, 0)
    pairs = _pairs(udf, chunk, handed_back, metrics, lists_skips)
    if udf.max_pairs is not None and not udf.defers_failure:
        pairs = islice(pairs, udf.max_pairs)
    while batch := context.run(lambda: list(chain.from_iterable(islice(pairs, _PAIRS_PER_BATCH)))):
        owners, keys, values = batch[0::4], batch[2::4], batch[3::4]
        if udf.drops_values:
            values = [None] * len(keys)
        elif not _SCALAR_CLASSES.issuperset(map(type, values)):
            values = list(map(intrinsics.plain, values))
        yield LoopOutput(blocks.of_pairs(keys, values), np.array(owners))


def _pairs(
    udf: Udf,
    chunk: Chunk,
    handed_back: dict[int, int] | None,
    metrics: TaskMetrics,
    lists_skips: bool,
    pending: PendingPairs | None = None,
) -> Iterator[tuple[int, Any, Any, Any]]:
    """Yield the position, raw record, key and value of each pair that is not left `pending`.

    The common pair costs no call of a Python function. This sets the counters' listener, and so
    must run in a `contextvars` context of its own.
    """
    mapper, checks, drop = udf.mapper, udf.keeps_key or udf.plain, 0

    def count(name: str, amount: int) -> None:
        nonlocal drop
        if drop:
            drop -= 1
        else:
            metrics.counters[name] += amount

    def skip(error: Exception) -> None:
        if debuggers.ends_job(error):
            raise error
        metrics.skipped += 1
        if lists_skips and metrics.skipped <= MAX_SKIPS:
            metrics.skips.append(_skip(udf, chunk, position, raw, error))

    counters.listener.set(count)
    sampling.draws.set(sampling.Draws(lambda: chunk.place(position)))
    stages.skipper.set(skip if udf.skips else None)
    decode = chunk.decode if getattr(type(chunk), "arguments", None) is Chunk.arguments else None
    uncounted, lists = (pending.uncounted, pending.lists) if pending else ([], {})
    unit, listed, classes, capacity = NO_VALUE, None, None, MAX_PENDING_VALUES
    records, is_simple = 0, not checks
    has_cupy = hasattr(sys.modules.get("cupy"), "ndarray")
    for position, raw in chunk.records(handed_back):
        records += 1
        if handed_back and (drop := handed_back[position]):
            unit, listed, classes = NO_VALUE, None, None  # until `pending` next takes a pair
        try:
            result = mapper(decode(raw)) if decode else mapper(*chunk.arguments(raw))
            for pair in result if type(result) is GeneratorType else stages.pairs_in(result):
                if type(pair) is not tuple and not isinstance(pair, tuple):
                    raise not_a_pair(pair)
                try:
                    key, value = pair
                except ValueError:
                    raise not_a_pair(pair) from None
                if (
                    (type(key) is str and len(key) < _SHORT_TEXT)
                    or type(key) is int
                    or _is_plain(key)
                ):
                    if value is unit:
                        uncounted.append(key)
                        if len(uncounted) > _MAX_UNCOUNTED_KEYS:
                            pending.count()  # type: ignore[union-attr]
                        continue
                    if type(value) is listed and capacity:
                        lists[key].append(value)
                        capacity -= 1
                        continue
                    if type(value) is tuple and [*map(type, value)] == classes and capacity > 0:
                        lists[key] += value
                        capacity -= len(value)
                        continue
                    if type(value) not in _SCALAR_CLASSES:
                        value = _off_gpu(value) if has_cupy else value
                        limits.check(key, value)
                else:
                    key, value = _off_gpu((key, value)) if has_cupy else (key, value)
                    limits.check(key, value)
                    key = canonical(key)
                if checks:
                    _check(udf, raw, key, value)
                if drop:
                    drop -= 1
                elif pending and pending.take(key, value):
                    if is_simple:
                        unit, listed = pending.unit, pending.class_
                        classes = pending.classes or None
                    if (capacity := capacity - 1) <= 0:
                        pending.fold()
                        capacity = MAX_PENDING_VALUES
                else:
                    unit, listed, classes, pending = NO_VALUE, None, None, None
                    metrics.pairs += 1
                    yield position, raw, key, value
        except NotPlain:
            raise
        except Exception as error:
            if udf.skips and not debuggers.ends_job(error):
                skip(error)
                continue
            failed = _failed(udf, chunk, position, raw, error, user_traceback(error))
            if not udf.defers_failure:
                raise failed from None
            failed.failure.cause = pickling.sendable(error)
            yield position, raw, True, failed
            return
    metrics.interpreted += records
    metrics.redone += max(0, records - metrics.skipped) if handed_back else 0
    metrics.records += records - len(handed_back or ())  # the device counted the rest


def _off_gpu(value: Any) -> Any:
    """Return a value with NumPy's arrays and scalars in place of CuPy's, also within tuples."""
    if type(value) is tuple:
        return value if _SCALAR_CLASSES.issuperset(map(type, value)) else (*map(_off_gpu, value),)
    return value.get()[()] if isinstance(value, sys.modules["cupy"].ndarray) else value


def _is_plain(key: Any) -> bool:
    """Return True if a quick test shows that the key is canonical and within the limits."""
    items = key if type(key) is tuple else (key,)
    for item in items:
        if type(item) is str or type(item) is bytes:
            if len(item) >= _SHORT_TEXT:
                return False
        elif type(item) is not int and item is not None:
            return False
    return len(items) < _SHORT_TUPLE


def _check(udf: Udf, raw: Any, key: Any, value: Any) -> None:
    """Raise if a combiner has changed its key, or a value is not of the class `udf.plain`."""
    if udf.keeps_key and not intrinsics.same_key(key, raw[0]):
        raise ValueError(
            f"a combiner must keep its key, but it was given {raw[0]!r} and gave {key!r}"
        )
    value = intrinsics.plain(value)
    if udf.plain and (
        type(value) is not udf.plain or (udf.plain is float and repr(value) in ("nan", "-0.0"))
    ):
        raise NotPlain


def _failed(
    udf: Udf, chunk: Chunk, at: int, raw: Any, error: Exception, trace: str
) -> RecordFailed:
    text, problem = _describe(chunk, raw)
    failure = RecordFailure(error, problem or trace, text, chunk.locator(at))
    return RecordFailed(_culprit(udf, error), failure)


def _skip(udf: Udf, chunk: Chunk, at: int, raw: Any, error: Exception) -> Skip:
    where, offset = _place(chunk, at)
    # A key stands for its group, whose values depend on how far they were already combined.
    text, message = (
        _describe(chunk, raw)
        if where.key is None
        else (_truncate(where.key, _MAX_RECORD_CHARS), None)
    )
    message = message or _safe_text(str, error)
    problem = type(error).__name__ + (message and f": {where.hiding_secrets(message)}")
    text, problem = where.hiding_secrets(text), _truncate(problem, _MAX_ERROR_CHARS)
    return Skip(_culprit(udf, error), text, problem, where.file, where.line, where.index, offset)


def _culprit(udf: Udf, error: Exception) -> str:
    """Return the name of the function that raised. In a fused mapper, that is one stage's."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    function = stages.stages_in(udf.mapper) and stages.last_called(frames)
    return name_of(function) if function else udf.name


def _place(chunk: Chunk, at: int) -> tuple[Location, int]:
    """Return a record's place without reading its file, and the byte from which its line counts."""
    try:
        locate = chunk.locator(at)
    except ValueError:
        return Location(key="a key too long to print"), 0
    if isinstance(locate, LineAt):
        return Location(locate.path, 1 + locate.below), locate.offset
    return locate(), 0


def user_traceback(error: Exception) -> str:
    """Return the user's part of the traceback."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    summary = traceback.TracebackException.from_exception(error)
    lines = zip(summary.stack, frames, strict=False)
    summary.stack[:] = [line for line, frame in lines if not origins.is_engine(frame.f_code)]
    return "".join(summary.format()).rstrip()


def _describe(chunk: Chunk, raw: Any) -> tuple[str, str | None]:
    """Return the start of a failed record's repr, and the chunk's explanation if it is bad input.

    Decoding the record again tells bad input from a failing function, at no cost to other records.
    """
    try:
        record, problem = chunk.decode(raw), None
    except Exception as error:
        is_text = isinstance(raw, bytes) and not isinstance(error, UnicodeDecodeError)
        record, problem = raw.decode(errors="replace") if is_text else raw, chunk.explain(error)
    return _truncate(
        _safe_text(lambda whole: repr(_start_of(whole)), record), _MAX_RECORD_CHARS
    ), problem


def _safe_text(show: Callable[[Any], str], obj: Any) -> str:
    """Return `show(obj)`, or the name of the object's class if that fails."""
    try:
        return show(obj)
    except Exception:  # an integer too long to print, nesting too deep, or a user's broken method
        return f"a {type(obj).__name__}"


def _truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."


def _start_of(record: Any) -> Any:
    """Shorten a record's long strings and lists, so that its repr is cheap."""
    if type(record) is tuple or isinstance(record, Row):
        return tuple(map(_start_of, record))
    return record[: 2 * _MAX_RECORD_CHARS] if isinstance(record, str | bytes | list) else record
