"""The fixtures that run a test on every device, and the options that vary how."""

import builtins
import gc
import os
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import gpmr
from gpmr.builds import toolchains
from gpmr.devices import discovery
from gpmr.devices.cpu import CpuSpace
from gpmr.devices.emit import two_pass
from tests.builds import cheap_builds

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("GPMR_TEST_EXAMPLES", "30")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PRINT = print
COMPILED = ["cpu", *(["cuda"] if discovery.gpus().found else [])]


def pytest_addoption(parser):
    parser.addoption(
        "--two-workers",
        choices=["local", "ray"],
        help="run only the tests of the shared engines, and give those two workers",
    )
    parser.addoption(
        "--optimize",
        choices=["all", "marked", "none"],
        default="all",
        help="which tests' builds for the CPU to optimize; the others take a third of the time",
    )
    parser.addoption(
        "--no-optimize",
        action="store_const",
        const="none",
        dest="optimize",
        help="the same as --optimize none",
    )
    parser.addoption(
        "--like-a-gpu",
        action="store_true",
        help="build the CPU's code as a GPU has it: without vectors, and failing if misaligned",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("two_workers"):
        items[:] = [
            item
            for item in items
            if "make_engine" in item.fixturenames and not item.get_closest_marker("one_worker")
        ]


def pytest_configure(config):
    os.environ["GPMR_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "gpmr")
    # A full collection walks every test and cached program, and the usual ones take a tenth of the
    # suite's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    if config.getoption("optimize") != "all" and (compiler := toolchains.cpu_compiler()):
        os.environ["CXX"] = cheap_builds.unoptimized(compiler)  # which also reaches other processes
    if config.getoption("like_a_gpu") and (compiler := toolchains.cpu_compiler()):
        os.environ["CXX"] = cheap_builds.like_a_gpu(compiler)
        CpuSpace.runs_in_order = False


def pytest_runtest_setup():
    builtins.print = PRINT  # which Ray replaces for the rest of the process


def pytest_report_header():
    return f"devices: {', '.join(COMPILED)}, python"


def pytest_terminal_summary(terminalreporter):
    """Print the totals of the counts that passing tests gave to `record_property`."""
    totals = Counter()
    for report in terminalreporter.getreports("passed"):
        totals.update(dict(report.user_properties))
    for name, total in totals.items():
        terminalreporter.write_line(f"{name}: {total:,}")


@pytest.fixture(scope="session", autouse=True)
def build_for_a_gpu_too():
    """Have NVRTC check the programs that tests build for the CPU, if there is no GPU."""
    build = toolchains.build_for_cpu

    def build_both(source, compiler):
        for_gpu = source
        if source.endswith(one_pass := '"cpu/emit.h"'):
            for_gpu = two_pass.source_of(source.replace(one_pass, '"map/emit.h"'), direct=False)
        if '"cpu/' not in for_gpu and os.environ.get("GPMR_TEST_CUBINS"):
            toolchains.build_for_cuda(for_gpu, 90)
        elif '"cpu/' not in for_gpu:
            cheap_builds.check_for_a_gpu(for_gpu)
        return build(source, compiler)

    with pytest.MonkeyPatch.context() as patch:
        if "cuda" not in COMPILED and find_spec("cupy"):
            patch.setattr(toolchains, "build_for_cpu", build_both)
        yield


@pytest.fixture(autouse=True)
def optimize_if_marked(request):
    """Under `--optimize marked`, optimize a marked test's programs, and the fixed kernels."""
    build, is_marked = toolchains.build_for_cpu, request.node.get_closest_marker("optimized")

    def build_as_marked(source, compiler):
        optimizes = is_marked or "struct Job" not in source
        return build(source, cheap_builds.optimized(compiler) if optimizes else compiler)

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("optimize") == "marked":
            patch.setattr(toolchains, "build_for_cpu", build_as_marked)
        yield


@pytest.fixture(scope="session", params=[*COMPILED, "python"])
def device(request):
    return request.param


@pytest.fixture(scope="session", params=COMPILED)
def compiled_device(request):
    return request.param


@pytest.fixture(scope="session")
def ray_cluster():
    """Start two Ray nodes, each with a CPU for every shared engine."""
    from benchmarks.distributed import loopback

    with loopback.started(6, 6, gpus=0, notices_loss_soon=False) as started:
        yield started


@pytest.fixture(scope="session")
def make_engine(request):
    """Return the function that makes the shared engines, which obeys `--two-workers`."""
    two_workers = request.config.getoption("two_workers")

    def make(device, **options):
        if two_workers == "ray":
            address = request.getfixturevalue("ray_cluster").address
            return gpmr.Engine(device, cluster=address, max_workers=1, **options)
        return gpmr.Engine([device] * (2 if two_workers else 1), max_workers=3, **options)

    return make


@pytest.fixture(scope="session")
def engine(device, make_engine):
    """Provide a shared engine for each device present."""
    with make_engine(device) as made:
        yield made


@pytest.fixture(scope="session")
def compiled(compiled_device, make_engine):
    """Provide a shared engine for each device that runs compiled code."""
    with make_engine(compiled_device) as made:
        yield made


@pytest.fixture(scope="session")
def cramped(device, make_engine):
    """Provide an engine for each device, with so little memory that thousands of pairs spill."""
    with make_engine(device, memory="200kB", device_memory="200kB") as made:
        yield made


@pytest.fixture(scope="session")
def gpu():
    if "cuda" not in COMPILED:
        pytest.skip("it needs a GPU")
    with gpmr.Engine("cuda") as made:
        yield made


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="input.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("GPMR_TEST_DATA"):
        pytest.skip("set GPMR_TEST_DATA to a folder with the public data sets")
    return Path(os.environ["GPMR_TEST_DATA"])
