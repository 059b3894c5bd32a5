"""Finds every obstacle in a function that has been refused.

A refusal ends its path, and so hides the code after it. A survey therefore translates the function
again and again, and accepts one more refusal as an obstacle each time. From then on that expression
gives an unknown value, or that statement is passed over. Whatever is refused only after it has read
an unknown value is a consequence, and is passed over without being reported.

So a survey may miss an obstacle that depends on what an earlier one would have given. It changes
nothing about which functions compile, and the code that it emits is never built.
"""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import GeneratorType

from gpmr.closures import origins
from gpmr.compiler.analysis import scopes
from gpmr.compiler.core import advice, type_impls
from gpmr.compiler.core.emitter import LazyIterable, Unreachable
from gpmr.compiler.core.values import NONE, SourceLocation, Unsupported, Value
from gpmr.compiler.frames import Frame, Named
from gpmr.compiler.frontend import statements, unknowns
from gpmr.compiler.frontend.calls import Inliner, TranslationUnit
from gpmr.compiler.frontend.unknowns import UNKNOWN
from gpmr.compiler.lib import loader
from gpmr.model import types

_MOST_OBSTACLES = 30  # each takes one more translation
_LONGEST_QUOTE = 60
_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Delete | ast.Expr


def obstacles(translate: Callable[[Inliner], list[Unsupported]]) -> list[Unsupported]:
    """Return the obstacles in the order of their lines.

    `translate` translates the function until its types settle, and returns the refusals.
    """
    survey, found = _Survey(), list[Unsupported]()
    with suppress(Unsupported):  # the function as a whole is too large, or never settles
        while len(found) < _MOST_OBSTACLES:
            refusals = translate(survey.inline)
            if not (placed := [refusal for refusal in refusals if refusal in survey.nodes]):
                found += map(survey.quoted, refusals)
                break
            # A variable may be None only because the path that assigns it has been refused.
            found.append(min(placed, key=lambda refusal: refusal.raises is not None))
            survey.accepted.add(survey.nodes[found[-1]])
    distinct = {str(obstacle): obstacle for obstacle in found}.values()
    return sorted(distinct, key=_position)


def _position(obstacle: Unsupported) -> tuple[str, int]:
    return (obstacle.place.file, obstacle.place.line) if obstacle.place else ("", 0)


@dataclass
class _Visit:
    """The translation of one expression or statement."""

    reads_unknown: bool = False
    is_passed_over: bool = False


class _Survey:
    """What the translations of one function share."""

    def __init__(self) -> None:
        self.accepted: set[Hashable] = set()
        """The nodes whose refusals are known to be obstacles."""
        self.nodes: dict[Unsupported, Hashable] = {}
        """The innermost node of each refusal."""
        self.results: dict[SourceLocation, ast.expr] = {}
        """What each line returns or yields."""
        self.visit = _Visit()
        """The innermost visit that has not ended."""

    def inline(self, unit: TranslationUnit, frame: Frame) -> None:
        """Translate a function's body. A refusal in the prelude counts as that of its caller."""
        if frame.function.is_prelude:
            statements.inline(unit, frame)
        else:
            unit.e.has_gaps = True
            _Surveyor(unit, frame, self).run()

    def quoted(self, refusal: Unsupported) -> Unsupported:
        """Quote the pair whose key or value is refused, which happens once all have been seen."""
        if refusal.place in self.results:
            refusal.code = _quote(self.results[refusal.place])
        return refusal


class _Surveyor(statements.Statements):
    """A translator that goes on past the accepted obstacles and their consequences."""

    def __init__(self, unit: TranslationUnit, frame: Frame, survey: _Survey) -> None:
        super().__init__(unit, frame)
        self._survey = survey
        self._caller = survey.visit
        """The visit that takes what the function returns or yields."""
        self._is_engine = origins.is_engine(frame.function.home.__code__)

    def lazy(self, node: ast.expr) -> Value:
        result = UNKNOWN
        with self._visiting(node) as visit:
            result = super().lazy(node)
        if visit.is_passed_over and isinstance(node, ast.Dict | ast.BoolOp):
            for operand in node.values:  # it has stopped at the first that is unknown
                self.lazy(operand)
        if visit.is_passed_over or visit.reads_unknown or unknowns.is_in(result.type):
            self._survey.visit.reads_unknown = True
            return result if self._is_partly_known(result) else UNKNOWN
        return result

    def _is_partly_known(self, value: Value) -> bool:
        """Return whether a value made from an unknown one will show which of its parts are."""
        if isinstance(value.obj, LazyIterable):  # a fused mapper's stages are such iterables
            return self._is_engine or type_impls.class_of(value) is GeneratorType
        return value.kind == "tuple" and unknowns.is_in(value.type)

    def condition(self, node: ast.expr) -> str:
        with self._visiting(node):
            return super().condition(node)
        return unknowns.TEST

    def _statement(self, node: ast.stmt) -> None:
        result, place = _result_of(node), self.e.place
        with self._visiting(node) as visit:
            super()._statement(node)
        if result and self._spells_out(node, place):
            self._survey.results[place] = result
        if visit.is_passed_over or visit.reads_unknown:
            self._caller.reads_unknown |= result is not None
            self._forget_changed(node)
        if visit.is_passed_over:
            self._pass_over(node)

    def _apply(self, node: ast.Call, callee: Value, arguments: list[Value], named: Named) -> Value:
        try:
            return super()._apply(node, callee, arguments, named)
        except Unsupported as refusal:
            is_direct = not unknowns.is_in(callee.type) and not loader.find(callee.obj)
            if is_direct and advice.is_about_a_callee(refusal.topic):
                self._survey.visit.reads_unknown = False  # no arguments would compile
                if not self._is_engine:
                    refusal.what, refusal.code = f"a call to {_quote(node.func)}", ""
            raise

    @contextmanager
    def _visiting(self, node: ast.expr | ast.stmt) -> Iterator[_Visit]:
        """Translate a node within, and pass over it if its refusal is accepted or a consequence."""
        e, survey = self.e, self._survey
        entry, known, outer = dict(e.env or {}), len(e.problems), survey.visit
        visit = survey.visit = _Visit()
        ending: Unsupported | Unreachable | None = None
        try:
            yield visit
        except (Unsupported, Unreachable) as error:
            ending = error
        finally:
            survey.visit = outer
        raised = [ending] if isinstance(ending, Unsupported) else []
        refusals = [*e.problems[known:], *raised]
        own = [refusal for refusal in refusals if refusal not in survey.nodes]
        is_excused = visit.reads_unknown or self._identity(node) in survey.accepted
        is_cut_short = isinstance(ending, Unreachable) and isinstance(node, ast.expr | _SIMPLE)
        if is_excused and (own or is_cut_short) and all(refusal in own for refusal in raised):
            e.problems[known:] = [refusal for refusal in e.problems[known:] if refusal not in own]
            e.env = entry if isinstance(node, ast.stmt) or e.env is None else e.env
            visit.is_passed_over = True
            self.locate(node)
            return
        for refusal in refusals:
            self._blame(refusal, node)
        if ending:
            raise ending

    def _identity(self, node: ast.expr | ast.stmt) -> Hashable:
        """Return what stands for a node in all translations, though a lambda's `return` is new."""
        position = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        return self.frame.function.definition, type(node).__name__, position

    def _blame(self, refusal: Unsupported, node: ast.expr | ast.stmt) -> None:
        """Give a refusal its node, and a quote of the user's code, unless an inner node has."""
        refusal.place = refusal.place or self.e.place
        self._survey.nodes.setdefault(refusal, self._identity(node))
        if refusal.code is None and self._spells_out(node, refusal.place):
            refusal.code = _quote(node)

    def _spells_out(self, node: ast.expr | ast.stmt, place: SourceLocation) -> bool:
        """Return whether a node is code that the user has written at this place."""
        function = self.frame.function
        if isinstance(node, ast.stmt) and scopes.is_comprehension(function.definition):
            return False
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        return place.file == function.home.__code__.co_filename and place.line in lines

    def _forget_changed(self, node: ast.stmt) -> None:
        """Make unknown each container or object that a simple statement may have changed."""
        if not isinstance(node, _SIMPLE) or self.e.env is None:
            return
        parts = (part for part in ast.walk(node) if isinstance(part, ast.Subscript | ast.Attribute))
        changed: list[ast.expr] = [part for part in parts if not isinstance(part.ctx, ast.Load)]
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            changed.append(node.value.func)
        for target in changed:
            while isinstance(target, ast.Subscript | ast.Attribute | ast.Call):
                target = target.func if isinstance(target, ast.Call) else target.value
            for variable in self._storage_of(target):
                if isinstance(self.e.env.get(variable), types.Custom):
                    self.e.assign(variable, UNKNOWN)

    def _pass_over(self, node: ast.stmt) -> None:
        """Translate what is left of a refused statement: its blocks, and unknown variables."""
        for name in filter(None, map(scopes.bound_by, scopes.own_nodes([node]))):
            if frame := self.frame.owner(name):
                frame.bind(self.e, name, UNKNOWN)
        with suppress(Unsupported):
            if isinstance(node, ast.For | ast.While):
                self._loop_over(UNKNOWN, node, lambda item: None)
            elif isinstance(node, ast.With):
                self._block(node.body)
            elif isinstance(node, ast.Return):
                self._give_result(UNKNOWN)
            elif isinstance(node, ast.Match):
                for case in node.cases:
                    self.e.either(unknowns.TEST, partial(self._block, case.body), lambda: NONE)


def _result_of(node: ast.stmt) -> ast.expr | None:
    """Return the expression that a statement returns or yields, if any."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield | ast.YieldFrom):
        return node.value.value
    return node.value if isinstance(node, ast.Return) else None


def _quote(node: ast.expr | ast.stmt) -> str:
    """Return a short form of an expression, or of a statement's first line."""
    shown = isinstance(node, ast.Return) and node.value
    first_line = ast.unparse(shown or node).partition("\n")[0].removesuffix(":")
    return textwrap.shorten(first_line, _LONGEST_QUOTE, placeholder=" ...")
