"""What an iterative app asks of a result, to choose between looking its pairs up and a join."""

from contextlib import nullcontext

import gpmr

_BYTES_PER_PAIR = 256  # a few times what a small pair takes in a look-up table and in arrays


def ran_on_gpu(result: gpmr.Result) -> bool:
    """Return whether a GPU had a part in a result."""
    return any(name.startswith("cuda") for name in result.report.devices)


def fits(result: gpmr.Result, engine: gpmr.Engine | None) -> bool:
    """Return whether the engine's budgets have room for a look-up table of a result."""
    with nullcontext(engine) if engine else gpmr.Engine() as own:
        budget = (ran_on_gpu(result) and own.device_memory) or own.memory
        return _BYTES_PER_PAIR * len(result) <= min(budget, own.memory)
