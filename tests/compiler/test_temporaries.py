"""Scratch space is released as soon as nothing can reach it, and no sooner."""

import json
import re
import zlib
from collections import Counter, defaultdict

import pytest

import gpmr
from gpmr.devices.base import launch
from tests.helpers.exact import stays_compiled


class Longest:
    def __init__(self):
        self.word = ""

    def offer(self, word):
        if len(word) > len(self.word):
            self.word = word
        return len(self.word)


def noise(word):
    """Write over whatever scratch space is free."""
    return len((word + "#") * 40)


def remember(word, words):
    words.append(word.upper())
    return len(words)


def first_with(letter, words):
    for word in words:
        loud = word.upper()
        if letter in loud:
            return loud
    return None


def kept_in_containers(words):
    loud, lengths, groups, longest, slots = [], [], defaultdict(list), Longest(), [""] * 3
    for at, word in enumerate(words):
        remember(word, loud)
        lengths.append(noise(word.title()))
        groups[len(word)].append(len(word.upper()))
        longest.offer(word.swapcase())
        slots[at % 3] = word.lower()
        noise(word)
    earlier = []
    for word in words:
        later = [len(earlier)]
        earlier.append(noise(word))
        lengths.append(sum(earlier))
        earlier = later
    return loud, lengths, dict(groups), longest.word, slots


def kept_in_variables(words):
    previous = caught = closed = text = ""
    same = 0

    def close(word):
        nonlocal closed
        closed = word * 2
        return 1

    for word in words:
        same += previous == word.upper()
        noise(word)
        previous = word.upper()
        same += close(word)
        text += word
        same += noise(text + "?") + noise(word.center(len(text), "-") + "!")
        try:
            caught = word.lower()
            same += int(caught)
            caught = ""
        except ValueError:
            same += noise(word) + ord(caught[0])
    found = first_with("E", words)
    joined = "-".join(word.upper() for word in words if noise(word))
    return previous, caught, closed, text, same, found, joined, noise(joined)


def kept_in_json(line):
    document = json.loads('{"words": [], "last": null}')
    for word in line.split():
        document["words"].append(word.upper())
        document["last"] = word.title()
        noise(word)
    return json.dumps(document), re.sub(r"\w+", lambda m: m[0] * (noise(m[0]) % 3), line)


def test_what_can_still_be_reached_is_kept(compiled):
    def all_kinds(line):
        return kept_in_containers(line.split()), kept_in_variables(line.split()), kept_in_json(line)

    lines = ["", "one", "a A 12 Éa the THE seventeen 7", " ".join(f"w{n}e" for n in range(900))]
    stays_compiled(compiled, all_kinds, lines)


def repeats(words, n):
    counts = Counter(" ".join(words[at : at + n]) for at in range(len(words) - n + 1))
    if not counts:
        return 0
    return max(counts.values())


def wasteful(line):
    words, total = line.split(), 0
    for n in range(2, 200):
        total += repeats(words, n % 5 + 1)
    hashes = []
    for word in words:
        hashes.append(zlib.crc32((word * 2000).encode()))
        padded = word.ljust(9000)
        if padded.startswith("w1"):
            continue
        total += len(padded)
    return "total", total + sum(hashes)


@pytest.mark.one_worker
def test_loops_reuse_the_space_of_their_temporary_values(monkeypatch, write):
    monkeypatch.setattr(
        launch.LaunchQueue, "ensure_pool", lambda queue, size: pytest.fail("a pool was needed")
    )
    line = " ".join(f"w{n % 40}" for n in range(100))
    job = gpmr.read_text(write(line)).map(wasteful).reduce(gpmr.Sum())
    with gpmr.Engine("cpu") as engine:
        result = job.run(engine, strict=True)
    assert dict(result.items()) == dict([wasteful(line)])
    assert result.report.interpreted == 0
