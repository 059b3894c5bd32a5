"""Tells whose code a function, class or module is: the user's, a package's, Python's or gpmr's.

Library folders come from `sysconfig` and `site`, and from the RECORD files that an installer leaves
in any other folder on `sys.path`. A package installed in editable mode is the user's.
"""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from contextlib import suppress
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, FunctionType, ModuleType


class Origin(Enum):
    """The owner of some code: the user, an installed package, the standard library or gpmr."""

    USER = auto()
    INSTALLED = auto()
    STANDARD = auto()
    GPMR = auto()


_GPMR_FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_ENGINE_FOLDERS = tuple(
    os.path.join(os.path.dirname(os.path.dirname(__file__)), package, "")
    for package in ("api", "compiler", "devices", "model", "mrjob", "tasks")
)


def of(obj: FunctionType | ModuleType | type) -> Origin:
    """Return the origin of a function, a module or a class."""
    if isinstance(obj, FunctionType):
        path, namespace = obj.__code__.co_filename, obj.__globals__
        # Generated code, such as a dataclass's `__init__`, belongs to its module. But in a REPL,
        # `__main__.__file__` may be the file of the REPL itself.
        is_generated = path.startswith("<") and namespace.get("__name__") != "__main__"
        return of_file((is_generated and namespace.get("__file__")) or path)
    if isinstance(obj, ModuleType):
        return _of_module(obj)
    name = obj.__module__
    module = sys.modules.get(name) if isinstance(name, str) else None
    return _of_module(module) if isinstance(module, ModuleType) else Origin.USER


@lru_cache(maxsize=8192)
def of_file(path: str) -> Origin:
    """Return the origin of the code in a file. Code without a file is the user's, unless frozen."""
    if path.startswith("<"):
        return Origin.STANDARD if path.startswith("<frozen") else Origin.USER
    spellings = os.path.abspath(path), os.path.realpath(path)
    for folder, origin in _library_folders():
        if any(spelling.startswith(folder) for spelling in spellings):
            return origin
    is_installed = path.endswith(tuple(EXTENSION_SUFFIXES)) or _is_in_a_distribution(spellings[0])
    return Origin.INSTALLED if is_installed else Origin.USER


def is_engine(code: CodeType) -> bool:
    """Return whether code is the part of gpmr that runs a job. The apps count as users' jobs."""
    return code.co_filename.startswith(_ENGINE_FOLDERS)


def is_defined_in(function: FunctionType, package: ModuleType) -> bool:
    """Return whether a function's file lies in a package's folder."""
    folders = tuple(os.path.join(folder, "") for folder in package.__path__)
    return function.__code__.co_filename.startswith(folders)


def _of_module(module: ModuleType) -> Origin:
    namespace = vars(module)
    name = namespace.get("__name__", "")
    if name == "__main__":
        return Origin.USER
    if path := namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None):
        return of_file(str(path))
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or top in sys.builtin_module_names:
        return Origin.STANDARD
    parent = sys.modules.get(top)
    return _of_module(parent) if top != name and isinstance(parent, ModuleType) else Origin.USER


@cache
def _library_folders() -> list[tuple[str, Origin]]:
    """Return the folders that hold libraries, innermost first."""
    installed = [*map(sysconfig.get_path, ("purelib", "platlib")), *site.getsitepackages()]
    installed += [site.getusersitepackages(), *site.getsitepackages([sys.base_prefix])]
    folders = [(_GPMR_FOLDER, Origin.GPMR), *((folder, Origin.INSTALLED) for folder in installed)]
    folders += [(sysconfig.get_path(name), Origin.STANDARD) for name in ("stdlib", "platstdlib")]
    return [(os.path.join(os.path.realpath(folder), ""), origin) for folder, origin in folders]


def _is_in_a_distribution(path: str) -> bool:
    """Return whether an installer put the file under `sys.path`, as `pip --target` does."""
    for entry in sys.path:
        folder = os.path.join(os.path.abspath(entry), "")
        if path.startswith(folder) and path[len(folder) :].split(os.sep)[0] in _installed_names(
            folder
        ):
            return True
    return False


@cache
def _installed_names(folder: str) -> frozenset[str]:
    """Return the names in a folder that belong to the distributions installed there."""
    with suppress(OSError):
        if any(name.endswith(".dist-info") for name in os.listdir(folder)):
            from importlib.metadata import distributions

            records = (
                distribution.read_text("RECORD") or ""
                for distribution in distributions(path=[folder])
            )
            lines = (line for record in records for line in record.splitlines())
            return frozenset(line.partition(",")[0].partition("/")[0] for line in lines)
    return frozenset()
