"""Pickling the user's functions together with the program's state that they read.

A worker must see what the caller sees, and a fresh import of the user's modules does not give that.
So the user's functions always travel by value, with the module attributes and class members that
the walk finds; `replica.py` puts them in place.

A module that holds the job's own functions is copied: it is not imported, since its top level may
well be the script that runs the job. Any other is imported, and then overwritten with the caller's
values. Of those, one that cannot be pickled, such as a lock, stays as the import made it.
"""

from __future__ import annotations

import os
import sys
import threading
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from gpmr.closures import replica, walk
from gpmr.closures.process import ProcessState
from gpmr.closures.replica import Home, Snapshot
from gpmr.closures.run_state import RunState
from gpmr.model import pickles
from gpmr.model.errors import UsageError
from gpmr.model.support import notices
from gpmr.model.support.annotations import picklable

_Owner = ModuleType | type
_METHODS = FunctionType, classmethod, staticmethod, property, cached_property, pickles.Memoised
_FIELDS = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
)
_LOCKS = type(threading.Lock()), type(threading.RLock()), threading.local

_registry = threading.Lock()  # cloudpickle's list of modules to pickle by value is global


def take(content: Any, run_state: RunState, process: ProcessState, name: str) -> Snapshot:
    """Return a snapshot of `content`, which messages call by `name`.

    Raises:
        UsageError: It holds something that no other process can have, such as an open file.
    """
    for classes in (run_state.classes, []):  # those may be of functions that stay in this process
        try:
            taker = _Taker(run_state)
            data = taker.dumps((content, run_state.portable(classes), process))
            break
        except Exception as error:
            failure = error
    else:
        raise UsageError(
            f"cannot send {name} to a worker process: {failure}. "
            "Create that object in a helper with @functools.cache"
        ) from failure
    taker.warn()
    imports = list(taker.imports.values())
    return Snapshot(os.urandom(16).hex(), run_state.name, process.for_entering(), imports, data)


class _Taker:
    """Makes one snapshot."""

    def __init__(self, run_state: RunState) -> None:
        self.imports: dict[str, Home] = {}
        """The modules that a worker must import first."""
        self._reader = run_state.reader
        self._copied, self._needed = set(run_state.copies.modules), run_state.copies.globals
        self._homes: dict[int, Home] = {}
        self._cells: dict[int, _Reduced] = {}
        """By the id of each cell, so that closures that share one here do so in the worker."""
        self._untried: list[tuple[_Owner, str, Any]] = []
        self._unsent: dict[int, tuple[_Owner, str, Any]] = {}
        """By the id of each value that the worker's own import must supply."""

    def dumps(self, content: Any) -> bytes:
        while True:
            self.imports.clear()
            self._homes.clear()
            try:
                return pickles.dumps(content, self._reduce)
            except Exception:
                if not self._leave_one_behind():
                    raise

    def warn(self) -> None:
        """Tell the user of each object that a worker makes for itself, unless it holds no data."""
        for owner, name, value in self._unsent.values():
            if not isinstance(value, _LOCKS + _METHODS):
                notices.warn(
                    f"{owner.__name__}.{name} cannot be sent to a worker process, so each worker "
                    "uses the one that its own import makes, without any later change. To settle "
                    "this, create it in a helper with @functools.cache",
                    RuntimeWarning,
                )

    def _leave_one_behind(self) -> bool:
        """Find a value that cannot be pickled, but that importing its module would supply."""
        while self._untried:
            owner, name, value = entry = self._untried.pop()
            module = owner if isinstance(owner, ModuleType) else sys.modules[owner.__module__]
            if _is_importable(module) and not self._can_pickle(value):
                if (owner.__name__, name) in self._needed and not callable(value):
                    return False  # importing it again might, say, empty a file that it opens
                self._copied.discard(module.__name__)
                self._unsent[id(value)] = entry
                return True
        return False

    def _can_pickle(self, value: Any) -> bool:
        """Return whether it can, leaving aside the globals, classes and modules that it uses."""

        def shallow(obj: Any) -> Any:
            is_users = isinstance(obj, FunctionType | type) and self._reader.is_user_code(obj)
            if is_users and isinstance(obj, type):
                return type, (None,)
            if is_users and (obj is value or pickles.lookup(obj) is None):
                return tuple, (), (walk.cells_of(obj), _fields_of(obj))
            is_apart = is_users or isinstance(obj, ModuleType) or id(obj) in self._unsent
            return (tuple, ()) if is_apart else NotImplemented

        try:
            pickles.dumps(value, shallow)
        except Exception:
            return False
        return True

    def _reduce(self, obj: Any) -> Any:
        if entry := self._unsent.get(id(obj)):
            return replica.own, (entry[0], entry[1], type(obj).__name__)
        if isinstance(obj, ModuleType):
            return self._module(obj)
        if isinstance(obj, FunctionType) and self._reader.is_user_code(obj):
            return self._function(obj)
        if isinstance(obj, type) and self._reader.is_user_code(obj):
            return self._class(obj)
        return self._decorated(obj) if callable(obj) else _generator(obj)

    def _home(self, namespace: dict[str, Any]) -> Home:
        """Return where functions with these globals live in a worker."""
        if id(namespace) not in self._homes:
            name = str(namespace.get("__name__"))
            module = sys.modules.get(name)
            is_shared = name != "__main__" and getattr(module, "__dict__", None) is namespace
            home = Home(name, namespace.get("__file__"), namespace.get("__package__"), is_shared)
            self._homes[id(namespace)] = home
            if is_shared and module and name not in self._copied and _is_importable(module):
                self.imports[name] = home
        return self._homes[id(namespace)]

    def _sendable(self, owner: _Owner | None, values: dict[str, Any]) -> dict[str, Any]:
        """Return the values of a namespace, with a stand-in for each that the worker supplies."""
        if owner is None:
            return values
        self._untried += [(owner, n, v) for n, v in values.items() if id(v) not in self._unsent]
        return {
            name: _Reduced(self._reduce(value)) if id(value) in self._unsent else value
            for name, value in values.items()
        }

    def _function(self, function: FunctionType) -> Any:
        if found := pickles.lookup(function):
            self._untried.append((*found, function))
        cells = function.__closure__ or ()
        shared = tuple(self._cells.setdefault(id(c), _Reduced((replica.cell, ()))) for c in cells)
        state = (
            _fields_of(function),
            list(zip(shared, map(walk.contents_of, cells), strict=True)),
            self._sendable(_module_of(function), self._reader.globals_of(function)),
            self._reader.imports_of(function),
        )
        arguments = function.__code__, self._home(function.__globals__), shared
        return _two_steps(replica.function, arguments, replica.fill_function, state)

    def _module(self, module: ModuleType) -> Any:
        values = self._reader.attributes_of(module)
        if not self._reader.is_user_code(module):
            if sys.modules.get(module.__name__) is not module:
                return NotImplemented
            return _two_steps(import_module, (module.__name__,), replica.overwrite, values)
        absent = self._reader.names - vars(module).keys()
        state = self._sendable(module, values), absent
        return _two_steps(replica.module, (self._home(vars(module)),), replica.mirror, state)

    def _class(self, class_: type) -> Any:
        is_named = pickles.lookup(class_) is not None
        home = self._home(vars(sys.modules[class_.__module__])) if is_named else None
        members = {
            name: member
            for name, member in walk.members_of(class_).items()
            if isinstance(member, _METHODS) or not hasattr(type(member), "__get__")
            if not _is_made_with(class_, name, member)
        }
        if home and home.name in self.imports:
            state = self._sendable(class_, members), self._reader.names - vars(class_).keys()
            return _two_steps(replica.named, (home, class_.__qualname__), replica.mirror, state)
        with _by_value(sys.modules[class_.__module__] if is_named else None):
            make, arguments, whole, set_whole = pickles.class_by_value(class_)
        self._sendable(class_ if is_named else None, members)
        arguments = home, class_.__qualname__, make, arguments
        return _two_steps(
            replica.copied, arguments, replica.fill_class, (set_whole, whole, members)
        )

    def _decorated(self, obj: Any) -> Any:
        """Reduce a library's wrapper of one of the user's functions."""
        inner = walk.vars_of(obj).get("__wrapped__")
        if not isinstance(inner, FunctionType) or not self._reader.is_user_code(inner):
            return NotImplemented
        if type(obj) is pickles.Memoised:
            return pickles.memoised_by_value(obj)
        if pickles.lookup(obj) is None or (module := _module_of(inner)) is None:
            return NotImplemented
        if (home := self._home(vars(module))).name in self.imports:
            return _two_steps(replica.named, (home, obj.__qualname__), replica.ignore, inner)
        if not isinstance(obj, FunctionType):
            return NotImplemented
        with _by_value(module):
            return pickles.by_value(obj)


class _Reduced:
    """Pickles as the given reduction. A pickler's hook never sees a plain list or dict."""

    def __init__(self, reduction: Any) -> None:
        self._reduction = reduction

    def __reduce__(self) -> Any:
        return self._reduction


def _two_steps(make: Any, arguments: tuple[Any, ...], fill: Any, state: Any) -> tuple[Any, ...]:
    """Return the reduction `fill(make(*arguments), state)`, whose state may refer to the object."""
    return make, arguments, state, None, None, fill


def _fields_of(function: FunctionType) -> dict[str, Any]:
    readable = picklable(function)
    return {name: getattr(readable, name) for name in _FIELDS}


def _generator(obj: Any) -> Any:
    """Reduce the generator behind `random`'s functions to the worker's own one."""
    for module in ("random", "numpy.random"):
        if module in sys.modules and obj is sys.modules[module].random.__self__:
            return replica.generator, (module,)
    return NotImplemented


def _is_made_with(class_: type, name: str, member: Any) -> bool:
    """Return whether a member comes from a library's machinery, such as `Enum` or `dataclass`."""
    code = getattr(getattr(member, "__func__", member), "__code__", None)
    if code is not None:
        return bool(code.co_filename == "<string>" and walk.is_dunder(name))
    has_machinery = type(class_) not in (type, ABCMeta)
    return has_machinery and name.startswith("_") and not isinstance(member, _METHODS)


def _module_of(function: FunctionType) -> ModuleType | None:
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return module if getattr(module, "__dict__", None) is function.__globals__ else None


def _is_importable(module: ModuleType) -> bool:
    spec = vars(module).get("__spec__")
    is_running = getattr(spec, "_initializing", False) or module.__name__ == "__main__"
    return spec is not None and not is_running


@contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    import cloudpickle

    with _registry:
        known = cloudpickle.list_registry_pickle_by_value()
        if is_new := module is not None and module.__name__ not in known:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            if is_new:
                cloudpickle.unregister_pickle_by_value(module)
