"""The work on documents in CPython, rensa and datatrove.

Each takes a pool of warm processes, and a folder with a file of JSON Lines for each process.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from importlib import import_module
from itertools import accumulate, chain, repeat
from pathlib import Path
from typing import Any

import zstandard
from isal import igzip
from xxhash import xxh64_intdigest

from benchmarks.harness import data
from gpmr.apps._minhash import MinHash

Cleaner = Callable[[Any], Iterable[Any]]


def warm_pool(count: int, modules: list[str]) -> Executor:
    """Return a pool whose processes have all started, and have imported the modules."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, _start, (context.Barrier(count), modules))
    list(pool.map(int, range(count)))
    return pool


def documents_in(file: Path) -> Iterator[Any]:
    """Yield the documents of a file that is plain, gzip or zstd."""
    opener = {".gz": igzip.open, ".zst": partial(zstandard.open, closefd=True)}.get(file.suffix)
    with (opener or open)(file, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def sums(mapper: Callable[[Any], tuple[Any, int]], documents: Iterable[Any]) -> Counter[Any]:
    """Return the sum of a mapper's values for each key."""
    totals: Counter[Any] = Counter()
    for key, value in map(mapper, documents):
        totals[key] += value
    return totals


def sums_in_cpython(pool: Executor, mapper: Any, folder: Path) -> Counter[Any]:
    return sum(pool.map(partial(_sums_of_file, mapper), data.files_in(folder)), Counter())


def signatures_in_rensa(pool: Executor, shingles: Any, hashes: int, folder: Path) -> float:
    """Compute each document's signature, and return a process's mean seconds within rensa."""
    seconds = list(pool.map(partial(_rensa, shingles, hashes), data.files_in(folder)))
    return sum(seconds) / len(seconds)


def dedup_in_cpython(pool: Executor, clean: Cleaner | None, folder: Path, out: Path) -> None:
    """Write what `apps.dedup` keeps, after any cleaning, by its own MinHash and union-find."""
    files = data.files_in(folder)
    out.mkdir()
    stored = [out / f"{number:03}.jsonl" for number in range(len(files))]
    keys = list(pool.map(partial(_clean_and_sign, clean), files, stored))
    is_first = _are_first(chain.from_iterable(keys))
    starts = accumulate(map(len, keys), initial=0)
    choices = [is_first[at : at + len(some)] for at, some in zip(starts, keys, strict=False)]
    list(pool.map(_write_chosen, stored, choices))


def dedup_in_datatrove(pool: Executor, folder: Path, out: Path) -> None:
    """Run datatrove's four MinHash stages with their defaults, which are gpmr's bands and shingles.

    Its executor would start processes for each stage, so the tasks are given to the pool instead.
    """
    files = len(data.files_in(folder))
    for stage, tasks in enumerate([files, 14, 1, files]):
        list(pool.map(partial(_datatrove, stage, folder, out), range(tasks), repeat(tasks)))


def _start(barrier: Any, modules: list[str]) -> None:
    os.environ |= {"RAYON_NUM_THREADS": "1", "TQDM_DISABLE": "1"}  # each core has a process
    for module in modules:
        import_module(module)
    barrier.wait()


def _sums_of_file(mapper: Any, file: Path) -> Counter[Any]:
    return sums(mapper, documents_in(file))


def _rensa(shingles: Callable[[str], list[str]], hashes: int, file: Path) -> float:
    from rensa import RMinHash

    seconds = 0.0
    for document in documents_in(file):  # its calls that take a batch are no faster
        tokens, began = shingles(document["text"]), time.thread_time()
        signature = RMinHash(hashes, 0)
        signature.update(tokens)
        signature.digest()
        seconds += time.thread_time() - began
    return seconds


def _clean_and_sign(clean: Cleaner | None, file: Path, stored: Path) -> list[list[int]]:
    minhash, keys, documents = MinHash.seeded(5, 14, 8, 0), [], documents_in(file)
    with stored.open("w", encoding="utf-8") as lines:
        for document in chain.from_iterable(map(clean, documents)) if clean else documents:
            keys.append(minhash.keys(document["text"]))
            lines.write(json.dumps(document) + "\n")
    return keys


def _are_first(signatures: Iterable[list[int]]) -> list[bool]:
    """Return for each document whether it is the first of its connected component."""

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    parents: list[int] = []
    owners: dict[int, int] = {}
    for position, keys in enumerate(signatures):
        parents.append(position)
        for key in keys:
            if (owner := owners.setdefault(key, position)) != position:
                first, later = sorted([root(owner), root(position)])
                parents[later] = first
    return [parent == position for position, parent in enumerate(parents)]


def _write_chosen(stored: Path, choices: list[bool]) -> None:
    with stored.open("rb") as lines, zstandard.open(f"{stored}.zst", "wb") as out:
        for line, is_chosen in zip(lines, choices, strict=True):
            if is_chosen:
                out.write(line)
    stored.unlink()


def _datatrove(stage: int, folder: Path, out: Path, rank: int, tasks: int) -> None:
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter
    from datatrove.utils.logging import logger
    from datatrove.utils.word_tokenizers import WhitespaceTokenizer

    class Splitter(WhitespaceTokenizer):
        """The fastest of tokenizers, in place of the default, which is spaCy's."""

        word_tokenize = staticmethod(str.split)

    logger.remove()
    signatures, buckets, removed = (f"{out}-{name}" for name in ("signed", "buckets", "removed"))
    reader = JsonlReader(str(folder))
    signer = minhash.MinhashDedupSignature(signatures, language=Splitter())
    signer._hash_func = lambda text: xxh64_intdigest(text.encode())  # xxhash 4 takes no str
    steps = [
        [reader, signer],
        [minhash.MinhashDedupBuckets(signatures, buckets)],
        [minhash.MinhashDedupCluster(buckets, removed)],
        [reader, minhash.MinhashDedupFilter(removed), JsonlWriter(str(out), compression="zstd")],
    ]
    documents = None
    for step in steps[stage]:
        documents = step(documents, rank, tasks)
    for _ in documents or ():
        pass
