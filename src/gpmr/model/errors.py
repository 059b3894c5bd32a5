"""Everything that gpmr raises or warns about."""

from __future__ import annotations

import reprlib


class Error(Exception):
    """The base of every error that gpmr raises."""


class UsageError(Error):
    """A call's arguments, or the job that they describe, cannot work."""


class InputError(Error):
    """The input cannot be found or read."""

    names_option = False
    """Whether the message advises passing an option to `read_csv`."""


class NotFound(InputError):
    """A path names no files."""


class TransientError(InputError):
    """A read failed in a way that may not last, as when a connection drops."""

    tries = 0
    """How often it has been tried again."""


class OutputError(Error):
    """A result or a spill file cannot be written."""


class DeviceError(Error):
    """A device is missing, out of memory or has failed."""


class OutOfMemory(DeviceError):
    """Smaller chunks may fit."""


class DeviceFault(DeviceError):
    """This process can no longer use the GPU."""


class CompileError(Error):
    """The job cannot run as compiled code, and `strict=True` forbids the alternative."""


class RecordError(Error):
    """The first record or group that failed. The function's own exception is the `__cause__`.

    `file` and `line` (from 1) say where a line of text is. For other records they are None, and
    `index` counts from 0; a group has neither. `text` is the start of the record's repr.
    """

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        index: int | None = None,
        text: str = "",
    ) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.index = index
        self.text = text


class PerformanceWarning(UserWarning):
    """The answer is right, but CPython computed all or much of it."""


class SmallJobWarning(PerformanceWarning):
    """CPython computed most of a small job, and would be slow on more records of the kind."""


class InputWarning(UserWarning):
    """How a file is read is a guess. The message names the option that settles it."""


def not_a_pair(obj: object) -> TypeError:
    if isinstance(obj, tuple) and len(obj) > 2:
        advice = "put several things in a tuple, as in `yield a, (b, c)`"
    elif isinstance(obj, dict):
        advice = "for the pairs of a dict, return its items()"
    elif isinstance(obj, list):
        advice = "write `yield key, value`, without brackets"
    else:
        advice = (
            "a mapper or reducer must `yield key, value`, with None if there is no key, or return "
            "such a tuple or a list of them"
        )
    return TypeError(f"it gave {reprlib.repr(obj)}, which is not a (key, value) tuple; {advice}")
