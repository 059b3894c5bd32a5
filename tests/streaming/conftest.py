import itertools

import pytest

import gpmr
from tests.streaming.running import parts_in, stream


@pytest.fixture(scope="package")
def cores():
    with gpmr.Engine("cpu") as engine:
        yield engine


@pytest.fixture
def run(cores, tmp_path, monkeypatch):
    """Give a function that runs a job on some bytes or on a path, and returns the part files."""
    monkeypatch.chdir(tmp_path)
    numbers = itertools.count()

    def run(source, *flags, engine=cores):
        if isinstance(source, bytes):
            (tmp_path / "input").write_bytes(source)
            source = "input"
        mapper = [] if "-mapper" in flags else ["-mapper", "cat"]
        run.output = tmp_path / f"output{next(numbers)}"
        run.report = stream(engine, source, run.output, *mapper, *flags)
        return parts_in(run.output)

    return run
