"""Pickles the user's functions together with the program state that they read.

A worker must see what the caller sees, which a fresh import of the user's modules does not give. So
the user's functions always travel by value, with the module attributes and class members that the
walk finds. `replica.py` puts them in place.

A module that defines the job's own functions is copied, not imported, since its top level may well
be the script that runs the job. Any other module is imported and then overwritten with the caller's
values. A value of such a module that cannot be pickled, such as a lock, stays as the worker's
import made it.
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
from gpmr.closures.replica import GlobalsRef, Snapshot
from gpmr.closures.run_state import RunState
from gpmr.model import pickles
from gpmr.model.errors import UsageError
from gpmr.model.support import notices
from gpmr.model.support.annotations import picklable

_Owner = ModuleType | type
_METHODS = FunctionType, classmethod, staticmethod, property, cached_property, pickles.Memoised
_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
)
_LOCKS = type(threading.Lock()), type(threading.RLock()), threading.local

_by_value_lock = threading.Lock()  # cloudpickle's list of modules to pickle by value is global


def take(content: Any, run_state: RunState, process: ProcessState, name: str) -> Snapshot:
    """Return a snapshot of `content`. Error messages refer to the content as `name`.

    Raises:
        UsageError: It holds something that no other process can have, such as an open file.
    """
    # If the run's classes cannot be pickled, try without them: they may belong only to functions
    # that stay in this process.
    for classes in (run_state.classes, []):
        try:
            pickler = _SnapshotPickler(run_state)
            data = pickler.dumps((content, run_state.portable(classes), process))
            break
        except Exception as error:
            failure = error
    else:
        raise UsageError(
            f"cannot send {name} to a worker process: {failure}. "
            "Create that object in a helper with @functools.cache"
        ) from failure
    pickler.warn_of_omissions()
    imports = list(pickler.imports.values())
    return Snapshot(os.urandom(16).hex(), run_state.name, process.for_entering(), imports, data)


class _SnapshotPickler:
    """The pickler of one snapshot, which decides how each function, class and module travels."""

    def __init__(self, run_state: RunState) -> None:
        self.imports: dict[str, GlobalsRef] = {}
        """The modules that a worker must import first."""
        self._reader = run_state.reader
        self._copied = set(run_state.copied_modules.modules)
        """The modules that a worker rebuilds without importing them."""
        self._required_globals = run_state.copied_modules.globals
        """The globals of those modules that must be sent, unless they are callable."""
        self._refs: dict[int, GlobalsRef] = {}
        self._cells: dict[int, _Reduced] = {}
        """A stand-in for each cell, by id, so that closures that share a cell still do there."""
        self._omittable: list[tuple[_Owner, str, Any]] = []
        """The owner, name and value of each attribute that may be to blame if pickling fails."""
        self._omitted: dict[int, tuple[_Owner, str, Any]] = {}
        """The attributes that the worker's own import must supply, by the id of their value."""

    def dumps(self, content: Any) -> bytes:
        """Pickle the content, omitting unpicklable module and class attributes one at a time."""
        while True:
            self.imports.clear()
            self._refs.clear()
            try:
                return pickles.dumps(content, self._reduce)
            except Exception:
                if not self._omit_one_value():
                    raise

    def warn_of_omissions(self) -> None:
        """Warn of each omitted value, except for locks and methods, which hold no data."""
        for owner, name, value in self._omitted.values():
            if not isinstance(value, _LOCKS + _METHODS):
                notices.warn(
                    f"{owner.__name__}.{name} cannot be sent to a worker process, so each worker "
                    "uses the one that its own import makes, without any later change. To settle "
                    "this, create it in a helper with @functools.cache",
                    RuntimeWarning,
                )

    def _omit_one_value(self) -> bool:
        """Omit an unpicklable value that an import would supply. Return whether there was one."""
        while self._omittable:
            owner, name, value = entry = self._omittable.pop()
            module = owner if isinstance(owner, ModuleType) else sys.modules[owner.__module__]
            if _is_importable(module) and not self._can_pickle(value):
                if (owner.__name__, name) in self._required_globals and not callable(value):
                    return False  # importing it again might, say, empty a file that it opens
                self._copied.discard(module.__name__)
                self._omitted[id(value)] = entry
                return True
        return False

    def _can_pickle(self, value: Any) -> bool:
        """Return whether a value pickles, apart from the globals, classes and modules it uses."""

        def shallow(obj: Any) -> Any:
            is_user_code = isinstance(obj, FunctionType | type) and self._reader.is_user_code(obj)
            if is_user_code and isinstance(obj, type):
                return type, (None,)
            if is_user_code and (obj is value or pickles.lookup(obj) is None):
                return tuple, (), (walk.cells_of(obj), _attributes_of(obj))
            is_sent_separately = (
                is_user_code or isinstance(obj, ModuleType) or id(obj) in self._omitted
            )
            return (tuple, ()) if is_sent_separately else NotImplemented

        try:
            pickles.dumps(value, shallow)
        except Exception:
            return False
        return True

    def _reduce(self, obj: Any) -> Any:
        """Return an object's pickle reduction, or NotImplemented to leave it to cloudpickle."""
        if entry := self._omitted.get(id(obj)):
            return replica.local_value, (entry[0], entry[1], type(obj).__name__)
        if isinstance(obj, ModuleType):
            return self._reduce_module(obj)
        if isinstance(obj, FunctionType) and self._reader.is_user_code(obj):
            return self._reduce_function(obj)
        if isinstance(obj, type) and self._reader.is_user_code(obj):
            return self._reduce_class(obj)
        return self._reduce_wrapper(obj) if callable(obj) else _reduce_default_generator(obj)

    def _globals_ref(self, namespace: dict[str, Any]) -> GlobalsRef:
        """Return the reference to a namespace, and add it to `imports` if workers import it."""
        if id(namespace) not in self._refs:
            name = str(namespace.get("__name__"))
            module = sys.modules.get(name)
            is_shared = name != "__main__" and getattr(module, "__dict__", None) is namespace
            ref = GlobalsRef(
                name, namespace.get("__file__"), namespace.get("__package__"), is_shared
            )
            self._refs[id(namespace)] = ref
            if is_shared and module and name not in self._copied and _is_importable(module):
                self.imports[name] = ref
        return self._refs[id(namespace)]

    def _with_stand_ins(self, owner: _Owner | None, values: dict[str, Any]) -> dict[str, Any]:
        """Return a namespace's values with a stand-in for each omitted one.

        The other values become candidates for omission.
        """
        if owner is None:
            return values
        self._omittable += [(owner, n, v) for n, v in values.items() if id(v) not in self._omitted]
        return {
            name: _Reduced(self._reduce(value)) if id(value) in self._omitted else value
            for name, value in values.items()
        }

    def _reduce_function(self, function: FunctionType) -> Any:
        """Reduce one of the user's functions by value, with the globals that it reads."""
        if found := pickles.lookup(function):
            self._omittable.append((*found, function))
        cells = function.__closure__ or ()
        shared = tuple(
            self._cells.setdefault(id(c), _Reduced((replica.make_cell, ()))) for c in cells
        )
        state = (
            _attributes_of(function),
            list(zip(shared, map(walk.contents_of, cells), strict=True)),
            self._with_stand_ins(_module_of(function), self._reader.globals_of(function)),
            self._reader.imports_of(function),
        )
        arguments = function.__code__, self._globals_ref(function.__globals__), shared
        return _make_then_fill(replica.make_function, arguments, replica.fill_function, state)

    def _reduce_module(self, module: ModuleType) -> Any:
        """Reduce a module to the worker's own, plus the attributes that the job may read."""
        values = self._reader.attributes_of(module)
        if not self._reader.is_user_code(module):
            if sys.modules.get(module.__name__) is not module:
                return NotImplemented
            return _make_then_fill(import_module, (module.__name__,), replica.overwrite, values)
        absent = self._reader.names - vars(module).keys()
        state = self._with_stand_ins(module, values), absent
        return _make_then_fill(
            replica.get_module, (self._globals_ref(vars(module)),), replica.mirror, state
        )

    def _reduce_class(self, class_: type) -> Any:
        """Reduce one of the user's classes: by name if its module is imported, else by value."""
        is_named = pickles.lookup(class_) is not None
        ref = self._globals_ref(vars(sys.modules[class_.__module__])) if is_named else None
        members = {
            name: member
            for name, member in walk.members_of(class_).items()
            if isinstance(member, _METHODS) or not hasattr(type(member), "__get__")
            if not _is_generated_member(class_, name, member)
        }
        if ref and ref.name in self.imports:
            state = self._with_stand_ins(class_, members), self._reader.names - vars(class_).keys()
            return _make_then_fill(
                replica.find_by_name, (ref, class_.__qualname__), replica.mirror, state
            )
        with _pickling_by_value(sys.modules[class_.__module__] if is_named else None):
            make, arguments, full_state, set_state = pickles.class_by_value(class_)
        self._with_stand_ins(class_ if is_named else None, members)
        arguments = ref, class_.__qualname__, make, arguments
        return _make_then_fill(
            replica.make_class, arguments, replica.fill_class, (set_state, full_state, members)
        )

    def _reduce_wrapper(self, obj: Any) -> Any:
        """Reduce a library's wrapper of one of the user's functions."""
        inner = walk.vars_of(obj).get("__wrapped__")
        if not isinstance(inner, FunctionType) or not self._reader.is_user_code(inner):
            return NotImplemented
        if type(obj) is pickles.Memoised:
            return pickles.memoised_by_value(obj)
        if pickles.lookup(obj) is None or (module := _module_of(inner)) is None:
            return NotImplemented
        if (ref := self._globals_ref(vars(module))).name in self.imports:
            return _make_then_fill(
                replica.find_by_name, (ref, obj.__qualname__), replica.ignore, inner
            )
        if not isinstance(obj, FunctionType):
            return NotImplemented
        with _pickling_by_value(module):
            return pickles.by_value(obj)


class _Reduced:
    """An object that pickles as a given reduction.

    It replaces a value up front, because a pickler's hook never sees a plain list or dict.
    """

    def __init__(self, reduction: Any) -> None:
        self._reduction = reduction

    def __reduce__(self) -> Any:
        return self._reduction


def _make_then_fill(
    make: Any, arguments: tuple[Any, ...], fill: Any, state: Any
) -> tuple[Any, ...]:
    """Return the reduction `fill(make(*arguments), state)`, whose state may refer to the object."""
    return make, arguments, state, None, None, fill


def _attributes_of(function: FunctionType) -> dict[str, Any]:
    readable = picklable(function)
    return {name: getattr(readable, name) for name in _FUNCTION_ATTRIBUTES}


def _reduce_default_generator(obj: Any) -> Any:
    """Reduce the global generator of `random` or `numpy.random` to the worker's own."""
    for module in ("random", "numpy.random"):
        if module in sys.modules and obj is sys.modules[module].random.__self__:
            return replica.default_generator, (module,)
    return NotImplemented


def _is_generated_member(class_: type, name: str, member: Any) -> bool:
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
    """Return whether a worker can import a module: it has a spec and is not still executing."""
    spec = vars(module).get("__spec__")
    is_running = getattr(spec, "_initializing", False) or module.__name__ == "__main__"
    return spec is not None and not is_running


@contextmanager
def _pickling_by_value(module: ModuleType | None) -> Iterator[None]:
    """Make cloudpickle pickle a module's contents by value, for the length of the block."""
    import cloudpickle

    with _by_value_lock:
        known = cloudpickle.list_registry_pickle_by_value()
        if is_new := module is not None and module.__name__ not in known:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            if is_new:
                cloudpickle.unregister_pickle_by_value(module)
