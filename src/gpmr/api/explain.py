"""The text of `Pairs.explain`, which translates a job's functions but runs none of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from gpmr.api import inspection
from gpmr.compiler.analysis import reducer_rewrite
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoTableState
from gpmr.compiler.job.yields import COUNTER
from gpmr.compiler.program import Program, compile_emitting, compile_folding
from gpmr.devices.memory.block_source import joint_layout
from gpmr.model import types
from gpmr.model.block_steps import ApplyingMapper, FirstOfEachKey, How
from gpmr.model.counter_sums import has_counter
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer
from gpmr.model.plan import InPython, MapNode, RecordMapper, Reduction, Scan, StepEnd, Udf, name_of
from gpmr.model.sources import GroupRows, Layout, PairRows
from gpmr.model.stages import KEY_BY_ITSELF, KEYLESS, stages_in
from gpmr.tasks import pipeline
from gpmr.tasks.reduce import folds
from gpmr.tasks.reduce import functions as reduce_functions


class Account(NamedTuple):
    """What can be said of a job up to some point, before it runs."""

    lines: list[str]
    layout: Layout | None
    """The layout of its records, if that can be told."""
    size: Callable[[], int | None] = lambda: None
    """Gives the rough size of its records in bytes, if no step must run to tell."""


Inputs = list[tuple[Account, MapNode]]

_INDENT = " " * 8
_REFUSED = ": cannot compile "
_TYPES_UNKNOWN = "compiled if it can be, once the step before has given its types"


class Explanation(str):
    """Text that a prompt or a notebook shows as `print` would, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def describe_step(inputs: Inputs, last: StepEnd) -> Account:
    """Describe one step, after the steps that it reads."""
    fold = pipeline.accumulated_fold(last)
    lines, pairs, fold = _describe_maps(inputs, fold)
    if isinstance(last, Scan):
        method = "by numbering the records" if last.only_counts() else "in two sweeps over a tree"
        return Account([*lines, f"scan    {last.fold!r}, {method}"], None)
    if not isinstance(last, Reduction):
        return Account(lines, pairs)
    groups = GroupRows(pairs.keys, pairs.values) if pairs else None
    if fold is not None:
        lines.append(f"reduce  {fold!r}, accumulated at each yield")
    else:
        lines += _describe_reduction(last, groups)
    if last.is_raw or last.reducer is None:
        return Account(lines, None if last.is_raw else pairs)
    results = _output_layout(_reducer_udf(last), groups)
    if results and pairs and isinstance(last.reducer, Reducer):
        results = PairRows(pairs.keys, results.values)
    return Account(lines, results)


def describe_join(left: Inputs, right: Inputs, how: How, method: str) -> Account:
    """Describe a join, after the steps that it reads."""
    (lines, lefts, _), (more, rights, _) = _describe_maps(left), _describe_maps(right)
    lines += [*more, f"join    {how}: {method}"]
    if how.filters_left:
        return Account(lines, lefts)
    if not (lefts and rights):
        return Account(lines, None)
    sides = (
        types.join(*lefts.values, *[types.NONE] * (how is How.OUTER)),
        types.join(*rights.values, *[types.NONE] * (how is not How.INNER)),
    )
    return Account(lines, PairRows(joint_layout([lefts, rights]).keys, (types.Tuple(sides),)))


def _describe_maps(
    inputs: Inputs, fold: Reducer | None = None
) -> tuple[list[str], PairRows | None, Reducer | None]:
    """Return the lines on some inputs, their pairs' layout, and `fold` if tables can take it."""
    lines: list[str] = []
    outputs: list[PairRows | None] = []
    for (before, layout, _), mapper in inputs:
        lines += before
        if mapper.is_raw or (layout and not layout.has_records):
            lines.append(f"map     {name_of(mapper.function)}: on whole chunks")
            outputs.append(None)
            fold = None
            continue
        udf, chain = Udf(mapper.function), mapper.stages() or stages_in(mapper.function)
        describe = partial(_describe_udf, "map", shows_keys=KEYLESS not in chain)
        if fold is not None:
            try:
                found = describe(Udf(udf.mapper, fold), layout, compile_folding)
            except NoTableState:
                fold = None
        if fold is None:
            found = describe(udf, layout, compile_emitting)
        stages = [stage for stage in chain if stage.function and name_of(stage.function)]
        if len(stages) > 1:
            calls = (f"{stage.verb}({name_of(stage.function)})" for stage in stages)
            lines.append(f"fuse    {', '.join(calls)} into one kernel")
        lines += found if stages or KEY_BY_ITSELF in chain else []
        pairs = _output_layout(udf, layout)
        if isinstance(mapper, ApplyingMapper):
            udf = Udf(mapper.applied.function)
            groups = pairs and GroupRows(pairs.keys, pairs.values)
            verb = "combine" if mapper.applied.by_key else "map"
            unit = "group" if mapper.applied.by_key else "partition"
            lines += _describe_udf(verb, udf, groups, compile_emitting, unit=unit)
            lines += [] if mapper.applied.by_key else [f"{_INDENT}a thread takes each partition"]
            pairs = _output_layout(udf, groups)
        outputs.append(pairs)
    known = list(filter(None, outputs))
    return lines, joint_layout(known) if len(known) == len(outputs) else None, fold


def _describe_reduction(last: Reduction, layout: GroupRows | None) -> list[str]:
    if layout and any(map(has_counter, layout.values)):
        last = last.for_counters()
    reducer, lines = last.reducer, []
    if last.is_raw:
        return ["sort    by key", f"reduce  {last.title()}: on whole groups"]
    if isinstance(last, FirstOfEachKey):
        return ["sort    by key, and keep the first record of each"]
    if last.combine:
        lines += _describe_udf(
            "combine", Udf(last.combine, keeps_key=True), layout, compile_emitting
        )
    elif names := reducer_rewrite.summary_of(reducer):
        lines.append(f"fold    {', '.join(names)}, in place of the sort if the values allow it")
    lines.append("sort    by key and value" if last.sort_values else "sort    by key")
    if reducer is not None:
        udf, shows_keys = _reducer_udf(last), not isinstance(reducer, Reducer)
        lines += _describe_udf("reduce", udf, layout, compile_emitting, shows_keys=shows_keys)
    return lines


def _reducer_udf(last: Reduction) -> Udf:
    """Return the UDF that reduces a key's values, for a step with a fold or a function."""
    if isinstance(last.reducer, Reducer):
        function = folds.result_of_values if last.plain_fold() else reduce_functions.selected
        return folds.udf_of(function, last.reducer)
    assert callable(last.reducer)
    return Udf(last.reducer)


def _output_layout(udf: Udf, layout: Layout | None) -> PairRows | None:
    """Return the layout of a function's pairs, or None if it is not known."""
    try:
        program = compile_emitting(udf, layout) if layout else None
    except Unsupported:
        return None
    shapes = tuple(shape for shape in program.shapes if shape != COUNTER) if program else ()
    return PairRows(shapes, (program.value_type,)) if program and shapes else None


def _describe_udf(
    name: str,
    udf: Udf,
    layout: Layout | None,
    translate: Callable[[Udf, Any], Program],
    *,
    shows_keys: bool = True,
    unit: str | None = None,
) -> list[str]:
    """Return a line that says whether the function compiles, and indented lines on why not."""
    if isinstance(udf.mapper, InPython):
        return [f"{name:8}{udf.name}: runs in CPython, as a command, a file or a protocol needs"]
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
        details = error.obstacles() if isinstance(error, Unsupported) else [str(error)]
    else:
        verdict = _TYPES_UNKNOWN
        if program:
            keys = " | ".join(str(shape) for shape in program.shapes if shape != COUNTER) or "none"
            verdict = f"compiles, with keys of type {keys}" if shows_keys else "compiles"
            if rare := _hand_back_reasons(program):
                unit = unit or ("record" if name == "map" else "group")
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
