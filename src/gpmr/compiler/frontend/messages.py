"""Calls that give a message: `print`, `logging`, `warnings.warn` and writes to a standard stream.

A record that reaches one is handed back before the call's arguments are evaluated, and so only
CPython gives the message. A logging call whose level is off gives none, and stays compiled. Whether
it is off is a guard of the translation.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Hashable
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Protocol

from gpmr.closures import origins
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Unsupported, Value, boolean, constant_of
from gpmr.compiler.frames import Frame
from gpmr.compiler.job.captures import CapturedObject
from gpmr.compiler.lib.str import operators
from gpmr.model import types

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "exception": 40, "critical": 50}
_TAKE_A_LEVEL = "log", "isEnabledFor"
_FUNCTIONS = {
    "warnings": ("warn",),
    "pprint": ("pprint", "pp"),
    "traceback": ("print_exc", "print_stack"),
}
_STREAM_METHODS = "write", "writelines", "flush"
_PRINT = print  # Ray replaces the built-in

NAMES = frozenset({"print", *_LEVELS, *_STREAM_METHODS}.union(*_FUNCTIONS.values()))
"""The names by which code that gives a message usually calls for it."""


class _Translator(Protocol):
    """What this module needs of `Expressions`, which imports it."""

    e: Emitter
    frame: Frame

    def value(self, node: ast.expr | None) -> Value: ...


def of_stream(e: Emitter, node: ast.Call, owner: Value, method: str) -> Value | None:
    """Translate a call that writes to a standard stream, or return None if it is another."""
    is_stream = any(_held(owner) is stream for stream in (sys.stdout, sys.stderr) if stream)
    return _message(e, node, "print()") if is_stream and method in _STREAM_METHODS else None


def of_call(translator: _Translator, node: ast.Call, callee: Value) -> Value | None:
    """Translate a call that gives a message or asks `logging`, or return None if it is another."""
    e, held = translator.e, _held(callee)
    if held is None:
        return None
    if _prints(function := held.func if type(held) is partial else held):
        is_stage = origins.is_engine(translator.frame.function.home.__code__)
        return _message(e, node, "print()", function.__name__ if is_stage else "")
    if held is _exported("logging", "getLogger") and len(node.args) < 2 and not node.keywords:
        name = constant_of(translator.value(next(iter(node.args), None)), "a logger's name")
        return e.capture(_logger_named, None, name) if isinstance(name, str | None) else None
    if (name := _logging_name(held)) is None:
        return None
    if is_on := _is_on(translator, node, callee, name):
        return boolean("true") if name == "isEnabledFor" else _message(e, node, "logging()")
    if is_on is None:
        return None if name == "isEnabledFor" else _message(e, node, "logging()")
    return boolean("false") if name == "isEnabledFor" else _silent(translator, node)


def refuse_unavoidable(e: Emitter) -> None:
    """Given that no record can finish, have the next pass refuse the last message as the cause.

    Python workers map whole chunks faster than they do records that are handed back.
    """
    if e.messages and not e.problems and e.messages[-1] not in e.sites.refused_messages:
        e.sites.refused_messages.add(e.messages[-1])
        e.sites.changed = True


def _held(value: Value) -> Any:
    return value.obj.held if isinstance(value.obj, CapturedObject) else value.obj


def _exported(module: str, name: str) -> Any:
    """Return a module's attribute, or None if nothing has imported the module."""
    return getattr(sys.modules.get(module), name, None)


def _prints(function: object) -> bool:
    others = (_exported(module, name) for module, names in _FUNCTIONS.items() for name in names)
    return any(function is known for known in (_PRINT, builtins.print, *others))


def _logging_name(callee: object) -> str | None:
    """Return the name of a function of `logging` that goes by a level, or of a logger's method."""
    function = callee.__func__ if isinstance(callee, MethodType) else callee
    name = function.__name__ if isinstance(function, FunctionType) else ""
    if not (name in _TAKE_A_LEVEL or name in _LEVELS) or "logging" not in sys.modules:
        return None
    logging = sys.modules["logging"]
    homes = [logging] if function is callee else [logging.Logger, logging.LoggerAdapter]
    return name if any(function is vars(home).get(name) for home in homes) else None


def _logger_named(owner: None, name: str | None) -> Any:
    return sys.modules["logging"].getLogger(name)


def _enabled(callee: Any, level: int | None) -> tuple[str | None, bool]:
    """Return a callee's `_logging_name`, and whether its level, or else the given one, is on."""
    if (name := _logging_name(callee)) is None:
        return None, True
    logger = getattr(callee, "__self__", sys.modules["logging"].root)
    return name, bool(logger.isEnabledFor(_LEVELS.get(name, level or 0)))


def _is_on(translator: _Translator, node: ast.Call, callee: Value, name: str) -> bool | None:
    """Return whether a logging call's level is on, or None if only CPython can tell."""
    e, level, first = translator.e, None, next(iter(node.args), None)
    needed = 2 if name == "log" else 1
    if len(node.args) < needed or any(isinstance(one, ast.Starred) for one in node.args[:needed]):
        return None
    if name in _TAKE_A_LEVEL:
        if not isinstance(first, ast.Constant | ast.Name | ast.Attribute):
            return None
        given = translator.value(first)
        is_fixed = given.type == types.INT and (given.known or given.const is not None)
        if not is_fixed or (name == "isEnabledFor" and (node.args[1:] or node.keywords)):
            return None
        level = constant_of(given, "a level")
    path = callee.obj.path if isinstance(callee.obj, CapturedObject) else None
    return bool(constant_of(e.capture(_enabled, _held(callee), level, path), "a level")[1])


def _place(node: ast.Call, e: Emitter) -> Hashable:
    return e.place.file, node.lineno, node.col_offset


def _message(e: Emitter, node: ast.Call, topic: str, name: str = "") -> Value:
    """Hand back the records that reach a call, which is shown as it is written or by `name`.

    `topic` chooses the advice, should all records reach it.
    """
    if e.is_muted:
        return NONE
    name, place = name or ast.unparse(node.func), _place(node, e)
    if place in e.sites.refused_messages:
        refusal = Unsupported(f"a call to {name} that every record reaches", topic=topic)
        refusal.code = ""
        raise refusal
    e.messages.append(place)
    e.hand_back(f"{name}() is called")


def _silent(translator: _Translator, node: ast.Call) -> Value:
    """Translate a logging call whose level is off. Its arguments may still raise or have effects.

    If one does not compile, the records that reach it are handed back, as for a message.
    """
    e, place = translator.e, _place(node, translator.e)

    def evaluate() -> None:
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            _for_effects(translator, argument)
        if any(keyword.arg is None for keyword in node.keywords):
            raise Unsupported("`**` in a logging call", advice="")

    if place in e.sites.refused_messages:
        evaluate()
        return NONE
    with e.tolerating(), e.statement():
        evaluate()
    if e.env is None:
        e.messages.append(place)
    e.carry_on()
    return NONE


def _for_effects(translator: _Translator, node: ast.expr) -> None:
    """Translate an expression whose value is dropped, without building an f-string's text."""
    if isinstance(node, ast.JoinedStr):
        for part in node.values:
            _for_effects(translator, part)
    elif isinstance(node, ast.FormattedValue) and not node.format_spec:
        if not _is_caught(translator, node.value):
            value = translator.value(node.value)
            if not all(map(_has_plain_text, types.within(value.type))):
                operators.formatted(translator.e, value, node.conversion, None)
    elif not (isinstance(node, ast.Constant) or _is_caught(translator, node)):
        translator.value(node)


def _is_caught(translator: _Translator, node: ast.expr) -> bool:
    """Return whether an expression names the exception of an enclosing `except`."""
    return isinstance(node, ast.Name) and node.id in translator.frame.caught


def _has_plain_text(type_: types.Type) -> bool:
    """Return whether turning a value into text is sure to run none of the user's code."""
    if isinstance(type_, types.Tuple):
        return not isinstance(type_.names, types.Fields)
    is_opaque = type_ in (types.FOREIGN, types.ODD_KEY)
    return isinstance(type_, types.Scalar | types.Union | types.Sequence) and not is_opaque
