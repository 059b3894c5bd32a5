"""Word count."""

from collections.abc import Iterator

import gpmr


def words(line: str) -> Iterator[tuple[str, int]]:
    """Yield `(word, 1)` for each word of a line."""
    for word in line.split():
        yield word, 1


def wordcount(lines: gpmr.Dataset) -> gpmr.Pairs:
    """Count how often each word occurs, with words as `str.split` gives them.

    Args:
        lines: A dataset of strings, such as `gpmr.read_text(paths)`.

    Returns:
        A job whose pairs are `(word, count)`, in order of words.

    Example:
        >>> apps.wordcount(gpmr.from_items(["to be or", "not to be"])).run().to_dict()
        {'be': 2, 'not': 1, 'or': 1, 'to': 2}
    """
    return lines.map(words).reduce(gpmr.Count())
