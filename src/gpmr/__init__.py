"""MapReduce in ordinary Python, on GPUs, with the answer of the plain loop.

The names below and those in `gpmr.apps` are the public API. Every other module is private.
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
    from gpmr.model.selections import Collect, Distinct, Quantiles, Sample, Top
    from gpmr.results.report import Report
    from gpmr.results.skipped import SkippedRecord

__version__ = "0.1.0"

__all__ = [
    "Collect",
    "CompileError",
    "Count",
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
_HOMES = (
    *("model.folds", "model.partitions", "model.selections"),
    *("api.engine", "api.dataset", "api.sources", "api.delimited", "api.columnar"),
    "results.skipped",
)
_FOR_FRAMES = ("from_pandas", "from_polars", "from_dataframe")

if not TYPE_CHECKING:  # or a type checker would take any name

    def __getattr__(name):
        if name not in __all__:
            hint = "; from_arrow(frame) reads a data frame" * (name in _FOR_FRAMES)
            raise AttributeError(f"module 'gpmr' has no attribute {name!r}{hint}")
        homes = (vars(import_module(f"gpmr.{home}")) for home in _HOMES)
        return globals().setdefault(name, next(home[name] for home in homes if name in home))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
