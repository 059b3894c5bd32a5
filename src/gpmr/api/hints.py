"""Errors that say what to write instead, for habits from Spark, Dask and pandas."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import TYPE_CHECKING, Any

from gpmr.model.errors import UsageError
from gpmr.model.plan import name_of
from gpmr.model.support.annotations import signature

_MAP_FIRST = "call map(fn) first, where fn(record) yields (key, value) pairs, or key_by(fn)"

# In each table a key lists names, and its value is the advice for any of them. The methods of other
# libraries are in lower case and without underscores.
_METHOD_ADVICE = {
    "where": "filter(fn) keeps the records for which fn is true",
    "flatmap flatten explode": "flat_map(fn) gives any number of records for each",
    "apply select withcolumn withcolumns assign": "transform(fn) gives one record for each",
    "mapvalues": "write map(lambda pair: (pair[0], fn(pair[1])))",
    "keyby": "key_by(fn) gives the pair (fn(record), record)",
    "groupby groupbykey reducebykey foldby agg aggregate": (
        "reduce(Sum()) or reduce(fn) groups the pairs that map() or key_by() gives by their keys"
    ),
    "sum mean min max": (
        "reduce() takes folds such as Sum() and Count(); for one total, yield None as the key"
    ),
    "frequencies valuecounts countbyvalue": "yield (value, 1), and reduce(Sum())",
    "unique dropduplicates": "distinct(key) keeps the first record of each key",
    "merge leftouterjoin fullouterjoin": "left.key_by(fn).join(right.key_by(fn), how=...) joins",
    "union concat": "left + right has the records of both",
    "sortby sortbykey sortvalues orderby": "sort_by(key) orders records, and sort() pairs by key",
    "mappartitions": "map_partitions(fn) takes an iterator of records",
    "mapbatches": "map_chunks(fn) takes whole chunks",
    "persist": "cache() keeps the records",
    "compute execute tolist": "collect() gives the records as a list",
    "head first show limit": "take(n) gives the first records",
}
_RESULT_ADVICE = {
    "mostcommon topk nlargest": "{}.top(n) gives the pairs with the largest values",
    "keys get": "{}.to_dict() gives a dict",
    "tocsv toparquet tojson save saveastextfile": "{}.write(path) writes a file",
    "todf topandas todataframe": "{}.to_pandas() gives a data frame",
}
_FOR_RECORDS = {"run": "; collect() gives records", "sort": "; sort_by(key) orders records"}
_RESULT_MEMBERS = "items to_dict top to_pandas to_numpy to_cupy write report".split()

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
                raise AttributeError(f"{_public_name(type(self))} has no `{name}`; {advice}")
            return object.__getattribute__(self, name)

        def __iter__(self):
            raise TypeError(f"{_public_name(type(self))} is lazy; {_advice(type(self), 'tolist')}")


def _public_name(class_: type) -> str:
    return next(base.__name__ for base in class_.__mro__ if not base.__name__.startswith("_"))


def _advice(class_: type, name: str) -> str:
    """Return what to write in place of a missing attribute, or an empty string."""
    if name.startswith("_") or hasattr(class_, name):
        return ""
    is_job, has_run = hasattr(class_, "run"), hasattr(class_, "items")
    plain = name.lower().replace("_", "")
    if not is_job and name in ("run", "reduce", "reduce_chunks", "sort", "values"):
        return _MAP_FIRST + _FOR_RECORDS.get(name, "")
    if name in _RESULT_MEMBERS and not has_run:
        return f"run() gives a Result, which has it{'' if is_job else f'; {_MAP_FIRST}'}"
    if advice := _look_up(_RESULT_ADVICE, plain):
        job = "job.run()" if is_job else "data.map(lambda record: (None, record)).run()"
        return advice.format("result" if has_run else job)
    return _look_up(_METHOD_ADVICE, plain)


def _look_up(table: dict[str, str], name: str) -> str:
    return next((advice for names, advice in table.items() if name in names.split()), "")


def check_mapper(mapper: object, call: str) -> None:
    """Raise `UsageError` if the function cannot be called with one record."""
    if not _takes(mapper, 1):
        raise UsageError(
            f"{call} calls {name_of(mapper)}{_signature(mapper)} with one argument, the record. "
            "Unpack a pair or a row inside it, and give other arguments with functools.partial"
        )


def not_pairs(side: str) -> UsageError:
    """Return the error for a side of a join that is a dataset of records."""
    return UsageError(
        f"join() matches pairs by their keys, but its {side} side is a dataset of records; write "
        "key_by(lambda record: ...) on it first, or map(lambda pair: pair) if they are pairs"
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
    if not isinstance(function, FunctionType):
        return True
    if (code := function.__code__).co_argcount == count and not code.co_kwonlyargcount:
        return True  # a signature would take a tenth of a small job's time
    try:
        _signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _signature(function: Any) -> inspect.Signature:
    return signature(function, follow_wrapped=False)
