"""Connected components, by the large and small stars of Kiveris et al. (2014).

Every step is a fold or a join, so neither the edges nor one node's neighbours need fit in memory,
and a long chain takes few rounds. An edge is a pair of two integers, the greater first. A node's
parent is the least of its lesser neighbours.
"""

from collections.abc import Callable, Iterator
from typing import Any

import gpmr

Edge = tuple[int, int]


def shared(group: tuple[int, tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yield a group with its least member, if it has others."""
    name, (least, size) = group
    if size > 1:
        yield name, least


def link(match: tuple[int, tuple[int, int]]) -> Iterator[tuple[Edge, None]]:
    """Yield the edge from a member of a group to the group's least member, as a key."""
    _, (member, least) = match
    if member != least:
        yield (member, least), None


def large_star(match: tuple[int, tuple[int, int | None]]) -> Edge:
    """Move a node's edge from a greater neighbour to the node's parent, if it has one."""
    node, (neighbour, parent) = match
    if parent is None:
        return neighbour, node
    gpmr.counter("moved")
    return neighbour, parent


def small_star(match: tuple[int, tuple[int, int]]) -> tuple[Edge, None]:
    """Link a node and each of its lesser neighbours to its parent. The edge is a key."""
    node, (neighbour, parent) = match
    if neighbour == parent:
        return (node, parent), None
    gpmr.counter("moved")
    return (neighbour, parent), None


def swapped(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair[1], pair[0]


def key_of(pair: tuple[Edge, int]) -> Edge:
    return pair[0]


def components(members: gpmr.Pairs, run: Callable[[gpmr.Pairs], gpmr.Result]) -> gpmr.Result:
    """Merge the groups that share a member, given as `(group, member)`, in jobs that `run` runs.

    The result has each member that is not the least of its component, in order, with that least.
    """
    # Few groups are shared, which the join can know only if they are a result.
    least = run(_folded(members, (gpmr.Min(), gpmr.Count())).map(shared))
    edges = run(_each_once(members.join(least).map(link)))
    while len(edges):
        parents = _folded(edges, gpmr.Min())
        lifted = run(edges.map(swapped).join(parents, how="left").map(large_star))
        edges = run(_each_once(lifted.join(_folded(lifted, gpmr.Min())).map(small_star)))
        if not (lifted.report.counters or edges.report.counters):
            break
    return edges


def _each_once(keys: gpmr.Pairs) -> gpmr.Pairs:
    return _folded(keys, gpmr.Count()).map(key_of)


def _folded(pairs: gpmr.Pairs, fold: Any) -> gpmr.Pairs:
    """Reduce pairs whose keys mostly differ, so that trying a hash table would only cost builds."""
    return pairs.reduce(fold, strategy="none")
