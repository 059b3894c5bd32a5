"""Generates inputs, times gpmr with its peers and floors, checks all answers and prints a table."""

from __future__ import annotations

import argparse
import gc
import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from benchmarks.harness import tables
from benchmarks.harness.bench import Bench
from benchmarks.harness.rows import Run
from benchmarks.harness.timing import log
from benchmarks.suites import (
    classes,
    compressed,
    corpus,
    files,
    growth,
    interpreted,
    keys,
    pipeline,
    records,
    small,
    streaming,
    text,
    tpch,
    vectors,
    writing,
)
from gpmr.devices import discovery
from gpmr.devices.memory import machine

PARTS = {
    part.__name__: part
    for part in (
        *(text.stats, text.words, text.distinct),
        *(files.urls, files.findall, files.grep, files.parquet, files.csv),
        *(compressed.unpack, streaming.hadoop, classes.mrjob),
        *(tpch.tpch, records.verbs, records.take),
        *(keys.hot_keys, keys.long_groups, keys.lookups, keys.large_join, keys.pagerank),
        *(writing.folders, writing.sorted_file, writing.recompress, writing.collect),
        *(pipeline.counts, pipeline.kmeans, pipeline.linreg, pipeline.matmul, pipeline.sort),
        *(vectors.wide_kmeans, vectors.exact_sum),
        *(corpus.document_words, corpus.rules, corpus.minhash, corpus.dedup, corpus.cleaning),
        *(small.book, small.overhead, small.new_mapper, interpreted.python),
        *(growth.growth, growth.join, growth.streaming, pipeline.strategies, pipeline.spill),
    )
}
_GROUPS = {
    "text": ("stats", "words", "new_mapper"),
    "keys": ("hot_keys", "long_groups", "lookups", "large_join", "pagerank", "distinct"),
    "corpus": ("document_words", "rules", "minhash", "dedup", "cleaning"),
}
_NOT_PREBUILT = ("stats", "book", "new_mapper", "python", "growth")  # slow even when tiny
# Filling the build cache beforehand pays only in a long run on many cores.
_PREBUILD_MIN_CORES, _PREBUILD_MIN_SCALE = 8, 0.25
_PREBUILD_SCALE = "0.002"
_PACKAGES = (
    "cupy-cuda12x cupy-cuda13x numpy pyarrow polars duckdb dask torch rensa datatrove".split()
)


def describe_machine() -> str:
    """Return one line that names the GPUs, the CPU and the versions of the libraries."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text() if info.exists() else ""
    model = lines.partition("model name")[2].partition("\n")[0].strip("\t :") or platform.machine()
    installed = {(dist.name or "").lower() for dist in metadata.distributions()}
    parts = [*discovery.gpus().found.values(), f"{machine.cores()} cores of {model}"]
    parts.append(f"Python {platform.python_version()}")
    parts += [f"{name} {metadata.version(name)}" for name in _PACKAGES if name in installed]
    return "; ".join(parts)


def main() -> None:
    """Run the parts or load a saved run, print the tables, and exit with 1 if a part failed."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    options = _parser().parse_args()
    run = Run.load(options.show) if options.show else _run_parts(options)
    print(tables.report(run))
    sys.exit(bool(run.failures))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--scale", type=float, default=1, help="1 needs 25 GB of disk and 100 GB of memory")
    add("--repeats", type=int, default=7, help="the most timed runs; slow work gets fewer")
    add("--folder", help="where to put the inputs, which are removed afterwards")
    add("--no-peers", action="store_true", help="leave out other tools, such as Polars and grep")
    add("--no-cpu", action="store_true", help="on a GPU, leave out the CPU's rows of the same work")
    groups = "; ".join(f"{name} is {', '.join(parts)}" for name, parts in _GROUPS.items())
    add("--only", nargs="+", choices=[*PARTS, *_GROUPS], help=groups)
    add("--save", type=Path, metavar="FILE.json", help="keep the measurements, after each part")
    add("--show", type=Path, metavar="FILE.json", help="print saved measurements, and run nothing")
    return parser


def _run_parts(options: argparse.Namespace) -> Run:
    wanted = {part for name in options.only or PARTS for part in _GROUPS.get(name, [name])}
    parts = [part for part in PARTS if part in wanted]
    devices = ["cuda", "cpu"][: 1 if options.no_cpu else 2] if discovery.gpus().found else ["cpu"]
    run = Run(describe_machine(), options.scale)
    log(run.machine)
    is_long = options.scale >= _PREBUILD_MIN_SCALE and len(parts) > 3
    if is_long and machine.cores() >= _PREBUILD_MIN_CORES:
        run.parts["building"] = _fill_build_cache(parts)
    for part in parts:
        began, first = time.perf_counter(), len(run.rows)
        # A part's files are removed before the system spends time on writing them to disk.
        with tempfile.TemporaryDirectory(prefix="gpmr-benchmark-", dir=options.folder) as folder:
            settings = options.scale, options.repeats, devices, not options.no_peers
            bench = Bench(Path(folder), *settings, run.rows, run.failures)
            with bench.attempt(part):
                PARTS[part](bench)
            _free_memory(bench)
        run.parts[part] = time.perf_counter() - began
        for row in run.rows[first:]:
            log(tables.line(tables.cells(row)))
        log(f"{part} took {run.parts[part]:.0f} s, of {sum(run.parts.values()):.0f} s so far\n")
        if options.save:
            run.save(options.save)
    return run


def _fill_build_cache(parts: list[str]) -> float:
    """Run tiny versions of all parts at once to fill the build cache, and return the seconds."""

    def run_tiny(part: str) -> None:
        options = ["--only", part, "--scale", _PREBUILD_SCALE, "--repeats", "1", "--no-peers"]
        subprocess.run([sys.executable, "-m", __package__, *options], capture_output=True)

    began = time.perf_counter()
    with ThreadPoolExecutor(machine.cores()) as pool:
        list(pool.map(run_tiny, [part for part in parts if part not in _NOT_PREBUILT]))
    return time.perf_counter() - began


def _free_memory(bench: Bench) -> None:
    """Empty the GPU's memory pools, since gpmr's default budget is a share of its free memory."""
    gc.collect()
    if bench.on_gpu and "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
    if bench.on_gpu and "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
