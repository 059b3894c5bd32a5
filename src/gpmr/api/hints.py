"""What to write instead, for the slips that habits from other libraries lead to."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import TYPE_CHECKING, Any

from gpmr.model.errors import UsageError
from gpmr.model.plan import name_of
from gpmr.model.support.annotations import signature

_MAP_FIRST = "call map(fn) first, where fn(record) yields (key, value) pairs"

# The methods of Spark, Dask and pandas, in lower case and without underscores.
_INSTEAD = {
    "filter where": "in the mapper, yield nothing for a record that is to be left out",
    "flatmap flatten explode apply select mapvalues": (
        "map(fn) does that: fn(record) yields any number of (key, value) pairs"
    ),
    "groupby groupbykey reducebykey foldby agg aggregate": (
        "reduce(Sum()) or reduce(fn) groups the pairs that map() gives by their keys"
    ),
    "sum count mean min max distinct": (
        "reduce() takes folds such as Sum() and Count(); for one total, yield None as the key"
    ),
    "frequencies valuecounts countbyvalue": "yield (value, 1), and reduce(Sum())",
    "join merge union concat": "add the pairs of both, left + right, and reduce(fn) them",
    "sortby sortbykey sortvalues orderby": "sort() orders pairs by key, and top(n) by value",
    "mappartitions mapbatches": "map_chunks(fn) takes whole chunks",
    "persist": "cache() keeps the records",
}
_FROM_RESULT = {
    "collect compute execute tolist": "list({}) gives the pairs",
    "head take first show": "itertools.islice({}, n) gives the first pairs, and top(n) the largest",
    "mostcommon topk nlargest": "{}.top(n) gives the pairs with the largest values",
    "keys values get": "{}.to_dict() gives a dict",
    "tocsv toparquet tojson save saveastextfile": "{}.write(path) writes a file",
    "todf topandas todataframe": "{}.to_pandas() gives a data frame",
}
_OF_RESULT = "items to_dict top to_arrow to_pandas to_numpy to_cupy write report".split()

_FOLDS = {
    "sum add fsum": "Sum()",
    "len count": "Count()",
    "min": "Min()",
    "max": "Max()",
    "mean fmean average avg": "Mean()",
    "var variance": "Variance()",
    "median": "Quantiles([0.5])",
    "list": "Collect()",
    "set unique": "Distinct()",
}
_LIBRARIES = ("builtins", "_operator", "math", "numpy", "statistics")


class Hinting:
    """A dataset that says what to write for a method that it lacks."""

    if not TYPE_CHECKING:  # or a type checker would accept every attribute

        def __getattr__(self, name):
            if advice := _advice(type(self), name):
                raise AttributeError(f"{type(self).__name__} has no `{name}`; {advice}")
            return object.__getattribute__(self, name)

        def __iter__(self):
            raise TypeError(f"{type(self).__name__} is lazy; {_advice(type(self), 'collect')}")


def _advice(kind: type, name: str) -> str:
    if name.startswith("_") or hasattr(kind, name):
        return ""
    is_job, has_run = hasattr(kind, "run"), hasattr(kind, "items")
    plain = name.lower().replace("_", "")
    if not is_job and name in ("run", "reduce", "reduce_chunks", "sort", "explain"):
        return _MAP_FIRST
    if name in _OF_RESULT and not has_run:
        return f"run() gives a Result, which has it{'' if is_job else f'; {_MAP_FIRST}'}"
    if advice := _look_up(_FROM_RESULT, plain):
        job = "job.run()" if is_job else "data.map(lambda record: (None, record)).run()"
        return advice.format("result" if has_run else job)
    return _look_up(_INSTEAD, plain)


def _look_up(table: dict[str, str], name: str) -> str:
    return next((advice for names, advice in table.items() if name in names.split()), "")


def check_mapper(mapper: object) -> None:
    if not _takes(mapper, 1):
        raise UsageError(
            f"map() calls {name_of(mapper)}{_signature(mapper)} with one argument, the record. "
            "Unpack a pair or a row inside it, and give other arguments with functools.partial"
        )


def check_reducer(reducer: object) -> None:
    is_library = str(getattr(reducer, "__module__", "")).partition(".")[0] in _LIBRARIES
    name = reducer if isinstance(reducer, str) else name_of(reducer) if is_library else ""
    if fold := _look_up(_FOLDS, name):
        raise UsageError(
            "reduce() takes Sum() or another fold, or a function of a key and its values; "
            f"for {name}, write gpmr.{fold}"
        )
    if not _takes(reducer, 2):
        raise UsageError(
            f"reduce() calls {name_of(reducer)}{_signature(reducer)} with two arguments, a key and "
            "its values, and it gives (key, value) pairs"
        )


def _takes(function: object, count: int) -> bool:
    """True if that cannot be told, as for a built-in."""
    try:
        if isinstance(function, FunctionType):
            _signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _signature(function: Any) -> inspect.Signature:
    return signature(function, follow_wrapped=False)
