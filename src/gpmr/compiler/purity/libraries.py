"""What the standard library and NumPy do with outside objects. Any other library is trusted."""

from __future__ import annotations

import bisect
import copy
import heapq
import itertools
import operator
from functools import partial
from typing import Any

import numpy as np

from gpmr.closures import walk
from gpmr.compiler.purity.aliases import Aliases, Named, holding, merged
from gpmr.compiler.purity.footprint import Footprint

CHANGERS = frozenset(
    "add append appendleft clear difference_update discard extend extendleft fill insert "
    "intersection_update pop popitem popleft put remove reverse rotate setdefault sort subtract "
    "symmetric_difference_update update".split()
)
"""The methods that change a container, and that do so by convention on other objects."""

_ALL_CHANGERS = CHANGERS | set(
    "move_to_end put_nowait get_nowait __setitem__ __delitem__ __setattr__ __iadd__".split()
)
_GETTERS = ("get", "pop", "popleft", "setdefault", "__getitem__")


def _ids(*functions: Any) -> frozenset[int]:
    return frozenset(map(id, functions))  # since what is looked up may not be hashable


_CHANGE_THEIR_FIRST = _ids(
    *(heapq.heappush, heapq.heappop, heapq.heappushpop, heapq.heapreplace, heapq.heapify),
    *(bisect.insort_left, bisect.insort_right, setattr, delattr, np.copyto, np.put),
    *(operator.setitem, operator.delitem, operator.iadd, operator.ior),
)
_GIVE_AN_ITEM = _ids(min, max, next, operator.getitem)
_GIVE_THE_ITEMS = _ids(
    *(list, tuple, set, dict, sorted, reversed, iter, filter, copy.copy),
    *(itertools.chain, itertools.cycle, itertools.islice, itertools.takewhile),
)


def method(effects: Footprint, owner: Any, name: str, arguments: list[Aliases]) -> Aliases:
    """Note what a library's method does to an outside object, and return what it may give."""
    if isinstance(owner, np.ufunc):
        effects.change(arguments[0] if name == "at" and arguments else [])
    elif name in _ALL_CHANGERS:
        effects.change([owner])
    if name in _GETTERS:
        return effects.found(merged(effects.contents([owner]), *arguments[1:]))
    if name not in ("values", "copy", "items") or isinstance(owner, np.ndarray):
        return []
    items = effects.contents([owner])
    return holding(holding([], items, is_tuple=True) if name == "items" else items)


def function(effects: Footprint, callee: Any, arguments: list[Aliases], named: Named) -> Aliases:
    """Note what a library's function does to outside objects, and return what it may give."""
    first, *rest = arguments or [[]]
    is_unbound = type(callee) is type(list.append) and callee.__name__ in _ALL_CHANGERS
    if is_unbound or id(callee) in _CHANGE_THEIR_FIRST:
        effects.change(first)
    effects.change([one for one in named.get("out", ()) if isinstance(one, np.ndarray)])
    if callee is vars:
        return merged(map(walk.vars_of, first))
    if callee is partial:
        return first
    if callee is enumerate:
        return holding(holding([], effects.contents(first), is_tuple=True))
    if callee is zip:
        return holding(holding(*map(effects.contents, arguments), is_tuple=True))
    if id(callee) in _GIVE_AN_ITEM:
        is_of_several = rest and callee is not next
        return effects.found(merged(first if is_of_several else effects.contents(first), *rest))
    return holding(effects.contents(merged(*arguments))) if id(callee) in _GIVE_THE_ITEMS else []
