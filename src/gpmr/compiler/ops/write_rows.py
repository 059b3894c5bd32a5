"""Writing a value as a row of model/data/rows.py, through a Writer of kernels/runtime/writer.h."""

from __future__ import annotations

from functools import partial

import numpy as np

from gpmr.compiler.core import stored_impl
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, TEXTS, Unsupported, Value, native_type
from gpmr.compiler.ops import arrays, iteration, read_rows
from gpmr.model import types
from gpmr.model.data import rows
from gpmr.model.stored import dicts
from gpmr.model.stored.wide_ints import UNSIGNED
from gpmr.model.types import Sequence, Tuple, Type, Union


def stored_type(type_: Type, in_object: bool = False) -> Type:
    """Return a value's type in a row. A part that cannot be stored becomes None.

    A NumPy scalar becomes Python's number, unless it is within a set, dict or instance.
    """
    is_object = dicts.container_of(type_) is not None or types.kind_of(type_) == "record"
    of_part = partial(stored_type, in_object=in_object or is_object)
    if isinstance(type_, Union):
        members = [member for member in type_.members if _can_store(member)]
        return types.join(*map(of_part, members)) if members else types.NONE
    if isinstance(type_, Tuple):
        return Tuple(tuple(map(of_part, type_.items)), type_.names)
    if array := types.array_parts(type_):
        dtype, shape = array
        return types.array_of(dtype, (None,) * len(shape) if None in shape else shape)
    if not _can_store(type_):
        return types.NONE
    if isinstance(type_, Sequence):
        return Sequence(type_.kind, of_part(type_.element))
    if type_ == UNSIGNED:
        return types.join(types.INT, types.FOREIGN)
    if isinstance(type_, types.StoredScalar | types.StoredBlob):
        return type_.general
    return type_ if in_object else types.Scalar(types.kind_of(type_))


def write(
    e: Emitter, writer: str, at: str, type_: Type, value: Value, *, is_key: bool = False
) -> None:
    """Write a value whose fixed words start at word `at`. `type_` must cover its stored type."""

    def plain(part: Value) -> Value:
        part = read_rows.as_stored(part)
        if part.type == types.FOREIGN:
            e.hand_back("a value has no compiled form")
        if not _can_store(part.type):
            raise Unsupported(f"{part.type} in a value", topic="value")
        if part.type == UNSIGNED:
            small = partial(plain, Value(types.INT, f"(i64){part.code}"))
            pickled = partial(_write_pickled, e, writer, at, type_, part)
            return e.either(f"{part.code} <= LARGEST", small, pickled)
        own, place = type_, at
        if isinstance(type_, Union):
            variants = list(map(types.variant_of, type_.members))
            wanted = (types.variant_of(stored_type(part.type, exact)) for exact in (True, False))
            index = next(variants.index(variant) for variant in wanted if variant in variants)
            e.emit(f"{writer}.put({at}, {index});")
            own, place = type_.members[index], f"{at} + 1"
        _write_member(e, writer, place, own, part, is_key)
        return NONE

    e.dispatch(plain, value)


def _write_pickled(e: Emitter, writer: str, at: str, type_: Type, number: Value) -> Value:
    """Write an `UNSIGNED` that no int64 holds, as the member of a union that CPython would."""
    e.headers.add("integers/pickles.h")
    e.emit(f"{writer}.put({at}, {types.members_of(type_).index(types.FOREIGN)});")
    e.emit(f"{writer}.put({at} + 1, put_pickled({writer}, {number.code}));")
    return NONE


def _write_member(
    e: Emitter, writer: str, at: str, type_: Type, value: Value, is_key: bool
) -> None:
    if isinstance(type_, Tuple):
        for (item_type, word), item in zip(rows.placed_items(type_), value.parts, strict=True):
            write(e, writer, f"{at} + {word}", item_type, item, is_key=is_key)
    elif arrays.is_array(value):
        _write_array(e, writer, at, rows.has_heap(type_), arrays.view(value))
    elif isinstance(type_, Sequence):
        length, width = f"{value.code}.length", rows.width(type_.element)
        more = f" + index_words({length})" * (is_hashed := type_.kind in dicts.CONTAINERS)
        cursor = e.variable("i64", f"{writer}.reserve({length} * {width}{more})")
        e.emit(f"{writer}.put({at}, 8 * {cursor} | (u64){length} << 32);")

        def element(item: Value) -> None:
            write(e, writer, cursor, type_.element, item)
            e.emit(f"{cursor} += {width};")

        iteration.each(e, value, element)
        if is_hashed:
            e.headers.add("runtime/dict.h")
            entries = f"{writer}.row + {cursor} - {length} * {width}"
            e.emit(f"if ({writer}.row) fill_index({entries}, {length}, {8 * width});")
    elif isinstance(type_, types.StoredBlob):
        e.emit(f"{writer}.put({at}, {stored_impl.of_blob(type_).write(e, writer, value)});")
    elif value.kind in TEXTS:
        e.emit(f"{writer}.put({at}, {writer}.text({value.code}));")
    elif value.kind == "float":
        e.emit(f"{writer}.put({at}, {'key_word' if is_key else 'bits_of'}((double){value.code}));")
    elif value.kind != "None":
        impl = stored_impl.of(value.type)
        for index, code in enumerate(impl.words_of(value) if impl else [value.code]):
            e.emit(f"{writer}.put({at} + {index}, {code});")


def _write_array(e: Emitter, writer: str, at: str, in_heap: bool, array: arrays.LazyArray) -> None:
    itemsize, count = np.dtype(array.dtype).itemsize, len(array.shape)
    if in_heap:
        words = f"{2 * count} + ({itemsize} * {arrays.size_of(array.shape)} + 7) / 8"
        axes = e.variable("i64", f"{writer}.reserve({words})")
        e.emit(f"{writer}.put({at}, 8 * {axes});")
        for axis, length in enumerate(array.shape):
            step = f"{itemsize} * {arrays.size_of(array.shape[axis + 1 :])}"
            e.emit(f"{writer}.put({axes} + {2 * axis}, {length});")
            e.emit(f"{writer}.put({axes} + {2 * axis + 1}, {step});")
        at = f"{axes} + {2 * count}"
    with arrays.loops(e, array.shape) as index:
        arguments = f"{at}, {arrays.flat(array.shape, index)}, {array.at(index)}"
        e.emit(f"{writer}.put_element<{native_type(array.dtype)}>({arguments});")


def _can_store(type_: Type) -> bool:
    if isinstance(type_, Sequence):
        return type_.kind != "range"
    has_words = isinstance(type_, Tuple | types.Vector | types.StoredBlob | types.StoredScalar)
    return has_words or types.is_plain_key(type_)
