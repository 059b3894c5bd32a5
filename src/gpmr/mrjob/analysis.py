"""Finds what a step's mapper, combiner or reducer keeps on `self`, and so how it can be run.

mrjob runs an `_init`, a method for each record or key, and a `_final`, all on one instance. Most
tasks carry nothing from one record to the next. For those the `_init` runs once, here, and what it
sets is side data. Any other task gets a new instance for each partition.
"""

from __future__ import annotations

import contextvars
import re
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from mrjob.job import MRJob

from gpmr.closures import bytecode
from gpmr.closures.walk import Closure
from gpmr.compiler.analysis import carried_state, source
from gpmr.compiler.analysis.carried_state import Carried
from gpmr.compiler.purity import mutations
from gpmr.model import counters, pickles
from gpmr.model.errors import UsageError
from gpmr.mrjob import methods, summaries
from gpmr.mrjob.attributes import AttributeFlow, is_method, packages_of
from gpmr.mrjob.intrinsics import copy_from_class
from gpmr.mrjob.loading import LoadedJob
from gpmr.mrjob.methods import Function, TaskMethods

_REPORTING = "increment_counter", "set_status", "is_task"
_NAMES_ITS_TASK = re.compile(
    r"map(red|reduce)?[._](\w+[._])?(task[._](id|partition|attempt)|tip[._]id|input[._](st|len))"
)


class AnalysedTask(NamedTuple):
    """A task, and what the plan must know of it."""

    name: str
    by_partition: TaskMethods
    by_record: TaskMethods | None
    """The task with its `_init` done, or None if it carries state."""
    carried: Carried
    has_ends: bool
    """Whether it has an `_init` or a `_final`, and so may give pairs for no input."""
    reads_environment: bool
    is_raw: bool
    """Whether it is a `mapper_raw`."""
    summary: str | None
    """The built-in that it is sure to call on its values, if it has no other use for them."""
    is_plain_summary: bool
    """Whether it does nothing but yield that result under its key."""


def analyse(loaded: LoadedJob, number: int, role: str) -> AnalysedTask:
    """Analyse a step's "mapper", "combiner" or "reducer". This may run its `_init`."""
    with loaded.environment(number, role).entered():
        first = _Instance(loaded, number, role)
        whole = first.flow(first.init, first.main, first.final)
        _refuse_task_names(first.job, whole.closure())
        by_partition = first.by_partition(whole)
        is_first_mapper = (number, role) == (0, "mapper")
        depends_on_file = is_first_mapper and first.flow(first.init).reads_environment()
        if depends_on_file or first.is_raw or by_partition.job is None:
            carried, by_record = Carried.STATE, None
        else:
            started = _Instance(loaded, number, role) if first.init else first
            copy_from_class(started.job, by_partition.copied)
            carried, by_record = started.by_record()
    main = first.main
    summary, is_plain = (None, False) if role == "mapper" else summaries.summary_of(main)
    return AnalysedTask(
        f"{loaded.class_.__name__}.{main.__name__ if is_method(first.job, main) else role}",
        by_partition,
        by_record,
        carried,
        has_ends=bool(first.init or first.final),
        reads_environment=whole.reads_environment(),
        is_raw=first.is_raw,
        summary=summary,
        is_plain_summary=is_plain,
    )


class _Instance:
    """A new instance of the job, with the functions that it gives for one task."""

    def __init__(self, loaded: LoadedJob, number: int, role: str) -> None:
        self._constructor = partial(loaded.constructor, number, role)
        self.job = self._constructor(keeps_step=True)()
        step = vars(self.job).pop("_gpmr_step")
        self.is_raw = role == "mapper" and bool(step["mapper_raw"])
        self._names = f"{role}_init", "mapper_raw" if self.is_raw else role, f"{role}_final"
        self.init, self.main, self.final = (step[name] for name in self._names)

    def flow(self, *functions: Any) -> AttributeFlow:
        """Return the flow through some of its functions, any of which may be None."""
        flow = AttributeFlow(self.job)
        for function in filter(None, functions):
            flow.follow_step(function)
        return flow

    def by_partition(self, whole: AttributeFlow) -> TaskMethods:
        """Return the task that starts from a new instance. `whole` has followed all of it."""
        job, given = self.job, (self.init, self.main, self.final)
        is_bound = [self._holds_job(function) for function in given]
        init, main, final = (
            partial(methods.through_step, name) if bound else self._unbound(function)
            for name, function, bound in zip(self._names, given, is_bound, strict=True)
        )
        changed = self._changed_by(*given)
        held = {name: vars(job).get(name, getattr(type(job), name, None)) for name in whole.exposed}
        in_place = {name for name, value in held.items() if id(value) in changed}
        copied = tuple(sorted({*whole.stored, *whole.additions, *in_place}))
        construct = self._constructor(keeps_step=any(is_bound))
        return TaskMethods(
            init, main, final, construct, job if self._can_be_sent() else None, copied
        )

    def by_record(self) -> tuple[Carried, TaskMethods | None]:
        """Run the `_init`, and return what the task carries, and unless that is state the task."""
        job, each, ending = self.job, self.flow(self.main), self.flow(self.final)
        definition = is_method(job, self.final) and source.definition_or_none(self.final.__func__)
        is_unclear = bool(self.final and not definition)
        if is_unclear or each.exposed & each.stored or not self._starts_unseen():
            return Carried.STATE, None
        initial = {name: getattr(job, name, None) for name in (*each.additions, *each.stored)}
        statements = carried_state.body_of(definition) if definition else []
        carried = carried_state.carried(each, ending, statements, initial)
        is_followed = not (each.escapes or ending.escapes)
        read = {id(vars(job).get(name)) for name in each.exposed}
        own = {id(job), *map(id, initial.values())} - read if is_followed else set()
        shares_state = self._changed_by(self.main, self.final) - own or (initial and not own)
        if carried is Carried.STATE or shares_state or not self._can_be_sent():
            return Carried.STATE, None
        main, final = self._unbound(self.main), self._unbound(self.final)
        changed = tuple(sorted(each.additions)), tuple(sorted(each.stored))
        construct = self._constructor(keeps_step=False)
        return carried, TaskMethods(methods.nothing, main, final, construct, job, *changed)

    def _starts_unseen(self) -> bool:
        """Call the `_init`, and return whether it ended without a pair, a count or an error.

        One that may change more than the instance is not called, since other tasks would see that.
        """
        if self._changed_by(self.init) - {id(self.job), *map(id, vars(self.job).values())}:
            return False
        counts: list[str] = []

        def run() -> bool:
            counters.listener.set(lambda name, amount: counts.append(name))
            return not any(True for _ in self.init() or ())

        with suppress(Exception):  # which the task will raise
            return not self.init or (contextvars.copy_context().run(run) and not counts)
        return False

    def _can_be_sent(self) -> bool:
        with suppress(Exception):
            return bool(pickles.dumps(vars(self.job)))
        return False

    def _holds_job(self, function: Any) -> bool:
        """Return whether a function that is no method leads to this instance, as a lambda may."""
        is_other = function is not None and not is_method(self.job, function)
        return is_other and self.job in Closure([function], packages_of(self.job))

    def _unbound(self, function: Any) -> Function:
        """Return one of its functions as one that takes the job first."""
        if not is_method(self.job, function):
            return partial(methods.without_job, function) if function else methods.nothing
        unbound: Function = function.__func__
        return unbound

    def _changed_by(self, *functions: Any) -> set[Any]:
        """Return the ids of the objects that some functions may change, and keys for variables."""
        job, class_ = self.job, type(self.job)
        # The check takes a call of any of mrjob's methods to call all the job's, so hide these.
        hidden = {name: len for name in _REPORTING if getattr(class_, name) is getattr(MRJob, name)}
        own, job.__dict__ = vars(job), hidden | vars(job)
        closure = Closure([job, *functions], packages_of(job))
        footprints = [mutations.footprint_of(one, closure) for one in filter(None, functions)]
        job.__dict__ = own
        return {changed for footprint in footprints for changed in footprint.changed}


def _refuse_task_names(job: MRJob, closure: Closure) -> None:
    """Raise `UsageError` if the functions ask which task they are, since there is no answer."""
    codes = (code for one in closure.functions for code in bytecode.nested_codes(one.__code__))
    for constant in (constant for code in codes for constant in code.co_consts):
        if isinstance(constant, str) and _NAMES_ITS_TASK.match(constant):
            raise UsageError(
                f"{type(job).__name__} reads the setting {constant}, but gpmr's tasks have no "
                "fixed number or range of bytes; only the input file is set"
            )
