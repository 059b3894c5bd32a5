"""The text of `Pairs.explain`, which translates a job's functions but runs none of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from gpmr.api import inspection
from gpmr.compiler.analysis import reducer_rewrite
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoTableState
from gpmr.compiler.job.yields import COUNTER
from gpmr.compiler.program import Program, compile_emitting, compile_folding
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer
from gpmr.model.plan import MapNode, RecordMapper, Reduction, Scan, StepEnd, Udf, name_of
from gpmr.model.sources import GroupRows, Layout, Source
from gpmr.tasks import pipeline
from gpmr.tasks.reduce import folds
from gpmr.tasks.reduce import functions as reduce_functions

Input = tuple[list[str], Source | None, MapNode]
"""A step's input: the lines that describe it, its source if no step must run, and its mapper."""

_INDENT = " " * 8
_REFUSED = ": cannot compile "
_TYPES_UNKNOWN = "compiled if it can be, once the step before has given its types"


class Explanation(str):
    """Text that a prompt or a notebook shows as `print` would, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def describe(inputs: list[Input], last: StepEnd) -> list[str]:
    """Return the lines that describe one step, after those of the steps that it reads."""
    fold = pipeline.accumulated_fold(last)
    lines: list[str] = []
    outputs: list[GroupRows | None] = []
    for before, source, mapper in inputs:
        layout = source.layout() if source else None
        lines += before
        if mapper.is_raw or (layout and not layout.has_records):
            lines.append(f"map     {name_of(mapper.function)}: on whole chunks")
            outputs.append(None)
            fold = None
            continue
        udf = Udf(mapper.function)
        if fold is not None:
            try:
                found = _describe_udf("map", Udf(udf.mapper, fold), layout, compile_folding)
            except NoTableState:
                fold = None
        if fold is None:
            found = _describe_udf("map", udf, layout, compile_emitting)
        lines += found if mapper.title() else []
        outputs.append(_output_layout(udf, layout) if last.shuffles else None)
    match last:
        case _ if fold is not None:
            lines.append(f"reduce  {fold!r}, accumulated at each yield")
        case Reduction():
            lines += _describe_reduction(last, _merge_layouts(outputs))
        case Scan():
            lines.append(f"scan    {last.fold!r}, in two sweeps over a tree")
    return lines


def _describe_reduction(last: Reduction, layout: GroupRows | None) -> list[str]:
    reducer, lines = last.reducer, []
    if last.is_raw:
        return ["sort    by key", f"reduce  {last.title()}: on whole groups"]
    if last.combine:
        lines += _describe_udf(
            "combine", Udf(last.combine, keeps_key=True), layout, compile_emitting
        )
    elif names := reducer_rewrite.summary_of(reducer):
        lines.append(f"fold    {', '.join(names)}, in place of the sort if the values allow it")
    lines.append("sort    by key and value" if last.sort_values else "sort    by key")
    if isinstance(reducer, Reducer):
        function = folds.result_of_values if last.plain_fold() else reduce_functions.selected
        udf = folds.udf_of(function, reducer)
        lines += _describe_udf("reduce", udf, layout, compile_emitting, shows_keys=False)
    elif callable(reducer):
        lines += _describe_udf("reduce", Udf(reducer), layout, compile_emitting)
    return lines


def _output_layout(udf: Udf, layout: Layout | None) -> GroupRows | None:
    """Return the layout in which a reducer gets a mapper's pairs, or None if it is not known."""
    try:
        program = compile_emitting(udf, layout) if layout else None
    except Unsupported:
        return None
    return (
        GroupRows(tuple(program.shapes), (program.value_type,))
        if program and program.shapes
        else None
    )


def _merge_layouts(layouts: list[GroupRows | None]) -> GroupRows | None:
    """Return the layout of several mappers' pairs together, or None unless all are known."""
    known = [layout for layout in layouts if layout]
    keys = tuple(dict.fromkeys(type_ for layout in known for type_ in layout.keys))
    values = tuple(dict.fromkeys(type_ for layout in known for type_ in layout.values))
    return GroupRows(keys, values) if len(known) == len(layouts) else None


def _describe_udf(
    name: str,
    udf: Udf,
    layout: Layout | None,
    translate: Callable[[Udf, Any], Program],
    *,
    shows_keys: bool = True,
) -> list[str]:
    """Return a line that says whether the function compiles, and indented lines on why not."""
    details: list[str] = []
    state = None
    try:
        # A UDF with a label is gpmr's own function, bound to the user's fold.
        node = Reduction(udf.mapper.args[0]) if udf.label else RecordMapper(udf.mapper)  # type: ignore[attr-defined]
        state = inspection.inspect_job([node]).reason
        program = translate(udf, layout) if layout else None
    except NoTableState:
        raise
    except (UsageError, Unsupported) as error:
        verdict = "refused" if isinstance(error, UsageError) else "runs in CPython"
        details = [str(error)]
    else:
        verdict = _TYPES_UNKNOWN
        if program:
            keys = " | ".join(str(shape) for shape in program.shapes if shape != COUNTER) or "none"
            verdict = f"compiles, with keys of type {keys}" if shows_keys else "compiles"
            if rare := _hand_back_reasons(program):
                unit = "record" if name == "map" else "group"
                details = [f"a {unit} is handed back to CPython if:", *(f"  {r}" for r in rare)]
    if state:
        verdict, details = "runs in CPython, in order in one worker", [state, *details]
    return [f"{name:8}{udf.name}: {verdict}", *(_INDENT + line for line in details)]


def _hand_back_reasons(program: Program) -> list[str]:
    """Return the reasons for which the user's lines may hand a record back to CPython.

    A value of many types, as in JSON, has a reason for each type that an operation cannot take.
    More than two at one line are shortened to one.
    """
    reasons = [reason for reason in program.reasons.values() if ", line " in reason]
    places = Counter(r.partition(_REFUSED)[0] for r in reasons if _REFUSED in r)

    def brief(reason: str) -> str:
        place, refused, _ = reason.partition(_REFUSED)
        is_one_of_many = refused and places[place] > 2
        return f"{place}: a value has a type that does not fit" if is_one_of_many else reason

    return list(dict.fromkeys(map(brief, reasons)))
