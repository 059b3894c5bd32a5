"""Folds whose states are long: k-means on wide vectors, and sums of floats without rounding.

Both run on the GPU with their input resident, or without one on the CPU, where they have no target.
"""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import gpmr
from benchmarks.baselines import array_peers, floors
from benchmarks.harness import data
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, run_compiled
from benchmarks.suites.pipeline import nearest

_DIMENSIONS, _CENTRES = 128, 1024
_POINTS_PER_BAND = 4096
_DOUBT = 1e-4  # the share of a distance by which rounding to float32 cannot move it
_KEYS = 1000
_COPIES = 1024  # of one run of floats. A power of two scales that run's `fsum` without rounding.


def by_digits(number: float) -> tuple[int, float]:
    """Map a float to one of 1,000 keys, by its fourth to sixth decimal places."""
    return int(number * 1e6) % _KEYS, number


def wide_kmeans(bench: Bench) -> None:
    """Time one k-means step on 2 million points of 128 `float32`, and 1,024 centres."""
    points = data.matrix(bench.scaled(2_000_000, minimum=_CENTRES), _DIMENSIONS, seed=3)
    centres, cached = points[:_CENTRES].copy(), gpmr.from_array(points).cache()
    work = "k-means step on wide vectors, resident"

    def step() -> gpmr.Result:
        return run_compiled(cached.map(partial(nearest, centres)).reduce(gpmr.Mean()), engine)

    with gpmr.Engine(bench.device) as engine:
        row, result = bench.measure(work, bench.device, step, size=points.nbytes)
    row.floor = floors.memory_pass(bench, bench.device, points.nbytes)
    expected = _means(points, _labels(points, centres))
    require(np.allclose(result.to_numpy()[1], expected, rtol=0, atol=1e-12), work)
    if bench.with_torch:
        peer, found = bench.time("PyTorch", array_peers.resident_kmeans(points, centres))
        require(np.median(abs(found - expected)) < 1e-5, peer.name)  # it breaks near ties its way
        row.peers.append(peer)
        row.aim_within(3, peer)


def exact_sum(bench: Bench) -> None:
    """Time `Sum(exact=True)` of 10⁹ normal floats under 1,000 keys, beside the plain `Sum()`."""
    run = np.random.default_rng(5).standard_normal(bench.scaled(10**9 / _COPIES))
    groups: dict[int, list[float]] = {}
    for key, number in map(by_digits, run.tolist()):
        groups.setdefault(key, []).append(number)
    expected = {key: _COPIES * math.fsum(groups[key]) for key in sorted(groups)}
    if bench.on_gpu:
        import cupy

        numbers = cupy.tile(cupy.asarray(run), _COPIES)
    else:
        numbers = np.tile(run, _COPIES)
    pairs, work = gpmr.from_array(numbers).map(by_digits), "Exact sum of floats, resident"
    with gpmr.Engine(bench.device) as engine:
        exact = partial(run_compiled, pairs.reduce(gpmr.Sum(exact=True)), engine)
        row, result = bench.measure(work, bench.device, exact, size=numbers.nbytes)
        plain, found = bench.time(
            "`Sum()`", partial(run_compiled, pairs.reduce(gpmr.Sum()), engine)
        )
    require(result.to_dict() == expected, work)
    require(np.allclose(found.to_numpy()[1], list(expected.values())), plain.name)
    row.peers.append(plain)
    row.floor = floors.memory_pass(bench, bench.device, numbers.nbytes)
    if bench.on_gpu:
        row.aim_within(3, plain)


def _labels(points: Any, centres: Any) -> Any:
    """Return what `nearest` does for each point, calling it only where two centres nearly tie."""
    wide = centres.astype(np.float64)
    squares = (wide**2).sum(axis=1)

    def of_band(top: int) -> Any:
        band = points[top : top + _POINTS_PER_BAND].astype(np.float64)
        distances = squares - 2 * band @ wide.T + (band**2).sum(axis=1, keepdims=True)
        labels, least = distances.argmin(axis=1), distances.min(axis=1, keepdims=True)
        for at in np.flatnonzero((distances < least * (1 + _DOUBT)).sum(axis=1) > 1):
            labels[at] = nearest(centres, points[top + at])[0]
        return labels

    with ThreadPoolExecutor() as pool:
        return np.concatenate(list(pool.map(of_band, range(0, len(points), _POINTS_PER_BAND))))


def _means(points: Any, labels: Any) -> Any:
    """Return the mean of the points that have each label, in float64."""
    groups = np.split(np.argsort(labels), np.cumsum(np.bincount(labels))[:-1])
    return np.array([points[group].mean(axis=0, dtype=np.float64) for group in groups])
