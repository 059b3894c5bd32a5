"""The methods that take the pairs out of a `Result`: as objects, tables, arrays or a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gpmr.api import arguments, writing
from gpmr.driver.run import StepResult
from gpmr.io.fs import paths
from gpmr.model.selections import checked_count
from gpmr.results import export, tables
from gpmr.tasks.base.block_store import Blocks


class Exporting:
    """The base of `Result` that reads its pairs. `Result` adds what lets it feed further jobs."""

    _product: StepResult

    def items(self) -> Iterator[tuple[Any, Any]]:
        """Iterate over the pairs. They are converted as they are needed, so need not fit in memory.

        Yields:
            Each `(key, value)` tuple, in the result's order.
        """
        for keys, values in export.batches(self._computed):
            yield from zip(keys, values, strict=True)

    def to_dict(self) -> dict[Any, Any]:
        """Convert the pairs to a dict.

        Returns:
            Each key with its value, in the result's order.

        Raises:
            UsageError: A key repeats, so that a dict would lose values.
        """
        return export.to_dict(self._computed)

    def lookup(self) -> Mapping[Any, Any]:
        """Index the pairs by key, for the functions of later jobs to look up.

        The mapping has what `to_dict` gives, but cannot be changed. So its hash table is built
        once, where the pairs lie, whereas a dict's is built for every run. No pair becomes a Python
        object unless CPython reads the mapping, which converts them all. It must fit in memory.

        Returns:
            A read-only mapping from each key to its value, in the result's order.

        Raises:
            UsageError: A key repeats.

        Example:
            >>> counts = apps.wordcount(gpmr.from_items(["b a b"])).run().lookup()
            >>> gpmr.from_items("abc").transform(lambda word: counts.get(word, 0)).collect()
            [1, 2, 0]
        """
        from gpmr.results.lookup import ResultLookup

        (found := ResultLookup(self._computed)).check_keys()
        return found

    def top(self, n: int, key: Callable[[Any], Any] | None = None) -> list[tuple[Any, Any]]:
        """Find the pairs with the largest values. Values are ordered as keys are.

        Args:
            n: The most pairs to return.
            key: `key(value)` returns what a value is ordered by. It runs in this process.

        Returns:
            A list of `(key, value)` tuples, with the largest value first and ties in key order.

        Raises:
            UsageError: `n` is not an integer of 0 or more, `key` is not a function, or the values
                cannot be ordered.

        Example:
            >>> apps.wordcount(gpmr.from_items(["c b a b"])).run().top(2)
            [('b', 2), ('a', 1)]
        """
        arguments.hooks("top()", key=key)
        return export.top(self._computed, checked_count("top", n), key)

    def to_arrow(self, names: Sequence[str] | None = None) -> Any:
        """Convert the pairs to an Arrow table.

        Tuples are flattened into columns, and a key that is always None is left out. Aware
        datetimes take the zone of the first in their column.

        Args:
            names: A name for each column. By default they are `key` and `value`, or for tuples
                `key_0`, `key_1` and so on.

        Returns:
            A `pyarrow.Table` with a row for each pair.

        Raises:
            UsageError: `names` does not have a different name for each column, or no Arrow type
                holds all of a column's cells.

        Example:
            >>> apps.wordcount(gpmr.from_items(["b a b"])).run().to_arrow(["word", "n"]).to_pydict()
            {'word': ['a', 'b'], 'n': [1, 2]}
        """
        return tables.to_arrow(self._computed, names)

    def to_pandas(self, names: Sequence[str] | None = None) -> Any:
        """Convert the pairs to a pandas data frame.

        Args:
            names: A name for each column, as for `to_arrow`.

        Returns:
            A `pandas.DataFrame` with the columns of `to_arrow`.

        Raises:
            UsageError: pandas is not installed, or `to_arrow` refuses the names or the cells.
        """
        return tables.to_pandas(self._computed, names)

    def to_numpy(self) -> tuple[Any, Any]:
        """Convert the pairs to two NumPy arrays.

        Returns:
            `(keys, values)`, with a row of each for every pair. Tuples of one length and arrays of
            one shape give further axes. What no numeric type holds exactly is an array of objects.

        Example:
            >>> apps.count(gpmr.from_items([7, 3, 7])).run().to_numpy()
            (array([3, 7]), array([1, 2]))
        """
        return export.to_numpy(self._computed)

    def to_cupy(self) -> tuple[Any, Any]:
        """Convert the pairs to two CuPy arrays on the current GPU.

        Returns:
            `(keys, values)`, as from `to_numpy`. If the result lies on that GPU in one piece, they
            are its own memory and not a copy.

        Raises:
            UsageError: The keys or the values are not all numbers.
            DeviceError: There is no GPU.
        """
        return export.to_cupy(self._computed)

    def write(
        self,
        path: paths.Path,
        *,
        format: str | None = None,
        names: Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the pairs to one file, with the columns of `to_arrow`.

        Args:
            path: The local file. It appears whole or not at all. A name that ends in .gz, .zst,
                .bz2 or .xz is compressed.
            format: "tsv", "csv", "jsonl", "parquet", "text" or "binary". By default a name that
                ends in .csv, .jsonl or .parquet gives that format, and any other "tsv".
            names: A name for each column, as for `to_arrow`.
            overwrite: Whether to replace a file that exists.

        Raises:
            OutputError: The file cannot be written, or exists and may not be replaced; its name
                ends in .json, .xlsx or .npy and no `format` is given; or the format cannot hold a
                cell.
            UsageError: `path` is not a path, `format` is unknown, or `names` does not have a
                different name for each column.

        Example:
            >>> apps.wordcount(gpmr.from_items(["b a b"])).run().write("n.jsonl", names=["w", "n"])
            >>> gpmr.read_jsonl("n.jsonl").map(lambda row: (row["w"], row["n"])).run().to_dict()
            {'a': 1, 'b': 2}
        """
        writing.write_file(self._computed, path, format, names, overwrite=overwrite)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the table of `to_arrow`, piece by piece."""
        return tables.reader(self._computed).__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self.items()

    @property
    def _computed(self) -> Blocks:
        return self._product.computed
