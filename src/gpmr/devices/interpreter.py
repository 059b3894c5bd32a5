"""The plain Python loop. The Python device runs whole chunks through it, and tasks hand-backs."""

from __future__ import annotations

import reprlib
import traceback
from collections.abc import Iterable, Iterator
from typing import Any

from gpmr.model import counters
from gpmr.model.blocks import Failure, Partial, fold_error
from gpmr.model.keys import canonical
from gpmr.model.plan import Step
from gpmr.model.sources import Chunk

_SHOWN = 200


class _Unfoldable(Exception):
    """Not the record's own failure, so never skipped."""


def interpret(step: Step, chunk: Chunk, given: dict[int, int] | None = None) -> Partial | Failure:
    """Runs every record, or only those in `given`, less what each has already given."""
    out = Partial()
    mapper, decode, states = step.mapper, chunk.decode, out.states
    lift, merge = step.reducer._lift, step.reducer._merge
    drop = 0

    def count(name: str, amount: int) -> None:
        nonlocal drop
        if drop:
            drop -= 1
        else:
            out.counters[name] += amount

    token = counters.listener.set(count)
    try:
        for position, raw in chunk.records(given):
            out.interpreted += 1
            drop = given[position] if given else 0
            try:
                for pair in _pairs(mapper(decode(raw))):
                    if not isinstance(pair, tuple) or len(pair) != 2:
                        raise _not_a_pair(pair)
                    key = canonical(pair[0])
                    if drop:
                        drop -= 1
                        continue
                    try:
                        states[key] = merge(states.get(key), lift(pair[1]))
                    except Exception as error:
                        raise _Unfoldable(fold_error(step.reducer, error)) from error
                    out.pairs += 1
            except _Unfoldable as error:
                cause = error.__cause__ or error
                return Failure(cause, str(error), _shown(chunk, raw), chunk.locator(position))
            except Exception as error:
                if not step.skips:
                    return Failure(
                        error, _trace(error), _shown(chunk, raw), chunk.locator(position)
                    )
                out.skipped += 1
    finally:
        counters.listener.reset(token)
    out.records = 0 if given else out.interpreted  # the device has counted those it handed back
    return out


def _pairs(result: Any) -> Iterable[Any]:
    if result is None:
        return ()
    return (
        (result,)
        if isinstance(result, tuple) or not isinstance(result, Iterator | list)
        else result
    )


def _not_a_pair(thing: Any) -> TypeError:
    return TypeError(
        f"the mapper gave {reprlib.repr(thing)}, which is not a (key, value) tuple; "
        "for a value without a key, write `yield None, value`"
    )


def _trace(error: Exception) -> str:
    """The user's part of the traceback."""
    if error.__traceback__ and (first := error.__traceback__.tb_next):
        in_decoder = first.tb_frame.f_globals.get("__name__", "").startswith("gpmr.io.")
        if in_decoder and isinstance(error, UnicodeDecodeError):
            return (
                f"byte {error.start + 1} of the line is not valid UTF-8; "
                "name the file's encoding, such as latin-1, with --encoding or encoding="
            )
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        f for f in summary.stack if f.filename not in (__file__, canonical.__code__.co_filename)
    ]
    return "".join(summary.format()).rstrip()


def _shown(chunk: Chunk, raw: Any) -> str:
    try:
        record = chunk.decode(raw)
    except UnicodeDecodeError:
        record = raw
    text = repr(record[: 2 * _SHOWN] if isinstance(record, str | bytes) else record)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
