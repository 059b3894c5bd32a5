"""Draws how many times as fast as its fastest peer gpmr is, from saved measurements."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.harness.rows import Row, Run

_WORKS = (
    "Statistics",
    "Word count",
    "Word count by `re.findall`",
    "Requests per URL",
    "grep",
    "Group-by over CSV",
    "Group-by over Parquet",
)
_DEVICES = {"cuda": ("on the GPU", "#1d9a78"), "cpu": ("on the CPU", "#3f87d4")}
_TEXT_COLOUR = "#7d8590"  # legible on white and on black
_BAR_HEIGHT = 0.36


def draw(run: Run, path: Path) -> None:
    """Write a bar chart. The bars start at the peer's speed, so one that points left is a loss."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [row for row in run.rows if row.work in _WORKS and row.peer]
    if not rows:
        raise SystemExit("these measurements have no peers to draw")
    labels = {row.work: _label(row) for row in sorted(rows, key=lambda r: _WORKS.index(r.work))}
    devices = [device for device in _DEVICES if any(row.device == device for row in rows)]
    style = dict.fromkeys(
        ("text.color", "xtick.color", "ytick.color", "axes.labelcolor"), _TEXT_COLOUR
    )
    style |= {"svg.fonttype": "none", "svg.hashsalt": "gpmr", "font.size": 10}
    with matplotlib.rc_context(style):
        figure = Figure((7.5, 0.9 + 0.46 * len(labels)), layout="constrained")
        axes = figure.subplots()
        for number, device in enumerate(devices):
            device_rows = [row for row in rows if row.device == device]
            shift = (number - (len(devices) - 1) / 2) * _BAR_HEIGHT
            places = [list(labels).index(row.work) + shift for row in device_rows]
            name, colour = _DEVICES[device]
            lengths = [_speedup(row) - 1 for row in device_rows]
            axes.barh(
                places, lengths, 0.9 * _BAR_HEIGHT, left=1, color=colour, label=f"gpmr {name}"
            )
            for place, ratio in zip(places, map(_speedup, device_rows), strict=True):
                caption = f" {ratio:.{(ratio < 10) + (ratio < 1)}f}×"
                axes.text(max(1, ratio), place, caption, va="center", color=colour, weight="bold")
        axes.axvline(1, color=_TEXT_COLOUR, linewidth=0.8)
        ratios = [1, *map(_speedup, rows)]
        axes.set(xscale="log", xlim=(min(ratios) / 1.1, 1.5 * max(ratios)))
        ticks = [
            tick for tick in (0.1, 0.3, 1, 3, 10, 30, 100) if min(ratios) <= tick <= max(ratios)
        ]
        axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
        axes.set_yticks(range(len(labels)), labels.values())
        axes.set_xlabel("Times as fast as the fastest peer, from file to result (log scale)")
        axes.invert_yaxis()
        axes.tick_params(which="both", length=0)
        axes.xaxis.set_minor_locator(matplotlib.ticker.NullLocator())
        axes.spines[:].set_visible(False)
        axes.legend(loc="lower right", frameon=False)
        metadata = {"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        figure.savefig(path, transparent=True, metadata=metadata)


def _speedup(row: Row) -> float:
    assert row.peer is not None
    return row.peer.seconds / row.seconds


def _label(row: Row) -> str:
    assert row.peer is not None
    return f"{row.work.replace('`', '')}\nagainst {row.peer.name}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("measurements", type=Path, help="from `python -m benchmarks --save`")
    parser.add_argument("picture", type=Path, help="an .svg or .png file to write")
    options = parser.parse_args()
    draw(Run.load(options.measurements), options.picture)


if __name__ == "__main__":
    main()
