"""Random functions of iterators, closures and `try` keep CPython's order of effects and errors."""

import math
import os
from itertools import islice

import pytest

from gpmr.builds import toolchains
from tests.builds import cheap_builds
from tests.helpers.program_batches import Batch

pytestmark = [pytest.mark.large, pytest.mark.optimized]
LONG_RUN = int(os.environ.get("GPMR_TEST_PROGRAMS", "0"))
PER_BATCH = 20
BATCHES = math.ceil(LONG_RUN / PER_BATCH) or 3
SEEDS_PER_BATCH = 50

if LONG_RUN:

    @pytest.fixture(scope="session")
    def build_for_a_gpu_too():
        """Replace the fixture of that name, so that a long run does not wait for NVRTC's check."""


# CPython only warns of a generator that catches GeneratorExit and then yields again.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("number", range(BATCHES))
def test_effects_come_in_order(
    compiled_device, compiled, number, tmp_path, monkeypatch, record_property
):
    if compiled_device == "cuda" and number and not LONG_RUN:
        pytest.skip("NVRTC takes half a minute for a batch; set GPMR_TEST_PROGRAMS for more")
    if number % 8:  # optimising takes three quarters of a build, so only some batches have it
        monkeypatch.setattr(
            toolchains, "_CPU_FLAGS", [*toolchains._CPU_FLAGS, *cheap_builds.UNOPTIMIZED]
        )
    tried = range(number * SEEDS_PER_BATCH, (number + 1) * SEEDS_PER_BATCH)
    seeds = list(islice((seed for seed in tried if Batch([seed], tmp_path).compiles()), PER_BATCH))
    assert len(seeds) == PER_BATCH, "the compiler refuses too many functions"

    reports = Batch(seeds, tmp_path).check(compiled)

    records = sum(report.records for report in reports)
    raised = sum(report.skipped for report in reports)
    handed_back = sum(report.interpreted for report in reports) - raised
    record_property("random programs compiled", len(seeds))
    record_property("random programs refused", tried.index(seeds[-1]) + 1 - len(seeds))
    record_property("their records", records)
    record_property("records that raised", raised)
    record_property("other records handed back", handed_back)
    # The mean is about 5%. A function may hand back all its records, so a long run has outliers.
    assert handed_back < records * (0.4 if LONG_RUN else 0.25)
