"""Holds apps to compiled code, however many jobs and steps they run."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

import gpmr
from gpmr.driver.run import Run


@contextmanager
def strictly():
    """Run every step with `strict=True`, and check that it hands back at most 0.1%."""
    running, step = gpmr.Engine._start_run, Run.step

    def run_strictly(engine, options, stateful):
        assert not stateful
        return running(engine, replace(options, strict=set(engine._names) != {"python"}), stateful)

    def checked_step(run, feeds, last):
        product, report = step(run, feeds, last), run.report().steps[-1]
        assert not run.options.strict or report.interpreted <= 0.001 * report.records
        return product

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpmr.Engine, "_start_run", run_strictly)
        patch.setattr(Run, "step", checked_step)
        yield
