"""Machines that the tests do not run on: nested control groups, and older GPUs."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gpmr.builds import toolchains
from gpmr.devices import discovery, nvidia
from gpmr.devices.memory import cgroups, machine

MB = 1 << 20
VERSION_2 = "30 24 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
VERSION_1 = """\
21 1 8:1 / / rw - ext4 /dev/sda1 rw
31 25 0:27 {root} {top}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
32 25 0:28 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset
33 25 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory
34 25 0:30 {root} {top}/unified rw - cgroup2 cgroup2 rw
"""


@pytest.fixture
def limits(write, tmp_path, monkeypatch):
    """Return the cores and the memory that a process on 64 cores has in a made-up tree."""

    def within(groups, mounts, files, root="/"):
        write(groups, "self/cgroup")
        write(mounts.format(root=root, top=tmp_path / "top"), "self/mountinfo")
        for name, content in files.items():
            write(f"{content}\n", f"top/{name}")
        return machine.cores(), machine.memory()

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    for name in ("memory", "_quotas"):
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    return within


@pytest.mark.parametrize("level", ["", "job/", "job/step/"])
@pytest.mark.parametrize("kind", ["memory.max", "memory.high"])
def test_a_limit_at_any_level_of_version_2(limits, level, kind):
    files = {"job/memory.max": 90 * MB, "job/step/memory.max": "max", "job/cpu.max": "max 100000"}
    files |= {"other/memory.max": MB, level + kind: 50 * MB, level + "cpu.max": "250000 100000"}
    assert limits("0::/job/step\n", VERSION_2, files) == (3, 50 * MB)


@pytest.mark.parametrize("level", ["", "job/", "job/step/"])
def test_a_limit_at_any_level_of_version_1(limits, level):
    files = {"memory/job/step/memory.limit_in_bytes": 2**63 - 4096}
    for place, quota in [("job/step/", -1), (level, 5000)]:
        files[f"cpu,cpuacct/{place}cpu.cfs_quota_us"] = quota
        files[f"cpu,cpuacct/{place}cpu.cfs_period_us"] = 100000
    files[f"memory/{level}memory.limit_in_bytes"] = 50 * MB
    groups = "4:memory:/job/step\n3:cpuset:/\n2:cpu,cpuacct:/job/step\n0::/\n"
    assert limits(groups, VERSION_1, files) == (1, 50 * MB)


def test_a_container_sees_its_own_group_as_the_top(limits):
    files = {"memory/inner/memory.limit_in_bytes": 50 * MB}
    assert limits("4:memory:/docker/a:b/inner\n", VERSION_1, files, "/docker/a:b") == (64, 50 * MB)


def test_without_control_groups_the_machine_is_the_limit(limits):
    assert limits("", "", {}) == (64, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


DRIVER = """
#include <stdlib.h>
#include <string.h>
extern "C" {
int cuInit(int) { return 0; }
int cuDriverGetVersion(int* out) { *out = atoi(getenv("DRIVER")); return 0; }
int cuDeviceGetCount(int* out) { *out = (strlen(getenv("GPUS")) + 1) / 3; return 0; }
int cuDeviceGet(int* out, int index) { *out = index; return 0; }
int cuDeviceGetAttribute(int* out, int which, int gpu) {
  *out = getenv("GPUS")[3 * gpu + which - 75] - '0';
  return 0;
}
}
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """Build a library like NVIDIA's, whose version is in `DRIVER` and whose GPUs are in `GPUS`."""
    path = tmp_path_factory.mktemp("driver") / nvidia.LIBRARY
    command = [*toolchains.cpu_compiler(), "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return path


@pytest.mark.parametrize(
    ("version", "gpus", "extra"),
    [
        ("13000", "70", "cuda12"),
        ("13010", "90 70", "cuda12"),
        ("13000", "75 61", "cuda13"),
        ("14000", "90", "cuda13"),
        ("12080", "90", "cuda12"),
        ("11080", "70", ""),
    ],
)
def test_the_extra_that_the_makefile_installs(driver, version, gpus, extra):
    settings = {"LD_LIBRARY_PATH": str(driver.parent), "DRIVER": version, "GPUS": gpus}
    command = [sys.executable, "-I", "-S", nvidia.__file__]
    assert subprocess.check_output(command, env=os.environ | settings, text=True).strip() == extra


@pytest.fixture
def v100(driver, monkeypatch):
    """Return a function that gives this machine a V100 under CUDA 13, and a CuPy or none."""

    def with_cupy(architectures, capabilities=(70,)):
        gpus = [
            {"name": b"GPU", "totalGlobalMem": 1 << 34, "major": n // 10, "minor": n % 10}
            for n in capabilities
        ]
        cuda = SimpleNamespace(
            nvrtc=SimpleNamespace(getSupportedArchs=lambda: architectures),
            runtime=SimpleNamespace(
                getDeviceCount=gpus.__len__, getDeviceProperties=gpus.__getitem__
            ),
        )
        monkeypatch.setitem(sys.modules, "cupy.cuda", cuda if architectures else None)
        return list(discovery.gpus().found), discovery.advice()

    for name, value in {"DRIVER": "13000", "GPUS": "70", "CUDA_VISIBLE_DEVICES": "0,1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(nvidia, "LIBRARY", str(driver))
    monkeypatch.setattr(discovery, "gpus", discovery.gpus.__wrapped__)
    return with_cupy


@pytest.mark.parametrize(
    ("architectures", "capabilities", "usable"),
    [(None, [70], []), ([75, 90], [70], []), ([75, 90], [70, 90], [1])],
)
def test_a_v100_is_told_to_use_cuda_12(v100, architectures, capabilities, usable):
    found, advice = v100(architectures, capabilities)
    assert found == usable
    assert "pip install 'cupy-cuda12x[ctk]>=14'" in advice


def test_a_v100_is_used_with_cuda_12(v100):
    assert v100([50, 70, 90]) == ([0], None)
