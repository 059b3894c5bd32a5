"""Searching lines with a regular expression."""

import re
from collections.abc import Iterator
from typing import Any

import gpmr


def grep(
    lines: gpmr.Dataset,
    pattern: str,
    *,
    ignore_case: bool = False,
    invert: bool = False,
    numbered: bool = False,
) -> gpmr.Pairs:
    """Select the lines in which `re.search` finds a pattern.

    Args:
        lines: A dataset of strings, or of located lines: `gpmr.read_text(paths, located=True)`.
        pattern: A regular expression in the syntax of Python's `re`.
        ignore_case: Whether to match as `re.IGNORECASE` does.
        invert: Whether to select the lines that do not match instead.
        numbered: Whether to give each line's number too. This needs located lines.

    Returns:
        A job whose pairs are in input order: `(None, line)` for a string, `(file, text)` for a
        located line, and `(file, (number, text))` with `numbered`. Add `.reduce(gpmr.Count())` to
        count them.

    Raises:
        UsageError: `pattern` is not a regular expression.

    Example:
        >>> list(apps.grep(gpmr.from_items(["one", "two", "three"]), "^t").run())
        [(None, 'two'), (None, 'three')]
    """
    try:
        wanted = re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise gpmr.UsageError(f"{pattern!r} is not a Python regular expression: {error}") from None

    def is_selected(text: str) -> bool:
        return (wanted.search(text) is None) == bool(invert)

    def selected(line: Any) -> Iterator[tuple[str | None, str]]:
        if isinstance(line, str):
            if is_selected(line):
                yield None, line
        elif is_selected(line.text):
            yield line.file, line.text

    def with_number(line: Any) -> Iterator[tuple[str, tuple[int, str]]]:
        if is_selected(line.text):
            yield line.file, (line.line, line.text)

    return lines.map(with_number if numbered else selected)


def count_by_file(selected: gpmr.Pairs) -> gpmr.Pairs:
    """Return the job that counts the lines that `grep` selects in each file."""
    return selected.reduce(gpmr.Count())
