"""Translates expressions to C++, with one method for each class of syntax node."""

from __future__ import annotations

import ast
import inspect
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import cast

from gpmr.closures import origins
from gpmr.compiler.analysis import scopes
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import LazyIterable
from gpmr.compiler.core.values import (
    NONE,
    TEXTS,
    SourceLocation,
    Unsupported,
    Value,
    boolean,
    static,
)
from gpmr.compiler.frames import Frame, Function, Named
from gpmr.compiler.frontend import attributes, extremes, keywords, literals, messages, narrowing
from gpmr.compiler.frontend.calls import TranslationUnit
from gpmr.compiler.job.captures import AccessPath, CapturedObject
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.str import operators
from gpmr.compiler.ops import arithmetic, array_indexing, arrays, comparisons, indexing, iteration
from gpmr.model import stored, types

SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.UAdd: "+", ast.USub: "-", ast.Invert: "~"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
}

_DESCRIPTIONS: dict[type, str] = {
    ast.Yield: "the value of a `yield`",
    ast.YieldFrom: "the value of a `yield from`",
    ast.ClassDef: "`class`",
    ast.AsyncFunctionDef: "`async def`",
    ast.TryStar: "`except*`",
}

_FEW = 8


def unsupported(node: ast.AST) -> Unsupported:
    what = _DESCRIPTIONS.get(type(node), f"`{type(node).__name__.lower()}`")
    return Unsupported(what, topic=type(node).__name__)


def _hashes_plainly(type_: types.Type) -> bool:
    """Return whether `in` gives the same answer for a set as for a tuple of such items.

    It may not for NumPy's scalars, which can be equal and still hash differently.
    """
    if isinstance(type_, types.Tuple | types.Union):
        return all(map(_hashes_plainly, types.parts_of(type_)))
    return isinstance(type_, types.Scalar) and type_.dtype is None


def _arity(callee: Value, method: str | None, node: ast.Call, first: list[Value]) -> int | None:
    """Return how many positional arguments a call must have, if that follows from its `first`."""
    obj = callee.obj
    if (obj is struct.pack and first) or (isinstance(obj, struct.Struct) and method == "pack"):
        from gpmr.compiler.lib.binary.struct import count_of_values

        return count_of_values(callee) if method else 1 + count_of_values(first[0])
    if method or node.keywords:
        return None
    if (record := stored.record_for(obj)) and record.is_tuple:
        return len(record.field_names(obj))
    is_fixed = isinstance(obj, FunctionType) and not (
        obj.__defaults__ or obj.__code__.co_flags & inspect.CO_VARARGS
    )
    return obj.__code__.co_argcount if is_fixed else None  # type: ignore[attr-defined]


class Expressions:
    """The translator of one frame's expressions."""

    def __init__(self, unit: TranslationUnit, frame: Frame) -> None:
        self.unit = unit
        self.e = unit.e
        self.frame = frame
        self._evaluated: dict[ast.expr, int] = {}
        """The access log's position at the end of each expression."""
        self._uncopied: set[ast.expr] = set()
        """The expressions that, if they are slices of lists, need only be views."""

    def locate(self, node: ast.expr | ast.stmt | ast.pattern) -> None:
        """Make a node the current source location. In gpmr's own code, the user's line stays."""
        home = self.frame.function.home
        self.unit.frame, self.e.where = self.frame, (self.frame.where, node)
        if not origins.is_engine(home.__code__):
            self.e.place = SourceLocation(home.__code__.co_filename, node.lineno)

    def value(self, node: ast.expr | None) -> Value:
        """Translate an expression and materialize its value. A missing node gives None."""
        return NONE if node is None else self.e.materialize(self.lazy(node))

    def operand(self, node: ast.expr) -> Value:
        """Translate an expression like `value`, but leave arrays and bound methods lazy."""
        value = self.lazy(node)
        stays = arrays.is_array(value) or isinstance(value.obj, type_impls.BoundMethod)
        return value if stays else self.e.materialize(value)

    def lazy(self, node: ast.expr) -> Value:
        """Translate an expression. The caller must loop over a lazy result or materialize it."""
        self.locate(node)
        translate = getattr(self, f"_{type(node).__name__.lower()}", None)
        if translate is None:
            raise unsupported(node)
        self.e.boundary(scope := object())
        result: Value = translate(node)
        self.e.boundary(scope)
        self.locate(node)
        self._evaluated[node] = self.e.accesses.position
        return result

    def condition(self, node: ast.expr) -> str:
        """Return C++ for an expression's truth."""
        if isinstance(node, ast.BoolOp):  # only the truth of each operand matters
            return self._short_circuit(node.op, node.values, as_truth=True).code
        return comparisons.truth(self.e, self.value(node))

    def branch(
        self, node: ast.expr, test: str, yes: Callable[[], Value], no: Callable[[], Value]
    ) -> Value:
        """Translate `yes` and `no` with types narrowed by `node`, whose truth is `test`."""
        tested = self.e.accesses.position

        def taken(holds: bool) -> Value:
            self.assume(node, holds, tested)
            return yes() if holds else no()

        return self.e.either(test, partial(taken, True), partial(taken, False))

    def assume(self, node: ast.expr, holds: bool, tested: int | None = None) -> None:
        """Narrow the variables' types by a test that ended at that position of the access log."""
        for test, outcome in narrowing.outcomes(node, holds):
            if self._is_stale(test, tested) or not (
                fact := narrowing.fact(test, outcome, self.value)
            ):
                continue
            (name, may_be), env = fact, self.e.env or {}
            if (frame := self.frame.owner(name)) and (storage := frame.storage[name]) in env:
                members = [type_ for type_ in types.members_of(env[storage]) if may_be(type_)]
                env[storage] = types.join(*members) if members else env[storage]

    def _is_stale(self, test: ast.expr, tested: int | None) -> bool:
        """Tell whether a later operand may have assigned a variable that the test names."""
        written = self.e.accesses.places(Use.WRITE, self._evaluated.get(test, 0), tested)
        names = (node.id for node in ast.walk(test) if isinstance(node, ast.Name))
        return bool(written) and any(
            (frame := self.frame.owner(name)) and frame.storage[name] in written for name in names
        )

    def binder(self, name: str) -> Frame:
        """Return the frame whose variable an assignment to this name changes."""
        if (frame := self.frame.owner(name)) is None:
            raise Unsupported(f"assignment to `{name}`")
        return frame

    def _constant(self, node: ast.Constant) -> Value:
        if (value := self.e.literal(node.value)) is None:
            raise Unsupported(f"the constant {node.value!r}")
        return value

    def _name(self, node: ast.Name) -> Value:
        def bound(value: Value) -> Value:
            if value.type == types.UNBOUND:
                self.e.hand_back(f"`{node.id}` is read before it is assigned")
            return value

        if frame := self.frame.owner(node.id):
            if node.id in frame.kept:
                return frame.kept[node.id]
            self.e.access(Use.READ, frame.storage[node.id])
            if frame.storage[node.id] not in (self.e.env or {}):
                what = "a function that outlives the helper that defined it"
                raise Unsupported(what, advice="pass it the helper's values as arguments")
            value = self.e.read(frame.storage[node.id])
            unbound = types.UNBOUND in types.members_of(value.type)
            return self.e.dispatch(bound, value) if unbound else value
        home, side = self.frame.function.home, self.unit.side
        if (obj := scopes.outside(home, node.id)) is scopes.MISSING:
            self.e.hand_back(f"`{node.id}` is not defined")
        return side.capture(AccessPath(side.path_to(home), scopes.outside, node.id), obj)

    def _joinedstr(self, node: ast.JoinedStr) -> Value:
        return operators.joined(self.e, [self.value(part) for part in node.values])

    def _formattedvalue(self, node: ast.FormattedValue) -> Value:
        value = self.value(node.value)
        spec = self.value(node.format_spec) if node.format_spec else None
        return operators.formatted(self.e, value, node.conversion, spec)

    def _namedexpr(self, node: ast.NamedExpr) -> Value:
        value = self.value(node.value)
        self.binder(node.target.id).bind(self.e, node.target.id, value)
        return value

    def _tuple(self, node: ast.Tuple | ast.List) -> Value:
        return literals.sequence(self.e, node, self.lazy)

    _list = _tuple

    def _set(self, node: ast.Set) -> Value:
        return literals.set_of(self.e, node, self.lazy)

    def _dict(self, node: ast.Dict) -> Value:
        return literals.dict_of(self.e, node, self.lazy)

    def _generatorexp(self, node: scopes.Comprehension) -> Value:
        function = Function(scopes.generator_of(node), self.frame.function.home, self.frame)
        iterable = self.lazy(node.generators[0].iter)
        if isinstance(node, ast.ListComp) and (found := self._extremes(node, iterable)):
            return found
        self.locate(node)
        if isinstance(node, ast.GeneratorExp):
            iterable = iteration.opened(self.e, iterable)
        generator = self.e.call(static(function), iterable)
        if len(node.generators) == 1 and not node.generators[0].ifs:
            cast(LazyIterable, generator.obj).size_hint = iteration.size_hint(iterable)
        return literals.comprehended(self.e, node, generator)

    _listcomp = _setcomp = _dictcomp = _generatorexp

    def _extremes(self, node: ast.ListComp, rows: Value) -> Value | None:
        """Translate a list of minima or maxima by blocks, or return None if it is no such list."""
        if (shape := extremes.shape_of(node)) is None:
            return None
        callee, items = self.lazy(shape.callee), self.lazy(shape.items)
        self.locate(node)
        if not extremes.can_reorder(self.e, callee, rows, items):
            return None
        formula = static(Function(shape.formula, self.frame.function.home, self.frame))
        return extremes.by_blocks(self.e, callee, formula, rows, items)

    def _lambda(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        scopes.literal_defaults(node)  # any other would be evaluated here, even if it is not used
        return static(Function(node, self.frame.function.home, self.frame))

    def _binop(self, node: ast.BinOp) -> Value:
        log = self.e.accesses
        left, start = self.operand(node.left), log.position
        right, symbol = self.operand(node.right), SYMBOLS[type(node.op)]
        if symbol == "%" and isinstance(node.right, ast.Tuple) and types.holds_custom(right.type):
            # CPython may have made an f-string of it, which formats each item as it is found.
            changed = log.places(Use.WRITE, start) - log.places(Use.CREATE, start)
            if any(isinstance(place, type_impls.TypeImpl) for place in changed):
                raise Unsupported("`%` whose values change a container", advice="use an f-string")
        return arithmetic.binary(self.e, symbol, left, right)

    def _unaryop(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return comparisons.negation(self.condition(node.operand))
        return arithmetic.unary(self.e, SYMBOLS[type(node.op)], self.operand(node.operand))

    def _boolop(self, node: ast.BoolOp) -> Value:
        return self._short_circuit(node.op, node.values, as_truth=False)

    def _short_circuit(self, op: ast.boolop, operands: list[ast.expr], *, as_truth: bool) -> Value:
        first = boolean(self.condition(operands[0])) if as_truth else self.value(operands[0])
        if len(operands) == 1:
            return first
        test, is_or = comparisons.truth(self.e, first), isinstance(op, ast.Or)
        rest = partial(self._short_circuit, op, operands[1:], as_truth=as_truth)

        def itself() -> Value:
            return self.e.dispatch(partial(self._if_true, first), first) if is_or else first

        return self.branch(operands[0], test, *((itself, rest) if is_or else (rest, itself)))

    def _if_true(self, whole: Value, member: Value) -> Value:
        """Drop None from a union that tested true, so that `x or default` is never None."""
        if whole.tests and member.kind == "None":
            self.e.env = None
            self.e.carry_on()
        return member

    def _ifexp(self, node: ast.IfExp) -> Value:
        yes, no = partial(self.lazy, node.body), partial(self.lazy, node.orelse)
        return self.branch(node.test, self.condition(node.test), yes, no)

    def _compare(self, node: ast.Compare) -> Value:
        def link(left: Value, index: int) -> Value:
            symbol, operand = SYMBOLS[type(node.ops[index])], node.comparators[index]
            last = index == len(node.ops) - 1
            if not last or not symbol.endswith("in"):
                right = self.operand(operand)
            elif isinstance(operand, ast.Set):
                right = self._searched(operand, left)
            else:
                right = self.lazy(operand)
            result = comparisons.compare(self.e, symbol, left, right)
            if last:
                return result
            holds = comparisons.truth(self.e, result)
            return self.e.either(holds, lambda: link(right, index + 1), lambda: result)

        return link(self.operand(node.left), 0)

    def _searched(self, node: ast.Set, wanted: Value) -> Value:
        """Translate the set literal after `in`, without building a set where a tuple will do."""
        if len(node.elts) <= _FEW and _hashes_plainly(wanted.type):
            items = self.value(ast.copy_location(ast.Tuple(node.elts, ast.Load()), node))
            if _hashes_plainly(items.type):
                return items
            return self.e.call(static(set), items)
        return self._only_read(node)

    def _only_read(self, node: ast.expr) -> Value:
        """Translate an operand that is only read. A constant set or dict becomes side data."""
        if isinstance(node, ast.Set | ast.Dict):
            with suppress(ValueError, TypeError):
                literal = ast.literal_eval(node)
                if not any(
                    isinstance(n, ast.List | ast.Set | ast.Dict) for n in [*ast.walk(node)][1:]
                ):
                    return self.unit.side.constant(literal)
        return self.lazy(node)

    def _read_at_once(self, node: ast.expr) -> Value:
        """Translate an argument whose items are taken before any other code runs."""
        self._uncopied.add(node)
        return self.lazy(node)

    def _subscript(self, node: ast.Subscript) -> Value:
        whole, index = self._only_read(node.value), node.slice
        if isinstance(index, ast.Constant) and (found := self.unit.side.entry(whole, index.value)):
            return found
        whole = whole if arrays.is_array(whole) else self.e.materialize(whole)
        if isinstance(index, ast.Slice):
            bounds = self._bounds(index)
            if node in self._uncopied and isinstance(type_impls.of(whole), lists.ScratchListImpl):
                whole = lists.view(self.e, whole)
            return self.e.dispatch(partial(indexing.part, self.e), whole, *bounds)
        if isinstance(index, ast.Tuple) and any(isinstance(a, ast.Slice) for a in index.elts):
            axes = [
                self._bounds(a) if isinstance(a, ast.Slice) else self.value(a) for a in index.elts
            ]
            return self.e.dispatch(lambda array: array_indexing.select(self.e, array, axes), whole)
        return self.e.dispatch(partial(indexing.item, self.e), whole, self.value(index))

    def _bounds(self, node: ast.Slice) -> arrays.Bounds:
        return self.value(node.lower), self.value(node.upper), self.value(node.step)

    def _attribute(self, node: ast.Attribute) -> Value:
        owner = self.operand(node.value)
        if all(attributes.is_method(one, node.attr) for one in owner.members):
            return static(type_impls.BoundMethod(owner, node.attr))
        return self.e.dispatch(partial(self._member, node.attr), owner)

    def _member(self, name: str, owner: Value) -> Value:
        return self.e.attribute(owner, name)

    def _require_method(self, owner: Value, name: str) -> None:
        """Fail for the members of a union that lack the method, before any argument has effects."""
        for test, member in zip(owner.tests, owner.parts, strict=False):
            class_ = type_impls.own_class(member)
            if member.type == types.FOREIGN or (class_ and not hasattr(class_, name)):
                reason = f"cannot compile the method `{name}` of {member.type}"
                raises = AttributeError if member.kind == "None" else None
                self.e.require(f"!({test})", reason, raises)

    def _super_arguments(self) -> list[Value]:
        """Return what `super()` stands for in a method: its class, and its first parameter."""
        function = self.frame.function
        parameters = [*function.definition.args.posonlyargs, *function.definition.args.args]
        if function.enclosing or not parameters:
            raise Unsupported("super() outside a method's own body", advice="call it there")
        return [self._name(ast.Name(name)) for name in ("__class__", parameters[0].arg)]

    def _call(self, node: ast.Call) -> Value:
        method = None
        if not isinstance(node.func, ast.Attribute):
            callee = self.operand(node.func)
        elif isinstance(node.func.value, ast.Dict) and node.func.attr == "get":
            callee, method = self.e.materialize(self._only_read(node.func.value)), "get"
        elif isinstance((callee := self.operand(node.func.value)).obj, CapturedObject | type):
            if written := messages.of_stream(self.e, node, callee, node.func.attr):
                return written
            callee = self._member(node.func.attr, callee)
        else:
            method = node.func.attr
            if not all(
                isinstance(argument, ast.Constant) for argument in node.args + node.keywords
            ):
                self._require_method(callee, method)
        if method is None and (said := messages.of_call(self, node, callee)):
            return said
        if callee.obj is super and not node.args and not node.keywords:
            return self.unit.call(self.frame, callee, self._super_arguments(), {})
        is_one_star = [type(a) for a in node.args] == [ast.Starred] and not node.keywords
        if is_one_star and (handler := literals.of_any_number(callee, method)):
            return handler(self.e, self.lazy(node.args[0].value))  # type: ignore[attr-defined]
        is_table = method == "translate" or callee.obj is str.maketrans
        evaluate = self._only_read if is_table else self.lazy
        if callee.obj is tuple or (method == "join" and callee.kind in TEXTS):
            evaluate = self._read_at_once
        arity = partial(_arity, callee, method, node)
        arguments, further = literals.spread(self.e, node.args, evaluate, arity)
        function = None if method else callee.obj
        named = keywords.named(self.e, node, self.lazy, function, len(arguments))
        self.locate(node)

        def call(rest: Value) -> Value:
            if method is not None:
                return self.unit.call_method(callee, method, [*arguments, *rest.parts], named)
            return self._apply(node, callee, [*arguments, *rest.parts], named)

        return self.e.dispatch(call, further) if further.tests else call(further)

    def _apply(self, node: ast.Call, callee: Value, arguments: list[Value], named: Named) -> Value:
        """Call a function whose arguments have been evaluated."""
        return self.unit.call(self.frame, callee, arguments, named)
