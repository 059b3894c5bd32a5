"""Translates the statements that assign and delete variables, items and attributes."""

from __future__ import annotations

import ast
from functools import partial

from gpmr.compiler.analysis import uses
from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Label
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import NONE, Unsupported, Value, static, tuple_of
from gpmr.compiler.frames import Frame
from gpmr.compiler.frontend import literals
from gpmr.compiler.frontend.calls import TranslationUnit
from gpmr.compiler.frontend.expressions import SYMBOLS, Expressions, unsupported
from gpmr.compiler.lib.numpy import changes
from gpmr.compiler.ops import (
    arithmetic,
    array_indexing,
    array_memory,
    array_writing,
    arrays,
    indexing,
    iteration,
    ufuncs,
)
from gpmr.compiler.ops.array_writing import Buffer
from gpmr.compiler.prelude import sequences
from gpmr.model import types

Slices = arrays.Bounds | array_indexing.Axes
Subscript = Value | Slices
"""What stands in brackets: an index, a slice, or several of which one is a slice."""


def _axes(index: Subscript) -> array_indexing.Axes:
    """Return a subscript as an array takes it, with one item for each axis."""
    if isinstance(index, list):
        return index
    return list(index.parts) if isinstance(index, Value) and index.kind == "tuple" else [index]


def _refused_slice() -> Unsupported:
    return Unsupported("this change to a slice", advice="build a new list or array from the parts")


class Assignments(Expressions):
    """The translator of assignments. The method for `ast.Assign` is `_assign`, and so on."""

    _loops: list[tuple[Label, Label]]
    """The labels for `continue` and `break` of each enclosing loop."""

    def __init__(self, unit: TranslationUnit, frame: Frame) -> None:
        super().__init__(unit, frame)
        self._buffered: list[str] = self.e.sites.at((frame.where, Buffer), list)
        """The variables that have been seen to get a new array in each round of a loop."""
        frame.buffers = {name: Buffer(self.e) for name in self._buffered}

    def _name(self, node: ast.Name) -> Value:
        value, frame = super()._name(node), self.frame.owner(node.id)
        buffer = frame and frame.buffers.get(node.id)
        return buffer.lend(value) if buffer else value

    def _in_buffer(self, name: str, value: Value) -> Value:
        """Return what to assign to a variable: a new array in the memory of its last, if it can."""
        if not (self._loops and name in self.frame.storage and Buffer.suits(self.e, value)):
            return value
        if name not in self._buffered:
            self._buffered.append(name)
            self.e.sites.changed = True
        buffer = self.frame.buffers.get(name)
        return buffer.take(arrays.view(value)) if buffer else value

    def _bind(self, target: ast.expr, value: Value) -> None:
        """Assign a value to a target, which may be a name, an item, an attribute or several."""
        if isinstance(target, ast.Name):
            value = self._in_buffer(target.id, value)
            self.binder(target.id).bind(self.e, target.id, value, in_loop=bool(self._loops))
        elif isinstance(target, ast.Tuple | ast.List):
            count, items = len(target.elts), list[Value]()
            for at, inner in enumerate(target.elts):
                if isinstance(inner, ast.Starred):
                    items = literals.unpack_starred(self.e, value, at, count - at - 1)
            items = items or list(iteration.unpack(self.e, value, count, ValueError))
            for inner, item in zip(target.elts, items, strict=True):
                self._bind(inner.value if isinstance(inner, ast.Starred) else inner, item)
        elif isinstance(target, ast.Subscript):
            value = value if arrays.is_array(value) else self.e.materialize(value)
            self._assign_item(*self._subscript_target(target), value)
        elif isinstance(target, ast.Attribute):
            value = self.e.materialize(value)
            self._assign_attribute(self.value(target.value), target.attr, value)
        else:
            raise unsupported(target)

    def _subscript_target(self, node: ast.Subscript) -> tuple[Value, Subscript]:
        """Evaluate the container and the index of a subscript that is assigned or deleted."""

        def axis(part: ast.expr) -> Value | arrays.Bounds:
            return self._bounds(part) if isinstance(part, ast.Slice) else self.value(part)

        whole, index = self.operand(node.value), node.slice
        if isinstance(index, ast.Tuple) and any(isinstance(a, ast.Slice) for a in index.elts):
            return whole, list(map(axis, index.elts))
        return whole, axis(index)

    def _read_item(self, whole: Value, index: Subscript) -> Value:
        if isinstance(index, Value):
            return self.e.dispatch(partial(indexing.item, self.e), whole, index)
        if not all(map(arrays.is_array, whole.members)):
            raise _refused_slice()
        return self.e.dispatch(lambda one: array_indexing.select(self.e, one, _axes(index)), whole)

    def _replace_slice(self, whole: Value, index: Slices, items: Value) -> Value:
        if type_impls.class_of(whole) is not list or isinstance(index, list) or index[2] != NONE:
            raise _refused_slice()
        return self.e.call(static(sequences.replace_slice), whole, *index[:2], items)

    def _assign_item(self, whole: Value, index: Subscript, item: Value) -> None:
        e = self.e

        def plain(one: Value) -> None:
            if arrays.is_array(one):
                e.dispatch(partial(changes.assign, e, one, _axes(index)), item)
            elif isinstance(index, Value):
                (type_impls.of(one) or TypeImpl()).assign(e, one, index, e.materialize(item))
            else:
                self._replace_slice(one, index, e.materialize(item))

        e.dispatch(plain, array_writing.require_local(e, whole))

    def _assign_attribute(self, owner: Value, name: str, item: Value) -> None:
        self.e.dispatch(
            lambda one: (type_impls.of(one) or TypeImpl()).set_attribute(self.e, one, name, item),
            owner,
        )

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.value(target)  # it must be assigned
                self._bind(target, Value(types.UNBOUND))
            elif not isinstance(target, ast.Subscript):
                raise Unsupported("this `del`", advice="assign None to it instead")
            else:
                self._delete_item(*self._subscript_target(target))

    def _delete_item(self, whole: Value, index: Subscript) -> None:
        def plain(one: Value) -> None:
            if isinstance(index, Value):
                (type_impls.of(one) or TypeImpl()).delete(self.e, one, index)
            else:
                self._replace_slice(one, index, tuple_of(()))

        self.e.dispatch(plain, whole)

    def _assign(self, node: ast.Assign) -> None:
        value = self.lazy(node.value) if len(node.targets) == 1 else self.value(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._bind(node.target, self.lazy(node.value))

    def _augassign(self, node: ast.AugAssign) -> None:
        symbol, definition = SYMBOLS[type(node.op)], self.frame.function.definition

        def on_target(operand: Value, target: Value) -> Value:
            if arrays.is_array(target):
                return self.e.dispatch(partial(on_array, target), *ufuncs.operands(self.e, operand))
            found = type_impls.first_answer(
                (target,), lambda impl: impl.in_place(self.e, symbol, target, operand)
            )
            other = operand if arrays.is_array(operand) else self.e.materialize(operand)
            return found or arithmetic.binary(self.e, symbol, target, other)

        def is_replaced() -> bool:
            """Tell whether an array can be replaced by a changed copy, which registers may hold."""
            return not array_memory.are_changed(self.e) and uses.is_unshared(
                definition, node.target
            )

        def on_array(target: Value, operand: Value) -> Value:
            result = changes.combined(self.e, symbol, target, operand)
            if is_replaced():
                return result
            array_writing.overwrite(self.e, arrays.view(target), arrays.view(result))
            return target

        def changed(old: Value) -> Value:
            if any(map(arrays.is_array, old.members)) and not is_replaced():
                old = array_writing.require_local(self.e, old)
            return self.e.dispatch(partial(on_target, self.lazy(node.value)), old)

        if isinstance(node.target, ast.Subscript):
            place = self._subscript_target(node.target)
            self._assign_item(*place, changed(self._read_item(*place)))
        elif isinstance(node.target, ast.Attribute):
            owner, name = self.value(node.target.value), node.target.attr
            old = self.e.materialize(self.e.dispatch(partial(self._member, name), owner))
            self._assign_attribute(owner, name, self.e.materialize(changed(old)))
        else:
            self._bind(node.target, changed(self.operand(node.target)))
