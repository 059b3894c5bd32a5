"""Generates the inputs, times gpmr and its peers, checks their answers and prints the tables."""

from __future__ import annotations

import argparse
import os
import platform
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks.files import FileBenchmark
from benchmarks.pipeline import PipelineBenchmark
from benchmarks.text import TextBenchmark
from benchmarks.timing import print_table
from gpmr.devices import discovery

PARTS = ["text", *PipelineBenchmark.PARTS, *FileBenchmark.PARTS]


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = text.partition("model name")[2].partition("\n")[0].strip("\t :") or platform.machine()
    installed = {dist.name.lower() for dist in metadata.distributions()}
    named = ("cupy-cuda12x", "cupy-cuda13x", "numpy", "pyarrow", "polars", "duckdb", "torch")
    parts = [*discovery.gpus().found.values(), f"{os.cpu_count()} cores of {model}"]
    parts.append(f"Python {platform.python_version()}")
    parts += [f"{name} {metadata.version(name)}" for name in named if name in installed]
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--scale", type=float, default=1, help="1 needs 23 GB of disk and 100 GB of memory"
    )
    parser.add_argument(
        "--repeats", type=int, default=7, help="timed runs on a GPU; at most 3 on the CPU"
    )
    parser.add_argument("--folder", help="where to put the inputs, which are removed afterwards")
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out Polars, DuckDB, PyTorch and grep"
    )
    parser.add_argument(
        "--no-cpu",
        action="store_true",
        help=f"on a GPU, leave the CPU out of {', '.join(FileBenchmark.PARTS)}",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="these parts alone")
    options = parser.parse_args()
    print(describe_machine(), flush=True)
    settings, with_peers = (options.scale, options.repeats), not options.no_peers
    with tempfile.TemporaryDirectory(prefix="gpmr-benchmark-", dir=options.folder) as folder:
        pipeline = PipelineBenchmark(Path(folder), *settings, with_peers=with_peers)
        targets = pipeline.run([part for part in options.only if part in pipeline.PARTS])
        files = FileBenchmark(
            Path(folder), *settings, with_peers=with_peers, with_cpu=not options.no_cpu
        )
        targets += files.run([part for part in options.only if part in files.PARTS])
        if "text" in options.only:
            targets += TextBenchmark(Path(folder), *settings, with_peers=with_peers).run()
    print_table("Targets", ["Measure", "Target", "Measured", ""], targets)
    if files.failures:
        raise SystemExit("\n".join(files.failures))


if __name__ == "__main__":
    main()
