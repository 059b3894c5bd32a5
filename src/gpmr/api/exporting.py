"""The methods that take the pairs out of a `Result`: as objects, tables, arrays or a file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gpmr.api import writing
from gpmr.driver.run import StepResult
from gpmr.io.fs import paths
from gpmr.results import export, tables
from gpmr.tasks.base.block_store import Blocks


class Exporting:
    """The base of `Result` that reads its pairs. `Result` adds what lets it feed further jobs."""

    _product: StepResult

    def items(self) -> Iterator[tuple[Any, Any]]:
        """Each `(key, value)`."""
        for keys, values in export.batches(self._computed):
            yield from zip(keys, values, strict=True)

    def to_dict(self) -> dict[Any, Any]:
        """It is an error if a key repeats."""
        return export.to_dict(self._computed)

    def top(self, n: int) -> list[tuple[Any, Any]]:
        """The `n` pairs with the largest values, largest first and ties in key order."""
        return export.top(self._computed, n)

    def to_arrow(self, names: Sequence[str] | None = None) -> Any:
        """A `pyarrow.Table`. Tuples flatten into columns, and an all-None key is left out."""
        return tables.to_arrow(self._computed, names)

    def to_pandas(self, names: Sequence[str] | None = None) -> Any:
        """A `pandas.DataFrame` with the columns of `to_arrow`."""
        return tables.to_pandas(self._computed, names)

    def to_numpy(self) -> tuple[Any, Any]:
        """The keys and the values as arrays, of objects where no other type holds them exactly."""
        return export.to_numpy(self._computed)

    def to_cupy(self) -> tuple[Any, Any]:
        """The keys and the values, which must be numbers, as arrays on the current GPU.

        Where the result lies there in one piece, they are its own memory and not a copy.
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
        """Write the columns of `to_arrow` to one file, whole or not at all.

        `format` is "tsv", "csv", "jsonl", "parquet", "text" or "binary". By default it is what the
        name ends in, or else "tsv". A name that ends in .gz, .zst, .bz2 or .xz is compressed.
        """
        writing.write_file(self._computed, path, format, names, overwrite=overwrite)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self.items()

    @property
    def _computed(self) -> Blocks:
        return self._product.computed
