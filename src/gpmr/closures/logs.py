"""Passing a worker's log records on to the caller's handlers."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from gpmr.closures.walk import ATOMS

if TYPE_CHECKING:
    from logging import Logger, LogRecord

Levels = tuple[int, dict[str, int]]
"""The level up to which all logging is disabled, and each logger's own by its name."""

_held: deque[dict[str, Any]] = deque()


def start_buffering() -> None:
    """Keep this process's records for `drain`, in place of giving them to its handlers."""
    import logging

    def keep(self: Logger, record: LogRecord) -> None:
        if self.name.partition(".")[0] == "ray":  # which has its own way to the driver
            emit(self, record)
        else:
            _held.append(_portable(record))

    emit = logging.Logger.callHandlers
    logging.Logger.callHandlers = keep  # type: ignore[method-assign]


def drain() -> list[dict[str, Any]]:
    """Return the records that have been kept since the last call."""
    return [_held.popleft() for _ in range(len(_held))]


def replay(records: list[dict[str, Any]]) -> None:
    """Log another process's records here."""
    for fields in records:
        import logging

        logging.getLogger(fields["name"]).handle(logging.makeLogRecord(fields))


def levels() -> Levels:
    """Return the levels of this process's loggers."""
    import logging

    own = {name: logger.level for name, logger in _loggers().items() if logger.level}
    return logging.root.manager.disable, own


def set_levels(wanted: Levels) -> None:
    """Give this process's loggers another's levels."""
    import logging

    disabled, own = wanted
    for name in _loggers().keys() | own.keys():
        if (logger := logging.getLogger(name)).level != own.get(name, logging.NOTSET):
            logger.setLevel(own.get(name, logging.NOTSET))
    logging.disable(disabled)


def _loggers() -> dict[str, Logger]:
    import logging

    known = {**logging.root.manager.loggerDict, "root": logging.root}
    return {name: one for name, one in known.items() if isinstance(one, logging.Logger)}


def _portable(record: LogRecord) -> dict[str, Any]:
    """Return a record's fields as plain data, with its message and traceback as text."""
    import logging

    try:
        message = record.getMessage()
    except Exception:  # arguments that do not fit their format never fail the caller
        message = f"{record.msg} {record.args}"
    trace = record.exc_info and logging.Formatter().formatException(record.exc_info)
    fields = vars(record) | {"msg": message, "args": None, "exc_info": None}
    fields["exc_text"] = trace or record.exc_text
    return {name: value if type(value) in ATOMS else repr(value) for name, value in fields.items()}
