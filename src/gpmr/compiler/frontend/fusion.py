"""The compiled forms of the functions that model/stages.py uses beyond the subset."""

from __future__ import annotations

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Emitter, LazyIterable
from gpmr.compiler.core.registry import Passing, overload_each
from gpmr.compiler.core.values import Value, constant_of, static, tuple_of
from gpmr.compiler.frontend import returns
from gpmr.compiler.lib import fold_intrinsics, stand_ins  # noqa: F401
from gpmr.compiler.ops import iteration
from gpmr.model import sampling, stages, types
from gpmr.model.support.frozen import frozen


@frozen
class _MappedPairs(LazyIterable):
    """The pairs that a mapper gives for a record, in any of the ways in which it may."""

    mapper: Value
    record: Value

    def each(self, e: Emitter, body: Body) -> None:
        def pair(item: Value) -> None:
            if type_impls.class_of(item) is not tuple and item.kind != "tuple":
                e.hand_back(f"{item.type} is not a pair")
            items = map(e.materialize, iteration.unpack(e, item, 2))
            body(fold_intrinsics.plain_value(e, tuple_of(items)))

        def of_member(result: Value) -> None:
            if returns.is_many(result):
                iteration.each(e, result, lambda item: e.dispatch(pair, item))
            elif result.kind != "None":
                pair(result)

        e.call_each(lambda result: e.dispatch(of_member, result), self.mapper, self.record)


def _draw(e: Emitter, salt: Value, stage: Value) -> Value:
    e.headers.add("random/sampling.h")
    # A stage may be inlined at several yields, and counts its draws at them all.
    count = e.sites.at((e, constant_of(stage, "a stage")), lambda: e.variable("i64"))
    e.access(Use.WRITE, count)
    return e.compute(types.FLOAT, f"uniform({salt.code} + place_of(thread.launch, row), {count}++)")


overload_each(
    {
        sampling.draw: _draw,
        stages.attempted: lambda e, then, item: e.call(then, item),
        stages.pairs_of: lambda e, mapper, record: static(_MappedPairs(mapper, record)),
    },
    Passing.RAW,
)
