import re
from collections.abc import Iterator
from typing import Any

import gpmr


def occurrences(document: Any) -> Iterator[tuple[tuple[str, str], int]]:
    for word in re.findall(r"\w+", document.text):
        yield (word.lower(), document.file), 1


def posting(pair: tuple[tuple[str, str], int]) -> tuple[str, tuple[str, int]]:
    (word, file), count = pair
    return word, (file, count)


def index(documents: gpmr.Dataset) -> gpmr.Pairs:
    """Each word in lower case, and a `(file, count)` for each file that has it, sorted by file.

    `documents` is located text, in lines or whole.
    """
    counts = documents.map(occurrences).reduce(gpmr.Count())
    return counts.map(posting).reduce(gpmr.Collect())
