"""Hashes the keys of compiled sets and dicts, and reproduces CPython's order for sets.

The hash is that of `kernels/runtime/dict.h`. `of_key` emits it in C++, and `model/data/rows.py`
computes it on the host, so the two must agree. As in Python, equal numbers have equal hashes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, Label
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import INTEGERS, TEXTS, Unsupported, Value, is_wide, underlying
from gpmr.compiler.ops import iteration, unsigned, wide_integers
from gpmr.model import types
from gpmr.model.data.hash_of_value import hash_of_value
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.decimals import DECIMAL
from gpmr.model.stored.wide_ints import UNSIGNED, WIDE
from gpmr.model.types import INT, Tuple, Type, Union

SORT_ADVICE = "loop over sorted() of it"
_IS_64_BIT_CPYTHON = sys.implementation.name == "cpython" and sys.hash_info.width == 64


def of_key(e: Emitter, key: Value) -> str:
    """Emit the hash of a key, and return the name of the variable that holds it."""
    e.headers.add("runtime/dict.h")
    return e.variable("u64", f"final_hash({_unmixed_hash(e, e.materialize(key))})")


@overload(hash_of_value)
def _hash_of_value(e: Emitter, key: Value, /) -> Value:
    return e.compute(INT, f"(i64)({of_key(e, key)} >> 1)")


def require_comparable(e: Emitter, held: Type, key: Type) -> None:
    """Hand the record back if a key that was not found may equal one with another hash.

    Only a wide int and a decimal can. A stored decimal has the hash of the nearest float, which
    would make whole ranges of wide ints collide.
    """
    ours, theirs = (set(map(types.kind_of, types.within(type_))) for type_ in (held, key))
    wide = {UNSIGNED.kind, WIDE.kind}
    if (DECIMAL.kind in ours and wide & theirs) or (DECIMAL.kind in theirs and wide & ours):
        e.require("false", "a set or dict mixes decimals with integers that may pass 64 bits")


def _unmixed_hash(e: Emitter, key: Value) -> str:
    """Return C++ for a key's hash before its final mixing. A tuple combines those of its items."""

    def of_member(member: Value) -> Value:
        if found := type_impls.first_answer((member,), lambda impl: impl.hashed(e, member)):
            return e.dispatch(of_member, found)
        if member.kind == "float":
            e.require(f"!is_nan({member.code})", "NaN is in a set, or is a key of a dict")
        if member.kind in ("None", "float", *INTEGERS, *TEXTS):
            is_integer = member.kind in ("None", *INTEGERS)
            return e.compute(INT, member.code or "0" if is_integer else f"hash_of({member.code})")
        if type_impls.class_of(member) is not tuple:
            raise Unsupported(f"{member.type} in a set, or as a key of a dict", topic="hash")
        total = e.compute(INT, "0")

        def add(item: Value) -> None:
            e.emit(f"{total.code} = hash_with({total.code}, {_unmixed_hash(e, item)});")

        for item in member.parts:
            add(item)
        if member.kind != "tuple":
            iteration.each(e, member, add)
        return total

    return e.dispatch(of_member, key).code


def differs_by_process(type_: Type) -> bool:
    """Return whether CPython salts the hash of such keys, so that a set has no fixed order."""
    if isinstance(type_, Tuple):
        is_salted = bool(type_.record and type_.record.has_salted_hash)
        return is_salted or (
            types.has_key_items(type_) and any(map(differs_by_process, type_.items))
        )
    if isinstance(type_, Union):
        return all(member == types.NONE or differs_by_process(member) for member in type_.members)
    if isinstance(type_, types.Sequence):
        return differs_by_process(type_.element)
    return types.kind_of(type_) in TEXTS or getattr(type_, "has_salted_hash", False)


def has_known_order(type_: Type) -> bool:
    """Return whether compiled code can find CPython's order for a set of such keys."""
    kind, parts = types.kind_of(type_), types.parts_of(type_)
    is_hashed_by_parts = types.has_key_items(type_) and not differs_by_process(type_)
    is_known = (
        kind in (*INTEGERS, unsigned.UINT64.kind, "union")
        or is_wide(Value(type_))
        or is_hashed_by_parts
    )
    return is_known and all(map(has_known_order, parts)) and _IS_64_BIT_CPYTHON


def require_known_order(type_: Type) -> None:
    """Refuse a loop over a set of such keys, if CPython has an order that compiled code lacks."""
    if not (type_ == types.NEVER or has_known_order(type_) or differs_by_process(type_)):
        raise Unsupported(f"the order of a set of {type_}", advice=SORT_ADVICE)


def in_set_order(
    e: Emitter, set_: Value, size: int, load: Callable[[str], Value]
) -> Callable[[Label], str]:
    """Return a function that pulls the entries of a function's own set in CPython's order.

    The generated code rebuilds the table that CPython would have after adding the items one at a
    time, which must have a known order. `size` is that of an entry in bytes, and `load` reads the
    key at an entry's address.
    """

    def python_hash(key: Value) -> Value:
        if (key := underlying(key)).kind in INTEGERS:
            return e.compute(INT, f"python_hash({key.code})")
        if is_wide(key := unsigned.without_numpy(e, key)):
            return e.compute(INT, f"python_hash({wide_integers.exact(e, key)})")
        code = "TUPLE_SEED"
        for item in key.parts:
            code = f"python_hash_with({code}, {e.dispatch(python_hash, item).code})"
        return e.compute(INT, f"python_tuple_hash({code}, {len(key.parts)})")

    e.headers.add("runtime/set_order.h")
    order, entry = e.variable("SetOrder"), e.variable("u64")
    count = f"{set_.code}->entries.length"
    e.require(f"take(thread, {count}, {order}.hashes)", Stop.SCRATCH_FULL)
    e.emit(f"for ({order}.at = 0; {order}.at < {count}; ++{order}.at) {{")
    key = load(f"{set_.code}->entries.at({order}.at, {size})")
    e.emit(f"{order}.hashes[{order}.at] = {e.dispatch(python_hash, key).code};")
    e.emit("}")
    e.require(f"{order}.build(thread, *{set_.code}, {size})", Stop.SCRATCH_FULL)

    def pull(done: Label) -> str:
        e.jump(done, f"!{order}.next(*{set_.code}, {size}, {entry})")
        return entry

    return pull
