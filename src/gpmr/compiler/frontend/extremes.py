"""Compiles `[min(f(row, item) for item in items) for row in rows]` for several rows at a time.

That is the shape of a MinHash signature. A GPU's thread takes far longer to load one of its items
than to do some arithmetic on it, so each item that is loaded serves a block of rows, whose minima
stay in registers. Only arithmetic on ints is reordered so, since it has no effects.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import lru_cache

from gpmr.compiler.analysis import scopes
from gpmr.compiler.analysis.source import Definition
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.values import Value, cpp_type, integer
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.ops import indexing, iteration
from gpmr.model.stored.wide_ints import UNSIGNED
from gpmr.model.support.frozen import frozen
from gpmr.model.types import INT

_ROWS = 8  # more would spill a GPU's registers for coefficients of 64 bits
_ARITHMETIC = ast.BinOp, ast.UnaryOp, ast.Name, ast.Constant, ast.operator, ast.unaryop, ast.Load


@frozen
class Shape:
    """The parts of such a comprehension."""

    callee: ast.Name
    """What must be `min` or `max`."""
    items: ast.Name
    formula: Definition
    """A function of a row and an item."""


@lru_cache(maxsize=4096)
def shape_of(node: ast.ListComp) -> Shape | None:
    """Return the parts of a list comprehension that is written in this way, or else None."""
    match node:
        case ast.ListComp(
            ast.Call(
                ast.Name("min" | "max") as callee,
                [ast.GeneratorExp(formula, [inner]) | ast.ListComp(formula, [inner])],
                [],
            ),
            [outer],
        ) if isinstance(inner.iter, ast.Name) and not inner.ifs + outer.ifs:
            bound = {getattr(part, "id", None) for part in ast.walk(outer.target)}
            is_arithmetic = all(isinstance(part, _ARITHMETIC) for part in ast.walk(formula))
            if is_arithmetic and bound.isdisjoint((callee.id, inner.iter.id)):
                function = scopes.function_of([outer.target, inner.target], formula)
                return Shape(callee, inner.iter, function)
    return None


@dataclass
class _Site:
    """What the translations have learnt about one such comprehension."""

    is_plain: bool = True
    """Whether its formula gives ints of one word, without effects."""


def can_reorder(e: Emitter, callee: Value, rows: Value, items: Value) -> bool:
    """Return whether `by_blocks` applies, as far as the translations so far can tell."""
    are_in_memory = isinstance(rows.obj, iteration.Zip) and iteration.is_quiet(*rows.obj.iterables)
    return (
        callee.obj in (min, max)
        and (are_in_memory or _is_sequence(rows))
        and _is_sequence(items)
        and iteration.can_pull(rows)
        and e.sites.at((e.where, _Site), _Site).is_plain
    )


def _is_sequence(value: Value) -> bool:
    return type_impls.class_of(value) in (list, tuple) and value.kind not in ("tuple", "static")


def by_blocks(e: Emitter, callee: Value, formula: Value, rows: Value, items: Value) -> Value:
    """Return the list of each row's extreme."""
    where, names = e.where, [e.name("row") for _ in range(_ROWS)]
    found, pull, done = lists.new(e), iteration.start(e, rows), e.label()

    def result_of(row: Value, item: Value) -> Value:
        e.where, returned = where, list[Value]()
        with e.handling([]):  # CPython would meet the errors in another order
            e.call_each(returned.append, formula, row, item)  # which keeps the value's bounds
        return returned[0]

    def apply(block: list[Value], item: Value) -> list[Value]:
        start = e.accesses.position
        results = [result_of(row, item) for row in block]
        effects = e.accesses.places(Use.WRITE, start) - e.accesses.places(Use.CREATE, start)
        if effects or {one.type for one in results} not in ({INT}, {UNSIGNED}):
            e.sites.at((where, _Site), _Site).is_plain, e.sites.changed = False, True
            e.hand_back("a comprehension is to be translated again")
        return results

    def next_block() -> None:
        count = _fill(e, names, pull, done)
        block, length = list(map(e.read, names)), indexing.length(e, items)
        e.require(length.code, "min() or max() is given nothing", ValueError)
        firsts = apply(block, indexing.item(e, items, integer(0)))
        cpp = _register_type(firsts[0])
        extremes = [e.variable(cpp, first.code) for first in firsts]
        wins = "<" if callee.obj is min else ">"

        def meet(item: Value) -> None:
            for best, result in zip(extremes, apply(block, item), strict=True):
                e.emit(
                    f"{best} = ({cpp}){result.code} {wins} {best} ? ({cpp}){result.code} : {best};"
                )

        iteration.each(e, items, meet)
        for at, best in enumerate(extremes):
            e.jump(done, f"{count} == {at}")
            lists.append(e, found, e.compute(firsts[0].type, best))

    e.loop(next_block)
    e.land(done)
    e.carry_on()
    return found


def _fill(e: Emitter, names: list[str], pull: Pull, done: Label) -> str:
    """Put the next rows in some variables, and return C++ for how many there were.

    The first row stands in for any that are missing. If there is none, jump to `done`.
    """
    first, count, short = pull(done), e.variable("int", "1"), e.label()
    for name in names:
        e.assign(name, first)
    for name in names[1:]:
        e.assign(name, pull(short))
        e.emit(f"++{count};")
    e.land(short)
    return count


def _register_type(result: Value) -> str:
    """Return the C++ type for an extreme. One of 32 bits doubles what a vector holds."""
    is_small = result.bounds and result.bounds[0] >= 0 and result.bounds[1] < 2**32
    return "u32" if is_small else str(cpp_type(result.type))
