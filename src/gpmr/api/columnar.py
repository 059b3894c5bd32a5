"""Parquet files and Arrow data as datasets."""

from __future__ import annotations

from typing import Any

from gpmr.api.dataset import Dataset
from gpmr.io.arrow import frames
from gpmr.io.fs import hive, paths
from gpmr.io.parquet.source import ParquetSource


def read_parquet(paths: paths.Paths, *, partitions: hive.Partitions = True) -> Dataset:
    """Read Parquet files as a dataset of rows.

    Only the columns that the mapper uses are read. Several files are matched by their columns'
    names, and a column that a file lacks is None there, with an `InputWarning`.
    Nothing is read until a job runs, so it is `run()` that raises `InputError` for a bad file.

    Args:
        paths: Files, folders, globs or URLs, as for `read_text`, but not pipes.
        partitions: Whether each folder named `key=value` in a file's path adds a column, of
            integers if all its values are written as such and otherwise of text. A dict such as
            `{"day": datetime.date}` adds them too, and declares the types of some.

    Returns:
        A dataset of rows, whose cells are `row.city`, `row["city"]` or `row[0]`, or unpacked. A
        cell is what Arrow's `to_pylist` gives, and a null is None.

    Raises:
        UsageError: `paths` is not a path or a list of one or more, or `partitions` is neither a
            bool nor a dict of types.
    """
    return Dataset(ParquetSource(paths, hive.check_partitions(partitions)))


def from_arrow(table: Any) -> Dataset:
    """Make a dataset of the rows of a table or a data frame.

    Args:
        table: Anything with the Arrow stream interface, such as a table from PyArrow, pandas,
            Polars or DuckDB. What has a length is taken at once. Anything else, such as a
            `RecordBatchReader`, is read while the job runs, so it may be larger than memory. Only
            one job can read such a stream, unless you `cache()` the dataset first.

    Returns:
        A dataset of rows, as `read_parquet` gives them.

    Raises:
        UsageError: `table` does not have the Arrow stream interface.

    Example:
        >>> import pyarrow
        >>> rows = gpmr.from_arrow(pyarrow.table({"city": ["Oslo", "Oslo"], "rain": [1, 2]}))
        >>> rows.map(lambda row: (row.city, row.rain)).reduce(gpmr.Sum()).run().to_dict()
        {'Oslo': 3}
    """
    return Dataset(frames.arrow_source(table))
