"""Follows the attributes of a job through its methods, as the places of carried state."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from mrjob.job import MRJob

from gpmr.closures.walk import Closure
from gpmr.compiler.analysis import carried_state, source
from gpmr.compiler.analysis.carried_state import Flow

_READS_ENVIRONMENT = frozenset({"jobconf_from_env", "environ", "getenv"})


class AttributeFlow(Flow):
    """Follows the attributes of a job through its methods."""

    def __init__(self, job: MRJob, own_name: str = "") -> None:
        super().__init__()
        self.escapes = False
        """Whether the job may be used in a way that is not followed."""
        self._job = job
        self._own_name = own_name
        self._functions: list[Any] = []
        self._open: list[Any] = []

    def fresh(self) -> Flow:
        return AttributeFlow(self._job, self._own_name)

    def closure(self) -> Closure:
        """Return all that the functions which were followed lead to, but for the job itself."""
        return Closure(self._functions, packages_of(self._job))

    def reads_environment(self) -> bool:
        """Return whether those functions may read the process's variables."""
        return not _READS_ENVIRONMENT.isdisjoint(self.closure().reader.names)

    def place_of(self, node: ast.AST) -> str | None:
        name = self._attribute_in(node)
        return None if name is None or any(self._members(name)) else name

    def follow(self, node: ast.AST) -> None:
        callee = node.func if isinstance(node, ast.Call) else node
        name = self._attribute_in(callee) or _inherited_in(callee)
        if name and (functions := list(self._members(name))):
            if isinstance(node, ast.Call):
                self.follow_all([*node.args, *node.keywords])
            is_sure = callee is not node and len(functions) == 1
            for function in functions:
                self.follow_function(function, is_sure=is_sure)
        else:
            self.escapes |= isinstance(node, ast.Name) and node.id == self._own_name
            super().follow(node)

    def follow_step(self, function: Any) -> None:
        """Follow a function of a step. Afterwards a name for the job is still that function's."""
        if is_method(self._job, function):
            self.follow_function(function.__func__, is_sure=True)
            self._own_name = _first_parameter(function.__func__)
        else:
            self._functions.append(function)
            self.escapes |= self._job in Closure([function], packages_of(self._job))

    def follow_function(self, function: Any, *, is_sure: bool) -> None:
        """Follow a function that takes the job first. mrjob's own change nothing of a task's."""
        if function in self._open or function in vars(MRJob).values():
            return
        self._functions.append(function)
        definition = source.definition_or_none(function)
        if not (definition and _first_parameter(function)):
            self.escapes = True
            return
        outer, self._own_name = self._own_name, _first_parameter(function)
        self._open.append(function)
        # A step's own function runs to its end, even if it is a generator.
        if len(self._open) == 1:
            self.follow_all(carried_state.body_of(definition))
        else:
            self.follow_call(definition, is_sure=is_sure)
        self._open.pop()
        self._own_name = outer

    def _attribute_in(self, node: ast.AST) -> str | None:
        match node:
            case ast.Attribute(ast.Name(owner), name) if owner == self._own_name:
                return name
        return None

    def _members(self, name: str) -> Iterator[Any]:
        """Yield the methods of that name in the job's classes, or the functions of a property."""
        for member in (vars(base).get(name) for base in type(self._job).__mro__):
            if isinstance(member, property):
                yield from filter(None, (member.fget, member.fset))
            elif isinstance(member, FunctionType):
                yield member
            elif isinstance(member, staticmethod | classmethod):
                self._functions.append(member.__func__)


def packages_of(job: MRJob) -> frozenset[str]:
    """Return the job's package, which counts as the user's even if it is installed."""
    package = (module := type(job).__module__).partition(".")[0]
    return frozenset({module if package == "mrjob" else package})  # as its own examples are


def _first_parameter(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return str(code.co_varnames[0]) if code and code.co_argcount else ""


def _inherited_in(node: ast.AST) -> str | None:
    """Return the name of the member that an expression takes from `super()`, if it does."""
    match node:
        case ast.Attribute(ast.Call(ast.Name("super")), name):
            return name
    return None


def is_method(job: MRJob, function: object) -> bool:
    """Return whether a step's function is bound to this instance of the job."""
    return isinstance(function, MethodType) and function.__self__ is job
