"""An outline of what some functions read: all of it but the values of its numbers and strings.

Two jobs with equal outlines have the same code, and objects of the same classes that refer to each
other in the same way. So what was found out about the first holds for the second, although its
functions may be new closures or partials over new data. An outline holds none of that data.
"""

from __future__ import annotations

import gc
import io
import sys
from collections import deque
from functools import partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from gpmr.closures import bytecode, walk
from gpmr.closures.walk import ATOMS, LEAVES, ReferenceReader
from gpmr.model.data.side import LookupTable

Outline = list[Any]
_Node = tuple[Any, list[Any]]
"""What tells an object from others of its class, and the objects that it refers to."""

# With more objects, or more items in one, the outline would cost as much as it could save.
_MAX_OBJECTS, _MAX_ITEMS = 256, 1000
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_LIBRARY_CALLABLES = (MethodDescriptorType, WrapperDescriptorType, np.ufunc, type(np.sum))
_WRAPPERS = (partial, MethodType, staticmethod)


def outline_of(root: Any, reader: ReferenceReader) -> Outline | None:
    """Return the outline of an object, or None if it holds too much or something opaque.

    The reader must be that of the object's closure. With that of another closure, the outline is
    either the same as with its own, or differs from that closure's.
    """
    outline, objects, numbers = list[Any](), [root], {id(root): 0}
    for obj in objects:
        if len(objects) > _MAX_OBJECTS or (node := _node_of(obj, reader)) is None:
            return None
        label, referents = node
        edges: list[Any] = list(map(type, referents))
        for at, class_ in enumerate(edges):
            if class_ not in LEAVES:
                edges[at] = number = numbers.setdefault(id(referents[at]), len(objects))
                if number == len(objects):
                    objects.append(referents[at])
        outline += type(obj), label, edges
    return outline


def _node_of(obj: Any, reader: ReferenceReader) -> _Node | None:
    class_ = type(obj)
    if class_ is FunctionType:
        return _function_node(obj, reader)
    if class_ is list or class_ is tuple:
        return (None, list(obj)) if len(obj) <= _MAX_ITEMS else None
    if class_ is dict:
        is_plain = len(obj) <= _MAX_ITEMS and ATOMS.issuperset(map(type, obj))
        return (list(obj), list(obj.values())) if is_plain else None
    if class_ is partial:
        return list(obj.keywords), [obj.func, obj.args, *obj.keywords.values(), vars(obj)]
    if class_ is np.ndarray or class_ is np.memmap:
        return None if obj.dtype.hasobject else ((obj.ndim, obj.shape[:1] == (0,)), [])
    if class_ is getattr(sys.modules.get("cupy"), "ndarray", None):
        return (obj.ndim, obj.shape[:1] == (0,)), []
    if issubclass(class_, LookupTable):
        return (obj._entry.key_types, obj._entry.value_types), []
    if issubclass(class_, type):
        members = walk.members_of(obj) if reader.is_user_code(obj) else None
        if members is None:
            return (id(obj), obj), []
        return (id(obj), obj, list(members)), [class_, *obj.__bases__, *members.values()]
    if issubclass(class_, ModuleType):
        namespace, attributes = vars(obj), reader.attributes_of(obj)
        classes = [type(namespace.get(name)) for name in reader.names]
        return (obj, classes, list(attributes)), list(attributes.values())
    if class_ is BuiltinFunctionType and not isinstance(obj.__self__, ModuleType | type | None):
        return obj.__name__, [obj.__self__]
    if class_ is BuiltinFunctionType or class_ in _LIBRARY_CALLABLES:
        return obj, []
    return _instance_node(obj, reader)


def _function_node(function: FunctionType, reader: ReferenceReader) -> _Node | None:
    code = function.__code__
    namespaces = [walk.cells_of(function), vars(function), walk.defaults_of(function)]
    if is_users := reader.is_user_code(function):
        if bytecode.references(code).imports:
            return None
        namespaces.append(reader.globals_of(function))
    label = code, code.co_filename, is_users, *map(tuple, namespaces)
    return label, [value for namespace in namespaces for value in namespace.values()]


def _instance_node(obj: Any, reader: ReferenceReader) -> _Node | None:
    """Describe any other object by what it holds, unless it may have state that cannot be seen."""
    class_ = type(obj)
    base = next((base for base in _CONTAINERS if issubclass(class_, base)), None)
    is_opaque = (
        (callable(obj) and class_ not in _WRAPPERS and not reader.is_user_code(class_))
        or issubclass(class_, io.IOBase | np.ndarray)
        or (base is None and any(vars(one).get("__slots__") for one in class_.__mro__))
    )
    if is_opaque or (base is not None and base.__len__(obj) > _MAX_ITEMS):
        return None
    return None, [class_, walk.vars_of(obj), *gc.get_referents(obj)]
