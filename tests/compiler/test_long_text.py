"""The paths that long strings take: whole words at a time, views, bookmarks and large tables."""

import json
import os
import random
import re
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

import gpmr
from gpmr.builds import toolchains
from tests.helpers.exact import stays_compiled

_PIECES = [
    *'a the The x1 ... é İ Ⱥ ß ΟΔΟΣ ΐ 日本 あ 😀 … © \\ " / \0 \x1f \x1b'.split(" "),
    *"\t\n\v\f\r\x1c\x1d\x1e\x85\xa0\u1680\u2003\u2028\u2029\u202f\u3000",
    *("\r\n", "  ", "a-word-that-is-longer-than-a-span"),
]
_WORD = re.compile(r"\w+")


def _texts():
    """Return texts in which each kind of character meets each offset within a block of bytes."""
    generator = random.Random(17)
    texts = ["", " ", "a", *(f"{'a' * n}\u2003b\x85" for n in (7, 15, 60, 61, 62, 63, 64))]
    for _ in range(int(os.environ.get("GPMR_TEST_EXAMPLES", "30")) * 3):
        pieces = generator.sample(_PIECES, generator.randint(1, 9))
        gap = generator.choice(["", " ", " "])
        texts.append(gap.join(generator.choices(pieces, k=generator.choice([3, 20, 150]))))
    return texts


def scanned(text):
    words, data = text.split(), text.encode()
    return (
        (len(text.split()), len(data.split()), len(text.splitlines()), len(text.split("a"))),
        (words, data.split(), text.splitlines(True), data.splitlines(), data.decode()),
        (text.lower(), text.upper(), text.count("a"), text.count("the"), text.find("e a")),
        [a < b for a, b in pairwise(words)] + [text < text[:40] + "b"],
        (json.loads(json.dumps(text)), json.loads(json.dumps([text], ensure_ascii=False))[0]),
    )


def joined(text):
    words = text.split()
    loud = [word.upper() for word in words]
    return (
        (" ".join(text.split()), "".join(text.split("a")), "\r\n".join(text.splitlines())),
        [" ".join(words[at : at + 3]) for at in range(len(words))],
        ["é".join(loud[at : at + 3]) for at in range(len(words))],
        (" ".join(words[::-1]), len("é".join(words)), tuple(loud[1:4]), tuple(words[::2])),
    )


def indexed(text):
    found, grown, at = [], "", 0
    while at < len(text):
        far = at * 37 % len(text)
        grown += text[at]
        match = _WORD.search(text, far)
        found.append((text[far], text[-1 - far], text[at : at + 5], text[-far:][:2], len(grown)))
        found.append((text.find("a", at), text.rfind("a", 0, far), text.startswith("a", far)))
        found.append(
            (grown[-70:-68], len(text[:far]), len(text[at:].upper()), match and match.span())
        )
        at += 1
    return found


def counted(text):
    words, seen, firsts, groups = text.split(), set(), [], defaultdict(int)
    grams = Counter(tuple(words[at : at + 4]) for at in range(len(words)))
    sizes = dict.fromkeys([word for word, _ in zip(words, range(9), strict=False)], 0)
    for at, word in enumerate(words):
        key = f"{word}{at % 40}"
        if key not in seen:
            firsts.append(key)
            seen.add(key)
        elif at % 7 == 0:
            seen.clear()
        firsts.append(key in seen)
        firsts.append((word in seen, seen.add(word), word not in groups, groups[word]))
        groups[key] += 1
        sizes[key] = sizes.get(key, 0) + 1
        for other in words[at : at + at % 3]:
            sizes.pop(f"{other}{at % 40}", None)
        firsts.append(key in sizes)
        key = word
        firsts.append(key in sizes)
    return firsts, list(groups.items()), sizes, grams.most_common(1), grams.most_common(2)


@pytest.mark.parametrize("flags", [[], ["-U__SSE2__"]], ids=["as on a CPU", "as on a GPU"])
def test_text_is_scanned_and_joined_in_blocks(flags, monkeypatch):
    monkeypatch.setattr(toolchains, "_CPU_FLAGS", toolchains._CPU_FLAGS + flags)
    with gpmr.Engine("cpu") as engine:
        stays_compiled(engine, lambda text: (scanned(text), joined(text)), _texts())


def test_loops_resume_where_they_were_in_strings_and_tables(compiled):
    stays_compiled(compiled, lambda text: (indexed(text), counted(text)), _texts())


def test_a_loop_over_the_positions_of_a_long_wide_text_ends(compiled):
    def vowels(text):
        count = at = 0
        while at < len(text):
            count += text[at] == "é" or text[at : at + 2] == "a "
            at = text.find("", at + 1) % (len(text) + 1)
        return count

    stays_compiled(compiled, vowels, ["é a 日本" * 15_000])
