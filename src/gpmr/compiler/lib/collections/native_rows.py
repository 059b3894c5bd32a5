"""Packs very many Python objects as rows in one native pass, with kernels/cpu/objects.h.

It takes None, numbers, strings, and tuples and unions of those. Their type is guessed from the
first objects, and widened whenever the pass meets one that does not have it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Collection
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from gpmr.builds import host
from gpmr.model import types
from gpmr.model.data import inference, rows
from gpmr.model.data.blocks import Column

_SAMPLE_OBJECTS = 1000
# As `TypeNode` has them.
_TUPLE, _UNION = 5, 6
_SCALARS: dict[types.Type, tuple[int, type]] = {
    types.NONE: (0, type(None)),
    types.BOOL: (1, bool),
    types.INT: (1, int),
    types.FLOAT: (2, float),
    types.STR: (3, str),
    types.BYTES: (4, bytes),
}
# As `Interpreter` has them. All are in CPython's stable ABI.
_FUNCTIONS = (
    "PyIter_Next Py_DecRef PyObject_Type PyErr_Clear PyLong_AsLongLongAndOverflow PyFloat_AsDouble "
    "PyUnicode_AsUTF8AndSize PyUnicode_GetLength PyBytes_AsStringAndSize PyTuple_Size "
    "PyTuple_GetItem"
).split()


def column_of(objects: Collection[Any]) -> Column | None:
    """Return the objects as a column, or None if they have other types or there is no compiler."""
    if not (writer := _writer()):
        return None
    (write, interpreter), count = writer, len(objects)
    sample, tried = list(islice(objects, _SAMPLE_OBJECTS)), set[types.Type]()
    while (type_ := inference.infer(sample)) not in tried and (nodes := _nodes(type_)):
        tried.add(type_)
        width, offsets = rows.width(type_), None
        capacity = width * count
        if rows.has_heap(type_):  # pages that are not written take no memory
            capacity = 2 * min(len(rows.pack(type_, sample)[0]) // len(sample), 16) * count
            offsets = np.zeros(count + 1, np.int64)
        program = (ctypes.c_int64 * len(nodes))(*nodes)
        while True:
            words, ends = rows.new_words(capacity), None if offsets is None else offsets.ctypes.data
            done = write(
                interpreter, program, iter(objects), count, words.ctypes.data, capacity, ends
            )
            if done < count:
                break
            if offsets is None:
                return Column((type_,), count, words, width)
            if offsets[-1] <= capacity:
                return Column((type_,), count, words[: offsets[-1]], offsets=offsets)
            capacity = int(offsets[-1])
        sample += islice(objects, done, done + 1)
    return None


def _nodes(type_: types.Type) -> list[int]:
    """Return the words of a type's `TypeNode`s, or none if the native pass does not know it."""
    if type_ in _SCALARS:
        kind, class_ = _SCALARS[type_]
    elif isinstance(type_, types.Union):
        kind, class_ = _UNION, object
    elif isinstance(type_, types.Tuple) and not type_.names:
        kind, class_ = _TUPLE, tuple
    else:
        return []
    parts = list(map(_nodes, types.parts_of(type_)))
    own = [kind, id(class_), len(parts), rows.width(type_)]
    inner = [word for part in parts for word in part]
    return [*own, 1 + len(inner) // (len(own) + 1), *inner] if all(parts) else []


@cache
def _writer() -> tuple[Any, Any] | None:
    """Return the native function, which keeps the interpreter lock, and its first argument."""
    if not (library := host.library("cpu/objects.h")):
        return None
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    arguments = pointer, pointer, ctypes.py_object, number, pointer, number, pointer
    addresses = [ctypes.cast(getattr(ctypes.pythonapi, name), pointer) for name in _FUNCTIONS]
    write = ctypes.PYFUNCTYPE(number, *arguments)(("gpmr_write_objects", library))
    return write, (pointer * len(addresses))(*addresses)
