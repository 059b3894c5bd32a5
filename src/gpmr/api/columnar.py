"""Parquet files and Arrow data as datasets."""

from __future__ import annotations

from typing import Any

from gpmr.api.dataset import Dataset
from gpmr.io.arrow import frames
from gpmr.io.fs import hive, paths
from gpmr.io.parquet.source import ParquetSource


def read_parquet(paths: paths.Paths, *, partitions: hive.Partitions = True) -> Dataset:
    """Each row: `row.city`, `row["city"]`, `row[0]`, or unpacked. A null is None.

    Only the columns that the mapper uses are read. Files are matched by their columns' names. A
    folder named `key=value` adds a column of integers or text, unless `partitions` is False; a dict
    such as `{"day": datetime.date}` declares the types of some. Nothing is read until a job runs.
    """
    return Dataset(ParquetSource(paths, hive.check_partitions(partitions)))


def from_arrow(table: Any) -> Dataset:
    """Each row of anything with the Arrow stream interface, as `read_parquet` gives it.

    What has a length, as a data frame does, is taken at once. Anything else is a stream, which one
    job reads as it goes; `cache()` keeps it for more.
    """
    return Dataset(frames.arrow_source(table))
