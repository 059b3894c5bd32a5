"""PageRank by power iteration.

If the nodes fit in memory they are numbered, and a round is one job that reads the ranks as an
array on the device. Otherwise the ranks are pairs, and a round joins them with the edges.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr
from gpmr.apps._budgets import fits, ran_on_gpu

_MAX_ROUNDS = 10_000  # ends a run that does not converge
_MIN_NODES_FOR_CUPY = 1 << 17  # fewer are copied in less time than CuPy takes for its calls

Round = tuple[float, Any]
"""The sum of a round's absolute changes, and the ranks after it as an array or a job."""


class _ListWhenRead:
    """A field that may be given a `gpmr.Result`, and gives the list of its keys."""

    def __get__(self, ranking: Any, owner: type | None = None) -> Any:
        if ranking is None:
            return self
        if isinstance(nodes := vars(ranking)["nodes"], gpmr.Result):
            nodes = vars(ranking)["nodes"] = [node for node, _ in nodes]
        return nodes

    def __set__(self, ranking: Any, nodes: list[Any] | gpmr.Result) -> None:
        vars(ranking)["nodes"] = nodes


@dataclass(frozen=True)
class Ranking:
    """The answer of `pagerank`.

    Attributes:
        nodes: A list of the ids that occur in the edges, sorted. It is made when it is first read.
        ranks: A NumPy array with the rank of each of `nodes`. The ranks sum to 1.
        rounds: The number of rounds that were taken.
        converged: Whether the last round changed the ranks by less than the tolerance in all.
    """

    nodes: list[Any]
    ranks: Any
    rounds: int
    converged: bool

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"nodes": self.nodes}


Ranking.nodes = _ListWhenRead()  # type: ignore[assignment]


def link(edge: Any) -> tuple[Any, Any]:
    """Map an edge to its source and its target."""
    if edge[0] is None or edge[1] is None:
        raise ValueError("an edge needs a source and a target")
    return edge[0], edge[1]


def ends(edge: tuple[Any, Any]) -> Iterator[tuple[Any, int]]:
    """Yield both ends of an edge, with values that add up to each node's out-degree."""
    yield edge[0], 1
    yield edge[1], 0


def numbered(numbers: Mapping[Any, int], edge: Any) -> tuple[int, int]:
    """Map an edge to the positions of its target and its source among the nodes."""
    return numbers[edge[1]], numbers[edge[0]]


def vote(shares: Any, edge: tuple[int, int]) -> tuple[int, float]:
    """Send a link's target its share of the source's rank."""
    target, source = edge
    return target, shares[source]


def _converter(result: gpmr.Result) -> Callable[[gpmr.Result], tuple[Any, Any]]:
    """Return the method that makes arrays of results like this one, where they lie."""
    if ran_on_gpu(result) and len(result) >= _MIN_NODES_FOR_CUPY:
        with suppress(gpmr.DeviceError):  # a cluster's GPUs may all be on other machines
            result.to_cupy()
            return gpmr.Result.to_cupy
    return gpmr.Result.to_numpy


def _rounds_on_arrays(
    links: gpmr.Result, nodes: gpmr.Result, damping: float, engine: gpmr.Engine | None
) -> Iterator[Round]:
    numbers = nodes.scan(gpmr.Count(), lambda before, node: node[0]).map(lambda p: (p[1], p[0]))
    # With the links in the order of their targets, each chunk's votes are summed without a sort.
    links = links.map(partial(numbered, numbers.run(engine).lookup())).sort().run(engine)
    arrays = _converter(counts := nodes.map(lambda node: (0, float(node[1]))).run(engine))
    degrees = arrays(counts)[1]
    is_dangling = degrees == 0
    ranks = np.full_like(degrees, 1 / len(nodes))
    while True:
        votes = links.map(partial(vote, ranks / (degrees + is_dangling)))
        targets, sums = arrays(votes.reduce(gpmr.Sum(), strategy="partial").run(engine))
        spread = (1 - damping + damping * (ranks * is_dangling).sum()) / len(nodes)
        following = np.zeros_like(ranks)  # which gives CuPy's array for one of CuPy's
        following[targets] = damping * sums
        following += spread
        change, ranks = float(abs(following - ranks).sum()), following
        yield change, ranks


def share(node: tuple[Any, tuple[int, float, float]]) -> Iterator[tuple[Any, float]]:
    """Yield what a node gives along each of its links, given its degree, rank and last change."""
    degree, rank, _ = node[1]
    if degree:
        yield node[0], rank / degree


def updated(base: float, damping: float, match: Any) -> tuple[Any, tuple[int, float, float]]:
    """Map a node and the sum of its votes, if it has any, to its degree, new rank and change."""
    node, ((degree, old, _), votes) = match
    rank = base + damping * (votes or 0.0)
    return node, (degree, rank, abs(rank - old))


def totals(node: tuple[Any, tuple[int, float, float]]) -> tuple[None, tuple[float, float]]:
    """Map a node to its rank if it has no links, and to its change."""
    degree, rank, change = node[1]
    return None, (0.0 if degree else rank, change)


def _rounds_on_pairs(
    links: gpmr.Result, nodes: gpmr.Result, damping: float, engine: gpmr.Engine | None
) -> Iterator[Round]:
    count = len(nodes)
    state = nodes.map(lambda node: (node[0], (node[1], 1 / count, 0.0))).run(engine)
    dangling, _ = state.map(totals).reduce(gpmr.Sum()).run(engine).to_dict()[None]
    while True:
        votes = links.join(state.map(share)).map(lambda match: match[1]).reduce(gpmr.Sum())
        update = partial(updated, (1 - damping + damping * dangling) / count, damping)
        state = state.join(votes, how="left").map(update).run(engine)
        dangling, change = state.map(totals).reduce(gpmr.Sum()).run(engine).to_dict()[None]
        yield change, state.map(lambda node: (0, node[1][1]))


def pagerank(
    edges: gpmr.Dataset,
    *,
    damping: float = 0.85,
    rounds: int | None = None,
    tolerance: float = 1e-10,
    engine: gpmr.Engine | None = None,
) -> Ranking:
    """Compute the PageRank of each node of a graph, starting from equal ranks.

    A node without links spreads its rank evenly over all nodes, and an edge that repeats counts
    each time. Neither the edges nor the nodes need fit in memory, but for the array of the ranks.

    Args:
        edges: Rows or tuples that start with a source and a target. Ids may be any keys but
            None. Further columns, such as weights, are not read.
        damping: The chance of following a link, from 0 to 1.
        rounds: The exact number of rounds to take. By default, rounds are taken until the ranks
            converge, up to 10,000.
        tolerance: The ranks have converged once a round's absolute changes add up to less.
        engine: The engine to run on, or None for the default one.

    Returns:
        The nodes and their ranks.

    Raises:
        UsageError: `damping`, `rounds` or `tolerance` is out of range.
        InputError: There are no edges.
        RecordError: An edge lacks its source or its target.

    Example:
        >>> found = apps.pagerank(gpmr.from_items([("a", "b"), ("b", "a"), ("c", "a")]))
        >>> found.nodes, found.ranks.round(2).tolist()
        (['a', 'b', 'c'], [0.49, 0.46, 0.05])
    """
    _check_arguments(damping, rounds, tolerance)
    links = edges.map(link).run(engine)
    nodes = links.map(ends).reduce(gpmr.Sum()).run(engine)
    if not len(nodes):
        raise gpmr.InputError("there are no edges")
    iterate = _rounds_on_arrays if fits(nodes, engine) else _rounds_on_pairs
    series = iterate(links, nodes, damping, engine)
    del links  # so that a numbered copy of them can take their place
    for done, (change, ranks) in enumerate(series, 1):  # noqa: B007
        if done == (rounds or _MAX_ROUNDS) or (change < tolerance and rounds is None):
            break
    if isinstance(ranks, gpmr.Pairs):
        ranks = ranks.run(engine).to_numpy()[1]
    ranks = ranks if isinstance(ranks, np.ndarray) else ranks.get()
    return Ranking(nodes, ranks, done, change < tolerance)  # type: ignore[arg-type]


def highest_first(ranking: Ranking) -> list[tuple[Any, float]]:
    """Return each node and its rank to 12 digits, from the highest down, ties in node order."""
    # Sums vary in their last bits, which must not reorder ties from run to run.
    ranks = (float(f"{rank:.12g}") for rank in ranking.ranks.tolist())
    return sorted(zip(ranking.nodes, ranks, strict=True), key=lambda row: -row[1])


def _check_arguments(damping: object, rounds: object, tolerance: object) -> None:
    if not isinstance(damping, int | float) or not 0 <= damping <= 1:
        raise gpmr.UsageError(f"damping must be between 0 and 1, not {damping!r}")
    if rounds is not None and (not isinstance(rounds, int | np.integer) or rounds < 1):
        raise gpmr.UsageError(f"rounds must be a positive integer, not {rounds!r}")
    if not isinstance(tolerance, int | float) or not tolerance > 0:
        raise gpmr.UsageError(f"tolerance must be above 0, not {tolerance!r}")
