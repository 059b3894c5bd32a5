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
        self._lines: list[str | Callable[[], None]] = []
        self._declared: dict[str, str] = {}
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
        """Declare a variable of a C++ type, assign it `start` if given, and return its name."""
        name = self.name("t")
        self._declared[name] = cpp
        if start is not None:
            self.emit(f"{name} = {start};")
        return name

    def compute(self, type_: Type, code: str) -> Value:
        """Evaluate a C++ expression here, and return the variable that holds its result."""
        return Value(type_, self.variable(str(cpp_type(type_)), code))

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
            for test, member in zip(value.tests, value.parts, strict=True):
                self.emit(f"if ({test}) {{")
                self.store(name, member)
                self.emit("}")
            return value.type
        tag, cell = self._cell(name, value.type)
        self.emit(f"{name}_is = {tag};")
        if cpp_type(value.type):
            self.emit(f"{cell} = {value.code};")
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
        return self.compute(type_, cell) if cpp_type(type_) else Value(type_)

    def _cell(self, name: str, type_: Type) -> tuple[int, str]:
        """Declare the C++ variable that holds one type of `name`. Return its tag and its name."""
        tag = self._tags.setdefault(types.variant_of(type_), len(self._tags))
        self._declared[f"{name}_is"] = "int"
        if cpp := cpp_type(type_):
            self._declared[f"{name}_{tag}"] = cpp
        return tag, f"{name}_{tag}"

    def _with_declarations(self) -> list[str]:
        """Return the lines, after the declarations of the variables that they use."""
        body = [str(line) for line in self._lines]
        used = set(re.findall(r"\w+", "\n".join(body)))
        return [f"{cpp} {name}{{}};" for name, cpp in self._declared.items() if name in used] + body
