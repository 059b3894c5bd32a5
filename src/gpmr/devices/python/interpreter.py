"""The plain Python loop. The Python device runs whole chunks through it, and tasks hand-backs."""

from __future__ import annotations

import contextvars
import traceback
from collections.abc import Callable, ItemsView, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from types import GeneratorType
from typing import Any

import numpy as np

from gpmr.compiler.analysis import source
from gpmr.devices.python.batch_folds import NOTHING, ROOM, Waiting
from gpmr.io.text.line_numbers import LineAt
from gpmr.model import counters, intrinsics
from gpmr.model.data import blocks, limits
from gpmr.model.data.blocks import Block
from gpmr.model.data.keys import canonical
from gpmr.model.errors import not_a_pair
from gpmr.model.outcomes.partial import (
    PartialResult,
    RecordFailed,
    RecordFailure,
    TaskMetrics,
    fold_error,
)
from gpmr.model.outcomes.skips import MOST_SKIPS, Skip
from gpmr.model.plan import NotPlain, Udf
from gpmr.model.records import Row
from gpmr.model.sources import Chunk, Location

_SHOWN = 200
_ERROR_SHOWN = 500
_BATCH = 1 << 14
_SHORT, _FEW = 1 << 16, 1 << 10  # so few strings of that length are far below the limit on a key
_FLAT = frozenset({int, float, str, bytes, bool, type(None)})
_SEVERAL = list, Iterator, ItemsView


@dataclass
class LoopOutput:
    block: Block
    owners: Any = None
    """On the host, the position of the record that gave each pair."""


def fold(
    step: Udf, chunk: Chunk, given: dict[int, int] | None = None, *, lists_skips: bool = True
) -> PartialResult:
    """Run every record, or only those in `given`, less what each has already given.

    Unless it `lists_skips`, skipped records are only counted, which is several times faster.
    """
    assert step.reducer is not None
    out = PartialResult()
    states, lift, merge = out.states, step.reducer._lift, step.reducer._merge
    waiting = Waiting(step.reducer, out)

    def run() -> None:
        pairs = _pairs(step, chunk, given, out.metrics, lists_skips, waiting)
        for position, raw, key, value in pairs:
            try:
                states[key] = merge(states.get(key), lift(value))
            except Exception as error:  # not the record's own failure, so never skipped
                trace = str(fold_error(step.reducer, error))  # type: ignore[arg-type]
                raise _failed(step, chunk, position, raw, error, trace) from None

    contextvars.copy_context().run(run)
    waiting.fold()
    return out


def emit(
    step: Udf,
    chunk: Chunk,
    positions: list[int] | None,
    metrics: TaskMetrics,
    *,
    lists_skips: bool = True,
) -> Iterator[LoopOutput]:
    """The pairs of every record, or of those at `positions`, a batch at a time.

    A batch is one flat list, since so many tuples would keep the garbage collector busy.
    """
    context = contextvars.copy_context()
    given = None if positions is None else dict.fromkeys(positions, 0)
    pairs = _pairs(step, chunk, given, metrics, lists_skips)
    while batch := context.run(lambda: list(chain.from_iterable(islice(pairs, _BATCH)))):
        owners, keys, values = batch[0::4], batch[2::4], batch[3::4]
        if step.drops_values:
            values = [None] * len(keys)
        elif not _FLAT.issuperset(map(type, values)):
            values = list(map(intrinsics.plain, values))
        yield LoopOutput(blocks.of_pairs(keys, values), np.array(owners))


def _pairs(
    step: Udf,
    chunk: Chunk,
    given: dict[int, int] | None,
    metrics: TaskMetrics,
    lists_skips: bool,
    waiting: Waiting | None = None,
) -> Iterator[tuple[int, Any, Any, Any]]:
    """Those that are not left `waiting`. The common pair costs no call of a Python function.

    It sets the counters' listener, and so needs a context of its own.
    """
    mapper, checks, drop = step.mapper, step.keeps_key or step.plain, 0

    def count(name: str, amount: int) -> None:
        nonlocal drop
        if drop:
            drop -= 1
        else:
            metrics.counters[name] += amount

    counters.listener.set(count)
    decode = chunk.decode if getattr(type(chunk), "arguments", None) is Chunk.arguments else None
    counts, lists = (waiting.counts, waiting.lists) if waiting else ({}, {})
    unit, listed, room = NOTHING, None, ROOM
    records, is_simple = 0, not (given or checks)
    for position, raw in chunk.records(given):
        records += 1
        if given:
            drop = given[position]
        try:
            result = mapper(decode(raw)) if decode else mapper(*chunk.arguments(raw))
            for pair in result if type(result) is GeneratorType else pairs_in(result):
                if type(pair) is not tuple and not isinstance(pair, tuple):
                    raise not_a_pair(pair)
                try:
                    key, value = pair
                except ValueError:
                    raise not_a_pair(pair) from None
                if (type(key) is str and len(key) < _SHORT) or type(key) is int or _is_plain(key):
                    if value is unit:
                        counts[key] += 1
                        continue
                    if type(value) is listed and room:
                        lists[key].append(value)
                        room -= 1
                        continue
                    if type(value) not in _FLAT:
                        limits.check(key, value)
                else:
                    limits.check(key, value)
                    key = canonical(key)
                if checks:
                    _check(step, raw, key, value)
                if drop:
                    drop -= 1
                elif waiting and waiting.take(key, value):
                    if is_simple:
                        unit, listed = waiting.unit, waiting.class_
                    if (room := room - 1) <= 0:
                        waiting.fold()
                        room = ROOM
                else:
                    unit, listed, waiting = NOTHING, None, None
                    metrics.pairs += 1
                    yield position, raw, key, value
        except NotPlain:
            raise
        except Exception as error:
            if not step.skips:
                raise _failed(step, chunk, position, raw, error, trace_of(error)) from None
            metrics.skipped += 1
            if lists_skips and metrics.skipped <= MOST_SKIPS:
                metrics.skips.append(_skip(step, chunk, position, raw, error))
    metrics.interpreted += records
    metrics.redone += records - metrics.skipped if given else 0
    metrics.records += records - len(given or ())  # the device counted those, even if no records


def _is_plain(key: Any) -> bool:
    """A quick look: if so, the key is canonical and within the limits."""
    items = key if type(key) is tuple else (key,)
    for item in items:
        if type(item) is str or type(item) is bytes:
            if len(item) >= _SHORT:
                return False
        elif type(item) is not int and item is not None:
            return False
    return len(items) < _FEW


def _check(step: Udf, raw: Any, key: Any, value: Any) -> None:
    if step.keeps_key and not intrinsics.same_key(key, raw[0]):
        raise ValueError(
            f"a combiner must keep its key, but it was given {raw[0]!r} and gave {key!r}"
        )
    value = intrinsics.plain(value)
    if step.plain and (
        type(value) is not step.plain or (step.plain is float and repr(value) in ("nan", "-0.0"))
    ):
        raise NotPlain


def pairs_in(result: Any) -> Iterable[Any]:
    if result is None:
        return ()
    return (result,) if isinstance(result, tuple) or not isinstance(result, _SEVERAL) else result


def _failed(
    step: Udf, chunk: Chunk, at: int, raw: Any, error: Exception, trace: str
) -> RecordFailed:
    text, problem = _shown(chunk, raw)
    return RecordFailed(step.name, RecordFailure(error, problem or trace, text, chunk.locator(at)))


def _skip(step: Udf, chunk: Chunk, at: int, raw: Any, error: Exception) -> Skip:
    where, offset = _place(chunk, at)
    # A key stands for its group, whose values depend on how far they were already combined.
    text, said = _shown(chunk, raw) if where.key is None else (_cut(where.key, _SHOWN), None)
    said = said or _printed(str, error)
    problem = type(error).__name__ + (said and f": {where.hiding_secrets(said)}")
    text, problem = where.hiding_secrets(text), _cut(problem, _ERROR_SHOWN)
    return Skip(step.name, text, problem, where.file, where.line, where.index, offset)


def _place(chunk: Chunk, at: int) -> tuple[Location, int]:
    """Return a record's place without reading its file, and the byte from which its line counts."""
    try:
        locate = chunk.locator(at)
    except ValueError:
        return Location(key="a key too long to print"), 0
    if isinstance(locate, LineAt):
        return Location(locate.path, 1 + locate.below), locate.offset
    return locate(), 0


def trace_of(error: Exception) -> str:
    """Return the user's part of the traceback."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    summary = traceback.TracebackException.from_exception(error)
    lines = zip(summary.stack, frames, strict=False)
    summary.stack[:] = [line for line, frame in lines if not source.is_own(frame.f_code)]
    return "".join(summary.format()).rstrip()


def _shown(chunk: Chunk, raw: Any) -> tuple[str, str | None]:
    """Return the start of a failed record's repr, and the chunk's explanation if it is bad input.

    Decoding the record again tells bad input from a failing function, at no cost to other records.
    """
    try:
        record, problem = chunk.decode(raw), None
    except Exception as error:
        is_text = isinstance(raw, bytes) and not isinstance(error, UnicodeDecodeError)
        record, problem = raw.decode(errors="replace") if is_text else raw, chunk.explain(error)
    return _cut(_printed(lambda whole: repr(_start_of(whole)), record), _SHOWN), problem


def _printed(show: Callable[[Any], str], obj: Any) -> str:
    try:
        return show(obj)
    except Exception:  # an integer too long to print, nesting too deep, or a user's broken method
        return f"a {type(obj).__name__}"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def _start_of(record: Any) -> Any:
    if type(record) is tuple or isinstance(record, Row):
        return tuple(map(_start_of, record))
    return record[: 2 * _SHOWN] if isinstance(record, str | bytes | list) else record
