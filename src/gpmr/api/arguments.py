"""Checks of what users pass to a job's methods."""

from __future__ import annotations

import builtins
import numbers
from collections.abc import Callable
from typing import Any

from gpmr.model import partitions
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer, as_reducer
from gpmr.model.plan import Mapper, Strategy

_DEFAULT_SHARDS = 8
_MOST_SHARDS = 99_999


def function(call: str, given: Any) -> Callable[..., Any]:
    if not callable(given):
        raise UsageError(f"{call} takes a function, not {given!r}")
    return given  # type: ignore[no-any-return]


def hooks(call: str, **given: object) -> None:
    for name, hook in given.items():
        if hook is not None and not callable(hook):
            raise UsageError(f"{call} takes a function as `{name}`, not {hook!r}")


def count(name: str, given: Any) -> int | None:
    if given is not None and (not isinstance(given, numbers.Integral) or int(given) < 1):
        raise UsageError(f"{name} must be a positive integer, not {given!r}")
    return None if given is None else int(given)


def shard_count(given: Any) -> int | None:
    if (shards := count("shards", given)) and shards > _MOST_SHARDS:
        raise UsageError(f"shards must be at most {_MOST_SHARDS:,}, not {given!r}")
    return shards


def reducer(given: Any) -> Reducer | Mapper:
    """A built-in such as `sum` takes no key, and a fold's class is a slip."""
    is_function = callable(given) and not isinstance(given, type)
    is_built_in = getattr(builtins, getattr(given, "__name__", ""), None) is given
    return given if is_function and not is_built_in else as_reducer(given)


def reduction(
    call: str, combine: Any, partition: Any, shards: Any, strategy: Any
) -> dict[str, Any]:
    hooks(call, combine=combine, partition=partition)
    if strategy not in tuple(Strategy):
        raise UsageError(f"strategy must be one of {', '.join(Strategy)}, not {strategy!r}")
    shards, implied = shard_count(shards), partitions.shards_of(partition)
    if shards and implied and shards < implied:
        raise UsageError(f"these ranges make {implied} shards, but shards is {shards}")
    shards = shards or implied or (_DEFAULT_SHARDS if partition else None)
    strategy = Strategy(strategy)
    return {"combine": combine, "partition": partition, "shards": shards, "strategy": strategy}
