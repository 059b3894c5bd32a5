"""The copies of read-only arrays, here in a space that only counts them."""

from types import SimpleNamespace

import numpy as np

from gpmr.tasks.map import gpu_cache


class Counting:
    copies = 0

    def to_device(self, array):
        self.copies += 1
        return array.copy()


def test_an_array_is_copied_once_for_all_tasks_and_released_for_other_work():
    def task(programs):
        job = SimpleNamespace(
            space=space,
            device=SimpleNamespace(memory_limit=lambda asked: 1000),
            resources=SimpleNamespace(device_memory=None, backoff=0),
            options=SimpleNamespace(programs=programs),
        )
        gpu_cache.release_others(job)
        assert gpu_cache.cache_of(job).get(panel).tolist() == panel.tolist()
        return space.copies

    space, panel, first, second = Counting(), np.arange(10), {}, {}
    assert [task(work) for work in (first, first, second, second, first)] == [1, 1, 2, 2, 3]
