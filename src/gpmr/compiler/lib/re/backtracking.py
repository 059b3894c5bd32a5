"""Generates the C++ that tries a pattern at one position, backtracking in CPython's order.

Each node becomes statements that advance `at` or jump to a label `fail`. Emitting a node returns
its retry label, where it tries its next alternative when something later fails. That is `fail`
itself if it has no alternative worth trying. What a retry needs is kept in plain variables. Only a
loop that may be backtracked into keeps a stack, of the variables of its earlier iterations.

Captures are not undone when backtracking. Instead, any node that may leave a group out resets that
group on entry.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import count

from gpmr.compiler.core.values import flag
from gpmr.compiler.lib.re import analysis, tree
from gpmr.compiler.lib.re.analysis import ACCEPT, Continuation, prepend
from gpmr.compiler.lib.re.char_classes import MatcherDefinitions
from gpmr.compiler.lib.re.tree import UNBOUNDED, Node

SPEND_STEP = "if (--steps < 0) return RUNAWAY;"
"""C++ that charges one step to the search's budget, which bounds runaway backtracking."""
_OPTIONS_PER_STEP = 16  # alternatives that cost one step of the budget
_OFF_BOUNDARY_IF_EMPTY = flag(re.match(r"\B", ""))  # true from Python 3.14 on


def marks_of(groups: list[int]) -> list[str]:
    """Return the C++ variables for the start and end offset of each group. -1 means unmatched."""
    return [f"mark{2 * group + end}" for group in groups for end in (0, 1)]


class BacktrackingEmitter:
    """Collects the statements and the int variables of one matcher."""

    def __init__(self, definitions: MatcherDefinitions) -> None:
        self.lines: list[str] = []
        self.variables: list[str] = []
        self.stacked_loops = 0
        """The number of loops that use the stack."""
        self.leading_repeat: Node | None = None
        """The repeat that must store its end in `reached`, where a failed search resumes."""
        self._definitions = definitions
        self._saved_marks: dict[str, str] = {}
        """The variable that holds each mark from before this iteration of the innermost loop."""
        self._numbers = count()

    def add(self, node: Node, rest: Continuation, fail: str) -> str:
        """Emit a node that is followed by `rest`, and return its retry label."""
        retry = _EMITTERS[type(node)](self, node, rest, fail)
        return fail if rest.never_fails else retry

    def _emit(self, *lines: str) -> None:
        self.lines += lines

    def _require(self, condition: str, fail: str) -> str:
        """Emit a jump to `fail` unless the condition holds, and return `fail`."""
        self._emit(f"if (!({condition})) goto {fail};")
        return fail

    def _label(self) -> str:
        return f"L{next(self._numbers)}"

    def _variable(self, start: str | None = None) -> str:
        self.variables.append(name := f"v{next(self._numbers)}")
        if start:
            self._emit(f"{name} = {start};")
        return name

    def _reset_groups(self, node: Node) -> None:
        """Emit code that discards whatever a failed attempt captured within the node."""
        marks = marks_of(tree.groups_in(node))
        self._emit(*(f"{mark} = {self._saved_marks.get(mark, -1)};" for mark in marks))

    def _char_set(self, node: tree.CharSet, rest: Continuation, fail: str) -> str:
        return self._require(f"take<{self._definitions.characters(node.members)}>(text, at)", fail)

    def _literal(self, node: tree.LiteralText, rest: Continuation, fail: str) -> str:
        for at in range(0, len(node.data), 8):
            piece = node.data[at : at + 8]
            word = int.from_bytes(piece, "little")
            self._require(f"take_bytes<{len(piece)}>(text, at, {word:#x}ULL)", fail)
        return fail

    def _anchor(self, node: tree.Anchor, rest: Continuation, fail: str) -> str:
        if not node.word:
            return self._require(f"{node.test}(text, at)", fail)
        if node.test == "off_boundary":
            self._require(f"text.size > 0 || {_OFF_BOUNDARY_IF_EMPTY}", fail)
        return self._require(
            f"{node.test}<{self._definitions.characters(node.word)}>(text, at)", fail
        )

    def _backreference(self, node: tree.Backreference, rest: Continuation, fail: str) -> str:
        start, end = marks_of([node.group])
        lower = self._definitions.lowercase_table() if node.case == "UNICODE_CASE" else "nullptr, 0"
        self._require(f"{end} >= 0", fail)
        self._emit(f"if ((steps -= {end} - {start}) < 0) return RUNAWAY;")
        again = f"take_again<{node.case}>(text, at, text.part({start}, {end}), {lower})"
        return self._require(again, fail)

    def _concatenation(self, node: tree.Concatenation, rest: Continuation, fail: str) -> str:
        continuations = [rest]
        for item in node.items[:0:-1]:
            continuations.append(prepend(item, continuations[-1]))
        for item in node.items:
            fail = self.add(item, continuations.pop(), fail)
        return fail

    def _capture_group(self, node: tree.CaptureGroup, rest: Continuation, fail: str) -> str:
        start, end = marks_of([node.number])
        self._emit(f"{start} = at;")
        retry = self.add(node.body, rest, fail)
        self._emit(f"{end} = at;")
        return retry

    def _atomic(self, node: tree.UnaryNode, rest: Continuation, fail: str) -> str:
        """Emit a node's body, then discard its alternatives and anything that it has stacked."""
        first, stacked_before = len(self.lines), self.stacked_loops
        self.add(node.body, ACCEPT, fail)
        if self.stacked_loops > stacked_before:
            self.lines.insert(first, f"{(depth := self._variable())} = stack.size;")
            self._emit(f"stack.size = {depth};")
        return fail

    def _lookaround(self, node: tree.Lookaround, rest: Continuation, fail: str) -> str:
        position = self._variable("at")
        missing = self._label() if node.negated else fail
        if node.behind:
            self._require(f"step_back(text, at, {node.behind}, steps)", missing)
        self._atomic(node, rest, missing)
        if node.negated:
            self._emit(f"goto {fail};", f"{missing}:")
        self._emit(f"at = {position};")
        return fail

    def _char_repeat(self, node: tree.CharRepeat, rest: Continuation, fail: str) -> str:
        """Emit a repeat that takes all it can, and gives characters back on each retry.

        There is no retry if nothing in the set could start what follows. A lazy repeat is then the
        same as a greedy one.
        """
        members = self._definitions.characters(node.members)
        optional_count = node.max_count - node.min_count
        is_ambiguous = optional_count and node.members & rest.first_set
        if node.lazy and is_ambiguous:
            return self._lazy_char_repeat(node, rest, fail)
        if node.max_count == UNBOUNDED and node.min_count <= 1:
            floor = self._variable(f"at + {node.min_count}")
            self._emit(f"skip<{members}>(text, at, steps);")
            if node is self.leading_repeat:
                self._emit("reached = at;")
            self._require(f"at >= {floor}" if node.min_count else "true", fail)
        else:
            self._take_minimum(node, fail)
            floor = self._variable("at")
            if node.max_count == UNBOUNDED:
                self._emit(f"skip<{members}>(text, at, steps);")
            elif optional_count:
                self._emit(f"take_up_to<{members}>(text, at, {optional_count}, steps);")
            if node is self.leading_repeat:
                self._emit("reached = at;")
        if not is_ambiguous or rest.never_fails:
            return fail
        position, retry, done = self._variable("at"), self._label(), self._label()
        self._emit(f"goto {done};", f"{retry}:", SPEND_STEP)
        first_bytes = self._definitions.first_bytes(node.members & rest.first_set)
        self._require(f"give_back<{first_bytes}>(text, {position}, {floor})", fail)
        self._emit(f"at = {position};", f"{done}:;")
        return retry

    def _take_minimum(self, node: tree.CharRepeat, fail: str) -> None:
        if node.min_count:
            members = self._definitions.characters(node.members)
            taken = f"take_up_to<{members}>(text, at, {node.min_count}, steps)"
            self._require(f"{taken} == {node.min_count}", fail)

    def _lazy_char_repeat(self, node: tree.CharRepeat, rest: Continuation, fail: str) -> str:
        """Emit a repeat that takes as few characters as it can, and more on each retry."""
        self._take_minimum(node, fail)
        retry, onward, position = self._label(), self._label(), self._variable()
        left = (
            self._variable(str(node.max_count - node.min_count))
            if node.max_count != UNBOUNDED
            else None
        )
        self._emit(f"goto {onward};", f"{retry}:", SPEND_STEP, f"at = {position};")
        if left:
            self._require(f"{left}-- > 0", fail)
        self._char_set(tree.CharSet(node.members), rest, fail)
        self._emit(f"{onward}:")
        if not left and (passed := node.members & ~rest.first_set):
            self._emit(f"skip<{self._definitions.characters(passed)}>(text, at, steps);")
        self._emit(f"{position} = at;")
        if node is self.leading_repeat:
            self._emit("reached = at;")
        return retry

    def _alternation(self, node: tree.Alternation, rest: Continuation, fail: str) -> str:
        """Emit each option in turn.

        Once an option has matched, the later ones are retried only if they could start with the
        same character, or if the option has retries of its own.
        """
        later, overlaps = 0, []
        for option in reversed(node.items):
            overlaps.append(bool(later & prepend(option, ACCEPT).first_set))
            later |= prepend(option, rest).first_set
        if cost := len(node.items) // _OPTIONS_PER_STEP:
            self._emit(f"steps -= {cost};")
        position, taken, done, retries = self._variable("at"), self._variable(), self._label(), []
        for index, option in enumerate(node.items):
            failed = self._label()
            self._reset_groups(node)
            retry = self.add(option, rest, failed)
            retries.append(retry if overlaps.pop() or retry != failed else fail)
            self._emit(f"{taken} = {index};", f"goto {done};", f"{failed}:", f"at = {position};")
        self._emit(f"goto {fail};")
        return self._join_branches(taken, retries, fail, done)

    def _conditional(self, node: tree.Conditional, rest: Continuation, fail: str) -> str:
        taken = self._variable(f"{marks_of([node.group])[1]} < 0")
        otherwise, done = self._label(), self._label()
        self._reset_groups(node)
        self._require(f"!{taken}", otherwise)
        retries = [self.add(node.items[0], rest, fail)]
        self._emit(f"goto {done};", f"{otherwise}:;")
        retries.append(self.add(node.items[1], rest, fail))
        self._emit(f"goto {done};")
        return self._join_branches(taken, retries, fail, done)

    def _join_branches(self, taken: str, retries: list[str], fail: str, done: str) -> str:
        """Emit the label `done`, and a retry that resumes the branch whose number is `taken`."""
        retry = fail
        if cases := [f"case {n}: goto {to};" for n, to in enumerate(retries) if to != fail]:
            retry = self._label()
            self._emit(
                f"{retry}:", SPEND_STEP, f"switch ({taken}) {{", *cases, "}", f"goto {fail};"
            )
        self._emit(f"{done}:;")
        return retry

    def _loop(self, node: tree.Loop, rest: Continuation, fail: str) -> str:
        """Emit a repeat of a whole subpattern.

        An iteration starts at `head`. If its body fails, `undo` restores the state from before it.
        At `back`, the loop backtracks into its previous iteration. That needs the stack, which is
        left out if the body has no retries and giving an iteration back could not help.
        """
        self._reset_groups(node)
        iterations = self._variable("0")
        head, more, undo, back, retry, done = (self._label() for _ in range(6))
        marks, first_variable = marks_of(tree.groups_in(node)), len(self.variables)
        position, saved_marks = self._variable(), {mark: self._variable() for mark in marks}
        is_done = "false" if node.max_count == UNBOUNDED else f"{iterations} >= {node.max_count}"
        start = [f"{position} = at;", *(f"{copy} = {mark};" for mark, copy in saved_marks.items())]
        if may_be_empty := analysis.may_be_empty(node.body):  # an empty iteration must be the last
            last = self._variable("-1")
            is_done += f" || at == {last}"
            start.append(f"if ({iterations} >= {node.min_count}) {last} = at;")
        frame = self.variables[first_variable:]

        first_set = prepend(node.body, rest).first_set
        after_iteration = Continuation(
            first_set | rest.first_set, rest.never_fails and node.min_count <= 1
        )
        outer, self.lines, self._saved_marks = (self.lines, self._saved_marks), [], saved_marks
        body_retry = self.add(node.body, after_iteration, undo)
        body, (self.lines, self._saved_marks) = self.lines, outer

        never_shrinks = node.lazy or rest.never_fails or node.min_count == node.max_count
        is_ambiguous = bool(first_set & rest.first_set) or may_be_empty
        uses_stack = body_retry != undo or (is_ambiguous and not never_shrinks)
        self.stacked_loops += uses_stack
        saved = ", ".join(frame if body_retry == undo else self.variables[first_variable:])
        self._emit(f"{head}:;")
        if node.lazy:
            stop = self._variable("at")
            self._emit(f"if ({iterations} < {node.min_count}) goto {more};", f"goto {done};")
            self._emit(f"{retry}:", f"at = {stop};", f"if ({is_done}) goto {back};", f"{more}:")
        else:
            if not uses_stack and not may_be_empty:
                self._scan_single_characters(node, iterations)
            self._emit(f"if ({is_done}) goto {done};")
        self._emit(SPEND_STEP)
        if uses_stack:
            self._emit(f"if (!stack.push(thread, text, {saved})) return stack.failure(text);")
        self._emit(
            *start, f"++{iterations};", *body, f"goto {head};", f"{undo}:", f"at = {position};"
        )
        self._emit(*(f"{mark} = {copy};" for mark, copy in saved_marks.items()), f"--{iterations};")
        if uses_stack:
            self._emit(f"stack.pop({saved});")
        if not node.lazy:
            self._emit(f"if ({iterations} >= {node.min_count}) goto {done};", f"{retry}:")
        self._emit(
            f"{back}:",
            *([SPEND_STEP, f"if ({iterations}) goto {body_retry};"] if uses_stack else []),
        )
        self._emit(f"goto {fail};", f"{done}:;")
        return retry if uses_stack or node.lazy else fail

    def _scan_single_characters(self, node: tree.Loop, iterations: str) -> None:
        r"""Emit one scan for the single-character iterations of a loop like `(?:[^"\\]|\\.)*`.

        The loop must be greedy, and never give an iteration back.
        """
        if node.max_count != UNBOUNDED or not isinstance(node.body, tree.Alternation):
            return
        earlier = 0
        for option in node.body.items:
            if isinstance(option, tree.CharSet):
                members = self._definitions.characters(option.members & ~earlier)
                self._emit(
                    f"if ({iterations} >= {node.min_count}) skip<{members}>(text, at, steps);"
                )
                return
            earlier |= prepend(option, ACCEPT).first_set


_EMITTERS: dict[type[Node], Callable[..., str]] = {
    tree.CharSet: BacktrackingEmitter._char_set,
    tree.LiteralText: BacktrackingEmitter._literal,
    tree.CharRepeat: BacktrackingEmitter._char_repeat,
    tree.Anchor: BacktrackingEmitter._anchor,
    tree.Backreference: BacktrackingEmitter._backreference,
    tree.Concatenation: BacktrackingEmitter._concatenation,
    tree.Alternation: BacktrackingEmitter._alternation,
    tree.Conditional: BacktrackingEmitter._conditional,
    tree.CaptureGroup: BacktrackingEmitter._capture_group,
    tree.Atomic: BacktrackingEmitter._atomic,
    tree.Loop: BacktrackingEmitter._loop,
    tree.Lookaround: BacktrackingEmitter._lookaround,
}
