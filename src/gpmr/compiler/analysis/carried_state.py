"""Finds the state that code carries from one record to the next.

A *place* is a variable, or an attribute of one object. Code that runs for each record carries
nothing in a place that it only reads, or that it sets before it reads it. A place to which it only
adds is a *sum*. If the code after the last record does no more than yield the sums, then records
can be mapped one by one, and the reducer can do the adding.

The answer only chooses how the input is cut, and every cut is allowed. So a wrong one costs speed
or lets the cut show, and where it is in doubt it is that state is carried.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any

from gpmr.compiler.analysis import scopes
from gpmr.compiler.analysis.source import Definition

_JUMPS = ast.Return, ast.Raise, ast.Continue, ast.Break
_COUNTING = "counter", "increment_counter"


class Carried(Enum):
    """What passes from one record to the next."""

    NOTHING = auto()
    SUMS = auto()
    """Only sums that start at zero, and are yielded after the last record."""
    STATE = auto()


class _Addition(Enum):
    """The forms in which a statement adds to a place."""

    NUMBER = auto()
    ITEM = auto()
    UPDATE = auto()


class Flow:
    """Follows the places through some code, in the order in which it runs.

    As it stands, the places are variables. A subclass may name others, and code that they lead to.
    """

    def __init__(self) -> None:
        self.exposed: set[str] = set()
        """The places that may be read before they are set."""
        self.stored: set[str] = set()
        self.additions: dict[str, set[_Addition]] = defaultdict(set)
        """How the code adds to each place that it may not have set."""
        self._assigned: set[str] = set()

    def fresh(self) -> Flow:
        """Return a flow with the same places that has followed nothing yet."""
        return Flow()

    def place_of(self, node: ast.AST) -> str | None:
        """Return the place that an expression names, if any."""
        return node.id if isinstance(node, ast.Name) else None

    def follow(self, node: ast.AST) -> None:
        """Follow an expression or a statement."""
        if (place := self.place_of(node)) is not None:
            if isinstance(getattr(node, "ctx", None), ast.Load):
                self._read(place)
            else:
                self._store(place)
        elif not self._follow_addition(node):
            self._follow_parts(node)

    def follow_all(self, nodes: Iterable[ast.AST | None]) -> None:
        """Follow some nodes that run one after the other."""
        for node in filter(None, nodes):
            self.follow(node)

    def follow_perhaps(self, nodes: Iterable[ast.AST | None]) -> set[str]:
        """Follow some nodes that may not run, and return the places that are set if they do."""
        before = set(self._assigned)
        self.follow_all(nodes)
        after, self._assigned = self._assigned, before
        return after

    def follow_call(self, definition: Definition, *, is_sure: bool) -> None:
        """Follow a function's body. Unless it `is_sure` to be called here, it may not run."""
        body = body_of(definition)
        returns = [node for node in scopes.body_nodes(definition) if isinstance(node, ast.Return)]
        runs_whole = returns in ([], body[-1:]) and not scopes.is_generator(definition)
        (self.follow_all if is_sure and runs_whole else self.follow_perhaps)(body)

    def _read(self, place: str) -> None:
        self.exposed |= {place} - self._assigned

    def _store(self, place: str) -> None:
        self.stored.add(place)
        self._assigned.add(place)

    def _follow_parts(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                self.follow_all([value, *targets])
            case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value):
                self.follow_all([value, target] if value else [])
            case ast.AugAssign(target, _, value):
                if (place := self.place_of(target)) is not None:
                    self._read(place)
                self.follow_all([value, target])
            case ast.If(test, body, orelse):
                self.follow(test)
                self._follow_branches([body, orelse])
            case ast.For(target, items, body, orelse):
                self.follow(items)
                self.follow_perhaps([target, *body])
                self.follow_perhaps(orelse)
            case ast.While(test, body, orelse):
                self.follow(test)
                self.follow_perhaps(body)
                self.follow_perhaps(orelse)
            case ast.Try(body, handlers, orelse, finalbody):
                self._follow_branches([[*body, *orelse], *(one.body for one in handlers)])
                self.follow_all(finalbody)
            case ast.With(items, body):  # which may swallow an exception
                self.follow_all(items)
                self.follow_perhaps(body)
            case ast.BoolOp(_, [first, *rest]):
                self.follow(first)
                self.follow_perhaps(rest)
            case ast.IfExp(test, body, orelse):
                self.follow(test)
                self._follow_branches([[body], [orelse]])
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                loops = ((one.iter, one.target, *one.ifs) for one in node.generators)
                elements = (getattr(node, name, None) for name in ("elt", "key", "value"))
                self.follow_perhaps([*(part for loop in loops for part in loop), *elements])
            case ast.match_case() | ast.Lambda() | ast.FunctionDef():
                self._follow_scope(node)
            case _:
                self._bind(node)
                self.follow_all(ast.iter_child_nodes(node))

    def _follow_scope(self, node: ast.AST) -> None:
        self._bind(node)
        self.follow_perhaps(ast.iter_child_nodes(node))

    def _bind(self, node: ast.AST) -> None:
        """Follow the name that a pattern, a parameter, an import or a definition binds."""
        name = node.arg if isinstance(node, ast.arg) else scopes.bound_by(node)
        if name and (place := self.place_of(ast.Name(name, ast.Store()))) is not None:
            self._store(place)

    def _follow_branches(self, branches: list[list[Any]]) -> None:
        """Follow some blocks of which one runs."""
        ends = [(self.follow_perhaps(block), block[-1:]) for block in branches]
        if going_on := [end for end, last in ends if not (last and isinstance(last[0], _JUMPS))]:
            self._assigned = set.intersection(*going_on)

    def _follow_addition(self, node: ast.AST) -> bool:
        """Follow a statement that only adds to a place. Return False if it is anything else."""
        if (found := _addition_in(node)) is None:
            return False
        form, total, operands = found
        if (place := self.place_of(total)) is None or place in self._assigned:
            return False
        self.follow_all(operands)
        self.additions[place].add(form)
        return True


def _addition_in(node: ast.AST) -> tuple[_Addition, ast.expr, list[ast.expr]] | None:
    """Return how a statement adds to something, that thing, and its other expressions."""
    match node:
        case ast.AugAssign(ast.Subscript(total, key), ast.Add() | ast.Sub(), amount):
            return _Addition.ITEM, total, [key, amount]
        case ast.AugAssign(total, ast.Add() | ast.Sub(), amount):
            return _Addition.NUMBER, total, [amount]
        case ast.Assign([ast.Subscript(total, key) as item], ast.BinOp(old, ast.Add(), amount)):
            own, got = ast.unparse(item), f"{ast.unparse(total)}.get({ast.unparse(key)}, 0"
            if ast.unparse(old) in (own, f"{got})", f"{got}.0)"):
                return _Addition.ITEM, total, [key, amount]
        case ast.Assign([total], ast.BinOp(old, ast.Add(), amount)) if _same(total, old):
            return _Addition.NUMBER, total, [amount]
        case ast.Expr(ast.Call(ast.Attribute(total, "update"), [items], [])):
            return _Addition.UPDATE, total, [items]
        case ast.Expr(ast.Call(ast.Attribute(total, "setdefault"), [key, ast.Constant(0)], [])):
            return _Addition.ITEM, total, [key]
        case ast.If(ast.Compare(key, [ast.In()], [total]), present, absent):
            return _guarded_addition(total, key, present, absent)
        case ast.If(ast.Compare(key, [ast.NotIn()], [total]), absent, present):
            return _guarded_addition(total, key, present, absent)
    return None


def _guarded_addition(
    total: ast.expr, key: ast.expr, present: list[ast.stmt], absent: list[ast.stmt]
) -> tuple[_Addition, ast.expr, list[ast.expr]] | None:
    """Return the addition that one block makes to a dict with the key, and the other without it."""
    item = ast.Subscript(total, key)
    match absent, [_addition_in(statement) for statement in present]:
        case [ast.Assign([target], ast.Constant(0))], [] if _same(target, item):
            return _Addition.ITEM, total, [key]
        case [ast.Assign([target], first)], [(_Addition.ITEM, other, [other_key, amount])]:
            is_negated = isinstance(getattr(present[0], "op", None), ast.Sub)
            pairs = (target, item), (other, total), (other_key, key), (first, amount)
            if not is_negated and all(_same(a, b) for a, b in pairs):
                return _Addition.ITEM, total, [key, amount]
    return None


def _same(a: ast.expr, b: ast.expr) -> bool:
    return ast.unparse(a) == ast.unparse(b)


def body_of(definition: Definition) -> list[ast.stmt]:
    """Return a function's statements, without its docstring and any `pass`."""
    if isinstance(definition, ast.Lambda):
        return [ast.Return(definition.body)]
    return [
        statement
        for statement in definition.body
        if not isinstance(statement, ast.Pass)
        if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
    ]


def carried(each: Flow, final: Flow, ending: list[ast.stmt], initial: Mapping[str, Any]) -> Carried:
    """Return what some code carries.

    `each` has followed the code for a record, and `final` the statements of the `ending`, which
    come after the last record. `initial` has what the places hold before the first.
    """
    sums = set(each.additions)
    are_sums = all(_is_zero(initial.get(place), each.additions[place]) for place in sums)
    if not are_sums or each.exposed & (each.stored | sums) or each.stored & sums:
        return Carried.STATE
    if not ending:
        return Carried.NOTHING
    is_linear = _Yields(final, sums).are_sums(ending)
    return Carried.SUMS if is_linear and not final.exposed & each.stored else Carried.STATE


def _is_zero(value: Any, additions: set[_Addition]) -> bool:
    """Return whether these forms of addition give a plain sum, if they start from a value."""
    if type(value) in (int, float):
        return value == 0 and additions == {_Addition.NUMBER}
    if type(value) is Counter:
        return not value and _Addition.NUMBER not in additions
    is_dict = type(value) is dict or (
        type(value) is defaultdict and value.default_factory in (int, float)
    )
    return is_dict and not value and additions == {_Addition.ITEM}


class _Yields:
    """Recognises statements that give sums as values, under keys that depend on no total."""

    def __init__(self, flow: Flow, sums: set[str]) -> None:
        self._flow = flow
        self._sums = sums

    def are_sums(self, statements: list[ast.stmt], totals: tuple[str, ...] = ()) -> bool:
        """Return whether each statement does so. `totals` has the text of a loop's own sum."""
        return all(self._is_sum_statement(statement, totals) for statement in statements)

    def _is_sum_statement(self, statement: ast.stmt, totals: tuple[str, ...]) -> bool:
        match statement:
            case ast.Expr(ast.Yield(ast.Tuple([key, value]))) | ast.Return(ast.Tuple([key, value])):
                return self._is_total(value, totals) and self._is_free(key, totals)
            case ast.Expr(ast.Call(ast.Attribute(attr=name) | ast.Name(name), [*names, amount])):
                is_free = all(self._is_free(one, totals) for one in names)
                return name in _COUNTING and is_free and self._is_total(amount, totals)
            case ast.Expr(ast.YieldFrom(items)) | ast.Return(items) if items:
                return self._owner_of_items(items) is not None
            case ast.If(test, body, []):
                return self._is_total(test, totals) and self.are_sums(body, totals)
            case ast.For(ast.Tuple([_, ast.Name(total)]), items, body, []) if not totals:
                return self._owner_of_items(items) is not None and self.are_sums(body, (total,))
            case ast.For(ast.Name(key), keys, body, []) if not totals:
                owner = _without_call(_unsorted(keys), "keys")
                item = f"{ast.unparse(owner)}[{key}]"
                return self._flow.place_of(owner) in self._sums and self.are_sums(body, (item,))
        return False

    def _owner_of_items(self, items: ast.expr) -> ast.expr | None:
        """Return the dict of sums whose items an expression gives, or None."""
        owner = _without_call(items := _unsorted(items), "items", "most_common")
        return owner if owner is not items and self._flow.place_of(owner) in self._sums else None

    def _is_total(self, node: ast.expr, totals: tuple[str, ...]) -> bool:
        if isinstance(node, ast.Tuple):
            return all(self._is_total(item, totals) for item in node.elts)
        return ast.unparse(node) in totals if totals else self._flow.place_of(node) in self._sums

    def _is_free(self, node: ast.expr, totals: tuple[str, ...]) -> bool:
        """Return whether an expression reads no total."""
        flow = self._flow.fresh()
        flow.follow(node)
        return self._sums.isdisjoint(flow.exposed) and set(totals).isdisjoint(_texts_in(node))


def _texts_in(node: ast.AST) -> Iterator[str]:
    return (ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.expr))


def _unsorted(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("sorted" | "list"), [items], []):
            return items
    return node


def _without_call(node: ast.expr, *methods: str) -> ast.expr:
    match node:
        case ast.Call(ast.Attribute(owner, name), [], []) if name in methods:
            return owner
    return node
