"""The text of `Pairs.explain`."""

from __future__ import annotations

from gpmr.compiler import purity
from gpmr.compiler.effects import COUNTER
from gpmr.compiler.program import compile_step
from gpmr.compiler.values import Unsupported
from gpmr.model.errors import UsageError
from gpmr.model.folds import Count, Reducer
from gpmr.model.plan import Mapper, Step, name_of
from gpmr.model.sources import Source

_INDENT = " " * 8


def describe(mapper: Mapper, reducer: Reducer | None, source: Source | None) -> list[str]:
    verdict, *details = _verdict(Step(mapper, reducer or Count()), source)
    lines = [f"map     {name_of(mapper)}: {verdict}", *(_INDENT + line for line in details)]
    return [*lines, f"reduce  {reducer!r}, accumulated at each yield"] if reducer else lines


def _verdict(step: Step, source: Source | None) -> list[str]:
    try:
        purity.check(step.mapper)
        if source is None:
            return ["compiled if it can be, once the step before has given its types"]
        program = compile_step(step, source.layout())
    except UsageError as error:
        return ["refused", str(error)]
    except Unsupported as refusal:
        return ["runs in CPython", str(refusal)]
    keys = " | ".join(str(shape) for shape in program.shapes if shape != COUNTER) or "none"
    rare = [reason for reason in program.reasons.values() if ", line " in reason]
    handed = ["a record is handed back to CPython if:", *(f"  {reason}" for reason in rare)]
    return [f"compiles, with keys of type {keys}", *(handed if rare else [])]
