"""Hashes the keys of compiled sets and dicts, and reproduces CPython's order for sets.

The hash is that of `kernels/runtime/dict.h`. `of_key` emits it in C++ and `of_rows` computes it on
the host for side data, so the two must agree. As in Python, equal numbers have equal hashes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, Label
from gpmr.compiler.core.values import INTEGERS, TEXTS, Unsupported, Value, cpp_type
from gpmr.compiler.ops import iteration
from gpmr.model import types
from gpmr.model.data import rows
from gpmr.model.data.encoding import scrambled
from gpmr.model.data.rows import Indices, Words
from gpmr.model.outcomes.stops import Stop
from gpmr.model.types import INT, Tuple, Type, Union

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SORT_ADVICE = "loop over sorted() of it"
_IS_64_BIT_CPYTHON = sys.implementation.name == "cpython" and sys.hash_info.width == 64


def of_key(e: Emitter, key: Value) -> str:
    """Emit the hash of a key, and return the name of the variable that holds it."""
    e.headers.add("runtime/dict.h")
    return e.variable("u64", f"final_hash({_unmixed_hash(e, e.materialize(key))})")


def _unmixed_hash(e: Emitter, key: Value) -> str:
    """Return C++ for a key's hash before its final mixing. A tuple combines those of its items."""

    def of_member(member: Value) -> Value:
        if found := type_impls.first_answer((member,), lambda impl: impl.hashed(e, member)):
            return found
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


def can_hash(type_: Type) -> bool:
    """Return whether `of_rows` can hash keys of this type."""
    if isinstance(type_, Tuple | Union):
        return all(map(can_hash, types.parts_of(type_)))
    is_one_word = type_ in (types.NONE, types.NEVER) or (cpp_type(type_) and rows.width(type_) == 1)
    return isinstance(type_, types.Scalar) and bool(is_one_word)


def of_rows(type_: Type, data: Words, starts: Indices) -> Words:
    """Return the hash of each packed row, which starts at that word of `data`."""

    def hashed(type_: Type, at: Indices, heaps: Indices) -> Words:
        """Hash the values at these words. `heaps` has the first word of each one's row."""
        out = np.zeros(len(at), np.uint64)
        if isinstance(type_, Tuple):
            for item in type_.items:
                out, at = scrambled(out + _GOLDEN) + hashed(item, at, heaps), at + rows.width(item)
        elif isinstance(type_, Union):
            for index, member in enumerate(type_.members):
                chosen = np.flatnonzero(data[at] == index)
                out[chosen] = hashed(member, at[chosen] + 1, heaps[chosen])
        elif types.kind_of(type_) in TEXTS:
            out = _hash_texts(data, data[at].view(np.int64), heaps)
        elif rows.width(type_):
            out = data[at]
            if types.kind_of(type_) == "float":
                x = out.view(np.float64)
                is_integer = (x == np.trunc(x)) & (x >= -(2.0**63)) & (x < 2.0**63)
                out[is_integer] = x[is_integer].astype(np.int64).view(np.uint64)
        return out

    return scrambled(hashed(type_, starts, starts)) | np.uint64(1)


def _hash_texts(data: Words, packed: Indices, heaps: Indices) -> Words:
    """Hash packed strings as `hash_of(Text)` does.

    `heaps` gives the first word of each one's row.
    """
    sizes = packed >> 32 & 0x7FFFFFFF
    counts = (sizes + 7) // 8
    steps = rows.spread(np.zeros_like(counts), counts)
    words = data[np.repeat(heaps + (packed & 0xFFFFFFFF) // 8, counts) + steps]
    terms = scrambled(words + (steps + 1).view(np.uint64) * _GOLDEN)
    sums, ends = np.append(np.uint64(0), np.cumsum(terms)), np.cumsum(counts)
    hashes: Words = sums[ends] - sums[ends - counts] + sizes.view(np.uint64)
    return hashes


def differs_by_process(type_: Type) -> bool:
    """Return whether CPython salts the hash of such keys, so that a set has no fixed order."""
    if isinstance(type_, Tuple):
        return any(map(differs_by_process, type_.items))
    if isinstance(type_, Union):
        return all(member == types.NONE or differs_by_process(member) for member in type_.members)
    if isinstance(type_, types.Sequence):
        return differs_by_process(type_.element)
    return types.kind_of(type_) in TEXTS or getattr(type_, "has_salted_hash", False)


def in_set_order(
    e: Emitter, set_: Value, size: int, load: Callable[[str], Value]
) -> Callable[[Label], str]:
    """Return a function that pulls the entries of a function's own set in CPython's order.

    The generated code rebuilds the table that CPython would have. That works for integers and
    tuples of them, and only if the set was built by adding one item at a time; otherwise the record
    is handed back. `size` is that of an entry in bytes, and `load` reads the key at an entry's
    address.
    """

    def python_hash(key: Value) -> Value:
        if key.kind in INTEGERS and _IS_64_BIT_CPYTHON:
            return e.compute(INT, f"python_hash({key.code})")
        if key.kind != "tuple":
            raise Unsupported(f"the order of a set of {key.type}", advice=_SORT_ADVICE)
        code = "TUPLE_SEED"
        for item in key.parts:
            code = f"python_hash_with({code}, {e.dispatch(python_hash, item).code})"
        return e.compute(INT, f"python_tuple_hash({code}, {len(key.parts)})")

    e.headers.add("runtime/set_order.h")
    reason = f"a set of numbers was not built an item at a time; {_SORT_ADVICE}"
    e.require(f"!{set_.code}->shuffled || {set_.code}->entries.length < 2", reason)
    order, entry, count = e.variable("SetOrder"), e.variable("u64"), f"{set_.code}->count"
    e.require(f"take(thread, {count}, {order}.hashes)", Stop.SCRATCH_FULL)
    e.emit(f"for ({order}.at = 0; {order}.at < {count}; ++{order}.at) {{")
    key = load(f"{set_.code}->entries.at({order}.at, {size})")
    e.emit(f"{order}.hashes[{order}.at] = {e.dispatch(python_hash, key).code}; }}")
    e.require(f"{order}.build(thread, {count})", Stop.SCRATCH_FULL)

    def pull(done: Label) -> str:
        e.jump(done, f"!{order}.next(*{set_.code}, {size}, {entry})")
        return entry

    return pull
