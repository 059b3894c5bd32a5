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
    """The lines in which `re.search` finds `pattern`, or with `invert` the others, in order.

    A plain line gives `(None, line)`, and a located one `(file, text)`. With `numbered`, which
    needs located lines, it is `(file, (number, text))`.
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
