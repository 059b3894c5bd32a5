"""Infers the type that covers some Python objects."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from gpmr.model import stored, types
from gpmr.model.data import hash_index
from gpmr.model.records import Row
from gpmr.model.stored import dicts, wide_ints
from gpmr.model.stored.instances import INSTANCE
from gpmr.model.types import FOREIGN, Fields, RowVariant, Scalar, Sequence, Tuple, Type

LONGEST_TUPLE = 32
"""The most items that are typed one by one. A longer tuple is treated like a list."""
DEEPEST = 5
"""How many containers may lie within each other. Deeper ones have no compiled form."""

_SCALARS: dict[type, Scalar] = {
    type(None): types.NONE,
    bool: types.BOOL,
    int: types.INT,
    float: types.FLOAT,
    str: types.STR,
    bytes: types.BYTES,
    **{np.dtype(name).type: types.numpy_scalar(name) for name in types.DTYPES},
}


def infer(column: list[Any], depth: int = 0, *, is_side_data: bool = False) -> Type:
    """Return the narrowest type that covers all the objects.

    Side data may have wide ints, in lists, tuples and instances where all their like are ints.
    """
    are_ints = is_side_data and set(map(type, column)) == {int}
    if are_ints and (fitting := wide_ints.covering(min(column), max(column))):
        return fitting
    of_parts = partial(infer, depth=depth + 1, is_side_data=is_side_data)
    found: list[Type] = []
    for variant, rows in variants(column).items():
        group = column if rows is None else [column[row] for row in rows]
        if isinstance(variant, Scalar):
            found.append(variant)
        elif depth >= DEEPEST or _may_be_cyclic(variant, group):
            found.append(FOREIGN)
        elif isinstance(variant, int | Fields | RowVariant):
            items = tuple(map(of_parts, items_of(group, variant)))
            names = variant if isinstance(variant, Fields) else getattr(variant, "names", ())
            found.append(Tuple(items, names))
        elif isinstance(variant, dicts.Container):
            found.append(_container(variant, group, depth))
        elif isinstance(variant, tuple):
            shapes = {array.shape for array in group}
            shape = shapes.pop() if len(shapes) == 1 else (None,) * variant[1]
            found.append(types.array_of(variant[0], shape))
        else:
            found.append(Sequence(str(variant), of_parts(list(chain(*group)))))
    return types.join(*found) if found else types.NEVER


def _container(container: dicts.Container, objects: list[Any], depth: int) -> Type:
    """Return the type of some sets or dicts of one class."""
    if container.class_ is dict and (keys := dicts.record_keys(objects)):
        columns = items_of(objects, keys.fields)
        return Tuple(tuple(infer(cells, depth + 1) for cells in columns), keys.fields)
    key, value = (infer(cells, depth + 1) for cells in container.contents(objects))
    is_storable = hash_index.can_hash(key)
    return Sequence(container.kind, Tuple((types.INT, key, value))) if is_storable else FOREIGN


def key_shape(key: Any, depth: int = 0) -> Type:
    """Return the type of one canonical key, which has no unions."""
    variant = _variant(key)
    if isinstance(variant, int | Fields) and depth < DEEPEST:
        items = tuple(key_shape(item, depth + 1) for (item,) in items_of([key], variant))
        names = variant if isinstance(variant, Fields) else ()
        return types.ODD_KEY if types.ODD_KEY in items else Tuple(items, names)
    return variant if isinstance(variant, Scalar) and variant != FOREIGN else types.ODD_KEY


def items_of(objects: list[Any], variant: Any) -> list[list[Any]]:
    """Return a column for each item of some tuples or records, given their variant."""
    if isinstance(variant, Fields):
        return variant.record.columns(objects, variant)
    if isinstance(variant, RowVariant):
        return items_of(list(map(tuple, objects)), len(variant.names))  # a row is slow to index
    return [list(map(itemgetter(at), objects)) for at in range(variant)]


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
            alike = class_ not in (np.uint64, np.ndarray, defaultdict)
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
    if container := dicts.container_of(type_):
        return container
    return type_.kind if isinstance(type_, Sequence) else types.variant_of(type_)


def _variant(obj: Any) -> Hashable:
    """Return what tells an object's type apart from the other members of a union.

    That is a scalar type, a tuple's length or fields, a list's kind, an array's dtype and axes, or
    the `Container` of a set or dict.
    """
    class_ = type(obj)
    if (class_ is tuple or isinstance(obj, Row)) and len(obj) <= LONGEST_TUPLE:
        return RowVariant(obj._names) if class_ is not tuple and obj else len(obj)
    if class_ in (tuple, list):
        return class_.__name__
    if scalar := _SCALARS.get(class_):
        is_wide = scalar.kind == "int" and not -(2**63) <= int(obj) < 2**63
        return FOREIGN if is_wide or (class_ is str and not _is_encodable(obj)) else scalar
    if class_ in dicts.CLASSES:
        return dicts.container_for(class_, getattr(obj, "default_factory", None)) or FOREIGN
    if class_ is np.ndarray and obj.ndim and obj.dtype.name in types.DTYPES:
        return obj.dtype.name, obj.ndim
    type_ = stored.BY_CLASS.get(class_) or stored.record_for(class_)
    return type_.type_of(obj) if type_ else FOREIGN


def _may_be_cyclic(variant: Hashable, objects: list[Any]) -> bool:
    """Return whether these are instances that hold others of their class, and so perhaps a cycle.

    Storing them field by field would unroll it.
    """
    if not isinstance(variant, Fields) or variant.record is not INSTANCE:
        return False
    level = list(chain(*items_of(objects, variant)))
    for _ in range(DEEPEST):
        if variant.class_ in (classes := set(map(type, level))):
            return True
        opened = {c for c in classes if c in (list, tuple, dict) or INSTANCE.covers(c)}
        holders = {id(obj): obj for obj in level if type(obj) in opened} if opened else {}
        level = gc.get_referents(*holders.values())
    return False


def _is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
