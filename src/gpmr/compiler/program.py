"""Compiles one step of a job to the C++ that every device builds."""

from __future__ import annotations

import locale
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial, wraps
from typing import TypeVar

from gpmr.builds import headers
from gpmr.closures import origins, walk
from gpmr.compiler.core import liveness, lockstep, sieve
from gpmr.compiler.core.allocation_sites import AllocationSites
from gpmr.compiler.core.cpp_writer import TooLarge
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    NONE,
    TEXTS,
    SourceLocation,
    Unsupported,
    Value,
    flag,
    static,
    tuple_of,
)
from gpmr.compiler.frontend import fusion, messages, returns, statements, survey  # noqa: F401
from gpmr.compiler.frontend.calls import Inliner, TranslationUnit
from gpmr.compiler.inputs import arguments as inputs_arguments
from gpmr.compiler.job import dynamic_keys
from gpmr.compiler.job.captures import ROOT, Guards, SideData
from gpmr.compiler.job.folds import TableState
from gpmr.compiler.job.yields import COUNTER, PairSink, RowSink, TableSink
from gpmr.compiler.lib.collections import thawing
from gpmr.compiler.lib.decimal import context as decimal_context
from gpmr.model import types
from gpmr.model.data.side import SideEntries
from gpmr.model.folds import Reducer
from gpmr.model.outcomes import stops
from gpmr.model.outcomes.stops import Stop
from gpmr.model.plan import Udf, codes_of
from gpmr.model.sources import Layout, Lines
from gpmr.model.support.frozen import frozen


@frozen
class Program:
    """The C++ for one step of a job, with what the host needs to launch it."""

    source: str
    """The definition of the struct `Job`. A device puts its platform header before it."""
    side: SideEntries
    """The side data, in the order in which the source numbers it."""
    guards: Guards
    """The conditions under which a later run can reuse the source."""
    shapes: list[types.Type]
    reasons: dict[int, str]
    """Why a record is handed back, by the reason number in its fallback record."""
    reads_lines: bool
    reads_positions: bool
    """Whether a record's pairs depend on where it lies in its chunk."""
    has_sieve: bool
    """Whether a core may be able to pass over most lines unread; see compiler/core/sieve.py."""
    is_bounded: bool
    """Whether a record is sure to take little time, as there is no loop and no scratch space."""
    gives_messages: bool
    """Whether a record may be handed back to print or to log."""

    def with_entry(self, header: str) -> str:
        """Return the source, followed by the header whose kernels call it."""
        return f'{self.source}\n#include "{header}"'

    def in_lockstep(self, header: str) -> str:
        """Return the same, rewritten for a warp whose threads have long records."""
        return f'{_in_lockstep(self.source)}\n#include "{header}"'


@frozen
class FoldingProgram(Program):
    """A program that folds each pair into the hash table as it is emitted."""

    state: TableState


@frozen
class EmittingProgram(Program):
    """A program that writes its pairs out as rows, in input order."""

    value_type: types.Type
    constant: int | None
    counts: bool
    emits_once: bool
    """Whether the function emits a pair in only one place, and not in a loop."""


P = TypeVar("P", bound=Program)
E = TypeVar("E", bound=PairSink)

_MOST_REMEMBERED = 256
_MOST_VARIANTS = 16
_MOST_PASSES = 32
_LARGE = 1000  # lines of C++
_MAX_DENSE_LINES, _MAX_DENSE_WORDS = 400, 128  # of C++, and of a fold's state
_OPENING = "static FN int map(ThreadState& thread, Sink& sink, Text line, i64 row) {"
_CLOSING = "return FINISHED;\n}\n};\n}"


def _remembering(translate: Callable[[Udf, Layout], P]) -> Callable[[Udf, Layout], P]:
    """Wrap a translation in a cache, whose entries hold while their guards do.

    Translating takes a millisecond or two, which is as long as a job on resident data.
    """

    @lru_cache(_MOST_REMEMBERED)
    def programs(*key: Hashable) -> deque[P]:
        return deque(maxlen=_MOST_VARIANTS)

    @wraps(translate)
    def remembered(udf: Udf, layout: Layout) -> P:
        options = (
            repr(udf.reducer),
            udf.name,
            udf.keeps_key,
            udf.drops_values,
            udf.plain,
            udf.summary,
            udf.is_muted,
            locale.setlocale(locale.LC_TIME),  # the names of months are compiled in
            (time.tzname, time.timezone),
            decimal_context.settings(),
        )
        known = programs(codes_of(udf.mapper), layout, options)
        for program in list(known):
            if (side := program.guards.follow(udf.mapper)) is not None:
                return replace(program, side=side) if side else program
        program = translate(udf, layout)
        guards = program.guards.with_classes(walk.closure_of([udf.mapper], [layout]).classes)
        known.appendleft(replace(program, side=(), guards=guards))
        return program

    return remembered


@_remembering
def compile_folding(udf: Udf, layout: Layout) -> FoldingProgram:
    """Compile a mapper with its fold. Raise `Unsupported` if either is outside the subset."""
    with _offering_survey(udf, layout, TableSink):
        sink, side = _settled(udf, TableSink, partial(_translate, udf=udf, layout=layout))
        with _blaming(e := side.emitter):
            has_dry_run = e.inexact and e.stops_after_output
            sink.settle(has_dry_run=has_dry_run)
            members = [f"static constexpr bool HAS_DRY_RUN = {flag(has_dry_run)};"]
            members += sink.state.declaration()
            is_narrow = not sink.state.has_wide and sink.state.words <= _MAX_DENSE_WORDS
            may_be_dense = is_narrow and not has_dry_run
            common = _finish(e, sink, side, layout, members, may_be_dense=may_be_dense)
    return FoldingProgram(**vars(common), state=sink.state)


@_remembering
def compile_emitting(udf: Udf, layout: Layout) -> EmittingProgram:
    """Compile a function that writes its pairs out. Raise `Unsupported` if that is refused."""
    with _offering_survey(udf, layout, RowSink):
        return _emitting(udf, partial(_translate, udf=udf, layout=layout), layout)


def compile_unloading(fold: Reducer, table: FoldingProgram) -> EmittingProgram:
    """Compile a program that emits the key and fold state in each slot of a hash table.

    Its launch takes the slots as its values, and the arena as its data.
    """

    def translate(e: Emitter, sink: PairSink) -> SideData:
        slot = e.variable("const u64*", "thread.launch.values.at(row)")
        key = e.variable("SlotKey", f"key_of({slot}, thread.launch.data)")
        if table.state.uses is not None:
            e.emit(f"if (!{slot}[{2 + table.state.uses}]) return FINISHED;")

        def emit_slot(shape: types.Type) -> Value:
            if shape == COUNTER:
                e.hand_back("it is a counter")
            state = table.state.reader.load(e, f"({slot} + 2)")
            sink.pair(tuple_of([_slot_key(e, key, shape), state]))
            return NONE

        with e.statement():
            cases = list(enumerate(table.shapes))
            if dynamic_keys.is_copied_whole(table.shapes):
                any_key = dynamic_keys.DynamicSlotKey(
                    key, {n: shape for n, shape in cases if shape != COUNTER}
                )
                state = table.state.reader.load(e, f"({slot} + 2)")
                sink.pair(tuple_of([static(any_key), state]))
            else:
                e.choose(
                    [(f"{key}.shape() == {n}", partial(emit_slot, shape)) for n, shape in cases]
                )
        return SideData(e)

    return _emitting(Udf(fold._merge), translate, Layout())


def _slot_key(e: Emitter, key: str, shape: types.Type) -> Value:
    """Read a key of a known shape from the `SlotKey` that the C++ `key` names."""
    if isinstance(shape, types.Tuple):
        return tuple_of([_slot_key(e, key, item) for item in shape.items], shape.names)
    if types.kind_of(shape) in TEXTS:
        return e.compute(shape, f"{key}.text({flag(shape == types.BYTES)})")
    if isinstance(shape, types.StoredScalar) and shape.words > 1:
        return e.compute(shape, "{" + ", ".join([f"(i64){key}.word()"] * shape.words) + "}")
    word = f"from_bits({key}.word())" if shape == types.FLOAT else f"{key}.word()"
    return NONE if shape == types.NONE else e.compute(shape, word)


def _emitting(
    udf: Udf, translate: Callable[[Emitter, PairSink], SideData], layout: Layout
) -> EmittingProgram:
    sink, side = _settled(udf, RowSink, translate)
    with _blaming(e := side.emitter):
        members = ["static constexpr bool HAS_DRY_RUN = false;"]
        common = _finish(e, sink, side, layout, members)
    return EmittingProgram(
        **vars(common),
        value_type=sink.value_type,
        constant=sink.constant,
        counts=sink.counts,
        emits_once=sink.emits_once,
    )


def _settled(
    udf: Udf, sink_class: type[E], translate: Callable[[Emitter, PairSink], SideData]
) -> tuple[E, SideData]:
    """Translate until the types have settled, and raise the first refusal that is left."""
    sink, side = _last_pass(udf, sink_class, translate)
    if side.emitter.problems:
        raise side.emitter.problems[0]
    return sink, side


@contextmanager
def _offering_survey(udf: Udf, layout: Layout, sink_class: type[PairSink]) -> Iterator[None]:
    """Give a refusal the means to find the function's other obstacles, should anyone ask."""

    def refusals(inline: Inliner) -> list[Unsupported]:
        translate = partial(_translate, udf=udf, layout=layout, inline=inline)
        sink, side = _last_pass(udf, sink_class, translate)
        with _blaming(e := side.emitter):
            if not e.problems:  # keys and values are checked only when all have been seen
                if isinstance(sink, TableSink):
                    sink.settle(has_dry_run=False)
                e.finish()
        return e.problems

    try:
        yield
    except Unsupported as refusal:
        refusal.survey = partial(survey.obstacles, refusals)
        raise


def _last_pass(
    udf: Udf, sink_class: type[E], translate: Callable[[Emitter, PairSink], SideData]
) -> tuple[E, SideData]:
    """Translate repeatedly, until the item type of every list, set and dict is known."""
    code, sites = codes_of(udf.mapper)[0], AllocationSites()
    is_own = code is None or origins.is_engine(code)
    start = (
        SourceLocation(code.co_filename, code.co_firstlineno)
        if code and not is_own
        else SourceLocation(udf.name, 0)
    )
    for _ in range(_MOST_PASSES):
        sites.begin_pass()
        with _blaming(e := Emitter(start, sites)):
            side = translate(e, sink := sink_class(e, udf))
        if not sites.changed:
            return sink, side
    raise Unsupported(
        "a list, set or dict whose items keep changing their type", start, topic="changing_type"
    )


@contextmanager
def _blaming(e: Emitter) -> Iterator[None]:
    """Give any refusal a source location, and turn oversized code into a refusal."""
    try:
        yield
    except (TooLarge, RecursionError):
        raise Unsupported("a function this large or this deeply nested", e.place) from None
    except Unsupported as refusal:
        refusal.place = refusal.place or e.place
        raise


def _translate(
    e: Emitter, sink: PairSink, udf: Udf, layout: Layout, inline: Inliner = statements.inline
) -> SideData:
    side, e.is_muted = SideData(e), udf.is_muted
    unit = TranslationUnit(e, side, sink, inline)
    with e.statement():
        function = side.capture(ROOT, udf.mapper)
        arguments = inputs_arguments.arguments(e, layout, udf.summary)
        arguments = list(thawing.owned(e, tuple_of(arguments)).parts)
        sink.own_key = arguments[0] if udf.keeps_key else None
        returned = partial(returns.returned, e, sink)
        returned(unit.call(None, function, arguments, {}, returned))
    if e.env is None:
        messages.refuse_unavoidable(e)
    return side


def _finish(
    e: Emitter,
    sink: PairSink,
    side: SideData,
    layout: Layout,
    members: list[str],
    *,
    may_be_dense: bool = False,
) -> Program:
    """Assemble the emitted body and the extra `members` into the C++ struct `Job`."""
    body, reads_lines = e.finish(), isinstance(layout, Lines)
    if e.problems:
        raise e.problems[0]
    first = ["runtime/no_inline.h"] if len(body) > _LARGE else []
    decodes = isinstance(layout, Lines) and layout.decodes
    passes_over = sieve.passes_over(body, e.patterns) if decodes else None
    e.headers |= {sieve.HEADER} if passes_over else set()
    text = "\n".join(body)
    takes_scratch = Stop.SCRATCH_FULL.name in text
    is_dense = may_be_dense and not (reads_lines or takes_scratch) and _suits_dense(e, sink, body)
    lines = [
        *(
            f'#include "{name}"'
            for name in [*first, "map/record.h", "str/split.h", *sorted(e.headers)]
        ),
        "namespace gpmr {",
        *(headers.constant(name, data) for data, name in e.literals.items()),
        *e.definitions.values(),
        *([headers.WANTS_UNROLLING] if is_dense else []),
        "struct Job {",
        f"static constexpr bool READS_LINES = {flag(reads_lines)};",
        f"static constexpr bool DECODES = {flag(decodes)};",
        f"static constexpr bool FOLDS_DENSELY = {flag(is_dense)};",
        f"static constexpr bool HAS_SIEVE = {flag(bool(passes_over))};",
        *members,
        *(passes_over or ()),
        "template <class Sink>",
        _OPENING,
        *body,
        _CLOSING,
    ]
    reasons = {int(stop): text for stop, text in stops.REASONS.items()}
    reasons |= {number: text for text, number in e.reasons.items()}
    return Program(
        "\n".join(lines),
        side.packed(),
        side.guards(),
        sink.shapes,
        reasons,
        reads_lines=reads_lines,
        reads_positions="random/sampling.h" in e.headers,
        has_sieve=bool(passes_over),
        is_bounded=not (takes_scratch or liveness.LOOP.search(text)),
        gives_messages=bool(e.messages),
    )


def _suits_dense(e: Emitter, sink: PairSink, body: list[str]) -> bool:
    """Return whether keys may be a few integers, and finding their slots is much of the work.

    A core then gets a second copy of the function, for kernels/cpu/feeds/dense.h.
    """
    is_light = len(body) <= _MAX_DENSE_LINES and headers.WANTS_VECTORS not in e.definitions.values()
    return is_light and sink.shapes[:1] in ([types.INT], [types.BOOL], [types.NONE])


@lru_cache(_MOST_REMEMBERED)
def _in_lockstep(source: str) -> str:
    before, _, body = source.removesuffix(_CLOSING).rpartition(_OPENING)
    rewritten = lockstep.in_lockstep(body.splitlines())
    return "\n".join(['#include "map/in_lockstep.h"', before, _OPENING, *rewritten, _CLOSING])
