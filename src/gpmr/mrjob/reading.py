"""The function that makes a job of an mrjob class."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from gpmr.api.dataset import Pairs
from gpmr.io.fs import paths as fs_paths
from gpmr.model.errors import UsageError

if TYPE_CHECKING:
    from gpmr.mrjob.loading import LoadedJob

INSTALL_ADVICE = "install it with: pip install 'gpmr[mrjob]'"


def from_mrjob(
    cls: type, paths: fs_paths.Paths, args: Sequence[str] = (), *, encoding: str | None = None
) -> Pairs:
    """Make a job of a subclass of mrjob's `MRJob`, which needs no change. It needs `gpmr[mrjob]`.

    Its methods are compiled like any other function. They see what they would under mrjob: values
    in an iterator, and between steps what the job's protocols make of each pair. A counter is in
    `report.counters` as "group,name". The job's constructor runs at once, and so does an `_init`
    that only sets things up.

    Args:
        cls: The job's class.
        paths: Its input: files, folders, globs or URLs, as for `read_text`.
        args: Its own options, as on its command line, such as `["--min-count", "3"]`.
        encoding: The name of a Python codec for the input. By default a line is UTF-8 if it can
            be, and otherwise Latin-1, as under mrjob.

    Returns:
        A job with the pairs that the last step yields, with tuples for any lists in their keys. If
        that step is a command, each of its lines is a value whose key is None.

    Raises:
        UsageError: mrjob is not installed, `cls` is no job or does not take `args`, or the job
            needs Hadoop, Spark or Java.
        InputError: A file that the job ships to its tasks is missing.

    Example:
        >>> from mrjob.examples.mr_word_freq_count import MRWordFreqCount
        >>> with open("poem.txt", "w") as file:
        ...     print("To be or not to be", file=file)
        >>> gpmr.from_mrjob(MRWordFreqCount, "poem.txt").run().to_dict()
        {'be': 2, 'not': 1, 'or': 1, 'to': 2}
    """
    names = fs_paths.as_names(paths)
    if isinstance(args, str) or not all(isinstance(one, str) for one in args):
        raise UsageError(f"args must be a list of strings, such as ['--size', '3'], not {args!r}")
    if (loaded := _load(cls, args)).paths:
        raise UsageError(f"{loaded.paths[0]!r} is no option of the job; input goes in `paths`")
    from gpmr.mrjob import planning

    return Pairs(planning.step_of(loaded, planning.JobInput(names, encoding), as_lines=False))


def _load(cls: object, args: Sequence[str]) -> LoadedJob:
    """Return a job with its options. Raise `UsageError` if there can be none."""
    try:
        base = import_module("mrjob.job").MRJob
    except ImportError as error:
        raise UsageError(f"cannot import mrjob ({error}); {INSTALL_ADVICE}") from None
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise UsageError(f"from_mrjob() takes a subclass of MRJob, not {cls!r}")
    from gpmr.mrjob.loading import LoadedJob

    return LoadedJob(cls, args)
