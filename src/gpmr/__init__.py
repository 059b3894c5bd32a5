"""MapReduce in ordinary Python, compiled for GPUs and CPUs, with the answer of the plain loop.

A job reads records, maps each to `(key, value)` pairs, and reduces each key's values:

    >>> import gpmr
    >>> def words(line):
    ...     for word in line.split():
    ...         yield word, 1
    >>> lines = gpmr.from_items(["to be or", "not to be"])
    >>> lines.map(words).reduce(gpmr.Sum()).run().to_dict()
    {'be': 2, 'not': 1, 'or': 1, 'to': 2}

The answer is that of calling the mapper on each record in order, grouping the pairs by key, and
reducing each key in sorted order with its values in input order. Only the last bits of float
results can depend on the device or on the number of workers. What does not compile runs in
CPython, with a warning, and `Pairs.explain` says why. A function must be deterministic, since it
may run more than once on a record.

Reading a `Dataset`:
    read_text, read_csv, read_jsonl, read_parquet, read_binary    from files and URLs
    from_items, from_array, from_arrow, from_chunks               from memory

Working on a dataset's records:
    filter, transform, flat_map, distinct, sort_by, +    give a `Dataset` again
    collect, take, count, to_arrow                       run at once, and give the answer
    write_parquet, write_jsonl, write_csv, write_text    run at once, and write a folder

Building and running a job:
    Dataset.map, key_by, scan     give `Pairs`, a job that has not run
    Dataset.map_partitions        does too, with state across records
    from_mrjob                    does too, for a class of the mrjob package
    Pairs.reduce, join, sort      give `Pairs` again, so steps chain
    Pairs.run                     gives a `Result`, with a `Report` and each `SkippedRecord`
    Engine                        chooses devices, memory budgets and a cluster
    Row                           is a table's record, and can be made to test a mapper
    counter                       counts events inside a mapper or a reducer
    ranges, round_robin           choose the output file of each key

Folds, which are ready reducers:
    Count, Sum, Mean, Variance, Min, Max         keep a small state for each key
    Collect, Distinct, Top, Sample, Quantiles    choose among a key's values
    CountDistinct                                counts them, exactly or by a sketch
    Fold                                         is built from your own functions

Errors, which all derive from `Error`, and warnings:
    UsageError, RecordError, InputError, OutputError, CompileError, DeviceError
    PerformanceWarning, InputWarning

`gpmr.apps` has ready jobs, such as word count, PageRank and k-means. These names and those in
`gpmr.apps` are the public API. Every other module is private. The examples in their docstrings
assume `import gpmr`, `from gpmr import apps` and `import numpy as np`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gpmr.model.counters import counter
from gpmr.model.errors import (
    CompileError,
    DeviceError,
    Error,
    InputError,
    InputWarning,
    OutputError,
    PerformanceWarning,
    RecordError,
    UsageError,
)

if TYPE_CHECKING:
    from gpmr.api.columnar import from_arrow, read_parquet
    from gpmr.api.dataset import Dataset, Pairs, Result
    from gpmr.api.delimited import read_csv
    from gpmr.api.engine import Engine
    from gpmr.api.sources import (
        from_array,
        from_chunks,
        from_items,
        read_binary,
        read_jsonl,
        read_text,
    )
    from gpmr.model.folds import Count, Fold, Max, Mean, Min, Sum, Variance
    from gpmr.model.partitions import ranges, round_robin
    from gpmr.model.records import Row
    from gpmr.model.selections import Collect, CountDistinct, Distinct, Quantiles, Sample, Top
    from gpmr.mrjob.reading import from_mrjob
    from gpmr.results.report import Report
    from gpmr.results.skipped import SkippedRecord

__version__ = "0.1.0"

__all__ = [
    "Collect",
    "CompileError",
    "Count",
    "CountDistinct",
    "Dataset",
    "DeviceError",
    "Distinct",
    "Engine",
    "Error",
    "Fold",
    "InputError",
    "InputWarning",
    "Max",
    "Mean",
    "Min",
    "OutputError",
    "Pairs",
    "PerformanceWarning",
    "Quantiles",
    "RecordError",
    "Report",
    "Result",
    "Row",
    "Sample",
    "SkippedRecord",
    "Sum",
    "Top",
    "UsageError",
    "Variance",
    "counter",
    "from_array",
    "from_arrow",
    "from_chunks",
    "from_items",
    "from_mrjob",
    "ranges",
    "read_binary",
    "read_csv",
    "read_jsonl",
    "read_parquet",
    "read_text",
    "round_robin",
]

# The other names are imported at their first use, from the first of these that has them. So a
# Python worker does not wait for the compiler, nor `gpmr --version` for NumPy.
_LAZY_MODULES = (
    *("model.records", "model.folds", "model.partitions", "model.selections"),
    *("api.engine", "api.dataset", "api.sources", "api.delimited", "api.columnar"),
    *("results.skipped", "mrjob.reading"),
)
# Names that users of other libraries try, and for which the error suggests `from_arrow`.
_FRAME_READERS = ("from_pandas", "from_polars", "from_dataframe")

if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any name

    def __getattr__(name):
        if name not in __all__:
            hint = "; from_arrow(frame) reads a data frame" * (name in _FRAME_READERS)
            raise AttributeError(f"module 'gpmr' has no attribute {name!r}{hint}")
        modules = (vars(import_module(f"gpmr.{module}")) for module in _LAZY_MODULES)
        return globals().setdefault(name, next(names[name] for names in modules if name in names))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
