"""Stages, the verbs that need no shuffle, and their fusion into one mapper.

Each verb is a generator that does its work on a record, and passes what comes of it to `then`. A
fused mapper is a nest of partials of those. It is ordinary Python, so the compiler inlines it into
one kernel, and the analyses follow a record through it as they would through a user's helpers.
"""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from types import FrameType, FunctionType
from typing import Any

from gpmr.model.data.stand_ins import for_equality, for_order
from gpmr.model.errors import not_a_pair
from gpmr.model.intrinsics import own, plain
from gpmr.model.support.frozen import frozen

Function = Callable[..., Any]
Yielded = Iterator[Any]

skipper: ContextVar[Callable[[Exception], None] | None] = ContextVar("skipper", default=None)
"""The function that reports a failure as skipped, or None if failures are errors."""

_PAIR_COLLECTIONS = list, Iterator, ItemsView


@frozen
class Stage:
    """One verb, with the user's function if it takes one. Checkpoints hash both fields."""

    verb: str
    function: Function | None = None


SAMPLE = "sample"
"""The verb that draws by the places of a node's records, which must therefore be in order."""
SCAN = "scan"
"""The verb that replaces each pair's value with what a function gives for its key and value."""
MAP_ALONE = "map_partitions"
"""The verb that gives a function of `map_partitions` each record as a partition of its own."""
VALUES = Stage("values")
KEY_BY_ITSELF = Stage("key_by_itself")
KEYLESS = Stage("keyless")
"""Makes each record the value of a pair whose key is None."""
TALLY = Stage("tally")
"""Makes each record a pair of None and None, and so reads nothing of it."""
DROP_VALUES = Stage("drop_values")
"""Replaces the value of each pair with None."""
AS_LEFT, AS_RIGHT = Stage("as_left"), Stage("as_right")
"""What a join does to one side's pairs, for finding which columns are used beyond it."""


def fuse(stages: Iterable[Stage]) -> Function:
    """Return the mapper that runs the stages in turn. The last must give pairs."""
    fused: Function = _emit
    for stage in reversed(tuple(stages)):
        fused = partial(_BODIES[stage.verb], stage.function, fused)
    return fused


def stages_in(mapper: object) -> list[Stage]:
    """Return the stages of a fused mapper, or no stages for any other function."""
    found = []
    while type(mapper) is partial and (verb := _VERBS.get(id(mapper.func))):
        function, mapper = mapper.args
        found.append(Stage(verb, function))
    return found


def is_own(function: object) -> bool:
    """Return whether this is one of the functions that fused mappers are made of."""
    return type(function) is FunctionType and function.__globals__ is globals()


def last_called(frames: Iterable[FrameType]) -> Function | None:
    """Return the user's function of the innermost stage among a traceback's frames, if any."""
    own = (frame for frame in frames if frame.f_globals is globals())
    return next(filter(None, [frame.f_locals.get("function") for frame in own][::-1]), None)


def pairs_in(result: Any) -> Iterable[Any]:
    """Return the pairs in what a mapper returned: None, one pair, or several."""
    if result is None:
        return ()
    is_single = isinstance(result, tuple) or not isinstance(result, _PAIR_COLLECTIONS)
    return (result,) if is_single else result


def on_partition(function: Function, key: Any, records: Iterable[Any]) -> Any:
    """Call a function of `map_partitions` on some records, as the function of an `Apply`."""
    return function(iter(records))


# compiler/frontend/fusion.py has the compiled forms of the next two.


def pairs_of(mapper: Function, record: Any) -> Yielded:
    """Yield the pairs that a mapper gives for a record. Anything else is a `TypeError`."""
    for pair in pairs_in(mapper(record)):
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise not_a_pair(pair)
        yield plain((pair[0], pair[1]))


def attempted(then: Function, item: Any) -> Yielded:
    """Yield from `then(item)`. If failures are skipped, one here spares the record's other items.

    Compiled code hands a failing record back, and so needs no such handling.
    """
    try:
        yield from then(item)
    except Exception as error:
        if (skip := skipper.get()) is None:
            raise
        skip(error)


def _emit(pair: Any) -> Yielded:
    yield pair


def _filter(function: Function, then: Function, record: Any) -> Yielded:
    if function(record):
        yield from then(record)


def _sample(function: Function, then: Function, record: Any) -> Yielded:
    if function():
        yield from then(record)


def _transform(function: Function, then: Function, record: Any) -> Yielded:
    yield from then(function(record))


def _flat_map(function: Function, then: Function, record: Any) -> Yielded:
    for item in function(record):
        yield from attempted(then, item)


def _map(function: Function, then: Function, record: Any) -> Yielded:
    for pair in pairs_of(function, record):
        yield from attempted(then, pair)


def _map_alone(function: Function, then: Function, record: Any) -> Yielded:
    for pair in pairs_of(function, iter((record,))):
        yield from attempted(then, pair)


def _key_by(function: Function, then: Function, record: Any) -> Yielded:
    yield from then((function(record), record))


def _sort_by(function: Function, then: Function, record: Any) -> Yielded:
    yield from then((for_order(function(record)), record))


def _scan(function: Function, then: Function, pair: Any) -> Yielded:
    yield from then((pair[0], own(function(pair[0], pair[1]))))


def _key_by_itself(function: None, then: Function, record: Any) -> Yielded:
    yield from then((for_equality(record), record))


def _values(function: None, then: Function, pair: Any) -> Yielded:
    yield from then(pair[1])


def _drop_values(function: None, then: Function, pair: Any) -> Yielded:
    yield from then((pair[0], None))


def _keyless(function: None, then: Function, record: Any) -> Yielded:
    yield from then((None, record))


def _tally(function: None, then: Function, record: Any) -> Yielded:
    yield from then((None, None))


def _as_left(function: None, then: Function, pair: Any) -> Yielded:
    yield from then((pair[0], (pair[1], None)))


def _as_right(function: None, then: Function, pair: Any) -> Yielded:
    yield from then((pair[0], (None, pair[1])))


_BODIES: dict[str, Function] = {
    "filter": _filter,
    SAMPLE: _sample,
    "transform": _transform,
    "flat_map": _flat_map,
    "map": _map,
    MAP_ALONE: _map_alone,
    "key_by": _key_by,
    "sort_by": _sort_by,
    SCAN: _scan,
    KEY_BY_ITSELF.verb: _key_by_itself,
    VALUES.verb: _values,
    DROP_VALUES.verb: _drop_values,
    KEYLESS.verb: _keyless,
    TALLY.verb: _tally,
    AS_LEFT.verb: _as_left,
    AS_RIGHT.verb: _as_right,
}
_VERBS = {id(body): verb for verb, body in _BODIES.items()}
