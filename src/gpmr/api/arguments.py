"""Checks of the arguments of a job's methods. Each raises `UsageError` for a bad one."""

from __future__ import annotations

import builtins
import numbers
import re
from collections.abc import Callable
from typing import Any

from gpmr.api import hints
from gpmr.model import partitions
from gpmr.model.block_steps import How
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer, as_reducer
from gpmr.model.plan import Mapper, Strategy
from gpmr.model.stages import Stage

_DEFAULT_SHARDS = 8  # when a partition is given without a number
_MAX_SHARDS = 99_999  # a shard's file name has five digits


def function(call: str, given: Any) -> Callable[..., Any]:
    """Return `given`, which must be callable. `call` names the method, for the message."""
    if not callable(given):
        raise UsageError(f"{call} takes a function, not {given!r}")
    return given  # type: ignore[no-any-return]


def hooks(call: str, **given: object) -> None:
    """Check that each optional argument of the method `call` is callable or None."""
    for name, hook in given.items():
        if hook is not None and not callable(hook):
            raise UsageError(f"{call} takes a function as `{name}`, not {hook!r}")


def count(name: str, given: Any) -> int | None:
    """Return the argument `name` as a positive int, or None if it is None."""
    if given is not None and (not isinstance(given, numbers.Integral) or int(given) < 1):
        raise UsageError(f"{name} must be a positive integer, not {given!r}")
    return None if given is None else int(given)


def sampling(fraction: Any, seed: Any) -> tuple[float, int]:
    """Return the arguments of `sample()` as a probability and an int."""
    is_number = isinstance(fraction, numbers.Real) and not isinstance(fraction, bool)
    if not (is_number and 0 <= fraction <= 1):
        is_count = is_number and isinstance(fraction, numbers.Integral) and int(fraction) > 1
        advice = "; for a number of records, reduce with gpmr.Sample(n)" * is_count
        raise UsageError(f"sample() takes a fraction from 0 to 1, not {fraction!r}{advice}")
    if not isinstance(seed, numbers.Integral):
        raise UsageError(f"sample() takes an integer as `seed`, not {seed!r}")
    return float(fraction), int(seed)


def size(name: str, given: int | str | None) -> int | None:
    """Return the argument `name`, such as "64MB", in bytes, or None if it is None."""
    if given is None:
        return None
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(given).lower())
    if match:
        unit = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
        if (count := int(float(match[1]) * unit)) >= 1:
            return count
    raise UsageError(f'{name} must be a number of bytes or a size such as "64MB", not {given!r}')


def stage(verb: str, given: Any, call: str = "") -> Stage:
    """Return the stage of a verb, whose argument must be a function of one record."""
    call = call or f"{verb}()"
    if isinstance(given, str) and verb != "map":
        raise UsageError(f"{call} takes a function, such as lambda record: record[{given!r}]")
    hints.check_mapper(given, call)
    return Stage(verb, function(call, given))


def how(given: Any) -> How:
    """Return the argument `how` of `join()`."""
    if given not in tuple(How):
        advice = '; for "right", swap the sides and write "left"' * (given == "right")
        raise UsageError(f"how must be one of {', '.join(How)}, not {given!r}{advice}")
    return How(given)


def shard_count(given: Any) -> int | None:
    """Return the argument `shards` as an int within its limits, or None if it is None."""
    if (shards := count("shards", given)) and shards > _MAX_SHARDS:
        raise UsageError(f"shards must be at most {_MAX_SHARDS:,}, not {given!r}")
    return shards


def reducer(given: Any) -> Reducer | Mapper:
    """Return the argument of `reduce()` as a reducer function or as one fold.

    A built-in such as `sum` is refused, since it takes no key, and so is a fold's class.
    """
    is_function = callable(given) and not isinstance(given, type)
    is_built_in = getattr(builtins, getattr(given, "__name__", ""), None) is given
    return given if is_function and not is_built_in else as_reducer(given)


def reduction(
    call: str, combine: Any, partition: Any, shards: Any, strategy: Any
) -> dict[str, Any]:
    """Return the fields of a reduction for the options of `reduce()` or `reduce_chunks()`."""
    hooks(call, combine=combine, partition=partition)
    if strategy not in tuple(Strategy):
        raise UsageError(f"strategy must be one of {', '.join(Strategy)}, not {strategy!r}")
    shards, implied = shard_count(shards), partitions.shards_of(partition)
    if shards and implied and shards < implied:
        raise UsageError(f"these ranges make {implied} shards, but shards is {shards}")
    shards = shards or implied or (_DEFAULT_SHARDS if partition else None)
    strategy = Strategy(strategy)
    return {"combine": combine, "partition": partition, "shards": shards, "strategy": strategy}
