"""How a failure of the user's function, or of a fold, becomes the error that the user sees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpmr.model.errors import RecordError, UsageError
from gpmr.model.folds import Reducer
from gpmr.model.sources import Location


@dataclass
class RecordFailure:
    """An exception that a function raised on a record or group."""

    cause: BaseException
    trace: str
    """The traceback, as text."""
    text: str
    """The record, as messages show it."""
    locate: Callable[[], Location]


class RecordFailed(Exception):
    """The exception that carries a `RecordFailure` out of its task.

    Only the earliest is `located`, since that may read a file.
    """

    def __init__(self, function: str, failure: RecordFailure) -> None:
        super().__init__(function, failure)
        self.function = function
        self.failure = failure

    def located(self) -> RecordError:
        """Return the error that the user sees, with the record's place and no URL's secrets."""
        failure, where = self.failure, self.failure.locate()
        text, trace = where.hiding_secrets(failure.text), where.hiding_secrets(failure.trace)
        message = f"{where}: {self.function} failed on {text}\n{trace}"
        error = RecordError(message, where.file, where.line, where.index, text)
        error.__cause__ = failure.cause
        return error


def fold_error(reducer: Reducer, error: Exception, where: str = "") -> UsageError:
    """Return the error for values that a fold cannot take. `where` may name their key."""
    return UsageError(f"{reducer!r} cannot fold the values{where}: {error}")


@contextmanager
def folding(reducer: Reducer) -> Iterator[None]:
    """Turn the errors that unsuitable values cause within the block into a `fold_error`."""
    try:
        yield
    except (TypeError, ValueError, ArithmeticError) as error:
        raise fold_error(reducer, error) from error
