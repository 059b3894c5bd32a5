"""The plain Python loop, written without gpmr's help, and comparisons with it."""

import inspect
import math
import warnings

import numpy as np
import pytest

import gpmr


def normal(thing):
    """As a result holds it: Python's own numbers, and one NaN."""
    if isinstance(thing, tuple):
        return tuple(map(normal, thing))
    if isinstance(thing, np.generic):
        thing = thing.item()
    if isinstance(thing, float):
        return math.nan if math.isnan(thing) else thing + 0.0
    return thing


def rank(key):
    if isinstance(key, tuple):
        return 5, [rank(item) for item in key]
    if key is None or key is math.nan:
        return (0 if key is None else 2), 0
    return {str: 3, bytes: 4}.get(type(key), 1), key


def fold(reducer, values):
    if isinstance(reducer, tuple):
        return tuple(fold(part, values) for part in reducer)
    if isinstance(reducer, gpmr.Count):
        return len(values)
    values = [value for value in values if value is not None]
    if isinstance(reducer, gpmr.Min | gpmr.Max):
        return (min if isinstance(reducer, gpmr.Min) else max)(values, default=None)
    if values and isinstance(values[0], tuple):
        return tuple(fold(reducer, column) for column in zip(*values, strict=True))
    if isinstance(reducer, gpmr.Sum):
        return sum(values)
    return sum(values) / len(values) if values else None


def loop(records, mapper, reducer, *, skip=False):
    """The pairs in order, and the number of records that failed."""
    groups, failed = {}, 0
    for record in records:
        try:
            result = mapper(record)
            many = inspect.isgenerator(result) or isinstance(result, list | zip | enumerate)
            for key, value in result if many else [] if result is None else [result]:
                groups.setdefault(normal(key), []).append(normal(value))
        except Exception:
            if not skip:
                raise
            failed += 1
    return [(key, fold(reducer, groups[key])) for key in sorted(groups, key=rank)], failed


def assert_same(found, expected, rel=0.0):
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected), (found, expected)
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, rel)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=rel, abs=rel, nan_ok=True)
    else:
        assert found == expected


def check(
    engine, records, mapper, reducer=None, *, dataset=None, skip=False, strict=True, rel=1e-12
):
    """Runs the job, compares it with the plain loop, and returns its report."""
    reducer = reducer or gpmr.Sum()
    job = (dataset or gpmr.from_items(records)).map(mapper).reduce(reducer)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = job.run(engine, on_error="skip" if skip else "raise", strict=strict)
        expected, failed = loop(records, mapper, reducer, skip=skip)
    assert_same(list(result.items()), expected, rel)
    assert (result.report.records, result.report.skipped) == (len(records), failed)
    return result.report


def check_function(engine, function, calls, *, stays_compiled=True, rel=0.0):
    """Compares each call's result, type included, or its failure, with CPython's.

    With `stays_compiled`, only calls that raise may be handed back.
    """

    def mapper(record):
        return (record[0], function(record[1])), 1

    report = check(engine, list(enumerate(calls)), mapper, skip=True, rel=rel)
    assert report.interpreted == report.skipped or not stays_compiled
    return report


def lines_of(text):
    *ended, last = text.split("\n")
    return [line.removesuffix("\r") for line in ended] + ([last] if last else [])
