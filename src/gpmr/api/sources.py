"""The ways to make a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from gpmr.api.dataset import Dataset
from gpmr.io import arrays, memory, paths
from gpmr.io.binary import BinarySource
from gpmr.io.loaded import LoadedSource
from gpmr.io.text import TextSource


def read_text(paths: paths.Paths, *, encoding: str | None = None) -> Dataset:
    """Each line, as a `str` without its `\\n` or `\\r\\n`.

    `paths` is a file, a folder, a glob or a list of them. Text is UTF-8 unless a byte order mark
    or `encoding` says otherwise. Nothing is read until a job runs.
    """
    return Dataset(TextSource(paths, encoding))


def read_binary(paths: paths.Paths, dtype: Any) -> Dataset:
    """Each record of a NumPy dtype, as `from_array` gives it. `("float32", 4)` reads vectors."""
    return Dataset(BinarySource(paths, dtype))


def from_array(array: Any) -> Dataset:
    """Each element of a 1-D array as a Python number, or each row of a larger one as an array.

    A structured dtype gives rows with named fields. An array on a GPU is not copied.
    """
    return Dataset(arrays.array_source(array))


def from_items(iterable: Iterable[Any]) -> Dataset:
    """Each item. The iterable is read at once."""
    return Dataset(memory.ItemSource(iterable))


def from_chunks(items: Iterable[Any], load: Callable[[Any], Any]) -> Dataset:
    """Chunks for `map_chunks`: `load(item)` gives a host array, or a tuple, list or dict with some.

    A read-only array that several items give is copied to a GPU once while there is room for it,
    so it must not change.
    """
    return Dataset(LoadedSource(items, load))


def read_jsonl() -> None:
    raise NotImplementedError
