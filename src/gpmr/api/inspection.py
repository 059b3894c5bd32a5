"""The check of a job's functions before it runs: what they read, and what they change."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from gpmr.api.cpu_first import Part
from gpmr.closures.outline import Outline, outline_of
from gpmr.closures.run_state import RunState
from gpmr.closures.walk import ReferenceReader
from gpmr.compiler.purity import verdict
from gpmr.model.folds import Reducer
from gpmr.model.plan import codes_of, name_of
from gpmr.model.sources import Source

_MAX_JOBS, _MAX_OUTLINES = 256, 4  # that are remembered, the latter for each job
_FOR_STATE = (
    "The change may not reach you, so yield what you want to keep; load or remember a value in a "
    "helper with @functools.cache"
)
_FOR_RANDOM = (
    "A shared generator also gives other numbers when a record is run again, so make "
    "random.Random(seed) in the function, with a seed from the record, or keep a share of the "
    "records with dataset.sample(fraction)"
)
_FOR_MUCH_CODE = (
    "If that code keeps no state, have it in an installed package and call it from a function of "
    "your own, as in `lambda record: package.function(record)`; it is then trusted"
)


class Inspection(NamedTuple):
    """The findings about a job's functions."""

    run_state: RunState
    in_order: list[Any]
    """The functions that must run in one worker, in input order."""
    reason: str | None
    """What forces that order, such as the first change to outside state; or None."""
    advice: str = ""
    """What to write instead."""


@lru_cache(_MAX_JOBS)
def _passed(*codes: Hashable) -> deque[tuple[ReferenceReader, Outline]]:
    """Return the latest outlines with which a job of this code has changed no outside state."""
    return deque(maxlen=_MAX_OUTLINES)


def inspect_job(parts: Iterable[Part]) -> Inspection:
    """Walk over a job's functions and what they read.

    A job with the outline of one that has passed is not checked again. Raise `UsageError` if a
    function changes a global, its closure or a default argument by name.
    """
    groups: list[list[Any]] = []  # functions that one step calls together
    raw: list[Any] = []  # functions of whole chunks, which may keep state
    folds: list[Reducer] = []
    data: list[Any] = []
    for part in parts:
        if isinstance(part, Source):
            raw.append(part.common())
            data += part.user_code()
        elif part.is_raw:
            raw += part.held()
        else:
            groups += part.call_groups()
            folds += part.user_folds()
    groups += [list(fold._functions) for fold in folds]
    checked = [function for group in groups for function in group]
    functions = checked + list(filter(callable, raw))
    run_state, read = RunState(functions, data + folds), [functions, data, folds]
    passed = _passed(len(checked), *map(codes_of, functions))
    if any(outline_of(read, reader) == outline for reader, outline in list(passed)):
        return Inspection(run_state, [], None)
    found = verdict.check(run_state.closure, checked)
    if found.unchecked is not None:
        reason = f"{name_of(found.unchecked)} leads to too much code to check for outside state"
        return Inspection(run_state, found.in_order, reason, _FOR_MUCH_CODE)
    if not found.mutations:
        if outline := outline_of(read, run_state.reader):
            passed.appendleft((run_state.reader, outline))
        return Inspection(run_state, [], None)
    ordered = set(map(id, found.in_order))
    together = [f for group in groups if ordered.intersection(map(id, group)) for f in group]
    first = found.mutations[0]
    advice = _FOR_RANDOM if first.is_random else _FOR_STATE
    return Inspection(run_state, together, str(first), advice)
