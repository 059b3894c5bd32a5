"""PageRank by power iteration, with one job for each round."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr

_MAX_ROUNDS = 10_000  # ends a run that does not converge


@dataclass(frozen=True)
class Ranking:
    """The answer of `pagerank`.

    Attributes:
        nodes: The ids that occur in the edges, sorted.
        ranks: A NumPy array with the rank of each of `nodes`. The ranks sum to 1.
        rounds: The number of rounds that were taken.
        converged: Whether the last round changed the ranks by less than the tolerance in all.
    """

    nodes: list[Any]
    ranks: Any
    rounds: int
    converged: bool


def ends(edge: Any) -> Iterator[tuple[Any, int]]:
    """Yield both ends of an edge, with values that add up to each node's out-degree."""
    if edge[0] is None or edge[1] is None:
        raise ValueError("an edge needs a source and a target")
    yield edge[0], 1
    yield edge[1], 0


def numbered(numbers: dict[Any, int], edge: Any) -> tuple[int, int]:
    """Replace an edge's ids by their positions among the nodes."""
    return numbers[edge[0]], numbers[edge[1]]


def vote(shares: Any, link: tuple[int, int]) -> tuple[int, float]:
    """Send a link's target its share of the source's rank."""
    source, target = link
    return target, shares[source]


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
    each time. The nodes must fit in memory; the edges need not.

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
    edges = edges.cache()
    out_links = edges.map(ends).reduce(gpmr.Sum()).run(engine).to_dict()
    if not out_links:
        raise gpmr.InputError("there are no edges")
    numbers = {node: number for number, node in enumerate(out_links)}
    links = edges.map(partial(numbered, numbers)).run(engine)
    degrees = np.array(list(out_links.values()))
    ranks = np.full(len(degrees), 1 / len(degrees))
    for done in range(1, (rounds or _MAX_ROUNDS) + 1):  # noqa: B007
        votes = links.map(partial(vote, ranks / np.maximum(degrees, 1))).reduce(gpmr.Sum())
        targets, sums = votes.run(engine).to_numpy()
        updated = np.full_like(ranks, (1 - damping + damping * ranks[degrees == 0].sum()))
        updated /= len(ranks)
        updated[targets] += damping * sums
        converged, ranks = bool(abs(updated - ranks).sum() < tolerance), updated
        if converged and rounds is None:
            break
    return Ranking(list(out_links), ranks, done, converged)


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
