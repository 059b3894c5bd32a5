"""The walk over what a function reads, as the build cache and the checkpoint depend on it."""

import collections
import importlib
import os
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest

import gpmr
from gpmr.closures import origins
from gpmr.closures.origins import Origin
from gpmr.closures.walk import Closure
from gpmr.driver.checkpoint import fingerprint
from tests.helpers.paths import DATA
from tests.helpers.process_state import Project

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path / "my-packages", monkeypatch)


def install(folder, name, text, monkeypatch):
    """Put a package in a folder as `pip install --target` does, and import it."""
    (folder / f"{name}-1.dist-info").mkdir(parents=True)
    (folder / f"{name}-1.dist-info" / "RECORD").write_text(f"{name}.py,,\n")
    (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, name, raising=False)
    return importlib.import_module(name)


def test_installed_code_is_not_known_by_its_spelling(project, tmp_path, monkeypatch):
    own, library = project.load("own", ""), install(tmp_path / "lib", "a_library", "", monkeypatch)
    things = own, library, np.stack.__wrapped__, collections.OrderedDict, os.path.join, gpmr.Sum
    assert [origins.of(thing).name for thing in things] == [
        *("USER", "INSTALLED", "INSTALLED", "STANDARD", "STANDARD", "GPMR")
    ]
    assert origins.of_file(str(tmp_path / "lib" / "job.py")) is Origin.USER


def test_an_installed_job_is_followed_through_its_package(engine, tmp_path, monkeypatch):
    text = "RATE = 1\ndef scale(n): return n * RATE\ndef mapper(n): return 0, scale(n)"
    job = install(tmp_path, "an_installed_job", text, monkeypatch)
    job.RATE = 5
    assert list(gpmr.from_items([2]).map(job.mapper).run(engine)) == [(0, 10)]


def test_a_job_that_was_taken_for_a_library_still_runs(project):
    text = "SEEN = []\ndef count(n):\n    SEEN.append(n)\n    return len(SEEN)"
    count = project.load("tools", text).count
    assert list(gpmr.from_items("ab").map(lambda x: (x, count(x))).run()) == [("a", 1), ("b", 2)]


def test_a_patched_named_tuple_is_compiled_again(compiled):
    point = collections.namedtuple("Point", "x y", defaults=[1])
    point.score, point.size = lambda p: 1, property(lambda p: 1)

    def made(x):
        return 0, (point(x).score(), point(x).size, point(x).y, point(x) == point(x))

    jobs = {made: [3], (lambda record: (0, record.score())): [point(3)]}
    for change in (
        lambda: None,
        lambda: setattr(point, "score", lambda p: 2),
        lambda: setattr(point, "size", property(lambda p: 2)),
        lambda: setattr(point.__new__, "__defaults__", (2,)),
        lambda: setattr(point, "__eq__", lambda p, q: False),
    ):
        change()
        for mapper, items in jobs.items():
            assert list(gpmr.from_items(items).map(mapper).run(compiled)) == [mapper(items[0])]


JOB = """
import functools, os
import PROJECT.config

class Base:
    offset = 0
    @property
    def extra(self):
        return PROJECT.config.Limits.most

class Scale(Base):
    def apply(self, n):
        from . import late
        from .unloaded import VALUE
        return n * PROJECT.config.RATE + self.offset + self.extra + late.VALUE + cached() + VALUE

@functools.cache
def cached():
    return TABLE["a"] + len(os.getenv("GPMR_TEST_DAY", ""))

TABLE, UNUSED = {"a": 1}, 1

def mapper(n):
    return 0, Scale().apply(n)
"""


def test_a_fingerprint_follows_methods_classes_and_packages(project, monkeypatch):
    config = project.load("config", "RATE = UNUSED = 1\nclass Limits:\n    most = 1")
    late, job = project.load("late", "VALUE = 1"), project.load("job", JOB)
    project.write("unloaded", "VALUE = 1")
    prints = [fingerprint.of(job.mapper)]
    config.UNUSED = job.UNUSED = 2
    monkeypatch.setenv("GPMR_TEST_UNUSED", "2")
    assert fingerprint.of(job.mapper) == prints[0]
    for change in (
        lambda: setattr(config, "RATE", 2),
        lambda: setattr(config.Limits, "most", 2),
        lambda: setattr(job.Base, "offset", 2),
        lambda: setattr(late, "VALUE", 2),
        lambda: job.TABLE.update(a=2),
        lambda: project.write("unloaded", "VALUE = 2"),
        lambda: monkeypatch.setenv("GPMR_TEST_DAY", "mon"),
    ):
        change()
        prints.append(fingerprint.of(job.mapper))
    assert len(set(prints)) == len(prints)


def test_a_checkpoint_under_any_path_knows_its_side_data(project, tmp_path):
    job = project.load("job", "FACTOR = 1\ndef mapper(n):\n    return 0, n * FACTOR")
    pairs = gpmr.from_items([1, 2, 3]).map(job.mapper).reduce(gpmr.Sum())
    assert pairs.run(checkpoint=tmp_path / "kept").to_dict() == {0: 6}
    job.FACTOR = 10
    with pytest.raises(gpmr.UsageError, match="side data changed"):
        pairs.run(checkpoint=tmp_path / "kept")


def test_the_walk_finds_a_class_in_large_shared_and_cyclic_data():
    class Rare:
        pass

    nodes = [{"links": []} for _ in range(5000)]
    for node, following in zip(nodes, [*nodes[1:], nodes[0]], strict=True):
        node["links"] += [following, nodes]
    nodes[1234]["links"].append([[Rare()]])
    assert Closure([nodes]).classes == Closure([[nodes] * 5000]).classes == [Rare]


def test_a_fingerprint_sees_into_views_and_buffers():
    class HostTensor:
        """Like PyTorch's, it has the attribute of a GPU's array without being one."""

        def __init__(self, value):
            self.value = value

        @property
        def __cuda_array_interface__(self):
            raise AttributeError

    for wrap in (HostTensor, types.MappingProxyType, dict.keys, lambda d: memoryview(bytes(d))):
        first, same, other = (fingerprint.of(wrap({n: n})) for n in (1, 1, 2))
        assert first == same != other


def test_a_tensor_may_be_side_data_of_a_checkpointed_job(tmp_path):
    torch = pytest.importorskip("torch")

    def job(weights):
        return gpmr.from_items([0, 1]).map(lambda n: (n, float(weights[n])))

    made = (torch.tensor([1, n], dtype=torch.bfloat16, requires_grad=True) for n in (2.0, 2.0, 3.0))
    assert list(job(next(made)).run(checkpoint=tmp_path)) == [(0, 1.0), (1, 2.0)]
    assert job(next(made)).run(checkpoint=tmp_path).report.resumed
    with pytest.raises(gpmr.UsageError, match="side data changed"):
        job(next(made)).run(checkpoint=tmp_path)


def test_version_1_knows_a_job_with_classes_and_modules(tmp_path):
    """The archive has the job's files, and the checkpoint that gpmr 0.1.0 wrote for it."""
    shutil.unpack_archive(DATA / "checkpoint-1-modules.zip", tmp_path)

    def resume(*arguments):
        command = [sys.executable, "-W", "ignore", "job.py", *arguments]
        return subprocess.run(command, cwd=tmp_path / "my-packages", capture_output=True, text=True)

    assert resume().stdout == "{0: 190, 1: 135, 2: 150} True\n"
    assert "side data changed" in resume("another rate").stderr  # which version 1 overlooks
