"""`gpmr doctor`: try a small job on every device, and say what is missing."""

from __future__ import annotations

import platform
import sys

import click

import gpmr
from gpmr import apps
from gpmr.builds import cache, toolchains
from gpmr.devices import discovery
from gpmr.devices.cpu import NO_COMPILER
from gpmr.devices.memory import machine


@click.command()
def doctor() -> None:
    """Check the devices and compilers, and say how to get what is missing."""
    _print_row(
        "gpmr", gpmr.__version__, f"Python {platform.python_version()}, {platform.platform()}"
    )
    gpus, compiler, cores = discovery.gpus(), toolchains.cpu_compiler(), machine.cores()
    present = {f"cuda:{index}": description for index, description in gpus.found.items()}
    if not present:
        then = "" if gpus.has_driver else "; with an NVIDIA GPU, install one and ask again"
        _print_row("cuda", "missing", gpus.problem + then)
    if compiler:
        present["cpu"] = f"{cores} cores, compiler {' '.join(compiler)}"
    else:
        _print_row("cpu", "missing", NO_COMPILER)
    present["python"] = f"{cores} worker processes"
    works = [_check_device(name, description) for name, description in present.items()]
    _print_row("cache", "ok", str(cache.folder()))
    first = [name for name in present if "cuda" in name] or list(present)[:1]
    _print_row(
        "auto", "uses", ", ".join(first) + "; cpu for small jobs" * bool(gpus.found and compiler)
    )
    sys.exit(0 if all(works) else 1)


def _check_device(name: str, description: str) -> bool:
    """Count words on a device, print its row, and return whether the answer was right."""
    lines = gpmr.from_items(["to be or", "not to be"])
    expected = {"be": 2, "not": 1, "or": 1, "to": 2}
    try:
        with gpmr.Engine(name) as engine:
            counts = apps.wordcount(lines).run(engine).to_dict()
        problem = None if counts == expected else f"it counted {counts}"
    except gpmr.Error as error:
        problem = str(error)
    _print_row(name, "broken" if problem else "ok", problem or description)
    return problem is None


def _print_row(part: str, state: str, detail: str) -> None:
    print(f"{part:8}{state:9}{detail}", flush=True)
