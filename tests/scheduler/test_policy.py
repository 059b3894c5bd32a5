"""The scheduler alone, with simulated workers."""

import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import scaling
from benchmarks.distributed.simulator import Simulator, phase_of
from gpmr.scheduler.phases import Phase
from gpmr.scheduler.policy import Scheduler


def covered(phase):
    return [item for task in phase.done_tasks() for item in range(task.start, task.stop)]


def scheduler_of(phase, *workers):
    scheduler, phase.is_open = Scheduler(), False
    for worker in workers:
        scheduler.join(worker)
    scheduler.set_goal(phase)
    return scheduler


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 20))
def test_every_work_item_is_done_once_whatever_happens(seed, maps, reduces):
    chance = random.Random(seed)
    mapping = Phase()
    for _ in range(maps):
        mapping.add(chance.randrange(5), chance.choice([None, "0", "1", "nowhere"]))
    mapping.is_open = False
    reducing = phase_of(reduces, 1, mapping)
    scheduler, now, names = scheduler_of(reducing, "0", "1", "2"), 0.0, iter(range(3, 10**6))
    while not reducing.is_settled:
        for attempt in scheduler.assign(now := now + chance.expovariate(1)):
            assert attempt.task.phase is mapping or covered(mapping) == list(range(maps))
        worker, luck = chance.choice(list(scheduler.workers.values())), chance.random()
        attempt = worker.attempt
        if luck < 0.02:
            if scheduler.lose(worker.name) and attempt.is_live:
                scheduler.requeue(attempt)
            scheduler.requeue_outputs(mapping, worker.name)
            scheduler.join(str(next(names)))
        elif attempt and not attempt.is_live:
            scheduler.release(attempt)
        elif attempt:
            scheduler.requeue(attempt) if luck < 0.1 else scheduler.finish(attempt, now)
    assert covered(reducing) == list(range(reduces))


def test_the_earliest_failure_is_the_error():
    phase = phase_of(9, 1)
    phase.max_items = 1
    scheduler = scheduler_of(phase, "a", "b", "c")
    first, second, third = scheduler.assign(0)
    scheduler.fail(third, ValueError("third"))
    assert not list(scheduler.assign(0)) and not phase.is_settled
    scheduler.fail(second, ValueError("second"))
    scheduler.finish(first, 1)
    assert phase.is_settled and str(phase.error) == "second"


def test_work_items_go_to_their_homes_and_are_stolen_only_after_a_wait():
    phase = Phase()
    for home in "bbbbbbbb":
        phase.add(1, home)
    scheduler = scheduler_of(phase, "a", "b")
    (own,) = scheduler.assign(0)
    (stolen,) = scheduler.assign(1)
    assert (own.worker.name, own.task.start) == ("b", 0)
    assert (stolen.worker.name, stolen.task.stop) == ("a", 8)


def test_tasks_shrink_and_follow_each_workers_speed():
    simulator, phase = Simulator(2), phase_of(2000, 1)
    simulator.run(phase, lambda task, worker: {"work": task.size / (400 if "0" in worker else 100)})
    sizes = [task.size for task in phase.done_tasks()]
    assert max(sizes[-3:]) < max(sizes) / 4
    assert simulator.now < 1.05 * 2000 / 500


@pytest.mark.parametrize("healthy", [1, 2, 3, 15])
@pytest.mark.parametrize("known", [False, True], ids=["from the start", "all of a sudden"])
def test_a_slow_worker_costs_little(healthy, known):
    def seconds(workers, slow):
        simulator, earlier, phase = Simulator(workers), phase_of(500, 1), phase_of(500, 1)
        if known:
            simulator.run(earlier, lambda task, worker: {"work": task.size / 10})
            phase.speeds = earlier.speeds
        began = simulator.now
        simulator.run(phase, lambda t, worker: {"work": t.size / (1 if worker == slow else 10)})
        assert covered(phase) == list(range(500))
        return simulator.now - began

    assert seconds(healthy + 1, "worker 0") <= 1.3 * seconds(healthy, None)


def test_a_fast_worker_does_not_wait_for_a_slow_ones_last_work_item():
    simulator, earlier, phase = Simulator(2), phase_of(300, 1), phase_of(300, 1)
    for own in (earlier, phase):
        began, phase.speeds = simulator.now, earlier.speeds
        simulator.run(own, lambda t, worker: {"work": t.size * (0.002 if "0" in worker else 5)})
    assert simulator.now - began < 1.5 * 300 * 0.002


def test_healthy_workers_get_no_backups():
    simulator = Simulator(8)
    simulator.run(phase_of(1000, 1), lambda task, worker: {"work": task.size / 10})
    assert simulator.backups == 0


def test_a_task_that_kills_twice_is_taken_apart():
    phase = phase_of(32, 1)
    scheduler = scheduler_of(phase, "first")
    for worker, successor in (("first", "second"), ("second", "third")):
        (attempt,) = scheduler.assign(0)
        assert attempt.task.size > 1
        scheduler.requeue(scheduler.lose(worker))
        scheduler.join(successor)
    (attempt,) = scheduler.assign(0)
    assert (attempt.task.start, attempt.task.stop) == (0, 1)


def test_its_steps_grow_with_the_sum_of_the_phases():
    def calls(maps, reduces):
        simulator, mapping, count = Simulator(20), phase_of(maps, 1), [0]
        reducing = phase_of(reduces, 1, mapping)
        mapping.max_items = reducing.max_items = 1
        sys.setprofile(lambda *event: count.__setitem__(0, count[0] + 1))
        try:
            for phase in (mapping, reducing):
                simulator.run(phase, lambda task, worker: {"work": 0.01})
        finally:
            sys.setprofile(None)
        return count[0]

    assert calls(2000, 2000) < 4.5 * calls(500, 500)


def test_the_scaling_study_follows_its_rates():
    rates = scaling.Rates(1000, 100, 1, 1000.0, 0.0, 0.0, 0.0, 0.0, 0.0, [1.0, 0.5])
    machine = scaling.Machine("", 1e9, 0.0, 0.0, False, {"even": rates})
    assert scaling.simulated(machine, rates, 4, 8)[0] == pytest.approx(2, rel=0.1)
    found = scaling.study(machine)
    assert all(0.8 < efficiency < 1.1 for efficiency, _ in found["Weak"]["even"])
