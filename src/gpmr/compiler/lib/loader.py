"""Imports the modules of this folder, which registers their overloads and types.

The modules imported below serve the language or a stored type, and are always loaded. Any other,
NAME.py or NAME/ here or in one of the `_GROUPS`, is loaded when a job first uses something that
the library NAME exports. So a new one needs no entry here, costs other jobs nothing, and may import
a library that is optional.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from types import FunctionType

from gpmr.closures import origins
from gpmr.closures.origins import Origin
from gpmr.compiler.core import registry, type_impls
from gpmr.compiler.lib import (  # noqa: F401
    builtins,
    fold_intrinsics,
    iterators,
    lookahead,
    named_tuples,
    typing,
)
from gpmr.compiler.lib.collections import deques, dict_building, lists, stored_dicts  # noqa: F401
from gpmr.compiler.lib.datetime import classes  # noqa: F401
from gpmr.compiler.lib.decimal import numbers  # noqa: F401
from gpmr.compiler.lib.json import arrays, dumps, objects  # noqa: F401
from gpmr.compiler.lib.numpy import functions  # noqa: F401
from gpmr.compiler.lib.objects import constructors, enums  # noqa: F401
from gpmr.compiler.lib.re import patterns  # noqa: F401
from gpmr.compiler.lib.str import operators  # noqa: F401
from gpmr.compiler.lib.text.ipaddress import classes as ip_classes  # noqa: F401

_GROUPS = ("binary", "text")  # folders that hold the modules of several libraries

MODULES = {
    (library := name.removesuffix(".py")): ".".join(filter(None, [__package__, group, library]))
    for group in ("", *_GROUPS)
    for name in os.listdir(os.path.join(os.path.dirname(__file__), group))
    if name not in _GROUPS
}
"""The full name of the module for each library, loaded or not."""

_unloaded = {library for library, module in MODULES.items() if module not in sys.modules}


def find(callee: object) -> registry.Overload | Callable[..., object] | None:
    """Return what `registry.find` does once the callee's library is loaded."""
    if registry.find(callee) is None:
        _load_for(callee)
    return registry.find(callee)


def is_compiled_in(obj: object) -> bool:
    """Return what `type_impls.is_compiled_in` does once the library of its class is loaded."""
    class_: type = type(obj)
    _load_for_class(class_)
    return type_impls.is_compiled_in(obj)


def _load_for(obj: object) -> None:
    """Load the modules for the libraries that export a function or class.

    The object is looked for in each library and its imported submodules. Its `__module__` would
    not do: that of `hashlib.blake2b` is `_blake2`, and that of `os.path.join` is `posixpath`. Only
    the methods and properties of a library's classes are found by that.
    """
    if isinstance(obj, FunctionType) and origins.of(obj) in (Origin.USER, Origin.GPMR):
        return
    if isinstance(owner := getattr(obj, "__self__", None), type):  # a class method
        obj = owner
    home = obj.__module__ if isinstance(obj, FunctionType) else None
    for name, module in sys.modules.copy().items():
        library = name.partition(".")[0]
        if library in _unloaded and (
            name == home or id(obj) in map(id, [*getattr(module, "__dict__", {}).values()])
        ):
            import_module(MODULES[library])
            _unloaded.discard(library)


_load_for_class = lru_cache(maxsize=256)(_load_for)  # side data is examined again at each run
