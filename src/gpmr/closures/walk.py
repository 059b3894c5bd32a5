"""The one traversal of everything that a function reads.

The purity check, the cache of translations, the checkpoint's fingerprint and the snapshots for
workers all take their view of the user's program from here. The walk runs none of that program. It
follows

- the user's functions, to their globals, closures, defaults and imports;
- the user's classes, to their bases and all their members;
- the user's modules and packages, to each attribute whose name any of those functions uses;
- any other object, to whatever it holds.

It stops at a library's code, but not at the user's objects that such code holds.
"""

from __future__ import annotations

import builtins
import gc
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from itertools import islice
from pathlib import Path
from types import CellType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpmr.closures import bytecode, origins
from gpmr.closures.origins import Origin
from gpmr.model.data.side import LookupTable
from gpmr.model.support.frozen import frozen

CodeOwner = FunctionType | ModuleType | type

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
"""The immutable types that hold no other object."""
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter", "methodcaller"})
LEAVES = ATOMS | {re.Pattern}
"""The types whose objects lead to nothing that a job can change or call."""
_IMMUTABLE = frozenset({FunctionType, tuple, frozenset})
_NO_IDS = np.empty(0, np.uint64)
_MIN_BULK_OBJECTS = 1000
"""A level of the walk with more objects is handled in bulk, which has a higher fixed cost."""


@frozen
class ReferenceReader:
    """The rules for what a single function, module or class of a job refers to."""

    names: frozenset[str] = frozenset()
    """Every global and attribute name that the job's functions use."""
    packages: frozenset[str] = frozenset()
    """Installed packages or modules that count as the user's, since they hold the job."""

    def is_user_code(self, obj: CodeOwner) -> bool:
        """Return whether a function, module or class is the user's, and so is followed."""
        if (origin := origins.of(obj)) is not Origin.INSTALLED or not self.packages:
            return origin is Origin.USER
        if isinstance(obj, ModuleType):
            module_name = obj.__name__ if _has_source(obj) else ""
        else:
            module_name = getattr(obj, "__globals__", {}).get("__name__", obj.__module__)
        return not self.packages.isdisjoint((module_name, str(module_name).partition(".")[0]))

    def globals_of(self, function: FunctionType) -> dict[str, Any]:
        """Return the globals that a function reads, with any that were added to the built-ins."""
        namespace, builtin_values, found = function.__globals__, vars(builtins), {}
        for name in bytecode.references(function.__code__).globals:
            if name in namespace:
                found[name] = namespace[name]
            elif name in builtin_values and self._may_be_user_set(builtin_values[name]):
                found[name] = builtin_values[name]
        return found

    def imports_of(self, function: FunctionType) -> dict[str, ModuleType]:
        """Return the user's loaded modules that a function imports as it runs, by name."""
        modules = {name: sys.modules.get(name) for name in imported_names(function)}
        return {
            n: m for n, m in modules.items() if isinstance(m, ModuleType) and self.is_user_code(m)
        }

    def attributes_of(self, module: ModuleType) -> dict[str, Any]:
        """Return the attributes of a module that the job may read.

        For a library's module, these are its submodules and what the user may have assigned to it:
        public constants, and the user's own functions.
        """
        namespace = vars(module)
        if self.is_user_code(module):
            wanted = namespace.keys() if self.names & _REFLECTION else self.names & namespace.keys()
            names = {name for name in wanted if not is_dunder(name)}
            names |= (
                {"__getattr__"} if isinstance(namespace.get("__getattr__"), FunctionType) else set()
            )
            return {name: namespace[name] for name in sorted(names)}
        has_constants = origins.of(module) is Origin.INSTALLED
        return {
            name: value
            for name in sorted(self.names & namespace.keys())
            if (has_constants and not name.startswith("_")) or type(namespace[name]) not in ATOMS
            if self._may_be_user_set(value := namespace[name]) or _is_submodule(value, module)
        }

    def _may_be_user_set(self, value: Any) -> bool:
        return type(value) in ATOMS or (type(value) is FunctionType and self.is_user_code(value))


@frozen
class NamedFunction:
    """A function that a job refers to directly, with the arguments that are bound in advance."""

    function: Any
    bound: dict[str, Any]


class Closure:
    """The transitive closure of what some root objects, such as a job's functions, can read."""

    def __init__(self, roots: Iterable[Any], packages: frozenset[str] = frozenset()) -> None:
        self.reader = ReferenceReader(packages=packages)
        self.functions: list[FunctionType] = []
        """The user's functions that were reached."""
        self.classes: list[type] = []
        """The user's classes that were reached."""
        self._modules: list[ModuleType] = []
        self._seen: dict[int, Any] = {}
        self._sorted_ids = _NO_IDS
        self._names: set[str] = set()
        self.is_immutable = True
        """Whether it holds nothing mutable apart from the functions themselves."""
        pending, attributes = list(roots), set[int]()
        # A newly seen name may be an attribute of a module that has already been visited.
        while pending:
            while pending:
                pending = self._visit_level(pending)
            self.reader = ReferenceReader(frozenset(self._names), packages)
            if not self._modules:
                break
            found = (v for m in self._modules for v in self.reader.attributes_of(m).values())
            pending = [value for value in found if id(value) not in attributes]
            attributes.update(map(id, pending))

    def __contains__(self, obj: object) -> bool:
        return id(obj) in self._seen

    @property
    def uses_hash(self) -> bool:
        """Whether a function calls `hash`, other than to hash its own object."""
        codes = (f.__code__ for f in self.functions if f.__code__.co_name != "__hash__")
        return any("hash" in bytecode.references(code).globals for code in codes)

    @cached_property
    def unloaded_modules(self) -> dict[str, Path]:
        """The source file of each user's module that is imported but not yet loaded."""
        found: dict[str, Path] = {}
        pending = [name for function in self.functions for name in imported_names(function)]
        while pending:
            if (name := pending.pop()) in found or name in sys.modules:
                continue
            with suppress(ImportError, OSError, SyntaxError, ValueError):
                if (path := _source_file(name)) and origins.of_file(str(path)) is Origin.USER:
                    found[name] = path
                    package = name if path.stem == "__init__" else name.rpartition(".")[0]
                    code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
                    pending += _absolute_names(bytecode.references(code).imports, package)
        return dict(sorted(found.items()))

    def helpers(self, root: Any) -> Iterator[NamedFunction]:
        """Yield the root's function, then the user's functions that it names, transitively.

        Methods are left out, unless they are already bound or are an object's `__call__`.
        """
        pending, seen = [root], set[FunctionType]()
        while pending:
            if (helper := unwrap(pending.pop())) is None or (function := helper.function) in seen:
                continue
            if seen and not self.reader.is_user_code(function):
                continue
            seen.add(function)
            yield helper
            read = [*self.reader.globals_of(function).values(), *cells_of(function).values()]
            read += helper.bound.values()
            names = bytecode.references(function.__code__).names
            for module in [obj for obj in read if isinstance(obj, ModuleType)]:
                read += [vars(module)[name] for name in names & vars(module).keys()]
            pending += filter(callable, read)

    def _visit_level(self, level: list[Any]) -> list[Any]:
        """Visit one level of the breadth-first walk, and return the next.

        Side data may have millions of objects, so plain data runs no Python code per object. In a
        large level, objects that the garbage collector does not track are skipped.
        """
        if len(level) > _MIN_BULK_OBJECTS:
            self.is_immutable = False
            level = list(filter(gc.is_tracked, level))
        else:
            level = [obj for obj in level if type(obj) not in LEAVES]
        if all(type(obj) is FunctionType for obj in level):
            return [
                obj for function in self._mark_seen(level) for obj in self._visit_function(function)
            ]
        self.is_immutable &= _IMMUTABLE.issuperset(map(type, level))
        found: list[Any] = []
        visitors = {
            class_: visitor
            for class_ in set(map(type, level))
            if (visitor := self._visitor_for(class_))
        }
        if visitors:
            for obj in self._mark_seen([obj for obj in level if type(obj) in visitors]):
                found += visitors[type(obj)](obj)
            level = [obj for obj in level if type(obj) not in visitors]
        if not self._mark_seen_in_bulk(level):
            level = [obj for obj in self._mark_seen(level) if not _is_large_and_flat(obj)]
        return found + gc.get_referents(*level)

    def _mark_seen(self, objects: list[Any]) -> list[Any]:
        """Mark these objects as seen, and return those that are new, each once."""
        known = len(self._seen)
        self._seen.update(zip(map(id, objects), objects, strict=True))
        return list(islice(reversed(self._seen.values()), len(self._seen) - known))

    def _mark_seen_in_bulk(self, objects: list[Any]) -> bool:
        """Mark a large level as seen if none of it repeats, and return whether that was done.

        Sorting ids is far faster than hashing them. Objects marked here do not count for `in`.
        """
        if len(objects) <= _MIN_BULK_OBJECTS:
            return False
        ids = np.sort(np.append(self._sorted_ids, np.fromiter(map(id, objects), np.uint64)))
        if are_new := bool(np.diff(ids).all()):
            self._sorted_ids = ids
        return are_new

    def _visitor_for(self, class_: type) -> Callable[[Any], Iterable[Any]] | None:
        """Return the visitor for instances of a class, or None to use `gc.get_referents`."""
        if class_ is FunctionType:
            return self._visit_function
        if issubclass(class_, type):
            return self._visit_class
        if issubclass(class_, ModuleType):
            return self._visit_module
        if class_ is np.ndarray:
            return lambda array: array.flat if array.dtype == object else ()
        if issubclass(class_, LookupTable):  # whose rows lead to their device
            return lambda table: (table._entry.key_types, table._entry.value_types)
        logger = getattr(sys.modules.get("logging"), "Logger", FrameType)
        # A frame or a logger leads to most of the process, and neither is side data.
        return (lambda obj: ()) if issubclass(class_, FrameType | logger) else None

    def _visit_function(self, function: FunctionType) -> list[Any]:
        referents = [*cells_of(function).values(), *vars(function).values()]
        if not self.reader.is_user_code(function):
            self.is_immutable = False  # it is not followed, so it may reach anything
            return referents
        self.functions.append(function)
        self._names |= bytecode.references(function.__code__).names
        referents += defaults_of(function).values()
        referents += self.reader.globals_of(function).values()
        if bytecode.references(function.__code__).imports:
            self.is_immutable = False
            referents += self.reader.imports_of(function).values()
        return referents

    def _visit_class(self, class_: type) -> list[Any]:
        if not self.reader.is_user_code(class_):
            return []
        self.classes.append(class_)
        return [type(class_), *class_.__bases__, *members_of(class_).values()]

    def _visit_module(self, module: ModuleType) -> list[Any]:
        self._modules.append(module)
        return []


def closure_of(functions: list[Any], data: Sequence[Any] = ()) -> Closure:
    """Return the closure of a job's functions and of other `data` that it uses.

    If a function is itself in an installed package, and is not a wrapper around the user's code,
    that package counts as the user's and is followed too.
    """
    closure, packages = Closure([*functions, *data]), set[str]()
    for root in functions:
        helper = None if any(root is f for f in closure.functions) else unwrap(root)
        if helper and origins.of(helper.function) is Origin.INSTALLED:
            is_wrapper = Closure([root]).functions
            packages |= set() if is_wrapper else {str(helper.function.__module__).partition(".")[0]}
    return Closure([*functions, *data], frozenset(packages)) if packages else closure


def _is_large_and_flat(obj: object) -> bool:
    """Return whether an object is a large dict that holds nothing which the walk would follow."""
    return type(obj) is dict and len(obj) > _MIN_BULK_OBJECTS and not gc.is_tracked(obj)


def members_of(class_: type) -> dict[str, Any]:
    """Return the methods and attributes that a class defines, without Python's bookkeeping."""
    return {
        name: member
        for name, member in vars(class_).items()
        if name not in ("_abc_impl", "__annotate_func__")
        if not is_dunder(name) or isinstance(member, FunctionType | classmethod | staticmethod)
    }


def cells_of(function: FunctionType) -> dict[str, Any]:
    """Return the values of a function's closure by name, without those that are not set yet."""
    if function.__closure__ is None:
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
    return {name: value for name, cell in cells for value in contents_of(cell)}


def contents_of(cell: CellType) -> list[Any]:
    """Return a cell's value as a list of one, or an empty list if the cell is not set."""
    return gc.get_referents(cell)


def imported_names(function: FunctionType) -> list[str]:
    """Return the full name of everything that a function's `import` statements may load."""
    imports = bytecode.references(function.__code__).imports
    return _absolute_names(imports, function.__globals__.get("__package__")) if imports else []


def unwrap(obj: Any) -> NamedFunction | None:
    """Return the Python function behind a partial, a method or a callable object, if any."""
    positional: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    if isinstance(obj, partial):
        obj, positional, keywords = obj.func, obj.args, obj.keywords
    if not isinstance(obj, FunctionType | MethodType | type):
        obj = getattr(obj, "__call__", None)  # noqa: B004
    if isinstance(obj, MethodType):
        obj, positional = obj.__func__, (obj.__self__, *positional)
    if not isinstance(obj, FunctionType):
        return None
    names = obj.__code__.co_varnames[: obj.__code__.co_argcount]
    return NamedFunction(obj, dict(zip(names, positional, strict=False)) | keywords)


def defaults_of(function: FunctionType) -> dict[str, Any]:
    """Return the default values of a function's parameters, by name."""
    if function.__defaults__ is None:
        return dict(function.__kwdefaults__ or {})
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    pairs = zip(reversed(names), reversed(function.__defaults__), strict=False)
    return dict(pairs) | (function.__kwdefaults__ or {})


def default_of(function: FunctionType, name: str) -> Any:
    """Return the default value of one of a function's parameters."""
    return defaults_of(function)[name]


def vars_of(obj: Any) -> Mapping[str, Any]:
    """Return an object's own attributes, if it has any, without running its `__getattr__`."""
    try:
        namespace: Mapping[str, Any] = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return {}
    return namespace


def is_dunder(name: str) -> bool:
    """Return whether a name is one of Python's special ones, such as `__len__`."""
    return name.startswith("__") and name.endswith("__")


def _is_submodule(value: Any, module: ModuleType) -> bool:
    inner = isinstance(value, ModuleType) and vars(value).get("__name__", "")
    return bool(inner and inner.startswith(f"{module.__name__}.") and inner in sys.modules)


def _has_source(module: ModuleType) -> bool:
    return str(vars(module).get("__file__") or ".py").endswith(".py")


def _absolute_names(imports: Iterable[bytecode.Import], package: str | None) -> list[str]:
    """Return the absolute name of each module, parent package and member that is imported."""
    found = []
    for module, names in imports:
        with suppress(ImportError):
            parts = resolve_name(module, package).split(".")
            found += [".".join(parts[: count + 1]) for count in range(len(parts))]
            found += [".".join([*parts, name]) for name in names]
    return found


def _source_file(name: str) -> Path | None:
    """Return the file that importing a module would run, without importing its packages."""
    top, *inner = name.split(".")
    spec = find_spec(top)
    for part in inner:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None
