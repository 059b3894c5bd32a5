"""A job that is run again is not checked again, unless what it reads has changed."""

import random
import sys
from functools import partial

import numpy as np
import pytest

import gpmr
from gpmr.api.inspection import inspect_job
from gpmr.compiler.purity import verdict


def inspect(mapper):
    return inspect_job(gpmr.from_items([1]).map(mapper)._step.parts())


def pure(number):
    return number


def scaled(weights, number):
    return number, weights[number] * np.sqrt(pure(number))


def closure_over(value):
    return lambda number: (number, value)


class Model:
    def __init__(self, step):
        self.step = step

    def __call__(self, number):
        return number, self.score(number)

    def score(self, number):
        return self.step(number)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: partial(scaled, np.ones(n + 1)),
        lambda n: partial(scaled, {"a": [n, n / 2], "b": np.float32(n)}),
        lambda n: closure_over((n, str(n))),
        lambda n: Model(partial(scaled, np.ones((n + 1, 2)))),
    ],
)
def test_new_data_of_the_same_kind_needs_no_check(make, monkeypatch):
    assert inspect(make(1)).reason is None
    monkeypatch.delattr(verdict, "check")
    assert inspect(make(2)).reason is None


def rebinds_a_global(patch, model):
    patch.setattr(sys.modules[__name__], "pure", [].append)


def replaces_code(patch, model):
    patch.setattr(pure, "__code__", (lambda number: random.random()).__code__)


def replaces_a_method(patch, model):
    patch.setattr(Model, "score", lambda self, number: random.random())


def shadows_a_method(patch, model):
    model.score = set().add


def changes_an_attribute(patch, model):
    model.step = random.Random(0).randrange


def patches_a_library(patch, model):
    patch.setattr(np, "sqrt", lambda number: random.random())


@pytest.mark.parametrize(
    "change",
    [
        rebinds_a_global,
        replaces_code,
        replaces_a_method,
        shadows_a_method,
        changes_an_attribute,
        patches_a_library,
    ],
)
def test_a_change_is_noticed(change):
    model = Model(partial(scaled, np.ones(3)))
    assert inspect(model).reason is None
    with pytest.MonkeyPatch.context() as patch:
        change(patch, model)
        reason = inspect(model).reason
    assert "which lives outside it" in reason


def test_the_same_objects_under_other_keys_are_checked():
    def calls(table, number):
        return number, table["used"](number)

    seen = []
    assert inspect(partial(calls, {"used": abs, "idle": seen.append})).reason is None
    assert inspect(partial(calls, {"idle": abs, "used": seen.append})).reason is not None
