"""The one walk over what a function reads.

The purity check, the build cache, the checkpoint's fingerprint and shipping to workers all take
their view of the user's program from here. The walk runs none of that program, and follows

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
from gpmr.model.support.frozen import frozen

Code = FunctionType | ModuleType | type

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter", "methodcaller"})
_LEAVES = ATOMS | {re.Pattern}
_IMMUTABLE = frozenset({FunctionType, tuple, frozenset})
_NO_IDS = np.empty(0, np.uint64)
_MANY = 1000  # objects; of more, those that the collector does not track are passed over


@frozen
class ReferenceReader:
    """Says what one function, module or class of a job reads."""

    names: frozenset[str] = frozenset()
    """Those that the job's functions use."""
    packages: frozenset[str] = frozenset()
    """Installed packages that count as the user's, since the job's own functions are in them."""

    def is_user_code(self, obj: Code) -> bool:
        """Return whether the walk follows this function, module or class."""
        if (origin := origins.of(obj)) is not Origin.INSTALLED or not self.packages:
            return origin is Origin.USER
        if isinstance(obj, ModuleType):
            home = obj.__name__ if _has_source(obj) else ""
        else:
            home = getattr(obj, "__globals__", {}).get("__name__", obj.__module__)
        return str(home).partition(".")[0] in self.packages

    def globals_of(self, function: FunctionType) -> dict[str, Any]:
        """Return the globals that a function reads, with any that were added to the built-ins."""
        own, added, found = function.__globals__, vars(builtins), {}
        for name in bytecode.references(function.__code__).globals:
            if name in own:
                found[name] = own[name]
            elif name in added and self._is_setting(added[name]):
                found[name] = added[name]
        return found

    def imports_of(self, function: FunctionType) -> dict[str, ModuleType]:
        """Return the user's loaded modules that a function imports as it runs, by name."""
        modules = {name: sys.modules.get(name) for name in imported_names(function)}
        return {
            n: m for n, m in modules.items() if isinstance(m, ModuleType) and self.is_user_code(m)
        }

    def attributes_of(self, module: ModuleType) -> dict[str, Any]:
        """Return the attributes of a module that the job may read.

        Of a library's module those are its submodules, and what the user may have put there:
        public constants, and functions of their own.
        """
        own = vars(module)
        if self.is_user_code(module):
            wanted = own.keys() if self.names & _REFLECTION else self.names & own.keys()
            names = {name for name in wanted if not is_dunder(name)}
            names |= {"__getattr__"} if isinstance(own.get("__getattr__"), FunctionType) else set()
            return {name: own[name] for name in sorted(names)}
        has_settings = origins.of(module) is Origin.INSTALLED
        return {
            name: value
            for name in sorted(self.names & own.keys())
            if (has_settings and not name.startswith("_")) or type(own[name]) not in ATOMS
            if self._is_setting(value := own[name]) or _is_submodule(value, module)
        }

    def _is_setting(self, value: Any) -> bool:
        return type(value) in ATOMS or (type(value) is FunctionType and self.is_user_code(value))


@frozen
class NamedFunction:
    """A function that a job names outright, with the arguments that are fixed in advance."""

    function: Any
    bound: dict[str, Any]


class Closure:
    """Everything that some objects, such as a job's functions, can read."""

    def __init__(self, roots: Iterable[Any], packages: frozenset[str] = frozenset()) -> None:
        self.reader = ReferenceReader(packages=packages)
        self.functions: list[FunctionType] = []
        """The user's, as are the `classes`."""
        self.classes: list[type] = []
        self._modules: list[ModuleType] = []
        self._seen: dict[int, Any] = {}
        self._sorted_ids = _NO_IDS
        self._names: set[str] = set()
        self.is_immutable = True
        """Whether it holds nothing that could change, but for the functions themselves."""
        pending, attributes = list(roots), set[int]()
        while pending:  # each new name may lead further into a module that is known already
            while pending:
                pending = self._visit(pending)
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
        """The source files of the user's modules that the functions import but nothing has yet."""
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
                    pending += _resolved(bytecode.references(code).imports, package)
        return dict(sorted(found.items()))

    def helpers(self, root: Any) -> Iterator[NamedFunction]:
        """Yield the root's function and the user's functions that it names, and so on.

        Methods are left out, unless they are bound already or are an object's `__call__`.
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

    def _visit(self, level: list[Any]) -> list[Any]:
        """Note the objects that are new, and return what they lead to.

        Side data may have millions of objects, so plain ones cost no Python code each.
        """
        if len(level) > _MANY:
            self.is_immutable = False
            level = list(filter(gc.is_tracked, level))
        else:
            level = [obj for obj in level if type(obj) not in _LEAVES]
        if all(type(obj) is FunctionType for obj in level):
            return [obj for function in self._new(level) for obj in self._function(function)]
        self.is_immutable &= _IMMUTABLE.issuperset(map(type, level))
        found: list[Any] = []
        rules = {class_: rule for class_ in set(map(type, level)) if (rule := self._rule(class_))}
        if rules:
            for obj in self._new([obj for obj in level if type(obj) in rules]):
                found += rules[type(obj)](obj)
            level = [obj for obj in level if type(obj) not in rules]
        return found + gc.get_referents(*(level if self._are_all_new(level) else self._new(level)))

    def _new(self, things: list[Any]) -> list[Any]:
        """Note these objects, and return those that are new, each once."""
        known = len(self._seen)
        self._seen.update(zip(map(id, things), things, strict=True))
        return list(islice(reversed(self._seen.values()), len(self._seen) - known))

    def _are_all_new(self, things: list[Any]) -> bool:
        """Note many objects at once if none repeats. Sorting ids is far faster than hashing."""
        if len(things) <= _MANY:
            return False
        ids = np.sort(np.append(self._sorted_ids, np.fromiter(map(id, things), np.uint64)))
        if are_new := bool(np.diff(ids).all()):
            self._sorted_ids = ids
        return are_new

    def _rule(self, class_: type) -> Callable[[Any], Iterable[Any]] | None:
        """Return what follows an object of this class, or None if that is all that it holds."""
        if class_ is FunctionType:
            return self._function
        if issubclass(class_, type):
            return self._class
        if issubclass(class_, ModuleType):
            return self._module
        if class_ is np.ndarray:
            return lambda array: array.flat if array.dtype == object else ()
        logger = getattr(sys.modules.get("logging"), "Logger", FrameType)
        # Either of these leads to most of the process, and neither is side data.
        return (lambda obj: ()) if issubclass(class_, FrameType | logger) else None

    def _function(self, function: FunctionType) -> list[Any]:
        held = [*cells_of(function).values(), *vars(function).values()]
        if not self.reader.is_user_code(function):
            self.is_immutable = False  # since it is not followed
            return held
        self.functions.append(function)
        self._names |= bytecode.references(function.__code__).names
        held += defaults_of(function).values()
        held += self.reader.globals_of(function).values()
        if bytecode.references(function.__code__).imports:
            self.is_immutable = False
            held += self.reader.imports_of(function).values()
        return held

    def _class(self, class_: type) -> list[Any]:
        if not self.reader.is_user_code(class_):
            return []
        self.classes.append(class_)
        return [type(class_), *class_.__bases__, *members_of(class_).values()]

    def _module(self, module: ModuleType) -> list[Any]:
        self._modules.append(module)
        return []


def closure_of(functions: list[Any], data: Sequence[Any] = ()) -> Closure:
    """Return the closure of a job's functions and of other `data` that it uses.

    A job that was installed as a package is followed through that package.
    """
    closure, packages = Closure([*functions, *data]), set[str]()
    for root in functions:
        helper = None if any(root is f for f in closure.functions) else unwrap(root)
        if helper and origins.of(helper.function) is Origin.INSTALLED:
            is_wrapper = Closure([root]).functions
            packages |= set() if is_wrapper else {str(helper.function.__module__).partition(".")[0]}
    return Closure([*functions, *data], frozenset(packages)) if packages else closure


def members_of(class_: type) -> dict[str, Any]:
    """Return a class's own methods and attributes, without the bookkeeping of Python's."""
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
    """Return a list of a cell's value, or an empty one."""
    return gc.get_referents(cell)


def imported_names(function: FunctionType) -> list[str]:
    """Return the full name of everything that a function's `import` statements may load."""
    imports = bytecode.references(function.__code__).imports
    return _resolved(imports, function.__globals__.get("__package__")) if imports else []


def unwrap(obj: Any) -> NamedFunction | None:
    """Return the Python function behind a partial, a method or a callable object, if any."""
    first: tuple[Any, ...] = ()
    named: dict[str, Any] = {}
    if isinstance(obj, partial):
        obj, first, named = obj.func, obj.args, obj.keywords
    if not isinstance(obj, FunctionType | MethodType | type):
        obj = getattr(obj, "__call__", None)  # noqa: B004
    if isinstance(obj, MethodType):
        obj, first = obj.__func__, (obj.__self__, *first)
    if not isinstance(obj, FunctionType):
        return None
    names = obj.__code__.co_varnames[: obj.__code__.co_argcount]
    return NamedFunction(obj, dict(zip(names, first, strict=False)) | named)


def defaults_of(function: FunctionType) -> dict[str, Any]:
    """Return the default values of a function's parameters, by name."""
    if function.__defaults__ is None:
        return dict(function.__kwdefaults__ or {})
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def vars_of(obj: Any) -> Mapping[str, Any]:
    """Return an object's own attributes, if it has any, without running its `__getattr__`."""
    try:
        own: Mapping[str, Any] = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return {}
    return own


def is_dunder(name: str) -> bool:
    """Return whether a name is one of Python's special ones, such as `__len__`."""
    return name.startswith("__") and name.endswith("__")


def _is_submodule(value: Any, module: ModuleType) -> bool:
    inner = isinstance(value, ModuleType) and vars(value).get("__name__", "")
    return bool(inner and inner.startswith(f"{module.__name__}.") and inner in sys.modules)


def _has_source(module: ModuleType) -> bool:
    return str(vars(module).get("__file__") or ".py").endswith(".py")


def _resolved(imports: Iterable[bytecode.Import], package: str | None) -> list[str]:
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
