"""An inverted index, in two steps: count each word in each file, then group by word."""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import Any

import gpmr


def word_pattern() -> re.Pattern[str]:
    r"""Return the pattern of a word, which includes combining marks.

    `\w+` alone would cut a word at a combining accent, and at each vowel of Hindi.
    """
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"\w[\w{marks}]*")


def occurrences(pattern: re.Pattern[str], document: Any) -> Iterator[tuple[tuple[str, str], int]]:
    """Yield `((word, file), 1)` for each word of a located text."""
    for word in pattern.findall(document.text):
        yield (word.lower(), document.file), 1


def posting(pair: tuple[tuple[str, str], int]) -> tuple[str, tuple[str, int]]:
    """Turn `((word, file), count)` into `(word, (file, count))`."""
    (word, file), count = pair
    return word, (file, count)


def index(documents: gpmr.Dataset) -> gpmr.Pairs:
    r"""Build an inverted index: the files that have each word, and how often.

    A word is `\w+` with any combining marks. It is put in lower case, but not normalised.

    Args:
        documents: Located text, in lines or whole files: `gpmr.read_text(paths, located=True)`.

    Returns:
        A job whose pairs are `(word, [(file, count), ...])`, in order of words. Each list is
        sorted by file.
    """
    counts = documents.map(partial(occurrences, word_pattern())).reduce(gpmr.Count())
    return counts.map(posting).reduce(gpmr.Collect())
