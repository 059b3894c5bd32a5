"""Registers NumPy's functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Passing, invoke, overload, overload_each, overload_in_python
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import NONE, Value, integer, misfit, static
from gpmr.compiler.lib.numpy import buffers, changes, dtypes, making, members, shapes
from gpmr.compiler.ops import array_indexing, array_reductions, arrays, ufuncs
from gpmr.compiler.prelude.basics import require
from gpmr.model.support.frozen import frozen


def _on_arrays(function: Any, handler: Callable[..., Value]) -> None:
    """Register a function whose positional arguments may be lists, which stand for arrays."""

    def call(e: Emitter, /, *given: Value, **named: Value) -> Value:
        out = named.pop("out", NONE) if isinstance(function, np.ufunc) else NONE

        def plain(*values: Value) -> Value:
            keywords = dict(zip(named, values[len(given) :], strict=True))
            result = invoke(handler, label, e, *values[: len(given)], **keywords)
            return result if out.kind == "None" else changes.put_result(e, out, result)

        converted = (
            e.dispatch(partial(making.as_operand, e), v) if _is_list(v) else v for v in given
        )
        return e.dispatch(plain, *ufuncs.operands(e, *converted), *named.values())

    label = f"numpy.{function.__name__}()"
    overload(function, Passing.RAW, "numpy.")(call)


def _is_list(value: Value) -> bool:
    return any(making.has_items(one) and not arrays.is_array(one) for one in value.members)


def _limits(e: Emitter, dtype: Value, /) -> Value:
    if (name := dtypes.named(dtype, "float64"))[0] not in "iu":
        raise misfit("numpy.iinfo()", dtype)
    return static(_Limits(name))


@frozen
class _Limits(TypeImpl):
    """What `np.iinfo()` returns."""

    dtype: str

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        is_known = name in ("bits", "max", "min")
        return integer(getattr(np.iinfo(self.dtype), name)) if is_known else None

    def __str__(self) -> str:
        return "numpy.iinfo"


def _flat_nonzero(e: Emitter, a: Value, /) -> Value:
    (found,) = array_indexing.where_true(e, arrays.view(shapes.flatten(e, a)))
    return making.copied(e, found)


@overload_in_python(np.split)
def _split(array: Any, sections: int, /) -> list[Any]:
    require(isinstance(array, np.ndarray) and sections > 0 and len(array) % sections == 0)
    size = len(array) // sections
    return [array[at * size : (at + 1) * size] for at in range(sections)]


@overload_in_python(np.unique)
def _unique(items: Any, /) -> Any:
    ordered = np.sort(np.asarray(items).flatten())
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


_ON_ARRAYS: dict[object, Callable[..., Value]] = {
    **ufuncs.FUNCTIONS,
    **array_reductions.FUNCTIONS,
    np.clip: members.clip,
    np.flatnonzero: _flat_nonzero,
    np.sort: changes.sorted_copy,
}
for _function, _handler in _ON_ARRAYS.items():
    _on_arrays(_function, _handler)

overload_each(
    {
        **{class_: partial(dtypes.converted, name) for class_, name in dtypes.CLASSES.items()},
        np.append: making.append,
        np.arange: making.arange,
        np.array: making.array,
        np.asarray: making.as_array,
        np.atleast_1d: making.at_least_1d,
        np.concatenate: making.concatenate,
        np.empty: partial(making.filled, 0),
        np.frombuffer: buffers.from_buffer,
        np.full: making.full,
        np.iinfo: _limits,
        np.ones: partial(making.filled, 1),
        np.ones_like: partial(making.filled_like, 1),
        np.tile: making.tile,
        np.vstack: making.vertical_stack,
        np.zeros: partial(making.filled, 0),
        np.zeros_like: partial(making.filled_like, 0),
    },
    Passing.LAZY,
    prefix="numpy.",
)
overload(np.fromiter, Passing.RAW, "numpy.")(making.from_iterator)
overload(array_indexing.array_of_positions)(making.positions)
