"""Infers the type that covers some Python objects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from gpmr.model import stored, types
from gpmr.model.records import Row
from gpmr.model.types import FOREIGN, Fields, Scalar, Sequence, Tuple, Type

LONGEST_TUPLE = 32
"""The most items that are typed one by one. A longer tuple is treated like a list."""
_DEEPEST = 5

_SCALARS: dict[type, Scalar] = {
    type(None): types.NONE,
    bool: types.BOOL,
    int: types.INT,
    float: types.FLOAT,
    str: types.STR,
    bytes: types.BYTES,
    **{np.dtype(name).type: types.numpy_scalar(name) for name in types.DTYPES},
}


def infer(column: list[Any], depth: int = 0) -> Type:
    """Return the narrowest type that covers all the objects."""
    found: list[Type] = []
    for variant, rows in variants(column).items():
        group = column if rows is None else [column[row] for row in rows]
        if isinstance(variant, Scalar):
            found.append(variant)
        elif depth >= _DEEPEST:
            found.append(FOREIGN)
        elif isinstance(variant, int | Fields):
            items = tuple(infer(cells, depth + 1) for cells in items_of(group, variant))
            found.append(Tuple(items, variant if isinstance(variant, Fields) else _names(group)))
        elif isinstance(variant, tuple):
            shapes = {array.shape for array in group}
            shape = shapes.pop() if len(shapes) == 1 else (None,) * variant[1]
            found.append(types.array_of(variant[0], shape))
        else:
            found.append(Sequence(str(variant), infer(list(chain(*group)), depth + 1)))
    return types.join(*found) if found else types.NEVER


def key_shape(key: Any, depth: int = 0) -> Type:
    """Return the type of one canonical key, which has no unions."""
    variant = _variant(key)
    if isinstance(variant, int) and depth < _DEEPEST:
        items = tuple(key_shape(item, depth + 1) for item in key)
        return types.ODD_KEY if types.ODD_KEY in items else Tuple(items)
    return variant if isinstance(variant, Scalar) and variant != FOREIGN else types.ODD_KEY


def items_of(objects: list[Any], variant: Any) -> list[list[Any]]:
    """Return a column for each item of some tuples or records, given their length or `Fields`."""
    is_record = isinstance(variant, Fields)
    getters = map(attrgetter, variant) if is_record else map(itemgetter, range(variant))
    return [list(map(get, objects)) for get in getters]


def variants(column: list[Any]) -> dict[Hashable, list[int] | None]:
    """Return the rows of each variant in `column`, with None where one variant has them all."""
    classes = set(map(type, column))
    if len(classes) == 1:
        (class_,) = classes
        if class_ is int:
            alike = _variant(min(column)) == _variant(max(column)) == types.INT
        elif class_ is tuple:
            alike = len(set(map(len, column))) == 1
        elif class_ is str:
            alike = all(map(_is_encodable, (text for text in column if not text.isascii())))
        elif type_ := stored.BY_CLASS.get(class_) or stored.record_for(class_):
            alike = type_.is_uniform(column)
        else:
            alike = class_ not in (np.uint64, np.ndarray)
        if alike:
            return {_variant(column[0]): None}
    found: dict[Hashable, list[int]] = defaultdict(list)
    for row, obj in enumerate(column):
        found[_variant(obj)].append(row)
    return dict.fromkeys(found) if len(found) == 1 else dict(found)


def variant_for(type_: Type) -> Hashable:
    """Return the variant of the objects that have this type."""
    if array := types.array_parts(type_):
        return array[0], len(array[1])
    return type_.kind if isinstance(type_, Sequence) else types.variant_of(type_)


def _variant(obj: Any) -> Hashable:
    """Return what tells an object's type apart from the other members of a union.

    That is a scalar type, a tuple's length or fields, a list's kind, or an array's dtype and axes.
    """
    class_ = type(obj)
    if (class_ is tuple or isinstance(obj, Row)) and len(obj) <= LONGEST_TUPLE:
        return len(obj)
    if class_ in (tuple, list):
        return class_.__name__
    if scalar := _SCALARS.get(class_):
        is_wide = scalar.kind == "int" and not -(2**63) <= int(obj) < 2**63
        return FOREIGN if is_wide or (class_ is str and not _is_encodable(obj)) else scalar
    if class_ is np.ndarray and obj.ndim and obj.dtype.name in types.DTYPES:
        return obj.dtype.name, obj.ndim
    type_ = stored.BY_CLASS.get(class_) or stored.record_for(class_)
    return type_.type_of(obj) if type_ else FOREIGN


def _names(tuples: list[Any]) -> tuple[str, ...]:
    """Return the field names that the tuples share, if they are all such `Row`s."""
    names = {getattr(class_, "_names", ()) for class_ in set(map(type, tuples))}
    return names.pop() if len(names) == 1 else ()


def _is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
