"""Everything that gpmr raises or warns about."""

from __future__ import annotations

import reprlib


class Error(Exception):
    """The base of every error that gpmr raises."""


class UsageError(Error):
    """An error in a call's arguments, or in the job that they describe.

    It is also raised for a function that changes a global or its closure, since the change would
    never reach you, and for values that a fold cannot combine.
    """


class InputError(Error):
    """An error in finding or reading the input.

    A file is missing or damaged, for example, or it is ambiguous how a CSV file is to be read. It
    stops the job even with `on_error="skip"`.
    """

    _advises_option = False
    """Whether the message advises passing an option to `read_csv`."""


class NotFound(InputError):
    """An `InputError` for a path that names no files."""


class TransientError(InputError):
    """A failed read that may succeed if it is tried again, as when a connection drops."""

    tries = 0
    """The number of times that the read has been tried again."""


class OutputError(Error):
    """An error in writing a result, a report, a checkpoint or a spill file.

    The file exists, for example, or the disk is full, or the format cannot hold a cell.
    """


class DeviceError(Error):
    """An error of a device or a cluster that is missing, is out of memory or has failed."""


class OutOfMemory(DeviceError):
    """A failed allocation, after which the work may still fit in smaller chunks."""


class DeviceFault(DeviceError):
    """A failure after which this process cannot use the GPU any more."""


class CompileError(Error):
    """The error of `run(strict=True)` for a job that would otherwise run in CPython.

    The message gives the line that does not compile and the reason, or says that there is no
    compiler.
    """


class RecordError(Error):
    """The error for the first record, or else the first key, on which a function failed.

    The function's own exception is the `__cause__`. With `run(on_error="skip")`, such records and
    keys are listed in the report instead.

    Args:
        message: The text of the error.
        file: The file that holds the record, or None.
        line: The record's line in a text, or its row in a Parquet file, from 1; or else None.
        index: The position from 0 of a record that is not in a text, or else None.
        text: The start of the record's or the key's repr.

    All but `message` are attributes too. A key has no `file`, `line` or `index`.

    Example:
        >>> try:
        ...     gpmr.from_items(["4", "four"]).map(lambda text: (None, int(text))).run()
        ... except gpmr.RecordError as error:
        ...     print(error.index, error.text, type(error.__cause__).__name__)
        1 'four' ValueError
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
    """A warning that the answer is right but came slowly, and why.

    A function does not compile, keeps state, or hands many records back to CPython; or a C++
    compiler or CuPy is not installed.
    """


class SmallJobWarning(PerformanceWarning):
    """A warning that CPython computed most of a small job, which would be slow if it grew."""


class InputWarning(UserWarning):
    """A warning that how the input is read is a guess. It names the option that settles it."""


def not_a_pair(obj: object) -> TypeError:
    """Return the error for a function that gave `obj` in place of a `(key, value)` pair."""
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
