"""What a test says about the types of variables, so that `if x is None: return` leaves no None."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from gpmr.compiler import kinds
from gpmr.compiler.values import Value
from gpmr.model import types
from gpmr.model.types import Type

Fact = tuple[str, Callable[[Type], bool]]
"""A variable, and whether it may still have a type."""


def facts(test: ast.expr, holds: bool, evaluate: Callable[[ast.expr], Value]) -> Iterator[Fact]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from facts(test.operand, not holds, evaluate)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == holds:
        for operand in reversed(test.values):
            yield from facts(operand, holds, evaluate)
            if any(isinstance(node, ast.NamedExpr) for node in ast.walk(operand)):
                break  # it may have assigned what an earlier operand tested
    elif holds and (name := _name_in(test)):
        yield name, lambda type_: type_ != types.NONE
    elif isinstance(test, ast.Compare) and (name := _name_in(test.left)):
        (op, *_), (other, *more) = test.ops, test.comparators
        if isinstance(op, ast.Is | ast.IsNot) and not more and ast.unparse(other) == "None":
            yield name, lambda type_: (type_ == types.NONE) == (holds == isinstance(op, ast.Is))
    elif isinstance(test, ast.Call) and len(test.args) == 2 and (name := _name_in(test.args[0])):
        is_plain = not any(isinstance(node, ast.Call) for node in ast.walk(test.args[1]))
        if (
            _name_in(test.func) == "isinstance"
            and is_plain
            and evaluate(test.func).thing is isinstance
        ):
            classes = evaluate(test.args[1])
            yield name, lambda type_: kinds.is_instance(Value(type_), classes) in (holds, None)


def _name_in(node: ast.expr) -> str | None:
    inner = node.target if isinstance(node, ast.NamedExpr) else node
    return inner.id if isinstance(inner, ast.Name) else None
