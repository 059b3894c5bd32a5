"""MapReduce in ordinary Python, on GPUs, with the answer of the plain loop.

The names below and those in `gpmr.apps` are the public API. Every other module is private.
"""

from gpmr.api.dataset import Dataset, Pairs, Result, from_array, from_items, read_text
from gpmr.api.engine import Engine
from gpmr.model.counters import counter
from gpmr.model.errors import (
    CompileError,
    DeviceError,
    Error,
    InputError,
    OutputError,
    PerformanceWarning,
    RecordError,
    UsageError,
)
from gpmr.model.folds import Count, Max, Mean, Min, Sum
from gpmr.model.report import Report

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "Count",
    "Dataset",
    "DeviceError",
    "Engine",
    "Error",
    "InputError",
    "Max",
    "Mean",
    "Min",
    "OutputError",
    "Pairs",
    "PerformanceWarning",
    "RecordError",
    "Report",
    "Result",
    "Sum",
    "UsageError",
    "counter",
    "from_array",
    "from_items",
    "read_text",
]
