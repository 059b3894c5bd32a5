"""Forwards a worker's log records to the handlers of the calling process.

A worker buffers its records and returns them with each result, and the caller replays them.
`logging` is imported lazily, to keep start-up short.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from gpmr.closures.walk import ATOMS

if TYPE_CHECKING:
    from logging import Logger, LogRecord

LogLevels = tuple[int, dict[str, int]]
"""The level given to `logging.disable`, and the level of each logger that has one, by name."""

_buffered: deque[dict[str, Any]] = deque()


def start_buffering() -> None:
    """Buffer this process's log records for `drain`, instead of passing them to handlers."""
    import logging

    def buffer(self: Logger, record: LogRecord) -> None:
        if self.name.partition(".")[0] == "ray":  # Ray forwards its own logs to the driver
            call_handlers(self, record)
        else:
            _buffered.append(_to_plain_data(record))

    call_handlers = logging.Logger.callHandlers
    logging.Logger.callHandlers = buffer  # type: ignore[method-assign]


def drain() -> list[dict[str, Any]]:
    """Remove and return the buffered records, as plain data."""
    return [_buffered.popleft() for _ in range(len(_buffered))]


def replay(records: list[dict[str, Any]]) -> None:
    """Pass records that another process has drained to this process's loggers."""
    for fields in records:
        import logging

        logging.getLogger(fields["name"]).handle(logging.makeLogRecord(fields))


def levels() -> LogLevels:
    """Return the levels of this process's loggers."""
    import logging

    by_logger = {name: logger.level for name, logger in _loggers().items() if logger.level}
    return logging.root.manager.disable, by_logger


def set_levels(wanted: LogLevels) -> None:
    """Apply the levels that `levels` returned in another process."""
    import logging

    disabled, by_logger = wanted
    for name in _loggers().keys() | by_logger.keys():
        if (logger := logging.getLogger(name)).level != by_logger.get(name, logging.NOTSET):
            logger.setLevel(by_logger.get(name, logging.NOTSET))
    logging.disable(disabled)


def _loggers() -> dict[str, Logger]:
    import logging

    known = {**logging.root.manager.loggerDict, "root": logging.root}
    return {name: logger for name, logger in known.items() if isinstance(logger, logging.Logger)}


def _to_plain_data(record: LogRecord) -> dict[str, Any]:
    """Return a record's fields as plain data, with its message and traceback as text."""
    import logging

    try:
        message = record.getMessage()
    except Exception:  # as in `logging`, a bad format never fails the caller
        message = f"{record.msg} {record.args}"
    trace = record.exc_info and logging.Formatter().formatException(record.exc_info)
    fields = vars(record) | {"msg": message, "args": None, "exc_info": None}
    fields["exc_text"] = trace or record.exc_text
    return {name: value if type(value) in ATOMS else repr(value) for name, value in fields.items()}
