"""Linear regression by the normal equations, with iterative refinement."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr

_MAX_PASSES = 5  # each refines the fit, and reads all the rows
_MAX_ERROR_GROWTH = 1e4  # the factor by which the last pass may magnify rounding errors
_MAX_CONDITION = 1e14  # past this condition number, the predictors count as collinear


@dataclass(frozen=True)
class Regression:
    """The answer of `linreg`.

    The errors and the deviation are NaN if there are only as many rows as fitted terms.

    Attributes:
        coefficients: A NumPy array with each predictor's slope, in the order of their columns.
        intercept: The constant term, which is 0 if none was fitted.
        standard_errors: A NumPy array with the standard error of each of `coefficients`.
        intercept_error: The standard error of `intercept`.
        residual_deviation: The estimated standard deviation of the residuals.
        r_squared: The share of the target's variation that the fit explains, or NaN if it has
            none. Without an intercept, variation is measured from 0.
        count: The number of rows.
    """

    coefficients: Any
    intercept: float
    standard_errors: Any
    intercept_error: float
    residual_deviation: float
    r_squared: float
    count: int


def products(record: Any) -> Iterator[tuple[int, Any]]:
    """Append a 1 to the record, and yield each row of its outer product with itself."""
    z = np.append(np.asarray(record, np.float64), 1.0)
    if not np.isfinite(z).all():
        raise ValueError("a number is NaN or infinite")
    for index in range(len(z)):
        yield index, z[index] * z


def refined(shift: Any, weights: Any, is_target: Any, record: Any) -> Iterator[tuple[int, Any]]:
    """Yield `products` of the shifted record, with the residual in the target's place."""
    row = np.asarray(record, np.float64) - shift
    yield from products(np.where(is_target, row @ weights, row))


def linreg(
    rows: gpmr.Dataset,
    *,
    target: int = -1,
    intercept: bool = True,
    engine: gpmr.Engine | None = None,
) -> Regression:
    """Fit one column to the others by least squares.

    A pass adds up the products of all columns in float64. If cancellation would cost more than four
    digits, the next pass measures from the means and fits the residuals, up to five passes in all.

    Args:
        rows: A dataset of vectors of numbers, such as `gpmr.from_array(matrix)`.
        target: The column to predict, from 0, or from the end if it is negative.
        intercept: Whether to fit a constant term. Without one, the fit passes through the origin.
        engine: The engine to run on, or None for the default one.

    Returns:
        The coefficients, their standard errors and the quality of the fit.

    Raises:
        UsageError: The rows have no column `target`, or no other column.
        InputError: There are fewer rows than terms to fit, a predictor is constant or follows
            from the others, or the numbers are too large to square.
        RecordError: A number is NaN or infinite.

    Example:
        >>> fit = apps.linreg(gpmr.from_array(np.array([[0.0, 1.0], [1.0, 3.0], [2.0, 5.0]])))
        >>> print(f"y = {fit.coefficients[0]:.1f} x + {fit.intercept:.1f}")
        y = 2.0 x + 1.0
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
    for number in range(_MAX_PASSES):
        means = sums[-1, :-1] / count * intercept
        scatter = sums[:-1, :-1] - count * np.outer(means, means)
        inverse, condition = _inverse(scatter[np.ix_(x, x)])
        if number > 1 and condition > _MAX_CONDITION:
            raise gpmr.InputError(
                "a predictor is constant, or follows from the others; leave it out"
            )
        change = inverse @ scatter[x, y]
        unexplained = scatter[y, y] - change @ scatter[x, y]
        means[y] += slopes @ means[x]  # of the target itself, not of the residual
        left = np.where(is_target, unexplained, scatter.diagonal())
        total = scatter[y, y] + 2 * slopes @ scatter[x, y] + slopes @ scatter[np.ix_(x, x)] @ slopes
        shift, slopes = shift + means, slopes + change
        kept_digits = (left * _MAX_ERROR_GROWTH >= sums.diagonal()[:-1] * condition).all()
        if (kept_digits and condition < _MAX_CONDITION) or number == _MAX_PASSES - 1:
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
    """Run one pass, and return the matrix of summed products."""
    _, sums = rows.reduce(gpmr.Sum()).run(engine).to_numpy()
    if not len(sums):
        raise gpmr.InputError("there are no rows")
    if not np.isfinite(sums).all():
        raise gpmr.InputError("the numbers are too large to square; scale them down")
    return sums


def _inverse(scatter: Any) -> tuple[Any, float]:
    """Return the inverse of the predictors' scatter matrix, and its condition number.

    The predictors are scaled alike first. If they are collinear, the inverse is all zeros.
    """
    if not (scatter.diagonal() > 0).all():
        return np.zeros_like(scatter), 10 * _MAX_CONDITION
    scale = np.outer(*[np.sqrt(scatter.diagonal())] * 2)
    condition = min(float(np.linalg.cond(scatter / scale)), 10 * _MAX_CONDITION)
    if condition > _MAX_CONDITION:
        return np.zeros_like(scatter), condition
    return np.linalg.inv(scatter / scale) / scale, condition
