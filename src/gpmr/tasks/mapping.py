"""Finishes map tasks: replays what a device handed back, and gathers what CPython folded."""

from __future__ import annotations

from collections import Counter

from gpmr.devices.base import HandBack, Outcome
from gpmr.devices.interpreter import interpret
from gpmr.model.blocks import Failure, Partial
from gpmr.model.errors import RecordError
from gpmr.model.plan import Step, name_of

_LARGE_INPUT = 10_000
_RARE = 0.001


class Gatherer:
    def __init__(self, step: Step) -> None:
        self.total = Partial()
        self._step = step
        self._reasons: Counter[str] = Counter()

    def accept(self, outcome: Outcome) -> Failure | None:
        if isinstance(outcome, HandBack):
            self._reasons += outcome.reasons
            outcome = interpret(self._step, outcome.chunk, outcome.given)
        if isinstance(outcome, Partial):
            self.total.absorb(outcome, self._step.reducer)
            return None
        return outcome

    def complaint(self) -> str | None:
        """Why the job was slow, if hand-backs made it so."""
        handed, records = self._reasons.total(), self.total.records
        if records < _LARGE_INPUT or handed <= _RARE * records:
            return None
        reason, count = self._reasons.most_common(1)[0]
        return (
            f"{handed:,} of {records:,} records were handed back to CPython, which is far slower; "
            f"{count:,} of them for this reason: {reason}"
        )


def record_error(step: Step, failure: Failure) -> RecordError:
    where = failure.locate()
    message = f"{where}: {name_of(step.mapper)} failed on {failure.text}\n{failure.trace}"
    error = RecordError(message, where.file, where.line, where.index, failure.text)
    error.__cause__ = failure.cause
    return error
