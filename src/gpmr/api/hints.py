"""Errors that say what to write instead, for habits from Spark, Dask and pandas."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import TYPE_CHECKING, Any

from gpmr.model.errors import UsageError
from gpmr.model.plan import name_of
from gpmr.model.support.annotations import signature

_MAP_FIRST = "call map(fn) first, where fn(record) yields (key, value) pairs"

# In each table a key lists names, and its value is the advice for any of them. The methods of other
# libraries are in lower case and without underscores.
_METHOD_ADVICE = {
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
_RESULT_ADVICE = {
    "collect compute execute tolist": "list({}) gives the pairs",
    "head take first show": "itertools.islice({}, n) gives the first pairs, and top(n) the largest",
    "mostcommon topk nlargest": "{}.top(n) gives the pairs with the largest values",
    "keys values get": "{}.to_dict() gives a dict",
    "tocsv toparquet tojson save saveastextfile": "{}.write(path) writes a file",
    "todf topandas todataframe": "{}.to_pandas() gives a data frame",
}
_RESULT_MEMBERS = "items to_dict top to_arrow to_pandas to_numpy to_cupy write report".split()

_FOLD_FOR_FUNCTION = {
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
    """A base of `Dataset` whose errors for a missing method say what to write instead."""

    if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any attribute

        def __getattr__(self, name):
            if advice := _advice(type(self), name):
                raise AttributeError(f"{type(self).__name__} has no `{name}`; {advice}")
            return object.__getattribute__(self, name)

        def __iter__(self):
            raise TypeError(f"{type(self).__name__} is lazy; {_advice(type(self), 'collect')}")


def _advice(class_: type, name: str) -> str:
    """Return what to write in place of a missing attribute, or an empty string."""
    if name.startswith("_") or hasattr(class_, name):
        return ""
    is_job, has_run = hasattr(class_, "run"), hasattr(class_, "items")
    plain = name.lower().replace("_", "")
    if not is_job and name in ("run", "reduce", "reduce_chunks", "sort", "explain"):
        return _MAP_FIRST
    if name in _RESULT_MEMBERS and not has_run:
        return f"run() gives a Result, which has it{'' if is_job else f'; {_MAP_FIRST}'}"
    if advice := _look_up(_RESULT_ADVICE, plain):
        job = "job.run()" if is_job else "data.map(lambda record: (None, record)).run()"
        return advice.format("result" if has_run else job)
    return _look_up(_METHOD_ADVICE, plain)


def _look_up(table: dict[str, str], name: str) -> str:
    return next((advice for names, advice in table.items() if name in names.split()), "")


def check_mapper(mapper: object) -> None:
    """Raise `UsageError` if the function cannot be called with one record."""
    if not _takes(mapper, 1):
        raise UsageError(
            f"map() calls {name_of(mapper)}{_signature(mapper)} with one argument, the record. "
            "Unpack a pair or a row inside it, and give other arguments with functools.partial"
        )


def check_reducer(reducer: object) -> None:
    """Raise `UsageError` if a fold is meant, or the function cannot take a key and its values."""
    is_library = str(getattr(reducer, "__module__", "")).partition(".")[0] in _LIBRARIES
    name = reducer if isinstance(reducer, str) else name_of(reducer) if is_library else ""
    if fold := _look_up(_FOLD_FOR_FUNCTION, name):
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
    """Return whether the function takes that many arguments, or True if that cannot be told."""
    try:
        if isinstance(function, FunctionType):
            _signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _signature(function: Any) -> inspect.Signature:
    return signature(function, follow_wrapped=False)
