import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr

_SAMPLE = 50_000
_SETTLED = 1e-10


@dataclass(frozen=True)
class Clustering:
    """`cost` is the sum of squared distances from each point to the nearest of `centres`."""

    centres: Any
    sizes: Any
    cost: float
    steps: int
    converged: bool


def assign(centres: Any, record: Any) -> tuple[Any, tuple[Any, float, int]]:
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
    """Lloyd's algorithm on numbers or vectors, from `centres` or else from k-means++.

    k-means++ draws from all the points, or from 50,000 of them. A centre that loses all its points
    moves to the point that is furthest from any.
    """
    if not isinstance(max_steps, int) or max_steps < 1:
        raise gpmr.UsageError(f"max_steps must be a positive integer, not {max_steps!r}")
    if centres is None and (not isinstance(k, int | np.integer) or k < 1):
        raise gpmr.UsageError(f"kmeans() needs `centres`, or a `k` of 1 or more, not {k!r}")
    points, random = points.cache(), np.random.default_rng(seed)
    sample = _sample(points, random, max(_SAMPLE, 20 * (k or 0)), engine)
    if centres is None:
        centres = _spread(sample, int(k or 0), random)
    else:
        centres = _checked(centres, k, sample)
    for step in range(1, max_steps + 1):
        totals = points.map(partial(assign, centres)).reduce(gpmr.Sum()).run(engine).to_dict()
        moved, sizes, cost = centres.copy(), np.zeros(len(centres), np.int64), 0.0
        for cluster, (total, distances, size) in totals.items():
            moved[cluster], sizes[cluster], cost = total / size, size, cost + distances
        if cost and not sizes.all():
            moved[sizes.argmin()] = _furthest(points, moved, engine)
        rounding = 1e-13 * abs(centres)  # sums vary a little from run to run
        slack = _SETTLED * math.sqrt(cost / sizes.sum()) + rounding
        if (converged := bool((abs(moved - centres) <= slack).all())) or step == max_steps:
            break
        centres = moved
    return Clustering(centres, sizes, cost, step, converged)


def _sample(points: gpmr.Dataset, random: Any, size: int, engine: gpmr.Engine | None) -> Any:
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


def _spread(sample: Any, k: int, random: Any) -> Any:
    """k-means++, which at each step keeps the best of a few draws."""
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


def _checked(given: Any, k: int | None, sample: Any) -> Any:
    centres = np.array(given, np.float64, ndmin=1)
    centres = centres[:, None] if centres.ndim == 1 else centres
    if centres.shape != (k or len(centres) or 1, sample.shape[1]) or not np.isfinite(centres).all():
        raise gpmr.UsageError(
            f"the centres must be {k or 'some'} rows of {sample.shape[1]} finite numbers, "
            f"but their shape is {centres.shape}"
        )
    return centres


def _furthest(points: gpmr.Dataset, centres: Any, engine: gpmr.Engine | None) -> Any:
    def further(a: Any, b: Any) -> Any:
        return b if b[1] > a[1] else a

    def scored(record: Any) -> tuple[None, Any]:
        point, distance, _ = assign(centres, record)[1]
        return None, (point.astype(np.float64), distance)

    fold = gpmr.Fold((centres[0], -1.0), further, further)
    return points.map(scored).reduce(fold).run(engine).to_dict()[None][0]
