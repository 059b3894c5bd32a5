"""Cleaning and deduplicating 2 GB of documents, from file to result on a started engine.

The peers are slow, so each is timed once, in warm processes on all cores, on the first documents;
its time is scaled by their share of the bytes. gpmr's answers for those documents are checked
against CPython's, and the devices' whole answers against each other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import chain, count, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

import gpmr
from benchmarks.baselines import corpus_peers, floors
from benchmarks.harness import data, documents
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import CheckFailed, require
from benchmarks.harness.rows import Row, Time, duration
from benchmarks.harness.timing import log, timed
from benchmarks.suites import compressed
from benchmarks.suites import corpus_mappers as mappers
from examples.clean_corpus import clean, clean_corpus
from gpmr import apps
from gpmr.devices.memory import machine

_TEXT_BYTES, _MIN_TEXT_BYTES = 2e9, 200_000
_SAMPLE_SHARE = 1 / 32  # at most; its documents are a power of two
_FEW_DOCUMENTS = 32  # those that are checked where CPython gets through 0.2 MB/s
_MAX_INTERPRETED = 0.001
_PEERS = {"rensa": "rensa", "datatrove": "datatrove.pipeline.dedup"}
"""The module of each that takes time to import."""

Job = Callable[[Path, gpmr.Engine], Any]
Writer = Callable[[Path, Path, gpmr.Engine], Iterable[gpmr.Report]]


@dataclass
class Documents:
    """A corpus, a folder with its first documents, and the processes that run the peers."""

    bench: Bench
    corpus: documents.Corpus
    sample: Path
    share: float
    """The sample's share of the bytes."""
    few: Path
    """A folder with a document for each process, on which the peers warm up."""
    pool: Executor

    def measure(self, work: str, job: Job) -> tuple[dict[str, Row], dict[str, Any]]:
        """Time a job on each device, and on `auto` if it has a choice; return rows and answers."""
        bench, rows, answers = self.bench, {}, {}
        for device in [*bench.devices, "auto"] if bench.devices[1:] else bench.devices:
            with gpmr.Engine(device) as engine:
                run = partial(job, self.corpus.path, engine)
                warm = partial(job, self.sample, engine) if device == "cpu" else None
                rows[device], answers[device] = bench.measure(
                    work, device, run, size=self.corpus.size, warm=warm
                )
        if "auto" in rows:
            fastest = min(rows[device].seconds for device in bench.devices)
            rows["auto"].aim_within(1.25, Time("the faster device", fastest))
        return rows, answers

    def time(self, name: str, run: Callable[[Path], Any]) -> tuple[Time, Any]:
        """Time a peer on the sample, and return its time for the whole corpus and its answer."""
        run(self.few)
        seconds, answer = timed(partial(run, self.sample), 1)
        return self.scaled(name, seconds), answer

    def scaled(self, name: str, seconds: float) -> Time:
        """Return the time for the whole corpus, given that for the sample."""
        log(f"  {name}: {duration(seconds)} for {self.share:.1%}")
        return Time(f"{name}, at its rate over {self.share:.0%}", seconds / self.share)

    def has_peer(self, package: str) -> bool:
        return self.bench.with_peers and bool(find_spec(package))


def document_words(bench: Bench) -> None:
    """Time counting each document's words."""
    with _generated(bench) as given:
        rows, found = _sums(given, "Words of each document", mappers.word_count)
        _beside_cpython(given, rows, found, mappers.word_count)
    if row := rows.get("cuda"):
        row.add_target("10 GB/s", f"{row.rate:.1f} GB/s", row.rate >= 10)


def rules(bench: Bench) -> None:
    """Time the example's quality and repetition rules."""
    with _generated(bench) as given:
        rows, found = _sums(given, "Quality and repetition rules", mappers.verdict)
        peer = _beside_cpython(given, rows, found, mappers.verdict)
    _aim(rows, "cpu", 5, peer)
    _aim_to_beat_the_cpu(rows, 5)


def minhash(bench: Bench) -> None:
    """Time MinHash signatures in four forms, the slower two on a quarter of the input.

    The peer parses and shingles in CPython and then calls rensa. The CPU's floor is that call.
    """
    with _generated(bench) as given:
        in_loops, sums = _sums(given, "MinHash as plain loops", mappers.minhash_in_loops)
        in_numpy, found = _sums(given, "MinHash as NumPy", mappers.minhash_in_numpy)
        require(sums == found, "MinHash, the loops against NumPy")
        _beside_cpython(given, in_numpy, found, mappers.minhash_in_numpy)
        for rows in (in_loops, in_numpy):
            _aim_to_beat_the_cpu(rows, 8)
        if given.has_peer("rensa"):
            run = partial(
                corpus_peers.signatures_in_rensa, given.pool, mappers.shingles, mappers.HASHES
            )
            peer, inside = given.time("rensa", run)
            alone = given.scaled("rensa on ready shingles", inside)
            for rows in (in_loops, in_numpy):
                _add_peer(rows, peer)
                if row := rows.get("cpu"):
                    row.aim_within(2, Time("rensa", peer.seconds))
                    row.floor = alone
    (bench.folder / "input").unlink()
    with _generated(bench, "quarter", _TEXT_BYTES / 4) as given:
        first = list(islice(corpus_peers.documents_in(given.corpus.path), _FEW_DOCUMENTS))
        for work, mapper in [
            ("MinHash as `for` statements", mappers.minhash_in_statements),
            ("MinHash as plain loops, `% (2**61 - 1)`", mappers.minhash_modulo_a_prime),
        ]:
            rows, found = _sums(given, work, mapper)
            require(corpus_peers.sums(mapper, first).items() <= found.items(), work)
            _aim_to_beat_the_cpu(rows, 8)


def dedup(bench: Bench) -> None:
    """Time `apps.dedup` from gzip to zstd, and check the rate at which it finds planted pairs."""

    def write(path: Path, folder: Path, engine: gpmr.Engine) -> list[gpmr.Report]:
        found = apps.dedup(gpmr.read_jsonl(path), engine=engine)
        return [*found.reports, found.kept.write_jsonl(folder, engine, compression="zstd")]

    with _generated(bench, gzip=True) as given:
        rows, kept, _, expected = _written(given, "`dedup`, gzip to zstd", write, None)
        removed = np.setdiff1d(np.arange(len(given.corpus.originals)), kept)
        require(given.corpus.finds_planted_pairs(removed), "dedup, the planted pairs")
        if given.has_peer("datatrove"):
            run = partial(corpus_peers.dedup_in_datatrove, given.pool)
            peer, out = given.time("datatrove", partial(_into_folder, bench, run))
            # It has other hash functions, and so finds other pairs.
            require(math.isclose(len(_read(out)), expected, rel_tol=0.02, abs_tol=3), "datatrove")
            _add_peer(rows, peer)
            _aim(rows, "cpu", 10, peer)


def cleaning(bench: Bench) -> None:
    """Time the whole of `examples/clean_corpus.py`, from gzip to zstd."""
    with _generated(bench, gzip=True) as given:
        rows, _, peer, _ = _written(
            given, "Cleaning and `dedup`, gzip to zstd", clean_corpus, clean
        )
    _aim(rows, "cuda", 25, peer)


@contextmanager
def _generated(
    bench: Bench, name: str = "input", size: float = _TEXT_BYTES, *, gzip: bool = False
) -> Iterator[Documents]:
    path, cores = bench.folder / name, machine.cores()
    corpus = documents.corpus(path, bench.scaled(size, _MIN_TEXT_BYTES), gzip=gzip)
    wanted = max(_FEW_DOCUMENTS, 2 ** int(math.log2(_SAMPLE_SHARE * len(corpus.originals))))
    lines = list(islice(_lines(path, igzip.open if gzip else open), wanted))
    sample = _dealt(lines, bench.folder / f"{name}-sample", cores, gzip)
    few = _dealt(lines[:cores], bench.folder / f"{name}-few", cores, gzip)
    modules = [mappers.__name__, *(m for name, m in _PEERS.items() if find_spec(name))]
    with corpus_peers.warm_pool(cores, modules) as pool:
        yield Documents(bench, corpus, sample, sum(map(len, lines)) / corpus.size, few, pool)


def _lines(path: Path, opener: Any) -> Iterator[bytes]:
    for file in data.files_in(path):
        with opener(file, "rb") as stream:
            yield from stream


def _dealt(lines: list[bytes], folder: Path, files: int, gzip: bool) -> Path:
    """Write lines in order to a new folder of files, which are as even in size as can be."""

    def write(number: int, start: int, stop: int) -> None:
        text = b"".join(lines[start:stop])
        name = f"{number:03}.jsonl{'.gz' * gzip}"
        (folder / name).write_bytes(igzip.compress(text) if gzip else text)

    ends = np.cumsum(list(map(len, lines)))
    cuts = sorted({0, *ends.searchsorted(np.arange(1, files + 1) * ends[-1] // files, "right")})
    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, count(), *zip(*pairwise(cuts), strict=True)))
    return folder


def _sums(given: Documents, work: str, mapper: mappers.Mapper) -> tuple[dict[str, Row], Any]:
    """Time the sums of a mapper's values, and return the rows and the answer that they share."""

    def job(path: Path, engine: gpmr.Engine) -> gpmr.Result:
        result = gpmr.read_jsonl(path).map(mapper).reduce(gpmr.Sum()).run(engine, strict=True)
        _check_compiled([result.report])
        return result

    rows, results = given.measure(work, job)
    first, *others = (result.to_dict() for result in results.values())
    require(all(other == first for other in others), f"{work}, one device against another")
    for device in given.bench.devices:
        rows[device].floor = floors.reading(given.bench, device, given.corpus.path)
    if "auto" in rows:
        rows["auto"].floor = rows["cpu"].floor
    return rows, first


def _beside_cpython(given: Documents, rows: dict[str, Row], found: Any, mapper: Any) -> Time:
    """Time a mapper in CPython, check gpmr's sums against its own, and return its time."""
    peer, sums = given.time("CPython", partial(corpus_peers.sums_in_cpython, given.pool, mapper))
    require(sums.items() <= found.items(), f"{mapper.__name__}, against CPython")
    _add_peer(rows, peer)
    return peer


def _written(
    given: Documents, work: str, write: Writer, cleaner: corpus_peers.Cleaner | None
) -> tuple[dict[str, Row], Any, Time, int]:
    """Time a job that writes documents, and the same in CPython.

    Return the rows, the ids that were written, CPython's time, and how many it kept of the sample.
    """

    def job(path: Path, engine: gpmr.Engine) -> Path:
        return _into_folder(bench, lambda *paths: _check_compiled(write(*paths, engine)), path)

    bench = given.bench
    rows, folders = given.measure(work, job)
    run = partial(corpus_peers.dedup_in_cpython, given.pool, cleaner)
    peer, out = given.time("CPython", partial(_into_folder, bench, run))
    _add_peer(rows, peer)
    with gpmr.Engine(bench.device) as engine:
        expected = _read(out)
        require(_read(job(given.sample, engine)) == expected, f"{work}, against CPython")
    with gpmr.Engine("cpu") as engine:
        first, *others = (
            gpmr.read_jsonl(folder).map(_outline).run(engine).to_numpy()
            for folder in folders.values()
        )
    require(all(np.array_equal(o, first) for o in others), f"{work}, one device against another")
    floor = compressed.unpacking(bench, given.corpus.path, "gz")
    for row in rows.values():
        row.floor = floor
    return rows, first[0], peer, len(expected)


def _into_folder(bench: Bench, write: Callable[[Path, Path], Any], path: Path) -> Path:
    """Call `write(path, folder)` with the name of a new folder, and return that."""
    folder = next(f for n in count() if not (f := bench.folder / f"output-{n}").exists())
    write(path, folder)
    return folder


def _read(folder: Path) -> list[Any]:
    return list(chain.from_iterable(map(corpus_peers.documents_in, sorted(folder.glob("*.zst")))))


def _outline(document: Any) -> tuple[int, int]:
    return int(document["id"]), len(document["text"])


def _check_compiled(reports: Iterable[gpmr.Report]) -> None:
    for step in (step for report in reports for step in report.steps):
        if step.interpreted > _MAX_INTERPRETED * step.records:
            raise CheckFailed(f"{step.interpreted:,} of {step.records:,} records ran in CPython")


def _add_peer(rows: dict[str, Row], peer: Time) -> None:
    for row in rows.values():
        row.peers.append(peer)


def _aim(rows: dict[str, Row], device: str, times: float, rival: Time) -> None:
    """Add the target of being so many times as fast as a rival, if the device ran."""
    if row := rows.get(device):
        ratio, name = rival.seconds / row.seconds, rival.name.partition(",")[0]
        row.add_target(f"{times:g}× as fast as {name}", f"{ratio:.2f}×", ratio >= times)


def _aim_to_beat_the_cpu(rows: dict[str, Row], times: float) -> None:
    if "cpu" in rows:
        _aim(rows, "cuda", times, Time("the CPU", rows["cpu"].seconds))
