"""k-means clustering, with one job for each step of Lloyd's algorithm."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr

_MIN_SAMPLE_POINTS = 50_000  # for k-means++ on the host: a better start against a slower one
_TOLERANCE = 1e-10  # the move that counts as none, relative to the typical distance to a centre


@dataclass(frozen=True)
class Clustering:
    """The answer of `kmeans`.

    Attributes:
        centres: A NumPy array with a row for each cluster.
        sizes: A NumPy array with the number of points in each cluster.
        cost: The sum of squared distances from each point to the nearest of `centres`.
        steps: The number of steps of Lloyd's algorithm that were taken.
        converged: Whether the centres had stopped moving by the last step.
    """

    centres: Any
    sizes: Any
    cost: float
    steps: int
    converged: bool


def assign(centres: Any, record: Any) -> tuple[Any, tuple[Any, float, int]]:
    """Return the nearest centre's index, with the point, its squared distance and a count of 1."""
    point = np.atleast_1d(record)
    nearest = np.argmin(((centres - point) ** 2).sum(axis=1))
    distance = ((centres[nearest] - point) ** 2).sum()
    if not math.isfinite(distance):
        raise ValueError("a coordinate is NaN, infinite or too large")
    return nearest, (point, distance, 1)


def kmeans(
    points: gpmr.Dataset,
    k: int | None = None,
    *,
    centres: Any = None,
    seed: int = 0,
    max_steps: int = 300,
    engine: gpmr.Engine | None = None,
) -> Clustering:
    """Cluster points with Lloyd's algorithm, until no centre moves.

    The points are cached, so they are read once. A centre that loses all its points moves to the
    point that is furthest from any centre.

    Args:
        points: A dataset of numbers, or of vectors of one length.
        k: The number of clusters. It may be left out if `centres` is given.
        centres: The centres to start from, a row for each. By default they are chosen by greedy
            k-means++ from a sample of 50,000 points, or 20 for each cluster if that is more.
        seed: The seed of the sample and of k-means++.
        max_steps: The number of steps after which to stop without having converged.
        engine: The engine to run on, or None for the default one.

    Returns:
        The centres, the clusters' sizes and the cost.

    Raises:
        UsageError: Neither `centres` nor a positive `k` is given, `centres` is not finite or
            does not fit `k` and the points, or `max_steps` is not a positive integer.
        InputError: There are no points, or too few to choose `k` centres from, or the sample has
            vectors of different lengths or a coordinate that is NaN or infinite.
        RecordError: A point outside the sample has such a fault.

    Example:
        >>> found = apps.kmeans(gpmr.from_items([0.0, 1.0, 10.0, 11.0]), centres=[0, 5])
        >>> found.centres.tolist(), found.sizes.tolist()
        ([[0.5], [10.5]], [2, 2])
    """
    if not isinstance(max_steps, int) or max_steps < 1:
        raise gpmr.UsageError(f"max_steps must be a positive integer, not {max_steps!r}")
    if centres is None and (not isinstance(k, int | np.integer) or k < 1):
        raise gpmr.UsageError(f"kmeans() needs `centres`, or a `k` of 1 or more, not {k!r}")
    points, random = points.cache(), np.random.default_rng(seed)
    sample = _sample(points, random, max(_MIN_SAMPLE_POINTS, 20 * (k or 0)), engine)
    if centres is None:
        centres = _initial_centres(sample, int(k or 0), random)
    else:
        centres = _checked_centres(centres, k, sample)
    for step in range(1, max_steps + 1):
        totals = points.map(partial(assign, centres)).reduce(gpmr.Sum()).run(engine).to_dict()
        moved, sizes, cost = centres.copy(), np.zeros(len(centres), np.int64), 0.0
        for cluster, (total, distances, size) in totals.items():
            moved[cluster], sizes[cluster], cost = total / size, size, cost + distances
        if cost and not sizes.all():
            moved[sizes.argmin()] = _furthest_point(points, moved, engine)
        rounding = 1e-13 * abs(centres)  # sums vary a little from run to run
        slack = _TOLERANCE * math.sqrt(cost / sizes.sum()) + rounding
        if (converged := bool((abs(moved - centres) <= slack).all())) or step == max_steps:
            break
        centres = moved
    return Clustering(centres, sizes, cost, step, converged)


def _sample(points: gpmr.Dataset, random: Any, size: int, engine: gpmr.Engine | None) -> Any:
    """Return up to `size` points, drawn without replacement, as the rows of a float64 array."""
    total = points.map(lambda point: (None, None)).reduce(gpmr.Count()).run(engine).report.records
    if not total:
        raise gpmr.InputError("there are no points")
    chosen = np.sort(random.choice(total, min(size, total), replace=False))

    def pick(chunk: Any) -> tuple[None, Any]:
        data = np.array(chunk.data) if isinstance(chunk.data, list) else chunk.data
        low, high = np.searchsorted(chosen, [chunk.start, chunk.start + len(data)])
        return None, data[chosen[low:high] - chunk.start]

    rows = points.map_chunks(pick, located=True).run(engine).to_numpy()[1]
    if rows.dtype == object:
        raise gpmr.InputError("the points must be numbers, or vectors of one length")
    sample = rows.reshape(len(rows), -1).astype(np.float64)
    if not (finite := np.isfinite(sample).all(axis=1)).all():
        index = chosen[finite.argmin()]
        raise gpmr.InputError(f"point {index}, counting from 0, has a NaN or infinite coordinate")
    return sample


def _initial_centres(sample: Any, k: int, random: Any) -> Any:
    """Choose centres by greedy k-means++, which keeps the best of a few draws for each."""
    if k > len(sample):
        raise gpmr.InputError(f"{k} clusters need at least {k} points, but there are {len(sample)}")
    centres = [sample[random.integers(len(sample))]]
    nearest = ((sample - centres[0]) ** 2).sum(axis=1)
    while len(centres) < k:
        weights = nearest / nearest.sum() if 0 < nearest.sum() < math.inf else None
        draws = sample[random.choice(len(sample), 2 + int(math.log(k)), p=weights)]
        trials = [np.minimum(nearest, ((sample - draw) ** 2).sum(axis=1)) for draw in draws]
        best = int(np.argmin([trial.sum() for trial in trials]))
        centres, nearest = [*centres, draws[best]], trials[best]
    return np.array(centres)


def _checked_centres(given: Any, k: int | None, sample: Any) -> Any:
    centres = np.array(given, np.float64, ndmin=1)
    centres = centres[:, None] if centres.ndim == 1 else centres
    if centres.shape != (k or len(centres) or 1, sample.shape[1]) or not np.isfinite(centres).all():
        raise gpmr.UsageError(
            f"the centres must be {k or 'some'} rows of {sample.shape[1]} finite numbers, "
            f"but their shape is {centres.shape}"
        )
    return centres


def _furthest_point(points: gpmr.Dataset, centres: Any, engine: gpmr.Engine | None) -> Any:
    """Return the point that is furthest from its nearest centre."""

    def further(a: Any, b: Any) -> Any:
        return b if b[1] > a[1] else a

    def scored(record: Any) -> tuple[None, Any]:
        point, distance, _ = assign(centres, record)[1]
        return None, (point.astype(np.float64), distance)

    fold = gpmr.Fold((centres[0], -1.0), further, further)
    return points.map(scored).reduce(fold).run(engine).to_dict()[None][0]
