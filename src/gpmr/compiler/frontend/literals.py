"""Translates literals and comprehensions of lists, tuples, sets and dicts, and `*` unpacking."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable
from functools import partial, reduce

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Unsupported, Value, static, tuple_of
from gpmr.compiler.lib import lookahead
from gpmr.compiler.lib.collections import dict_building, dicts_and_sets, lists
from gpmr.compiler.ops import iteration, read_rows
from gpmr.compiler.prelude import iterables, sets
from gpmr.model.data.ragged_keys import is_long_tuple

Evaluate = Callable[[ast.expr], Value]
"""A function that translates an expression, and may leave its value lazy."""

_MOST_SPREAD = 8  # the call is compiled for each number of arguments


def spread(
    e: Emitter, nodes: list[ast.expr], lazy: Evaluate, arity: Callable[[list[Value]], int | None]
) -> tuple[list[Value], Value]:
    """Return a call's positional arguments with each `*` unpacked, and a tuple of any further ones.

    A last `*` may have an unknown length if the function's `arity` follows from the arguments
    before it, or if it is before a tuple. The further arguments are then a union of tuples, one for
    each length.
    """
    found: list[Value] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            found.append(lazy(node))
        elif (items := iteration.written(value := lazy(node.value))) is not None:
            found += items
        elif node is nodes[-1] and (count := arity(found)) and count >= len(found):
            found += iteration.unpack(e, value, count - len(found))
        elif node is nodes[-1] and is_long_tuple(value.type):
            return found, _by_length(e, value)
        else:
            raise Unsupported(
                f"`*` before {value.type} in a call", advice="unpack it into variables first"
            )
    return found, tuple_of(())


def _by_length(e: Emitter, items: Value) -> Value:
    def first(count: int) -> Value:
        return tuple_of(read_rows.element(e, items, str(at)) for at in range(count))

    length, counts = f"{items.code}.length", range(_MOST_SPREAD + 1)
    e.require(f"{length} <= {_MOST_SPREAD}", f"`*` in a call gives over {_MOST_SPREAD} arguments")
    return e.choose([(f"{length} == {count}", partial(first, count)) for count in counts])


def of_any_number(callee: Value, method: str | None) -> Callable[[Emitter, Value], Value] | None:
    """Return what compiles a call whose arguments are `*items` of any length, if anything does."""

    def of_sets(name: str, e: Emitter, items: Value) -> Value:
        rest = items if type_impls.class_of(items) is list else lists.collect(e, items)
        combine = static(sets.OF_ALL[name])
        if method:
            return e.call(combine, callee, rest)
        return e.call(static(sets.of_first_and_rest), combine, rest)

    if method in sets.OF_ALL and type_impls.class_of(callee) in (set, frozenset):
        return partial(of_sets, method)
    if callee.obj in (set.union, set.intersection):
        return partial(of_sets, callee.obj.__name__)
    if callee.obj is posixpath.join:
        return lambda e, parts: e.call(callee, e.call(static(reduce), callee, parts))
    return _transposed if callee.obj is zip else None


def _transposed(e: Emitter, rows: Value) -> Value:
    """Return the iterator `zip(*rows)`."""
    if items := iteration.written(rows):
        return e.call(static(zip), *items)
    listed = lists.collect(e, rows)
    columns = e.call(static(iterables.columns), listed)
    return lookahead.over_copies(e, columns, type_impls.as_(lists.ScratchListImpl, listed).element)


def sequence(e: Emitter, node: ast.Tuple | ast.List, lazy: Evaluate) -> Value:
    """Return a tuple or list literal.

    It takes no scratch space unless a `*` stands before something of unknown length.
    """
    where, is_tuple = e.where, isinstance(node, ast.Tuple)
    items: list[Value] = []
    made = None
    for element in node.elts:
        if not isinstance(element, ast.Starred):
            items.append(e.materialize(lazy(element)))
        elif (written := iteration.written(value := lazy(element.value))) is not None:
            items += written
        else:
            e.where = where
            made = made or lists.new(e)
            while items:
                lists.append(e, made, items.pop(0))
            iteration.each(e, value, partial(lists.append, e, made))
            e.carry_on()
    if made is None:
        return tuple_of(items) if is_tuple else static(lists.ListLiteral(tuple_of(items)))
    for item in items:
        lists.append(e, made, item)
    return lists.view(e, made, "tuple") if is_tuple else made


def set_of(e: Emitter, node: ast.Set, lazy: Evaluate) -> Value:
    """Build the set for a set literal."""
    made = dicts_and_sets.new(e, set)
    has_name = any(isinstance(n, ast.Name) and n.id != "__debug__" for n in ast.walk(node))
    if len(node.elts) > 2 and not has_name:  # CPython may copy it from a constant
        dicts_and_sets.mark_order_unknown(e, made)
    for element in node.elts:
        if isinstance(element, ast.Starred):
            e.call(static(sets.update), made, lazy(element.value))
        else:
            dicts_and_sets.put(e, made, lazy(element))
    return made


def dict_of(e: Emitter, node: ast.Dict, lazy: Evaluate) -> Value:
    """Build the dict for a dict literal."""

    def part(key: ast.expr | None, value: ast.expr) -> dict_building.Part:
        if key is None:
            return dict_building.Unpacked(lazy(value))
        return e.materialize(lazy(key)), e.materialize(lazy(value))

    return dict_building.built(e, map(part, node.keys, node.values))


def comprehended(e: Emitter, node: ast.expr, generator: Value) -> Value:
    """Return a comprehension's result, given the generator of its items."""
    if isinstance(node, ast.GeneratorExp):
        return generator
    if isinstance(node, ast.ListComp):
        return lists.collect(e, generator)
    is_set = isinstance(node, ast.SetComp)
    made = dicts_and_sets.new(e, set if is_set else dict)
    dicts_and_sets.expect(e, made, generator)
    iteration.each(
        e, generator, lambda it: dicts_and_sets.put(e, made, *([it] if is_set else it.parts))
    )
    e.carry_on()
    return made


def unpack_starred(e: Emitter, value: Value, before: int, after: int) -> list[Value]:
    """Return the values for a target such as `a, *rest, z`, the starred one as a list."""
    too_few = f"there are fewer than {before + after} values to unpack"
    if (items := iteration.written(value)) is not None:
        if len(items) < before + after:
            e.hand_back(too_few, ValueError)
        stop = len(items) - after
        return [
            *items[:before],
            e.materialize(static(lists.ListLiteral(tuple_of(items[before:stop])))),
            *items[stop:],
        ]
    rest = lists.collect(e, value, "rest")
    e.require(f"{rest.code}->length >= {before + after}", too_few, ValueError)
    last = [e.call_method(rest, "pop") for _ in range(after)]
    return [*(lists.pop_first(e, rest) for _ in range(before)), rest, *reversed(last)]
