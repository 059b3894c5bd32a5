"""The worker's side of a snapshot, which makes this process look like the caller's.

The pickles that `snapshot.py` writes call the functions here as they are loaded. Every change is
logged, and undone when the first snapshot of another run arrives, so no run sees what an earlier
one left behind.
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
_MAX_RESTORED_SNAPSHOTS = 8  # more would reload less often, but keep more side data alive
_LARGE_SNAPSHOT_BYTES = 1 << 20  # above this, resending costs more than risking `NotRestored`
_CLOCK_SLACK_SECONDS = 1.0  # by how much a file system may round a timestamp down


class NotRestored(Exception):
    """A snapshot arrived without its data, in a process that has not restored it before."""


@dataclass(eq=False)
class GlobalsRef:
    """A reference to one of the caller's global namespaces, which is a module in the worker."""

    name: str
    file: str | None
    package: str | None
    is_shared: bool
    """Whether it is in `sys.modules`. A script's namespace belongs to its snapshot alone."""
    module: ModuleType | None = None
    """The worker's module, once `get_module` has found or made it."""


@frozen
class Snapshot:
    """Some of the user's objects, pickled with the program and process state that they read."""

    name: str
    """A unique id, by which a worker knows a snapshot that it has restored before."""
    run: str
    """The id of the run that it belongs to."""
    process: ProcessState
    imports: list[GlobalsRef]
    """The modules to import before `data` is unpickled."""
    data: bytes

    def without_large_data(self) -> Snapshot:
        """Return a copy that omits large data, for a worker that has probably restored it."""
        return replace(self, data=b"") if len(self.data) > _LARGE_SNAPSHOT_BYTES else self

    def restore(self) -> Any:
        """Adopt the snapshot's state in this process and thread, and return its objects.

        Raises:
            NotRestored: Its data was omitted, and this process does not have it.
            UsageError: The job cannot be loaded in this process.
        """
        global _undo_log
        if _undo_log.name != self.run:
            _undo_log.undo(self.process)
            _undo_log = _UndoLog(self.run, (self.process.folder, self.process.path))
        restored = _undo_log.restored.pop(self.name, None) or self._load()
        _undo_log.restored = dict(
            [*_undo_log.restored.items(), (self.name, restored)][-_MAX_RESTORED_SNAPSHOTS:]
        )
        content, state, process = restored
        if run_state.current.get(None) is not state:
            run_state.current.set(state)
            process.configure()
        return content

    def _load(self) -> Any:
        if not self.data:
            raise NotRestored
        self.process.enter()
        try:
            for ref in self.imports:
                _import(ref)
            return pickle.loads(self.data)
        except Error:
            raise
        except Exception as error:
            raise UsageError(f"a worker process cannot load the job: {error!r}") from error


@dataclass
class _UndoLog:
    """The changes that the snapshots of one run have made to this process."""

    name: str = ""
    location: Any = None
    """The run's working folder and `sys.path`."""
    start_time: float = field(default_factory=time.time)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    restored: dict[str, Any] = field(default_factory=dict)
    """The contents of the most recently used snapshots, by name."""
    replaced: list[tuple[Any, str, Any]] = field(default_factory=list)
    """The owner, name and previous value of each attribute that was set."""
    copied_modules: set[str] = field(default_factory=set)
    """The modules that were created without running their code."""
    loaded_before_copies: set[str] = field(default_factory=set)
    """The modules that were loaded before the first of those was created."""
    classes: list[type] = field(default_factory=list)

    def undo(self, next_process: ProcessState) -> None:
        """Revert the changes, and unload the modules that the next run must import afresh."""
        if not self.name:
            return
        for owner, name, value in reversed(self.replaced):
            _assign(owner, name, value)
        pickles.settled.difference_update(self.classes)
        for name in os.environ.keys() - self.environment:
            del os.environ[name]
        os.environ.update(self.environment)
        user_modules = _user_modules()
        has_moved = self.location != (next_process.folder, next_process.path)
        if has_moved or any(map(self._has_changed, user_modules.values())):
            stale = user_modules.keys() | self.copied_modules
        else:  # a module that was imported after a copy may hold that copy's classes
            stale = (
                (user_modules.keys() - self.loaded_before_copies) | self.copied_modules
                if self.copied_modules
                else set()
            )
        for name in stale:
            sys.modules.pop(name, None)

    def _has_changed(self, module: ModuleType) -> bool:
        """Return whether a module's file has changed or vanished since the run began."""
        path = vars(module).get("__file__")
        try:
            return (
                path is not None
                and os.stat(path).st_ctime >= self.start_time - _CLOCK_SLACK_SECONDS
            )
        except OSError:
            return module.__name__ not in self.copied_modules


_undo_log = _UndoLog()


def get_module(ref: GlobalsRef) -> ModuleType:
    """Return the module for a namespace, creating an empty one if it has not been imported."""
    if ref.module is None:
        if ref.is_shared and ref.name in sys.modules:
            ref.module = sys.modules[ref.name]
        else:
            ref.module = (
                _register_empty_module(ref.name, ref.file)
                if ref.is_shared
                else ModuleType(ref.name)
            )
            vars(ref.module).update({"__file__": ref.file} if ref.file else {})
            vars(ref.module).update(__package__=ref.package, __builtins__=vars(builtins))
    return ref.module


def mirror(owner: ModuleType | type, state: tuple[dict[str, Any], frozenset[str]]) -> None:
    """Give a module or a class the caller's attributes, and remove those that the caller lacks."""
    values, absent = state
    gone = {name for name in absent & vars(owner).keys() if not walk.is_dunder(name)}
    overwrite(owner, values | dict.fromkeys(gone, _ABSENT))
    if isinstance(loader := vars(owner).get("__getattr__"), _LazyModuleLoader):
        loader.absent |= absent


def make_function(code: CodeType, ref: GlobalsRef, cells: tuple[CellType, ...]) -> FunctionType:
    """Create a function on its module's globals. `fill_function` supplies the rest."""
    return FunctionType(code, vars(get_module(ref)), None, None, cells)


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    """Give a function its attributes, its closure's values and the globals that it reads."""
    fields, cells, globals_read, _ = state
    for name, value in fields.items():
        setattr(function, name, value)
    for cell, contents in cells:
        for value in contents:
            cell.cell_contents = value
    owner = sys.modules.get(function.__globals__["__name__"])
    if getattr(owner, "__dict__", None) is function.__globals__:
        overwrite(owner, globals_read)
    else:
        function.__globals__.update(globals_read)


def make_cell() -> CellType:
    """Return an empty cell, which `fill_function` fills."""
    return CellType()


def find_by_name(ref: GlobalsRef, qualified_name: str) -> Any:
    """Return the object with a dotted name in the worker's own import of a module."""
    return reduce(getattr, qualified_name.split("."), get_module(ref))


def make_class(
    ref: GlobalsRef | None, qualified_name: str, make: Callable[..., type], arguments: Any
) -> type:
    """Create a class that was sent by value, unless this process already has one of its name."""
    owner: Any = get_module(ref) if ref else ModuleType("nowhere")
    *path, name = qualified_name.split(".")
    for part in path:
        if part not in vars(owner):  # the outer class may come later, or not be needed
            overwrite(owner, {part: ModuleType(part)})
        owner = vars(owner)[part]
    if isinstance(known := vars(owner).get(name), type):
        pickles.settled.add(known)
        return known
    overwrite(owner, {name: (class_ := make(*arguments))})
    pickles.settled.discard(class_)  # cloudpickle reuses an earlier copy that is still alive
    return class_


def fill_class(class_: type, state: tuple[Callable[[type, Any], object], Any, Any]) -> None:
    """Set a copied class's members. A class that was already here keeps its other members."""
    set_state, full_state, members = state
    if class_ in pickles.settled:
        overwrite(class_, members)
        return
    for name in walk.members_of(class_).keys() - full_state[0].keys():  # it may be an earlier run's
        if isinstance(vars(class_)[name], FunctionType) and not walk.is_dunder(name):
            _assign(class_, name, _ABSENT)
    set_state(class_, full_state)
    pickles.settled.add(class_)
    _undo_log.classes.append(class_)


def overwrite(owner: Any, values: dict[str, Any]) -> None:
    """Set attributes of a module or a class until the run's changes are undone."""
    for name, value in values.items():
        before = vars(owner).get(name, _ABSENT)
        if not _is_same(before, value):
            _undo_log.replaced.append((owner, name, before))
            _assign(owner, name, value)


def local_value(owner: Any, name: str, class_name: str) -> Any:
    """Return this process's own value for an attribute that could not be pickled.

    Raises:
        UsageError: Importing the module here did not create an object of the same class.
    """
    if type(value := vars(owner).get(name)).__name__ != class_name:
        raise UsageError(
            f"cannot send {owner.__name__}.{name} to a worker process, and importing its module "
            f"there makes no {class_name}. Create that object in a helper with @functools.cache"
        )
    return value


def default_generator(name: str) -> Any:
    """Return the generator behind the functions of `random` or `numpy.random`."""
    return import_module(name).random.__self__


def ignore(obj: Any, state: Any) -> None:
    """Discard a pickle's state, which was sent only for the side effects of unpickling it."""


class _LazyModuleLoader:
    """The `__getattr__` of a copied module, which runs its code if an attribute was not sent."""

    def __init__(self, module: ModuleType) -> None:
        self.absent: frozenset[str] = frozenset()
        """Names that the caller's module lacks too, and so are no reason to run the code."""
        self._module = module

    def __call__(self, name: str) -> Any:
        if walk.is_dunder(name) or name in self.absent:
            raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")
        self.load()
        return getattr(self._module, name)

    def load(self) -> None:
        """Run the module's code, then put back the values that the caller sent."""
        namespace, spec = vars(self._module), self._module.__spec__
        del namespace["__getattr__"]
        sent = dict(namespace)
        if spec and spec.loader:
            spec.loader.exec_module(self._module)
        namespace.update(sent)


def _import(ref: GlobalsRef) -> None:
    """Import a module and its parent packages, from the caller's file where that exists here."""
    parts, loaded_file = ref.name.split("."), getattr(sys.modules.get(ref.name), "__file__", None)
    if loaded_file and ref.file and loaded_file != ref.file and os.path.isfile(ref.file):
        del sys.modules[ref.name]  # a different module of the same name
    for name in (".".join(parts[: count + 1]) for count in range(len(parts))):
        if name not in sys.modules and name != ref.name:
            with suppress(ModuleNotFoundError):
                import_module(name)
        elif name not in sys.modules and _is_on_the_path(ref):
            import_module(name)
        elif name not in sys.modules:
            _register_empty_module(name, ref.file)
        loader = getattr(sys.modules.get(name), "__dict__", {}).get("__getattr__")
        if isinstance(loader, _LazyModuleLoader):
            loader.load()


def _is_on_the_path(ref: GlobalsRef) -> bool:
    """Return whether an ordinary import would find the module that the caller has."""
    spec = _spec(ref.name, ref.file)
    return spec is not None and spec == _spec(ref.name, None)


def _register_empty_module(name: str, file: str | None) -> ModuleType:
    """Put a module and any missing parents into `sys.modules`, without running their code."""
    package, _, last = name.rpartition(".")
    parent = (
        (sys.modules.get(package) or _register_empty_module(package, None)) if package else None
    )
    spec = _spec(name, file)
    if not _undo_log.copied_modules:
        _undo_log.loaded_before_copies = set(sys.modules)
    sys.modules[name] = module = module_from_spec(spec) if spec else ModuleType(name)
    vars(module)["__getattr__"] = _LazyModuleLoader(module)
    _undo_log.copied_modules.add(name)
    if parent:
        overwrite(parent, {last: module})
    return module


def _spec(name: str, file: str | None) -> ModuleSpec | None:
    """Return how to load a module: from the caller's file, if this machine has that."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = find_spec(name)
    if file and os.path.isfile(file) and not (spec and spec.origin == file):
        return spec_from_file_location(name, file)
    return spec


def _is_same(first: Any, second: Any) -> bool:
    """Return whether assigning one value over the other can be skipped.

    An equal constant is left in place, because the module's code may compare it with `is`.
    """
    if first is second or type(first) is not type(second) or type(first) not in walk.ATOMS:
        return first is second
    return repr(first) == repr(second) if type(first) is float else bool(first == second)


def _assign(owner: Any, name: str, value: Any) -> None:
    """Set or delete an attribute, bypassing any `__setattr__` of a metaclass or a module."""
    base = type if isinstance(owner, type) else ModuleType
    if value is not _ABSENT:
        base.__setattr__(owner, name, value)
    elif name in vars(owner):
        base.__delattr__(owner, name)


def _user_modules() -> dict[str, ModuleType]:
    return {
        name: loaded
        for name, loaded in list(sys.modules.items())
        if isinstance(loaded, ModuleType) and vars(loaded).get("__spec__") and name != "__main__"
        if origins.of(loaded) is Origin.USER
    }
