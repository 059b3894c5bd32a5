"""The operations that a job's tasks need beyond the compiled subset, as CPython runs them.

compiled.py has the compiled form of each, which must give the same answer.

A pair of a built-in protocol is stored in its own types, and not as a line. These functions give
it the changes that writing and reading that line would.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from mrjob.protocol import PickleProtocol

from gpmr.mrjob.environment import TaskEnvironment
from gpmr.mrjob.methods import TaskMethods

TRUE, FALSE, BYTES, ENCODED = b"t", b"f", b"b", b"e"
"""What a stored key's bytes start with. A bool is marked, so that True and 1 are two keys."""

_SCALARS = frozenset({type(None), bool, int, float, str})
_PLAIN_KEYS = _SCALARS - {bool}
_PAIRS_PER_TURN = 1 << 10


def pairs_from(function: Callable[..., Any], *arguments: Any) -> Iterable[Any]:
    """Return the pairs that a method gives, which may be None."""
    return function(*arguments) or ()


def values_in(pairs: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    """Return an iterator over the values of some pairs."""
    return (value for _, value in pairs)


def within(
    environment: TaskEnvironment, file: str | None, function: Callable[..., Any], *arguments: Any
) -> Iterator[Any]:
    """Yield from a generator function, which sees a task's environment whenever it runs."""
    pairs, is_over = function(*arguments), False
    while not is_over:
        batch: list[Any] = []
        try:
            with environment.entered(file):
                batch += islice(pairs, _PAIRS_PER_TURN)
        finally:  # what a record gives before it fails counts
            yield from batch
        is_over = len(batch) < _PAIRS_PER_TURN


def job_for_record(task: TaskMethods) -> Any:
    """Return the job for one record or key. It shares all that the task does not change."""
    if not (task.copied or task.scratch):
        return task.job
    job = object.__new__(type(task.job))
    vars(job).update(vars(task.job))
    for name in task.copied:
        setattr(job, name, copy.copy(getattr(job, name)))
    return job


def job_for_partition(task: TaskMethods) -> Any:
    """Return a new instance of the job, which shares nothing that the task changes."""
    copy_from_class(job := task.construct(), task.copied)
    return job


def copy_from_class(job: Any, names: Iterable[str]) -> None:
    """Give a job a copy of each of these attributes that it has only from its class."""
    for name in names:
        if name not in vars(job) and hasattr(job, name):
            setattr(job, name, copy.deepcopy(getattr(job, name)))


def stored_pairs(protocol: Any, is_json: bool, pairs: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield what `stored_key` and `stored_value` make of each pair."""
    for key, value in pairs:
        stored = key if type(key) is str else stored_key(protocol, is_json, key)
        yield stored, value if type(value) in _SCALARS else stored_value(protocol, value)


def stored_terms(protocol: Any, is_json: bool, pairs: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield pairs with stored keys for a fold that sums them, and raise where `sum` would."""
    for key, value in pairs:
        yield key if type(key) is str else stored_key(protocol, is_json, key), 0 + value


def stored_value(protocol: Any, value: Any) -> Any:
    """Return a value that later changes do not reach, or raise if the protocol cannot write it."""
    class_ = type(value)
    if class_ in _SCALARS:
        return value
    if class_ is tuple or class_ is list:
        is_flat = _SCALARS.issuperset(map(type, value))
        return class_(value if is_flat else map(partial(stored_value, protocol), value))
    if class_ is dict and all(type(key) is str for key in value):
        return {key: stored_value(protocol, item) for key, item in value.items()}
    is_pickled = type(protocol) is PickleProtocol  # which may not find a class that was sent here
    return copy.deepcopy(value) if is_pickled else _read_back(protocol, value)


def as_json(protocol: Any, value: Any) -> Any:
    """Return a stored value as a JSON protocol reads it: with lists, and with strings as keys."""
    class_ = type(value)
    if class_ in _SCALARS:
        return value
    if class_ is tuple or class_ is list:
        return [item if type(item) in _SCALARS else as_json(protocol, item) for item in value]
    return _read_back(protocol, value)


def json_values(protocol: Any, values: Iterable[Any]) -> Iterator[Any]:
    """Return an iterator over `as_json` of each value."""
    return (value if type(value) in _SCALARS else as_json(protocol, value) for value in values)


def stored_key(protocol: Any, is_json: bool, key: Any) -> Any:
    """Return a key of gpmr's that equals another's just if the protocol writes the two alike."""
    class_ = type(key)
    if class_ in _PLAIN_KEYS:
        return key
    if class_ is bool:
        return TRUE if key else FALSE
    if class_ is tuple or (class_ is list and is_json):
        return tuple(map(partial(stored_key, protocol, is_json), key))
    if class_ is bytes and not is_json:
        return BYTES + key
    if type(read := _read_back(protocol, key)) is not class_:
        return stored_key(protocol, is_json, read)
    return ENCODED + protocol.write(None, key)


def key_from(protocol: Any, is_json: bool, key: Any) -> Any:
    """Return the key that the protocol would read, given what `stored_key` returned."""
    if type(key) is tuple:
        items = map(partial(key_from, protocol, is_json), key)
        return list(items) if is_json else tuple(items)
    if type(key) is not bytes:
        return key
    if key.startswith(ENCODED):
        return protocol.read(key[1:])[1]
    return key[1:] if key.startswith(BYTES) else key == TRUE


def detached(value: Any) -> Any:
    """Return a value that later changes do not reach."""
    return value if type(value) in _SCALARS else copy.deepcopy(value)


def _read_back(protocol: Any, value: Any) -> Any:
    return protocol.read(protocol.write(None, value))[1]
