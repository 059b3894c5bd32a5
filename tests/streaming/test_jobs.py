"""Whole jobs against `cat | mapper | LC_ALL=C sort | reducer`, also when things go wrong."""

import itertools

import pytest

import gpmr
from gpmr.scheduler import policy
from gpmr.streaming.work import ReducerWork
from gpmr.workers.local import LocalPool
from tests.streaming import sample_jobs
from tests.streaming.running import SPLIT_SIZE
from tests.streaming.sample_jobs import JOBS, compare


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return sample_jobs.write_inputs(tmp_path_factory.mktemp("streaming"))


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_what_its_pipeline_gives(cores, inputs, tmp_path, name):
    assert compare(JOBS[name], cores, inputs, tmp_path / "out").retries == 0


@pytest.mark.parametrize("name", JOBS)
def test_a_worker_that_is_lost_with_its_sorted_runs(inputs, tmp_path, monkeypatch, name):
    start, reduces = LocalPool.start, itertools.count()

    def start_and_lose(pool, worker, request):
        start(pool, worker, request)
        if isinstance(request.work.open(), ReducerWork) and next(reduces) == 0:
            pool.evict(worker, "it was killed")

    monkeypatch.setattr(LocalPool, "start", start_and_lose)
    with gpmr.Engine(["cpu", "cpu"]) as engine:
        assert compare(JOBS[name], engine, inputs, tmp_path / "out").retries


@pytest.mark.parametrize("name", ["with a combiner", "secondary sort", "inverted index"])
def test_several_reduces_with_little_memory(inputs, tmp_path, name):
    with gpmr.Engine(["cpu", "cpu"], memory=2000) as engine:
        report = compare(JOBS[name], engine, inputs, tmp_path / "out", "-numReduceTasks", 3)
    assert report.spilled_bytes


@pytest.mark.parametrize("reduces", [0, 1])
@pytest.mark.parametrize("allows_backups", [True, False])
def test_a_backup_repeats_no_line_and_no_count(run, tmp_path, monkeypatch, reduces, allows_backups):
    """The first mapper is slow, and with backups ends only by being killed."""
    monkeypatch.setattr(policy, "_SLACK_SECONDS", 0.0)
    pause = 600 if allows_backups else 0.3
    (tmp_path / "slow").write_text(
        "cat; echo reporter:counter:a,b,1 >&2\n"
        f"case $mapreduce_task_attempt_id in *_m_000000_0) sleep {pause}; esac"
    )
    flags = "-mapper", "sh slow", f"-D{SPLIT_SIZE}=2", "-numReduceTasks", reduces
    with gpmr.Engine(["cpu", "cpu"], max_workers=1) as engine:
        speculative = f"-Dmapred.map.tasks.speculative.execution={allows_backups}"
        parts = run(b"a\nb\nc\n", *flags, speculative, engine=engine)
    assert b"".join(parts) == b"a\nb\nc\n"
    assert (run.report.counters, bool(run.report.backups)) == ({"a,b": 3}, allows_backups)
