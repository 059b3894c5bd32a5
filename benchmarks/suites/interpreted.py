"""Mappers that do not compile, against `dask.bag` on the same cores.

dask is at its best: warm processes, one partition for each, and `frequencies` over the keys of
the same mapper's pairs, which beats `foldby`. That ignores the values, and checks no pair. Both end
with a Python dict. The floor is the mapper alone, called on every line by those processes.
"""

from __future__ import annotations

import unicodedata
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import gpmr
from benchmarks.harness import data, processes
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import CheckFailed, require
from gpmr.devices.memory import machine

Mapper = Callable[[str], Iterator[Any]]

_INPUT_BYTES = 200e6


def _without_source(mapper: Mapper) -> Mapper:
    """Hide a mapper's source from the compiler, and leave its bytecode as it is.

    The mapper then runs in CPython whichever library functions the compiler knows, at no extra
    cost for each record.
    """
    mapper.__code__ = mapper.__code__.replace(co_filename="<hidden>")
    return mapper


@_without_source
def bucket_pairs(line: str) -> Iterator[tuple[int, int]]:
    for word in line.split():
        yield zlib.crc32(word.encode()) % 1000, 1


@_without_source
def word_pairs(line: str) -> Iterator[tuple[str, int]]:
    for word in unicodedata.normalize("NFKC", line).split():
        yield word, 1


@_without_source
def checksum_pairs(line: str) -> Iterator[tuple[int, int]]:
    yield zlib.crc32(line.strip().encode()), 1


MAPPERS = {
    "`zlib.crc32` of each word into 1,000 keys": bucket_pairs,
    "word count after `unicodedata.normalize`": word_pairs,
    "`zlib.crc32` of each line as its key": checksum_pairs,
}


def python(bench: Bench) -> None:
    """Time each mapper in gpmr, alone and in dask."""
    path = data.prose(bench.folder / "input", bench.scaled(_INPUT_BYTES), data.LATIN)
    sample = data.prose(bench.folder / "sample", bench.scaled(_INPUT_BYTES / 10), data.LATIN)
    with gpmr.Engine("cpu") as engine, processes.fresh_pool(machine.cores()) as pool:
        for name, mapper in MAPPERS.items():
            work, run = f"Not compiled: {name}", partial(in_gpmr, engine, mapper)
            row, counts = bench.measure(
                work, "cpu", partial(run, path), size=data.size_of(path), warm=partial(run, sample)
            )
            run = partial(_mapper_alone, pool, mapper)
            row.floor, _ = bench.time("the mapper alone", partial(run, path), partial(run, sample))
            if bench.with_peers and find_spec("dask"):
                run = partial(_in_dask, pool, mapper)
                peer, found = bench.time("dask.bag", partial(run, path), partial(run, sample))
                require(found == counts, work)
                row.peers.append(peer)
                row.aim_to_beat(1)


def in_gpmr(engine: gpmr.Engine, mapper: Mapper, path: Path) -> dict[Any, int]:
    """Return the sums of a mapper's pairs, and raise `CheckFailed` if the mapper compiled."""
    with warnings.catch_warnings(action="ignore", category=gpmr.PerformanceWarning):
        result = gpmr.read_text(path).map(mapper).reduce(gpmr.Sum()).run(engine)
    if result.report.interpreted < result.report.records:
        raise CheckFailed(f"{mapper.__name__} compiled, but this part must time CPython")
    return result.to_dict()


def _in_dask(pool: Executor, mapper: Mapper, path: Path) -> dict[Any, int]:
    from dask import bag

    lines = bag.read_text(str(path), blocksize=_bytes_per_core(path))
    counts = lines.map(mapper).flatten().pluck(0).frequencies()
    return dict(counts.compute(scheduler="processes", pool=pool, chunksize=1))


def _mapper_alone(pool: Executor, mapper: Mapper, path: Path) -> None:
    starts = range(0, data.size_of(path), _bytes_per_core(path))
    list(pool.map(partial(_call_on_lines, mapper, path, starts.step), starts))


def _call_on_lines(mapper: Mapper, path: Path, size: int, start: int) -> None:
    with path.open("rb") as file:
        file.seek(start)
        deque(chain.from_iterable(map(mapper, file.read(size).decode().split("\n"))), 0)


def _bytes_per_core(path: Path) -> int:
    return -(-data.size_of(path) // machine.cores())
