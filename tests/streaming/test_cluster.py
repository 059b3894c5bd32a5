"""Streaming jobs on a Ray cluster on loopback, whose workers' processes are killed."""

import gzip

import pytest

import gpmr

pytest.importorskip("benchmarks.distributed.loopback")  # needs Ray, and has to import it first

from benchmarks.distributed import loopback
from tests.helpers import chaos
from tests.streaming import sample_jobs
from tests.streaming.running import SPLIT_SIZE
from tests.streaming.sample_jobs import JOBS, compare

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("cluster")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Start two nodes, each with a home folder of its own that stands for its disk."""
    with loopback.started() as started:
        started.homes = [tmp_path_factory.mktemp("home") for _ in range(2)]
        for home in started.homes:
            started.add(HOME=str(home))
        yield started


@pytest.fixture(scope="module")
def on_ray(cluster, tmp_path_factory):
    spill_dir = tmp_path_factory.mktemp("spill")
    with gpmr.Engine("cpu", cluster="auto", memory="100kB", spill_dir=spill_dir) as engine:
        chaos.restore(cluster, engine)
        yield engine


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return sample_jobs.write_inputs(tmp_path_factory.mktemp("streaming"))


def test_files_that_one_node_has(cluster, on_ray, run):
    (cluster.homes[0] / "a.txt").write_bytes(b"3\n1\n" * 5000)
    (cluster.homes[1] / "b.txt").write_bytes(gzip.compress(b"2\n"))
    parts = run("~/*.txt", "-reducer", "uniq -c", f"-D{SPLIT_SIZE}=3000", engine=on_ray)
    assert parts[0].split() == b"5000 1 1 2 5000 3".split()


def test_a_failure_on_a_worker_keeps_its_words(on_ray, run):
    with pytest.raises(gpmr.Error, match=r"(?s)input, line 1: the mapper .* status 3\noops"):
        run(b"a\n", "-mapper", "sh -c 'echo oops >&2; exit 3'", engine=on_ray)


def killing(command, script):
    """Return a command that does its work, and once, in the script's task, kills its worker."""
    script.write_text(
        f"{command}\ncase $mapreduce_task_id in *_{script.name})\n"
        f"  if mkdir {script}.done; then kill -9 $PPID; fi\nesac"
    )
    return f"sh {script}"


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_what_its_pipeline_gives_though_a_worker_dies(on_ray, inputs, tmp_path, name):
    job = JOBS[name]
    if list(JOBS).index(name) % 2:
        job = job._replace(mapper=killing(job.mapper, tmp_path / "m_000002"))
    else:
        job = job._replace(reducer=killing(job.reducer, tmp_path / "r_000000"))
    more = ("-numReduceTasks", 3) if name in ("word count", "secondary sort") else ()
    compare(job, on_ray, inputs, tmp_path / "out", *more)
    assert list(tmp_path.glob("*.done"))
