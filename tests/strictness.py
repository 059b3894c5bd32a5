"""Holds apps to compiled code, however many jobs and steps they run."""

from contextlib import contextmanager

import pytest

import gpmr


@contextmanager
def strictly():
    """Every step runs with `strict=True`, and under 0.1% of its records may be interpreted."""
    run = gpmr.Engine._run

    def run_strictly(engine, *arguments, **options):
        if engine._names == ["python"]:
            return run(engine, *arguments, **options)
        computed, report = run(engine, *arguments, **options | {"strict": True})
        assert report.interpreted <= 0.001 * report.records
        return computed, report

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpmr.Engine, "_run", run_strictly)
        yield
