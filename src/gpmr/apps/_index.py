import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import Any

import gpmr


def word_pattern() -> re.Pattern[str]:
    r"""`\w+` alone would cut a word at a combining accent, and at each vowel of Hindi."""
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"\w[\w{marks}]*")


def occurrences(pattern: re.Pattern[str], document: Any) -> Iterator[tuple[tuple[str, str], int]]:
    for word in pattern.findall(document.text):
        yield (word.lower(), document.file), 1


def posting(pair: tuple[tuple[str, str], int]) -> tuple[str, tuple[str, int]]:
    (word, file), count = pair
    return word, (file, count)


def index(documents: gpmr.Dataset) -> gpmr.Pairs:
    """Each word in lower case, and a `(file, count)` for each file that has it, sorted by file.

    `documents` is located text, in lines or whole.
    """
    counts = documents.map(partial(occurrences, word_pattern())).reduce(gpmr.Count())
    return counts.map(posting).reduce(gpmr.Collect())
