from collections.abc import Iterator

import gpmr


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def wordcount(lines: gpmr.Dataset) -> gpmr.Pairs:
    """How often each word occurs, with words as `str.split` gives them."""
    return lines.map(words).reduce(gpmr.Count())
