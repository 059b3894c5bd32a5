"""The worker's side of a snapshot: making this process look like the caller's.

The pickles of `snapshot.py` call the functions here. What they change is undone when the first
snapshot of another run arrives, so no run sees what an earlier one left.
"""

from __future__ import annotations

import builtins
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from gpmr.closures import origins, run_state, walk
from gpmr.closures.origins import Origin
from gpmr.closures.process import ProcessState
from gpmr.model import pickles
from gpmr.model.errors import Error, UsageError
from gpmr.model.support.frozen import frozen

_ABSENT = object()
_MOST_RESTORED = 8
_LARGE = 1 << 20
_CLOCK_SLACK = 1.0  # seconds by which a file system may round a time down


class NotRestored(Exception):
    """A snapshot came without its data to a process that does not have it yet."""


@dataclass(eq=False)
class Home:
    """A namespace of the caller's, which is a module in the worker."""

    name: str
    file: str | None
    package: str | None
    is_shared: bool
    """Whether it is in `sys.modules`. A script's namespace belongs to its snapshot alone."""
    module: ModuleType | None = None


@frozen
class Snapshot:
    """Some of the user's objects, with the state of the program and the process around them."""

    name: str
    run: str
    process: ProcessState
    imports: list[Home]
    data: bytes

    def without_large_data(self) -> Snapshot:
        """Return it without its data if that is large, for a worker that may have restored it."""
        return replace(self, data=b"") if len(self.data) > _LARGE else self

    def restore(self) -> Any:
        """Adopt that state in this process and this thread, and return the objects."""
        global _run
        if _run.name != self.run:
            _run.undo(self.process)
            _run = _Run(self.run, (self.process.folder, self.process.path))
        restored = _run.restored.pop(self.name, None) or self._load()
        _run.restored = dict([*_run.restored.items(), (self.name, restored)][-_MOST_RESTORED:])
        content, own_scope, process = restored
        if run_state.current.get(None) is not own_scope:
            run_state.current.set(own_scope)
            process.configure()
        return content

    def _load(self) -> Any:
        if not self.data:
            raise NotRestored
        self.process.enter()
        try:
            for home in self.imports:
                _import(home)
            return pickle.loads(self.data)
        except Error:
            raise
        except Exception as error:
            raise UsageError(f"a worker process cannot load the job: {error!r}") from error


@dataclass
class _Run:
    """What the snapshots of one run have done to this process."""

    name: str = ""
    place: Any = None
    began: float = field(default_factory=time.time)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    restored: dict[str, Any] = field(default_factory=dict)
    """The content of the latest snapshots, by their names."""
    replaced: list[tuple[Any, str, Any]] = field(default_factory=list)
    """Each owner and attribute that was set, with the value that it had."""
    copies: set[str] = field(default_factory=set)
    """The modules that were made without running their code."""
    before_copies: set[str] = field(default_factory=set)
    """The modules that were loaded before any of those."""
    classes: list[type] = field(default_factory=list)

    def undo(self, following: ProcessState) -> None:
        if not self.name:
            return
        for owner, name, value in reversed(self.replaced):
            _assign(owner, name, value)
        pickles.settled.difference_update(self.classes)
        for name in os.environ.keys() - self.environment:
            del os.environ[name]
        os.environ.update(self.environment)
        users = _users_modules()
        has_moved = self.place != (following.folder, following.path)
        if has_moved or any(map(self._has_changed, users.values())):
            stale = users.keys() | self.copies
        else:  # a module that was imported after a copy may hold that copy's classes
            stale = (users.keys() - self.before_copies) | self.copies if self.copies else set()
        for name in stale:
            sys.modules.pop(name, None)

    def _has_changed(self, module: ModuleType) -> bool:
        path = vars(module).get("__file__")
        try:
            return path is not None and os.stat(path).st_ctime >= self.began - _CLOCK_SLACK
        except OSError:
            return module.__name__ not in self.copies


_run = _Run()


def module(home: Home) -> ModuleType:
    """Return a namespace's module. One that has not been imported is made, and starts empty."""
    if home.module is None:
        if home.is_shared and home.name in sys.modules:
            home.module = sys.modules[home.name]
        else:
            home.module = _empty(home.name, home.file) if home.is_shared else ModuleType(home.name)
            vars(home.module).update({"__file__": home.file} if home.file else {})
            vars(home.module).update(__package__=home.package, __builtins__=vars(builtins))
    return home.module


def mirror(made: ModuleType | type, state: tuple[dict[str, Any], frozenset[str]]) -> None:
    """Give a module or a class the caller's attributes, and remove those that the caller lacks."""
    values, absent = state
    gone = {name for name in absent & vars(made).keys() if not walk.is_dunder(name)}
    overwrite(made, values | dict.fromkeys(gone, _ABSENT))
    if isinstance(complete := vars(made).get("__getattr__"), _Completer):
        complete.absent |= absent


def function(code: CodeType, home: Home, cells: tuple[CellType, ...]) -> FunctionType:
    """Return a function whose globals are its module's, and whose closure is still empty."""
    return FunctionType(code, vars(module(home)), None, None, cells)


def fill_function(made: FunctionType, state: tuple[Any, ...]) -> None:
    """Give a function its attributes, its closure's values and the globals that it reads."""
    fields, cells, read, _ = state
    for name, value in fields.items():
        setattr(made, name, value)
    for empty, contents in cells:
        for value in contents:
            empty.cell_contents = value
    owner = sys.modules.get(made.__globals__["__name__"])
    if getattr(owner, "__dict__", None) is made.__globals__:
        overwrite(owner, read)
    else:
        made.__globals__.update(read)


def cell() -> CellType:
    """Return an empty cell, which `fill_function` fills."""
    return CellType()


def named(home: Home, qualified: str) -> Any:
    """Return what the worker's own import of a module has under a dotted name."""
    return reduce(getattr, qualified.split("."), module(home))


def copied(home: Home | None, qualified: str, make: Callable[..., type], parts: Any) -> type:
    """Return a class that is sent by value, unless this process knows it by its name already."""
    owner: Any = module(home) if home else ModuleType("nowhere")
    *path, name = qualified.split(".")
    for part in path:
        if part not in vars(owner):  # the outer class may come later, or not be needed
            overwrite(owner, {part: ModuleType(part)})
        owner = vars(owner)[part]
    if isinstance(known := vars(owner).get(name), type):
        pickles.settled.add(known)
        return known
    overwrite(owner, {name: (made := make(*parts))})
    pickles.settled.discard(made)  # cloudpickle hands out an earlier copy while that lives
    return made


def fill_class(made: type, state: tuple[Callable[[type, Any], object], Any, Any]) -> None:
    """Give a copied class its members. One that was here already keeps the rest of its own."""
    set_whole, whole, members = state
    if made in pickles.settled:
        overwrite(made, members)
        return
    for name in walk.members_of(made).keys() - whole[0].keys():  # it may be an earlier run's
        if isinstance(vars(made)[name], FunctionType) and not walk.is_dunder(name):
            _assign(made, name, _ABSENT)
    set_whole(made, whole)
    pickles.settled.add(made)
    _run.classes.append(made)


def overwrite(owner: Any, values: dict[str, Any]) -> None:
    """Set attributes of a module or a class for the length of the run."""
    for name, value in values.items():
        before = vars(owner).get(name, _ABSENT)
        if not _is_same(before, value):
            _run.replaced.append((owner, name, before))
            _assign(owner, name, value)


def own(owner: Any, name: str, class_name: str) -> Any:
    """Return this process's own value for one that could not be sent, if it is of that class."""
    if type(value := vars(owner).get(name)).__name__ != class_name:
        raise UsageError(
            f"cannot send {owner.__name__}.{name} to a worker process, and importing its module "
            f"there makes no {class_name}. Create that object in a helper with @functools.cache"
        )
    return value


def generator(name: str) -> Any:
    """Return the generator behind the functions of `random` or `numpy.random`."""
    return import_module(name).random.__self__


def ignore(made: Any, state: Any) -> None:
    """Take a state that was sent only for what unpickling it does."""


class _Completer:
    """The `__getattr__` of a copied module. It runs the module's code if anything is missed."""

    def __init__(self, copy: ModuleType) -> None:
        self.absent: frozenset[str] = frozenset()
        self._copy = copy

    def __call__(self, name: str) -> Any:
        if walk.is_dunder(name) or name in self.absent:
            raise AttributeError(f"module {self._copy.__name__!r} has no attribute {name!r}")
        self.complete()
        return getattr(self._copy, name)

    def complete(self) -> None:
        own, spec = vars(self._copy), self._copy.__spec__
        del own["__getattr__"]
        sent = dict(own)
        if spec and spec.loader:
            spec.loader.exec_module(self._copy)
        own.update(sent)


def _import(home: Home) -> None:
    parts, loaded = home.name.split("."), getattr(sys.modules.get(home.name), "__file__", None)
    if loaded and home.file and loaded != home.file and os.path.isfile(home.file):
        del sys.modules[home.name]  # another of that name
    for name in (".".join(parts[: count + 1]) for count in range(len(parts))):
        if name not in sys.modules and name != home.name:
            with suppress(ModuleNotFoundError):
                import_module(name)
        elif name not in sys.modules and _is_on_the_path(home):
            import_module(name)
        elif name not in sys.modules:
            _empty(name, home.file)
        complete = getattr(sys.modules.get(name), "__dict__", {}).get("__getattr__")
        if isinstance(complete, _Completer):
            complete.complete()


def _is_on_the_path(home: Home) -> bool:
    spec = _spec(home.name, home.file)
    return spec is not None and spec == _spec(home.name, None)


def _empty(name: str, file: str | None) -> ModuleType:
    """Put a module, and any package of it, into `sys.modules` without running their code."""
    package, _, last = name.rpartition(".")
    parent = (sys.modules.get(package) or _empty(package, None)) if package else None
    spec = _spec(name, file)
    if not _run.copies:
        _run.before_copies = set(sys.modules)
    sys.modules[name] = made = module_from_spec(spec) if spec else ModuleType(name)
    vars(made)["__getattr__"] = _Completer(made)
    _run.copies.add(name)
    if parent:
        overwrite(parent, {last: made})
    return made


def _spec(name: str, file: str | None) -> ModuleSpec | None:
    """Return how to load a module: from the caller's file, if this machine has that."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = find_spec(name)
    if file and os.path.isfile(file) and not (spec and spec.origin == file):
        return spec_from_file_location(name, file)
    return spec


def _is_same(first: Any, second: Any) -> bool:
    """Return whether one can stay in the other's place. A constant may be compared with `is`."""
    if first is second or type(first) is not type(second) or type(first) not in walk.ATOMS:
        return first is second
    return repr(first) == repr(second) if type(first) is float else bool(first == second)


def _assign(owner: Any, name: str, value: Any) -> None:
    """Set or delete an attribute, past any `__setattr__` of a metaclass or a module."""
    base = type if isinstance(owner, type) else ModuleType
    if value is not _ABSENT:
        base.__setattr__(owner, name, value)
    elif name in vars(owner):
        base.__delattr__(owner, name)


def _users_modules() -> dict[str, ModuleType]:
    return {
        name: one
        for name, one in list(sys.modules.items())
        if isinstance(one, ModuleType) and vars(one).get("__spec__") and name != "__main__"
        if origins.of(one) is Origin.USER
    }
