"""Keys whose items can each have several types, as those from JSON do.

Code for every combination would take minutes to build. Instead the number of the key's shape is
worked out at run time, and each item is handled once. If there are more combinations than shapes
to spare, the likeliest get one and the others are handed back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from gpmr.compiler.core.emitter import Emitter, without_dtype
from gpmr.compiler.core.values import Value
from gpmr.compiler.ops import write_rows
from gpmr.model import types
from gpmr.model.data import rows

Numbering = Callable[[types.Type], int]

MOST_WRITTEN_OUT = 4
"""Up to this many shapes, each has code of its own, which is faster."""
_MOST_COMBINATIONS = 2**63
_ODDS = {"str": 0.5, "int": 0.3, "None": 0.08, "bool": 0.07}
_OTHER_ODDS = 0.05
_UNLIKELY = "a key has a rare mix of types; put str(), int() or bool() around some of its items"


class DynamicKey:
    def __init__(self, value: Value) -> None:
        self._type, leaves = value.type, _leaves(value)
        self._items = [_options(leaf) for leaf in leaves]
        self.combinations = math.prod(map(len, self._items))
        is_flat = all(part.kind != "tuple" for leaf in leaves for part in leaf.parts)
        self.is_mixed = is_flat and MOST_WRITTEN_OUT < self.combinations < _MOST_COMBINATIONS

    def shape(self, e: Emitter, number_of: Numbering, most: int) -> str:
        """C++ for the number of its shape. This comes before any other use."""
        code = e.variable("u64", "0")
        likeliest: list[tuple[float, int, tuple[types.Type, ...]]] = [(1.0, 0, ())]
        for options in self._items:
            tests, base = [test for test, _ in options], len(options)
            e.require(" || ".join(tests), "a key has an item that cannot be in one")
            digit = " + ".join(f"{n} * ({test})" for n, test in enumerate(tests))
            e.emit(f"{code} = {base} * {code} + {digit};")
            longer = [
                (odds * _ODDS.get(one.kind, _OTHER_ODDS), base * known + n, (*items, one.type))
                for odds, known, items in likeliest
                for n, (_, one) in enumerate(options)
            ]
            likeliest = sorted(longer, key=lambda entry: -entry[0])[:most]
        shapes = {known: _filled(self._type, iter(items)) for _, known, items in likeliest}
        number = _look_up(e, code, {known: number_of(shape) for known, shape in shapes.items()})
        e.require(f"{number} >= 0", _UNLIKELY)
        return number

    def fields(self, e: Emitter, fields_of: Callable[[Value], list[str]]) -> list[str]:
        """For the table."""
        e.headers.add("map/dynamic_keys.h")
        found = []
        for options in self._items:
            each = [(test, fields_of(one)) for test, one in options]
            own = [e.variable("Mixed", "{}") for _ in range(max(len(codes) for _, codes in each))]
            for test, codes in each:
                for name, code in zip(own, codes, strict=False):
                    e.emit(f"if ({test}) {name} = mixed({code});")
            found += own
        return found

    def width(self, e: Emitter) -> str:
        """Of its row."""
        options = chain.from_iterable(self._items)
        return " + ".join(f"{rows.width(one.type)} * ({test})" for test, one in options) or "0"

    def write(self, e: Emitter, writer: str) -> None:
        at = e.variable("i64", "0")
        for test, one in chain.from_iterable(self._items):
            e.emit(f"if ({test}) {{")
            write_rows.write(e, writer, at, one.type, one, is_key=True)
            e.emit(f"{at} += {rows.width(one.type)};")
            e.emit("}")


class DynamicSlotKey(DynamicKey):
    """The key that a `SlotKey` reads. `shapes` are the table's, by their numbers there."""

    def __init__(self, name: str, shapes: dict[int, types.Type]) -> None:
        self.is_mixed, self._name, self._shapes = True, name, shapes

    def shape(self, e: Emitter, number_of: Numbering, most: int) -> str:
        numbers = {old: number_of(shape) for old, shape in self._shapes.items()}
        number = _look_up(e, f"{self._name}.shape()", numbers)
        e.require(f"{number} >= 0", "it is a counter")
        return number

    def width(self, e: Emitter) -> str:
        widths = {number: rows.width(shape) for number, shape in self._shapes.items()}
        return _look_up(e, f"{self._name}.shape()", widths)

    def write(self, e: Emitter, writer: str) -> None:
        e.headers.add("map/dynamic_keys.h")
        recipes = [_recipe(self._shapes.get(n, types.NONE)) for n in range(max(self._shapes) + 1)]
        size = max(map(len, recipes)) + 1
        table = e.text(b"".join(recipe.ljust(size, b"\0") for recipe in recipes)).code
        e.emit(f"copy_key({self._name}, {table}.data + {size} * {self._name}.shape(), {writer});")


def key(value: Value) -> DynamicKey:
    return value.obj if isinstance(value.obj, DynamicSlotKey) else DynamicKey(value)


def _look_up(e: Emitter, code: str, numbers: dict[int, int]) -> str:
    """-1 for a code that is not there."""
    found = e.variable("int", "-1")
    cases = (f"case {known}ULL: {found} = {number}; break;" for known, number in numbers.items())
    e.emit(f"switch ({code}) {{ {' '.join(cases)} }}")
    return found


def _recipe(shape: types.Type) -> bytes:
    """As `copy_key` reads it."""
    if isinstance(shape, types.Tuple):
        return b"".join(map(_recipe, shape.items))
    return {"str": b"s", "bytes": b"b"}.get(types.kind_of(shape), b"w" * rows.width(shape))


def _leaves(key: Value) -> list[Value]:
    return [leaf for item in key.parts for leaf in _leaves(item)] if key.kind == "tuple" else [key]


def _options(leaf: Value) -> list[tuple[str, Value]]:
    """What it can be in a key, each with its test."""
    members = zip(leaf.tests, leaf.parts, strict=True) if leaf.tests else [("true", leaf)]
    return [(test, without_dtype(one)) for test, one in members if types.is_plain_key(one.type)]


def _filled(type_: types.Type, leaves: Iterator[types.Type]) -> types.Type:
    if isinstance(type_, types.Tuple):
        return types.Tuple(tuple(map(partial(_filled, leaves=leaves), type_.items)))
    return next(leaves)
