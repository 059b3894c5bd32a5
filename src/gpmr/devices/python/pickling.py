"""Sending users' records and exceptions to another process."""

from __future__ import annotations

import pickle

from gpmr.model import pickles
from gpmr.model.errors import Error, UsageError


def dumps(records: object, reduce: pickles.Reduce | None = None) -> bytes:
    """Return the pickle of some records. The job's snapshot has brought their classes."""
    try:
        return pickles.dumps(records, reduce)
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(f"cannot send the records to a worker process: {error}") from error


def sendable(error: BaseException) -> BaseException:
    """Return the exception, or an `Error` with its text if it does not survive pickling.

    One whose constructor takes more than its message cannot be unpickled.
    """
    try:
        pickle.loads(pickles.dumps(error))
    except Exception:
        return Error(f"{type(error).__name__}: {error}")
    return error
