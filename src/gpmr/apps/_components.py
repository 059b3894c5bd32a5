"""Connected components, by the large and small stars of Kiveris et al. (2014).

An edge is a pair of two integers, the greater first. A node's parent is the least of its lesser
neighbours. The edges look their parents up on the device, or are joined with them if those are too
many. So nothing need fit in memory, and a long chain takes few rounds.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import gpmr
from gpmr.apps._budgets import fits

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


def looked_up(table: Mapping[int, int], pair: Edge) -> Iterator[tuple[int, Edge]]:
    """Yield what a join of a pair with a table gives."""
    key, value = pair
    if (found := table.get(key)) is not None:
        yield key, (value, found)


def looked_up_or_none(table: Mapping[int, int], pair: Edge) -> tuple[int, tuple[int, int | None]]:
    """Return what a left join of a pair with a table gives."""
    key, value = pair
    return key, (value, table.get(key))


def components(
    members: gpmr.Pairs, run: Callable[[gpmr.Pairs], gpmr.Result], engine: gpmr.Engine | None
) -> gpmr.Result:
    """Merge the groups that share a member, given as `(group, member)`.

    `run` runs each job on `engine`. The result has each member that is not the least of its
    component, in order, with that least.
    """

    def matches(pairs: gpmr.Pairs, table: gpmr.Pairs, *, or_none: bool = False) -> gpmr.Pairs:
        """Join pairs with a table whose keys differ, in any order."""
        if len(result := run(table)) and fits(result, engine):
            return pairs.map(partial(looked_up_or_none if or_none else looked_up, result.lookup()))
        return pairs.join(result, how="left" if or_none else "inner")

    least = _folded(members, (gpmr.Min(), gpmr.Count())).map(shared)
    edges = run(_each_once(matches(members, least).map(link)))
    while len(edges):
        parents = _folded(edges, gpmr.Min())
        lifted = run(matches(edges.map(swapped), parents, or_none=True).map(large_star))
        edges = run(_each_once(matches(lifted, _folded(lifted, gpmr.Min())).map(small_star)))
        if not (lifted.report.counters or edges.report.counters):
            break
    return edges


def _each_once(keys: gpmr.Pairs) -> gpmr.Pairs:
    return _folded(keys, gpmr.Count()).map(key_of)


def _folded(pairs: gpmr.Pairs, fold: Any) -> gpmr.Pairs:
    """Reduce pairs whose keys mostly differ, so that trying a hash table would only cost builds."""
    return pairs.reduce(fold, strategy="none")
