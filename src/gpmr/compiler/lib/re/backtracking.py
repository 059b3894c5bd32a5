"""The C++ that tries a pattern at one position, backtracking in CPython's order.

Each node becomes statements that advance `at` or jump to a label `fail`. It gives back the label at
which it tries its next alternative, which is `fail` itself if it has none worth trying. What it
needs there lies in plain variables. Only a loop that may be re-entered keeps a stack, of the
variables of its earlier rounds.

Captures are not undone on the way back. Whatever may leave a group out resets it on the way in.
"""

from __future__ import annotations

import re
from itertools import count

from gpmr.compiler.core.values import flag
from gpmr.compiler.lib.re import analysis, tree
from gpmr.compiler.lib.re.analysis import NOTHING_MORE, Rest, before
from gpmr.compiler.lib.re.char_classes import Definitions
from gpmr.compiler.lib.re.tree import ENDLESS, Node

SPEND = "if (--steps < 0) return RUNAWAY;"
_OPTIONS_IN_A_STEP = 16
_OFF_BOUNDARY_IF_EMPTY = flag(re.match(r"\B", ""))  # from Python 3.14


def marks_of(groups: list[int]) -> list[str]:
    return [f"mark{2 * group + end}" for group in groups for end in (0, 1)]


class BacktrackingEmitter:
    def __init__(self, definitions: Definitions) -> None:
        self.lines: list[str] = []
        self.variables: list[str] = []
        self.stacks = 0
        """How many loops use the stack."""
        self.opening: Node | None = None
        """A run that is to leave where it ends in `reached`."""
        self._definitions = definitions
        self._earlier: dict[str, str] = {}
        """Where each mark's value from before this round of the innermost loop is."""
        self._numbers = count()

    def add(self, node: Node, rest: Rest, fail: str) -> str:
        retry: str = getattr(self, f"_{type(node).__name__.lower()}")(node, rest, fail)
        return fail if rest.certain else retry

    def _emit(self, *lines: str) -> None:
        self.lines += lines

    def _need(self, condition: str, fail: str) -> str:
        self._emit(f"if (!({condition})) goto {fail};")
        return fail

    def _label(self) -> str:
        return f"L{next(self._numbers)}"

    def _variable(self, start: str | None = None) -> str:
        self.variables.append(name := f"v{next(self._numbers)}")
        if start:
            self._emit(f"{name} = {start};")
        return name

    def _reset(self, node: Node) -> None:
        marks = marks_of(tree.groups_in(node))
        self._emit(*(f"{mark} = {self._earlier.get(mark, -1)};" for mark in marks))

    def _oneof(self, node: tree.OneOf, rest: Rest, fail: str) -> str:
        return self._need(f"take<{self._definitions.characters(node.members)}>(text, at)", fail)

    def _literal(self, node: tree.Literal, rest: Rest, fail: str) -> str:
        for at in range(0, len(node.data), 8):
            piece = node.data[at : at + 8]
            word = int.from_bytes(piece, "little")
            self._need(f"take_bytes<{len(piece)}>(text, at, {word:#x}ULL)", fail)
        return fail

    def _anchor(self, node: tree.Anchor, rest: Rest, fail: str) -> str:
        if not node.word:
            return self._need(f"{node.test}(text, at)", fail)
        if node.test == "off_boundary":
            self._need(f"text.size > 0 || {_OFF_BOUNDARY_IF_EMPTY}", fail)
        return self._need(f"{node.test}<{self._definitions.characters(node.word)}>(text, at)", fail)

    def _reference(self, node: tree.Reference, rest: Rest, fail: str) -> str:
        start, end = marks_of([node.group])
        lower = self._definitions.lower_case() if node.case == "UNICODE_CASE" else "nullptr, 0"
        self._need(f"{end} >= 0", fail)
        self._emit(f"if ((steps -= {end} - {start}) < 0) return RUNAWAY;")
        again = f"take_again<{node.case}>(text, at, text.part({start}, {end}), {lower})"
        return self._need(again, fail)

    def _chain(self, node: tree.Chain, rest: Rest, fail: str) -> str:
        rests = [rest]
        for item in node.items[:0:-1]:
            rests.append(before(item, rests[-1]))
        for item in node.items:
            fail = self.add(item, rests.pop(), fail)
        return fail

    def _capturegroup(self, node: tree.CaptureGroup, rest: Rest, fail: str) -> str:
        start, end = marks_of([node.number])
        self._emit(f"{start} = at;")
        retry = self.add(node.body, rest, fail)
        self._emit(f"{end} = at;")
        return retry

    def _atomic(self, node: tree.Around, rest: Rest, fail: str) -> str:
        first, stacks = len(self.lines), self.stacks
        self.add(node.body, NOTHING_MORE, fail)
        if self.stacks > stacks:
            self.lines.insert(first, f"{(depth := self._variable())} = stack.size;")
            self._emit(f"stack.size = {depth};")
        return fail

    def _look(self, node: tree.Look, rest: Rest, fail: str) -> str:
        here = self._variable("at")
        missing = self._label() if node.negated else fail
        if node.behind:
            self._need(f"step_back(text, at, {node.behind}, steps)", missing)
        self._atomic(node, rest, missing)
        if node.negated:
            self._emit(f"goto {fail};", f"{missing}:")
        self._emit(f"at = {here};")
        return fail

    def _charrepeat(self, node: tree.CharRepeat, rest: Rest, fail: str) -> str:
        members, spare = self._definitions.characters(node.members), node.most - node.least
        ambiguous = spare and node.members & rest.opens
        if node.lazy and ambiguous:
            return self._lazy_run(node, rest, fail)
        if node.most == ENDLESS and node.least <= 1:
            floor = self._variable(f"at + {node.least}")
            self._emit(f"skip<{members}>(text, at, steps);")
            if node is self.opening:
                self._emit("reached = at;")
            self._need(f"at >= {floor}" if node.least else "true", fail)
        else:
            self._take_least(node, fail)
            floor = self._variable("at")
            if node.most == ENDLESS:
                self._emit(f"skip<{members}>(text, at, steps);")
            elif spare:
                self._emit(f"take_up_to<{members}>(text, at, {spare}, steps);")
            if node is self.opening:
                self._emit("reached = at;")
        if not ambiguous or rest.certain:
            return fail
        here, retry, done = self._variable("at"), self._label(), self._label()
        self._emit(f"goto {done};", f"{retry}:", SPEND)
        openers = self._definitions.openers(node.members & rest.opens)
        self._need(f"give_back<{openers}>(text, {here}, {floor})", fail)
        self._emit(f"at = {here};", f"{done}:;")
        return retry

    def _take_least(self, node: tree.CharRepeat, fail: str) -> None:
        if node.least:
            members = self._definitions.characters(node.members)
            taken = f"take_up_to<{members}>(text, at, {node.least}, steps)"
            self._need(f"{taken} == {node.least}", fail)

    def _lazy_run(self, node: tree.CharRepeat, rest: Rest, fail: str) -> str:
        self._take_least(node, fail)
        retry, onward, here = self._label(), self._label(), self._variable()
        left = self._variable(str(node.most - node.least)) if node.most != ENDLESS else None
        self._emit(f"goto {onward};", f"{retry}:", SPEND, f"at = {here};")
        if left:
            self._need(f"{left}-- > 0", fail)
        self._oneof(tree.OneOf(node.members), rest, fail)
        self._emit(f"{onward}:")
        if not left and (passed := node.members & ~rest.opens):
            self._emit(f"skip<{self._definitions.characters(passed)}>(text, at, steps);")
        self._emit(f"{here} = at;")
        if node is self.opening:
            self._emit("reached = at;")
        return retry

    def _choice(self, node: tree.Choice, rest: Rest, fail: str) -> str:
        later, overlaps = 0, []
        for option in reversed(node.items):
            overlaps.append(bool(later & before(option, NOTHING_MORE).opens))
            later |= before(option, rest).opens
        if cost := len(node.items) // _OPTIONS_IN_A_STEP:
            self._emit(f"steps -= {cost};")
        here, taken, done, retries = self._variable("at"), self._variable(), self._label(), []
        for index, option in enumerate(node.items):
            failed = self._label()
            self._reset(node)
            retry = self.add(option, rest, failed)
            retries.append(retry if overlaps.pop() or retry != failed else fail)
            self._emit(f"{taken} = {index};", f"goto {done};", f"{failed}:", f"at = {here};")
        self._emit(f"goto {fail};")
        return self._rejoin(taken, retries, fail, done)

    def _conditional(self, node: tree.Conditional, rest: Rest, fail: str) -> str:
        taken = self._variable(f"{marks_of([node.group])[1]} < 0")
        otherwise, done = self._label(), self._label()
        self._reset(node)
        self._need(f"!{taken}", otherwise)
        retries = [self.add(node.items[0], rest, fail)]
        self._emit(f"goto {done};", f"{otherwise}:;")
        retries.append(self.add(node.items[1], rest, fail))
        self._emit(f"goto {done};")
        return self._rejoin(taken, retries, fail, done)

    def _rejoin(self, taken: str, retries: list[str], fail: str, done: str) -> str:
        retry = fail
        if cases := [f"case {n}: goto {to};" for n, to in enumerate(retries) if to != fail]:
            retry = self._label()
            self._emit(f"{retry}:", SPEND, f"switch ({taken}) {{", *cases, "}", f"goto {fail};")
        self._emit(f"{done}:;")
        return retry

    def _loop(self, node: tree.Loop, rest: Rest, fail: str) -> str:
        self._reset(node)
        rounds = self._variable("0")
        head, more, undo, back, retry, done = (self._label() for _ in range(6))
        marks, own = marks_of(tree.groups_in(node)), len(self.variables)
        here, earlier = self._variable(), {mark: self._variable() for mark in marks}
        full = "false" if node.most == ENDLESS else f"{rounds} >= {node.most}"
        start = [f"{here} = at;", *(f"{copy} = {mark};" for mark, copy in earlier.items())]
        if may_be_empty := analysis.may_be_empty(node.body):  # then one such round is the last
            last = self._variable("-1")
            full += f" || at == {last}"
            start.append(f"if ({rounds} >= {node.least}) {last} = at;")
        frame = self.variables[own:]

        opens = before(node.body, rest).opens
        after_round = Rest(opens | rest.opens, rest.certain and node.least <= 1)
        outer, self.lines, self._earlier = (self.lines, self._earlier), [], earlier
        again = self.add(node.body, after_round, undo)
        body, (self.lines, self._earlier) = self.lines, outer

        settled = node.lazy or rest.certain or node.least == node.most
        stacked = again != undo or not (settled or not (opens & rest.opens or may_be_empty))
        self.stacks += stacked
        saved = ", ".join(frame if again == undo else self.variables[own:])
        self._emit(f"{head}:;")
        if node.lazy:
            stop = self._variable("at")
            self._emit(f"if ({rounds} < {node.least}) goto {more};", f"goto {done};")
            self._emit(f"{retry}:", f"at = {stop};", f"if ({full}) goto {back};", f"{more}:")
        else:
            if not stacked and not may_be_empty:
                self._skip_single_rounds(node, rounds)
            self._emit(f"if ({full}) goto {done};")
        self._emit(SPEND)
        if stacked:
            self._emit(f"if (!stack.push(run, text, {saved})) return stack.failure(text);")
        self._emit(*start, f"++{rounds};", *body, f"goto {head};", f"{undo}:", f"at = {here};")
        self._emit(*(f"{mark} = {copy};" for mark, copy in earlier.items()), f"--{rounds};")
        if stacked:
            self._emit(f"stack.pop({saved});")
        if not node.lazy:
            self._emit(f"if ({rounds} >= {node.least}) goto {done};", f"{retry}:")
        self._emit(f"{back}:", *([SPEND, f"if ({rounds}) goto {again};"] if stacked else []))
        self._emit(f"goto {fail};", f"{done}:;")
        return retry if stacked or node.lazy else fail

    def _skip_single_rounds(self, node: tree.Loop, rounds: str) -> None:
        """In a loop like (?:[^"\\]|\\.)* that gives nothing back, most rounds can be one scan."""
        if node.most != ENDLESS or not isinstance(node.body, tree.Choice):
            return
        earlier = 0
        for option in node.body.items:
            if isinstance(option, tree.OneOf):
                members = self._definitions.characters(option.members & ~earlier)
                self._emit(f"if ({rounds} >= {node.least}) skip<{members}>(text, at, steps);")
                return
            earlier |= before(option, NOTHING_MORE).opens
