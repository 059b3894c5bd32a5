"""What a test says about the types of variables, so that `if x is None: return` leaves no None."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.values import Value
from gpmr.model import types
from gpmr.model.types import Type

Fact = tuple[str, Callable[[Type], bool]]
"""A variable's name, and a test of whether it may still have a given type."""


def outcomes(test: ast.expr, holds: bool) -> Iterator[tuple[ast.expr, bool]]:
    """Yield the simple tests whose truth follows from that of the whole test."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from outcomes(test.operand, not holds)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == holds:
        for operand in test.values:
            yield from outcomes(operand, holds)
    else:
        yield test, holds


def fact(test: ast.expr, holds: bool, evaluate: Callable[[ast.expr], Value]) -> Fact | None:
    """Return what a simple test says about a variable at the moment when it is made."""
    if holds and (name := _name_in(test)):
        return name, lambda type_: type_ != types.NONE
    if isinstance(test, ast.Compare) and (name := _name_in(test.left)):
        (op, *_), (other, *more) = test.ops, test.comparators
        if isinstance(op, ast.Is | ast.IsNot) and not more and ast.unparse(other) == "None":
            return name, lambda type_: (type_ == types.NONE) == (holds == isinstance(op, ast.Is))
    elif isinstance(test, ast.Call) and len(test.args) == 2 and (name := _name_in(test.args[0])):
        effects = ast.Call | ast.NamedExpr  # the classes are evaluated a second time
        if (
            getattr(test.func, "id", None) == "isinstance"
            and not any(isinstance(node, effects) for node in ast.walk(test.args[1]))
            and evaluate(test.func).obj is isinstance
        ):
            classes = evaluate(test.args[1])
            return (
                name,
                lambda type_: type_impls.is_instance(Value(type_), classes) in (holds, None),
            )
    return None


def _name_in(node: ast.expr) -> str | None:
    """Return the variable that an expression reads or assigns with `:=`, or None."""
    inner = node.target if isinstance(node, ast.NamedExpr) else node
    return inner.id if isinstance(inner, ast.Name) else None
