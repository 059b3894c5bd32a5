"""Compiles one step of a job to the C++ that every device builds."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gpmr.compiler import headers, statements, stored
from gpmr.compiler.calls import Unit
from gpmr.compiler.effects import Effects
from gpmr.compiler.emitter import Emitter, TooLarge, without_dtype
from gpmr.compiler.folds import State
from gpmr.compiler.side import SideData
from gpmr.compiler.values import Place, Unsupported, Value
from gpmr.model import rows, stops, types
from gpmr.model.plan import Step, name_of
from gpmr.model.sources import ArrayRows, Layout, Lines


@dataclass(frozen=True)
class Program:
    source: str
    """Defines `Job`. A device puts its platform before it and its entry points after."""
    side: bytes
    shapes: list[types.Type]
    state: State
    reasons: dict[int, str]
    """Why a record is handed back, by the number in its note."""
    reads_lines: bool


def compile_step(step: Step, layout: Layout) -> Program:
    """Raises `Unsupported` if the mapper or fold is outside the subset."""
    code = getattr(getattr(step.mapper, "func", step.mapper), "__code__", None)
    e = Emitter(
        Place(code.co_filename, code.co_firstlineno) if code else Place(name_of(step.mapper), 0)
    )
    side, effects = SideData(e), Effects(e)
    unit = Unit(e, side, effects, statements.inline)
    try:
        with e.statement():
            mapper, record = side.capture("mapper", step.mapper), _record(e, side, layout)
            effects.returned(unit.call(None, mapper, [record], {}, effects.returned))
        if e.problems:
            raise e.problems[0]
        rehearses = e.inexact and e.stops_after_giving
        state = effects.settle(step.reducer, rehearses=rehearses)
        body = e.finish()
    except (TooLarge, RecursionError):
        raise Unsupported("a function this large or this deeply nested", e.place) from None
    except Unsupported as refusal:
        refusal.place = refusal.place or e.place
        raise
    reads_lines = isinstance(layout, Lines)
    lines = [
        *(f'#include "{name}"' for name in ["record.h", "split.h", *sorted(e.headers)]),
        "namespace gpmr {",
        *(headers.constant(name, data) for data, name in e.literals.items()),
        "struct Job {",
        f"static constexpr bool READS_LINES = {str(reads_lines).lower()};",
        f"static constexpr bool REHEARSES = {str(rehearses).lower()};",
        *state.declaration(),
        "template <class Sink> static FN int map(Run& run, Sink& sink, Text line, i64 row) {",
        *body,
        "return FINISHED;",
        "}",
        "};",
        "}",
    ]
    reasons = {int(stop): text for stop, text in stops.REASONS.items()}
    reasons |= {number: text for text, number in e.reasons.items()}
    return Program("\n".join(lines), side.packed(), effects.shapes, state, reasons, reads_lines)


def _record(e: Emitter, side: SideData, layout: Layout) -> Value:
    data = "run.launch.data"
    if isinstance(layout, Lines):
        return Value(types.STR, "line")
    if isinstance(layout, ArrayRows):
        itemsize = np.dtype(layout.dtype).itemsize
        address = f"(u64){data} + row * {itemsize * math.prod(layout.shape)}"
        axes = side.axes("record", layout.shape, itemsize) if layout.shape else ""
        type_ = stored.array_type(layout.dtype, len(layout.shape))
        return without_dtype(stored.read_array(e, type_, address, axes))
    if layout.type == types.FOREIGN:
        raise Unsupported("records that are not numbers, strings, or tuples or lists of those")
    size = 8 * rows.width(layout.type)
    heap = f"{data} + run.launch.rows * {size}"
    return stored.read_row(e, layout.type, f"(u64){data} + row * {size}", heap)
