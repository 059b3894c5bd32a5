"""The functions of `heapq` that change a list. They leave its items in CPython's order."""

from __future__ import annotations

import heapq
from typing import Any

from gpmr.compiler.core.registry import overload_in_python
from gpmr.compiler.prelude.basics import require

IS_GPMR_PRELUDE = True


@overload_in_python(heapq.heappush)
def _push(heap: list[Any], item: Any, /) -> None:
    require(isinstance(heap, list))
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


@overload_in_python(heapq.heappop)
def _pop(heap: list[Any], /) -> Any:
    require(isinstance(heap, list))
    last = heap.pop()
    return heapq.heapreplace(heap, last) if heap else last


@overload_in_python(heapq.heapreplace)
def _replace(heap: list[Any], item: Any, /) -> Any:
    require(isinstance(heap, list))
    least = heap[0]
    _settle(heap, item, 0)
    return least


@overload_in_python(heapq.heappushpop)
def _push_and_pop(heap: list[Any], item: Any, /) -> Any:
    require(isinstance(heap, list))
    return heapq.heapreplace(heap, item) if heap and heap[0] < item else item


@overload_in_python(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    require(isinstance(heap, list))
    for root in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, heap[root], root)


def _settle(heap: list[Any], item: Any, root: int) -> None:
    """Put an item in place of a subtree's root: move the gap down to a leaf, and rise."""
    gap = root
    while (child := 2 * gap + 1) < len(heap):
        if child + 1 < len(heap) and not _is_less(heap[child], heap[child + 1]):
            child += 1
        heap[gap], gap = heap[child], child
    _rise(heap, item, gap, root)


def _rise(heap: list[Any], item: Any, gap: int, root: int) -> None:
    """Put an item in a gap, or as far above it as it belongs, up to `root`."""
    while gap > root and _is_less(item, above := heap[(gap - 1) >> 1]):
        heap[gap], gap = above, (gap - 1) >> 1
    heap[gap] = item


def _is_less(a: Any, b: Any) -> bool:
    try:
        return bool(a < b)
    except Exception:
        raise  # This hands the record back, since CPython's list would have no gap.
