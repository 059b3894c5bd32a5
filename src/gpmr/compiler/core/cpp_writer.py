"""The text of one C++ function: its lines, variables and literals.

A Python variable is one C++ variable for each type that it takes, and a tag that says which is
live. So paths join without any copying, and the C++ compiler drops the tags that nothing reads.
Everything is declared at the top, which leaves `goto` free to go anywhere.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from itertools import count
from types import NoneType
from typing import Any

from gpmr.compiler.core.integer_flow import IntegerFlow
from gpmr.compiler.core.temporaries import Note, Variable, with_releases
from gpmr.compiler.core.values import (
    NONE,
    Unsupported,
    Value,
    boolean,
    cpp_type,
    flag,
    integer,
    real,
    tuple_of,
)
from gpmr.model import types
from gpmr.model.types import Tuple, Type, Union

_MAX_NAMES = 200_000  # more allows larger functions, and stops runaway inlining later
_POINTER_FREE = re.compile(r"bool|int|i64|[iu](8|16|32)|float|double|Vector<.*>|Divisor")
"""The C++ types that cannot refer to scratch space. A `u64` often is an address."""
_ZEROING = re.compile(r"(t\d+) = \{\};")


def holds_pointers(type_: Type) -> bool:
    """Return whether a value of this type may refer to scratch space."""
    if isinstance(type_, Tuple | Union):
        return any(map(holds_pointers, types.parts_of(type_)))
    cpp = cpp_type(type_)
    return not (not cpp or isinstance(type_, types.StoredScalar) or _POINTER_FREE.fullmatch(cpp))


class TooLarge(Exception):
    """Inlining has run away. Unlike `Unsupported`, this ends the whole translation at once."""


class CppWriter(ABC):
    """The part of the `Emitter` that knows nothing about control flow."""

    def __init__(self) -> None:
        self.headers: set[str] = set()
        """The files under gpmr/kernels that the function needs."""
        self.literals: dict[bytes, str] = {}
        """The name of the C++ constant for each string literal."""
        self.definitions: dict[str, str] = {}
        """C++ definitions by name, which go between the headers and the job."""
        self._lines: list[str | Note | Callable[[], None]] = []
        self._declared: dict[str, Variable] = {}
        self.flow = IntegerFlow()
        self._tags: dict[Hashable, int] = {}
        self._numbers = count()

    @abstractmethod
    def materialize(self, value: Value) -> Value:
        """Return a value that can be stored: the same one, or what a lazy one computes."""

    def emit(self, line: str) -> None:
        """Append a line of C++."""
        self._lines.append(line)

    def name(self, stem: str) -> str:
        """Return a new C++ identifier that starts with `stem`."""
        if (number := next(self._numbers)) > _MAX_NAMES:
            raise TooLarge
        return f"{stem}{number}"

    def variable(self, cpp: str, start: str | None = None) -> str:
        """Declare a variable of a C++ type, assign it `start` if given, and return its name.

        One that may hold a pointer starts as zeros here, so that no earlier value is live.
        """
        name = self.name("t")
        self._declared[name] = variable = Variable(cpp, name, not _POINTER_FREE.fullmatch(cpp))
        if start is not None or variable.holds_pointers:
            self.emit(f"{name} = {start or '{}'};")
        return name

    def shared_variable(self, cpp: str, name: str, on_release: str = "") -> str:
        """Declare a variable that is zeros when a record starts, and lasts until it ends.

        Only calls that take `thread` may change it, unless it has an `on_release` (see `Variable`).
        """
        self._declared[name] = Variable(cpp, name, True, is_shared=True, on_release=on_release)
        return name

    def compute(self, type_: Type, code: str) -> Value:
        """Evaluate a C++ expression here, and return the variable that holds its result."""
        name = self.name("t")
        self._declare(name, name, type_)
        self.emit(f"{name} = {code};")
        return Value(type_, name)

    def text(self, literal: str | bytes) -> Value:
        """Return the value of a str or bytes literal."""
        try:
            data = literal.encode() if isinstance(literal, str) else literal
        except UnicodeEncodeError:
            raise Unsupported("a string with a lone surrogate") from None
        name = self.literals.setdefault(data, f"LITERAL{len(self.literals)}")
        narrow = flag(len(data) == len(literal))
        type_ = types.STR if isinstance(literal, str) else types.BYTES
        return Value(type_, f"(Text{{{name}, {len(data)}, {narrow}}})", known=lambda: literal)

    def literal(self, obj: object) -> Value | None:
        """Return the value of a number, a string, None or a tuple of those, or else None."""
        if type(obj) is tuple:
            items = list(map(self.literal, obj))
            return tuple_of(filter(None, items)) if all(items) else None
        makers: dict[type, Callable[[Any], Value]] = {bool: boolean, int: integer, float: real}
        makers |= {str: self.text, bytes: self.text, NoneType: lambda _: NONE}
        return make(obj) if (make := makers.get(type(obj))) else None

    def store(self, name: str, value: Value) -> Type:
        """Write a value to the Python variable `name`, and return the type that was stored."""
        value = self.materialize(value)
        if isinstance(value.type, Union):
            for index, (test, member) in enumerate(zip(value.tests, value.parts, strict=True)):
                self._open_case(index, len(value.tests), test)
                self.store(name, member)
            self.emit("}")
            return value.type
        tag, cell = self._cell(name, value.type)
        self.emit(f"{name}_is = {tag};")
        if cpp_type(value.type):
            self.emit(f"{cell} = {value.code};")
            self.flow.link(cell, value.code)
        for index, item in enumerate(value.parts):
            self.store(f"{cell}_{index}", item)
        return value.type

    def load(self, name: str, type_: Type) -> Value:
        """Return a copy of the Python variable `name`, given the type that it has here."""
        if isinstance(type_, Union):
            tags = [self._cell(name, member)[0] for member in type_.members]
            live = self.variable("int", f"{name}_is")
            parts = tuple(self.load(name, member) for member in type_.members)
            return Value(type_, parts=parts, tests=tuple(f"{live} == {tag}" for tag in tags))
        cell = self._cell(name, type_)[1]
        if isinstance(type_, Tuple):
            items = [self.load(f"{cell}_{i}", item) for i, item in enumerate(type_.items)]
            return tuple_of(items, type_.names)
        if not cpp_type(type_):
            return Value(type_)
        self.flow.link((copy := self.compute(type_, cell)).code, cell)
        return copy

    def _cell(self, name: str, type_: Type) -> tuple[int, str]:
        """Declare the C++ variable that holds one type of `name`. Return its tag and its name."""
        tag = self._tags.setdefault(types.variant_of(type_), len(self._tags))
        owner = name.partition("_")[0]  # the items of a tuple are named after their variable
        self._declare(f"{name}_is", owner, types.INT, "int")
        if cpp_type(type_):
            self._declare(f"{name}_{tag}", owner, type_)
        return tag, f"{name}_{tag}"

    def _declare(self, name: str, owner: str, type_: Type, cpp: str | None = None) -> None:
        """Declare a variable for a value of a type, which only assignments may change."""
        impl, pointers = (
            type_.kind if isinstance(type_, types.Custom) else None,
            holds_pointers(type_),
        )
        untracked = impl if pointers and not getattr(impl, "logs_changes", True) else None
        cpp = cpp or str(cpp_type(type_))
        self._declared[name] = Variable(cpp, owner, pointers, is_value=True, untracked=untracked)

    def _open_case(self, index: int, count: int, test: str) -> None:
        """Emit the start of one case of an if-else chain. The last one's test is left out."""
        opening = "{" if index == count - 1 else f"if ({test}) {{"
        self.emit(f"}} else {opening}" if index else opening)

    def _with_declarations(self) -> list[str]:
        """Return the lines, after the declarations of the variables that they use."""
        body = with_releases([item for item in self._lines if not callable(item)], self._declared)
        zeroed = [(found := _ZEROING.fullmatch(line)) and found[1] for line in body]
        rest = (line for line, name in zip(body, zeroed, strict=True) if not name)
        used = set(re.findall(r"\w+", "\n".join(rest)))
        # The header that has an unused variable's type may not be included.
        body = [line for line, name in zip(body, zeroed, strict=True) if not name or name in used]
        return [f"{v.cpp} {name}{{}};" for name, v in self._declared.items() if name in used] + body
