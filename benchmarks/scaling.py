"""A simulation of GPMR's five benchmarks on 1 to 64 GPUs.

`measure` runs each through Ray on one worker and on two, and saves its stages' rates. `simulate`
gives those rates to simulated workers under the real scheduler, compares the outcome with the real
runs, and draws it.
"""

from __future__ import annotations

import argparse
import json
import math
import random
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.distributed.simulator import Simulator, phase_of
from benchmarks.harness.tables import print_table
from gpmr.driver.distributed import reduce_phase
from gpmr.scheduler.phases import Speeds, Task

RATES = Path(__file__).parent / "distributed" / "rates.json"
GPUS = (1, 2, 4, 8, 16, 32, 64)
STRONG, WEAK = 64, 16
"""The input as a multiple of the measured one: in all for strong scaling, per GPU for weak."""

_JITTER = 0.05  # the sigma of the log-normal factor on each task's time
_CONCURRENT_FETCHES = 4  # as in workers/protocol/inputs.py
_STAGES = ("map", "shuffle", "reduce", "overhead", "idle")


@dataclass(frozen=True)
class Rates:
    """The measured sizes and rates of one job.

    Sizes of input are in the input's own unit, and the others in bytes. Rates are per second, and
    overheads in seconds per task.
    """

    size: int
    work_items: int
    lanes: int
    map_rate: float
    map_overhead: float
    output_per_unit: float
    """The bytes of map output for each unit of input."""
    output_per_task: float
    """The bytes of map output that each task adds, whatever its input."""
    reduce_rate: float
    """The rate of the reduce stage, or 0 for a job without one."""
    reduce_overhead: float
    real: list[float]
    """The seconds of the map and reduce stages, with one worker and with two."""


@dataclass(frozen=True)
class Machine:
    """The measurements of one machine, as the file of rates holds them."""

    description: str
    link_rate: float
    """The bytes per second at which a worker fetches pairs from another."""
    fetch: float
    """The seconds that a fetch takes, however small it is."""
    turnaround: float
    """The driver's seconds for each task."""
    is_shared: bool
    """Whether the two real workers had one device between them."""
    jobs: dict[str, Rates]

    @staticmethod
    def read(found: dict[str, Any]) -> Machine:
        return Machine(**found | {"jobs": {n: Rates(**r) for n, r in found["jobs"].items()}})


def simulated(
    machine: Machine, rates: Rates, workers: int, times: float, sharing: int = 1
) -> tuple[float, dict[str, float]]:
    """Simulate a job on `times` the measured input; return its seconds and each stage's share.

    As in the real runs, the timed run is not the first that the scheduler sees. `sharing` is the
    number of workers that share one device.
    """
    simulator, rng = Simulator(workers, machine.turnaround), random.Random(workers)
    speeds, work_items = (Speeds(), Speeds()), round(rates.work_items * times)

    def with_jitter(parts: dict[str, float]) -> dict[str, float]:
        return {name: spent * rng.lognormvariate(0, _JITTER) for name, spent in parts.items()}

    def map_cost(task: Task, worker: str) -> dict[str, float]:
        return with_jitter(
            {"map": sharing * task.size / rates.map_rate, "overhead": rates.map_overhead}
        )

    def reduce_cost(task: Task, worker: str) -> dict[str, float]:
        transfer = task.size * (workers - 1) / workers / machine.link_rate
        latency = machine.fetch * math.ceil((workers - 1) / _CONCURRENT_FETCHES)
        local = {
            "reduce": sharing * task.size / rates.reduce_rate,
            "overhead": rates.reduce_overhead,
        }
        return with_jitter({"shuffle": transfer + latency, **local})

    for _ in range(2):
        began = simulator.now
        simulator.spent.clear()
        mapping = phase_of(work_items, rates.size // rates.work_items)
        mapping.speeds, mapping.min_items = speeds[0], rates.lanes
        simulator.run(mapping, map_cost)
        if rates.reduce_rate:
            size = int(
                rates.output_per_unit * mapping.total + rates.output_per_task * len(mapping.tasks())
            )
            count = max(
                1, round(size / reduce_phase.size_for(size, workers, reduce_phase.MIN_TASK_BYTES))
            )
            reducing = phase_of(count, size // count, mapping)
            reducing.speeds = speeds[1]
            simulator.run(reducing, reduce_cost)
    seconds = simulator.now - began
    shares = {name: simulator.spent[name] / workers / seconds for name in _STAGES[:-1]}
    return seconds, shares | {"idle": max(0.0, 1 - sum(shares.values()))}


def study(machine: Machine) -> dict[str, dict[str, list[tuple[float, dict[str, float]]]]]:
    """Return the efficiency and the stages' shares on each of `GPUS`, by scaling kind and job."""
    found: dict[str, Any] = {"Strong": {}, "Weak": {}}
    for name, rates in machine.jobs.items():
        strong = [simulated(machine, rates, n, STRONG) for n in GPUS]
        weak = [simulated(machine, rates, n, WEAK * n) for n in GPUS]
        found["Strong"][name] = [
            (strong[0][0] / n / seconds, shares)
            for n, (seconds, shares) in zip(GPUS, strong, strict=True)
        ]
        found["Weak"][name] = [(weak[0][0] / seconds, shares) for seconds, shares in weak]
    return found


def compared(machine: Machine) -> list[list[str]]:
    """Return table rows that put each job's real seconds beside its simulated ones."""
    rows = []
    for name, rates in machine.jobs.items():
        rows.append([name])
        for workers, real in enumerate(rates.real, 1):
            seconds, _ = simulated(machine, rates, workers, 1, workers if machine.is_shared else 1)
            rows[-1].append(f"{real:.3g} / {seconds:.3g} ({seconds / real - 1:+.0%})")
    return rows


def draw(found: dict[str, Any], folder: Path) -> None:
    """Plot the result of `study` as two SVG files in a folder."""
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "gpmr", "font.size": 9}
    from matplotlib import pyplot
    from matplotlib.ticker import PercentFormatter

    def save(figure: Any, axes: Any, name: str, title: str) -> None:
        for one in axes.flat:
            one.set(xticks=range(len(GPUS)), xticklabels=GPUS, ylim=(0, 1.05))
            one.yaxis.set_major_formatter(PercentFormatter(1))
            one.spines[["top", "right"]].set_visible(False)
        figure.legend(*one.get_legend_handles_labels(), loc="outside right center", frameon=False)
        figure.suptitle(f"Simulation: {title}")
        figure.supxlabel("Simulated GPUs")
        figure.savefig(folder / name, metadata={"Date": None, "Creator": None})

    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for one, (kind, jobs) in zip(axes, found.items(), strict=True):
        for (name, runs), marker in zip(jobs.items(), "os^vD", strict=False):
            one.plot([efficiency for efficiency, _ in runs], marker=marker, ms=4, label=name)
        one.set_title(f"{kind} scaling")
    save(figure, axes, "scaling-efficiency.svg", "parallel efficiency")

    colours = ("#2f78c4", "#d9912a", "#1d9a78", "#8a63c9", "#d5d9e0")
    shape = len(found), len(found["Strong"])
    figure, axes = pyplot.subplots(*shape, figsize=(11, 4.4), sharey=True, layout="constrained")
    for row, (kind, jobs) in zip(axes, found.items(), strict=True):
        row[0].set_ylabel(f"{kind} scaling")
        for one, (name, runs) in zip(row, jobs.items(), strict=True):
            stacks = [[shares[stage] for _, shares in runs] for stage in _STAGES]
            one.stackplot(range(len(GPUS)), stacks, labels=_STAGES, colors=colours)
            one.set_title(name)
    save(figure, axes, "scaling-stages.svg", "the workers' time by stage")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("action", choices=("measure", "simulate"))
    parser.add_argument("--rates", type=Path, default=RATES, help="the file of measured rates")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="to measure")
    parser.add_argument("--scale", type=float, default=1, help="of the measured inputs")
    parser.add_argument("--plots", type=Path, help="a folder for the two plots")
    options = parser.parse_args()
    saved = json.loads(options.rates.read_text()) if options.rates.exists() else {}
    if options.action == "measure":
        from benchmarks.distributed.scaling_rates import measure

        saved[options.device] = asdict(measure(options.device, options.scale))
        options.rates.write_text(json.dumps(saved, indent=1) + "\n")
    machines = {device: Machine.read(found) for device, found in saved.items()}
    for device, machine in machines.items():
        title = f"Real / simulated seconds, {device}: {machine.description}"
        print_table(title, ["Job", "One worker", "Two workers"], compared(machine))
    if options.action == "simulate":
        found = study(machines["cuda"])
        for kind, jobs in found.items():
            rows = [[name, *(f"{e:.0%}" for e, _ in runs)] for name, runs in jobs.items()]
            print_table(f"Simulated efficiency, {kind.lower()}", ["GPUs", *map(str, GPUS)], rows)
        if options.plots:
            draw(found, options.plots)


if __name__ == "__main__":
    main()
