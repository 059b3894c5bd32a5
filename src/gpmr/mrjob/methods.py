"""A task: the user's methods for one mapper, combiner or reducer, and the job that they take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.model.support.frozen import frozen

Function = Callable[..., Any]


def nothing(job: Any) -> None:
    """Stand for an `_init` or a `_final` that a step does not have."""


@frozen
class TaskMethods:
    """A step's mapper, combiner or reducer. Each of its functions takes the job first."""

    init: Function
    main: Function
    final: Function
    construct: Callable[[], Any]
    """Returns a new instance of the job."""
    job: Any
    """The instance that compiled code starts from, or None if it cannot be sent to a worker."""
    copied: tuple[str, ...] = ()
    """The attributes that the functions change, and so need a copy of."""
    scratch: tuple[str, ...] = ()
    """The attributes that they set before they read them."""


def without_job(function: Function, job: Any, *arguments: Any) -> Any:
    """Call a step's function that is no method of the job."""
    return function(*arguments)


def through_step(name: str, job: Any, *arguments: Any) -> Any:
    """Call a step's function that may refer to the job, as this instance of the job gives it."""
    return job._gpmr_step[name](*arguments)
