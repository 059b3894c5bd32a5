import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr

_MOST_PASSES = 5
_TOLERATED = 1e4  # the factor by which a pass may magnify rounding errors and still be the last
_COLLINEAR = 1e14


@dataclass(frozen=True)
class Regression:
    """`coefficients` and their `standard_errors` are in the order of the predictors' columns."""

    coefficients: Any
    intercept: float
    standard_errors: Any
    intercept_error: float
    residual_deviation: float
    r_squared: float
    count: int


def products(record: Any) -> Iterator[tuple[int, Any]]:
    """The rows of the outer product of the record, followed by a 1, with itself."""
    z = np.append(np.asarray(record, np.float64), 1.0)
    if not np.isfinite(z).all():
        raise ValueError("a number is NaN or infinite")
    for index in range(len(z)):
        yield index, z[index] * z


def refined(shift: Any, weights: Any, is_target: Any, record: Any) -> Iterator[tuple[int, Any]]:
    """The same for the shifted record, with the residual in the target's place."""
    row = np.asarray(record, np.float64) - shift
    yield from products(np.where(is_target, row @ weights, row))


def linreg(
    rows: gpmr.Dataset,
    *,
    target: int = -1,
    intercept: bool = True,
    engine: gpmr.Engine | None = None,
) -> Regression:
    """Least squares: column `target` of each row as a linear function of the others.

    A pass adds up the products of all columns in float64. If cancellation would cost more than four
    digits, the next pass measures from the means and fits what the last one left over.
    """
    sums = _sums(rows.map(products), engine)
    columns, count = len(sums) - 1, round(sums[-1, -1])
    if columns < 2 or not -columns <= target < columns:
        raise gpmr.UsageError(
            f"linreg() needs the target, column {target}, and a predictor; rows have {columns}"
        )
    is_target = np.arange(columns) == target % columns
    x, y = np.flatnonzero(~is_target), target % columns
    if count < len(x) + intercept:
        raise gpmr.InputError(
            f"{len(x) + intercept} coefficients need at least that many rows, not {count}"
        )
    shift, slopes = np.zeros(columns), np.zeros(len(x))
    for number in range(_MOST_PASSES):
        means = sums[-1, :-1] / count * intercept
        spread = sums[:-1, :-1] - count * np.outer(means, means)
        inverse, condition = _inverse(spread[np.ix_(x, x)])
        if number > 1 and condition > _COLLINEAR:
            raise gpmr.InputError(
                "a predictor is constant, or follows from the others; leave it out"
            )
        change = inverse @ spread[x, y]
        unexplained = spread[y, y] - change @ spread[x, y]
        means[y] += slopes @ means[x]  # of the target itself, not of the residual
        left = np.where(is_target, unexplained, spread.diagonal())
        total = spread[y, y] + 2 * slopes @ spread[x, y] + slopes @ spread[np.ix_(x, x)] @ slopes
        shift, slopes = shift + means, slopes + change
        kept_digits = (left * _TOLERATED >= sums.diagonal()[:-1] * condition).all()
        if (kept_digits and condition < _COLLINEAR) or number == _MOST_PASSES - 1:
            break
        weights = np.insert(-slopes, y, 1.0)
        sums = _sums(rows.map(partial(refined, shift, weights, is_target)), engine)
    freedom = count - len(x) - intercept
    variance = max(unexplained, 0.0) / freedom if freedom else math.nan
    return Regression(
        coefficients=slopes,
        intercept=float(shift[y] - slopes @ shift[x]),
        standard_errors=np.sqrt(variance * inverse.diagonal()),
        intercept_error=math.sqrt(variance * (intercept / count + shift[x] @ inverse @ shift[x])),
        residual_deviation=math.sqrt(variance),
        r_squared=float(1 - max(unexplained, 0.0) / total) if total > 0 else math.nan,
        count=count,
    )


def _sums(rows: gpmr.Pairs, engine: gpmr.Engine | None) -> Any:
    _, sums = rows.reduce(gpmr.Sum()).run(engine).to_numpy()
    if not len(sums):
        raise gpmr.InputError("there are no rows")
    if not np.isfinite(sums).all():
        raise gpmr.InputError("the numbers are too large to square; scale them down")
    return sums


def _inverse(spread: Any) -> tuple[Any, float]:
    """With the condition number of the predictors once they are scaled alike."""
    if not (spread.diagonal() > 0).all():
        return np.zeros_like(spread), 10 * _COLLINEAR
    scale = np.outer(*[np.sqrt(spread.diagonal())] * 2)
    condition = min(float(np.linalg.cond(spread / scale)), 10 * _COLLINEAR)
    if condition > _COLLINEAR:
        return np.zeros_like(spread), condition
    return np.linalg.inv(spread / scale) / scale, condition
