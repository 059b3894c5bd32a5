"""The ways to make a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from gpmr.api.dataset import Dataset
from gpmr.io.fs import paths
from gpmr.io.memory import arrays, items
from gpmr.io.text.located import LocatedSource
from gpmr.io.text.source import TextSource
from gpmr.model.errors import InputWarning
from gpmr.model.support import notices


def read_text(
    paths: paths.Paths, *, encoding: str | None = None, located: bool = False, whole: bool = False
) -> Dataset:
    """Each line, as a `str` without its ending, or with `whole` each file.

    With `located`, a record is the named tuple `(file, line, offset, text)`: `line` counts from 1,
    and `offset` is in bytes. `paths` is a file, a folder, a glob, a URL, `-` for standard input, or
    a list of them. Compression and, unless it is named, the encoding are found from the content.
    Nothing is read until a job runs.
    """
    if whole:
        from gpmr.io.text.whole_files import WholeSource

        return Dataset(WholeSource(paths, encoding, located=bool(located)))
    return Dataset((LocatedSource if located else TextSource)(paths, encoding))


def read_jsonl(paths: paths.Paths, *, encoding: str | None = None) -> Dataset:
    """What `json.loads` gives for each line that is not blank. Files are read as by `read_text`."""
    from gpmr.io.text.jsonl import JsonSource

    return Dataset(JsonSource(paths, encoding))


def read_binary(paths: paths.Paths, dtype: Any) -> Dataset:
    """Each record of a NumPy dtype, as `from_array` gives it. `("float32", 4)` reads vectors."""
    from gpmr.io.memory.binary import BinarySource

    return Dataset(BinarySource(paths, dtype))


def from_array(array: Any) -> Dataset:
    """Each element of a 1-D array as a Python number, or each row of a larger one as an array.

    A structured dtype gives rows with named fields. An array on a GPU is not copied.
    """
    return Dataset(arrays.array_source(array))


def from_items(iterable: Iterable[Any]) -> Dataset:
    """Each item. The iterable is read at once."""
    if hasattr(iterable, "columns") and hasattr(iterable, "__arrow_c_stream__"):
        advice = "from_items() gives a table's columns; from_arrow() gives its rows"
        notices.warn(advice, InputWarning)
    return Dataset(items.ItemSource(iterable))


def from_chunks(items: Iterable[Any], load: Callable[[Any], Any]) -> Dataset:
    """Chunks for `map_chunks`: `load(item)` gives a host array, or a tuple, list or dict with some.

    A read-only array that several items give is copied to a GPU once while there is room for it,
    so it must not change.
    """
    from gpmr.io.memory.user_chunks import LoadedSource

    return Dataset(LoadedSource(items, load))
