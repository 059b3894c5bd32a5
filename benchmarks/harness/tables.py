"""Formats measurements as Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable

from benchmarks.harness.rows import Row, Run, Time, amount, duration, figure

Cells = list[str]

STRATEGIES = ("auto", "accumulate", "partial", "combine", "none")
_MAX_AGAINST_CPU = 1.25


def report(run: Run) -> str:
    """Return a whole run: its machine, its tables, its time and its failures."""
    sections = [run.machine + (f"; scale {run.scale:g}" if run.scale != 1 else "")]
    for name, (title, header, _) in _TABLES.items():
        if rows := [cells(row) for row in run.rows if row.table == name]:
            sections.append(table(title, header, rows))
    sections += _against_the_cpu(run.rows)
    spent = ", ".join(f"{part} {seconds:.0f}" for part, seconds in run.parts.items())
    sections.append(f"The run took {sum(run.parts.values()):.0f} s: {spent}.")
    sections += [f"Failed: {failure}" for failure in run.failures] or ["All answers agree."]
    return "\n\n".join(sections)


def _against_the_cpu(rows: list[Row]) -> list[str]:
    """Return a sentence on the row where a GPU does worst, if any has run on both devices.

    Once its engine has started, `auto` is the GPU's device, so this bounds what `auto` can lose.
    """
    rows = [row for row in rows if row.table == "main"]
    on_cpu = {(row.work, row.size): row.seconds for row in rows if row.device == "cpu"}
    ratios = [
        (row.seconds / on_cpu[row.work, row.size], row.work)
        for row in rows
        if row.device in ("cuda", "auto") and (row.work, row.size) in on_cpu
    ]
    if not ratios:
        return []
    ratio, work = max(ratios)
    return [
        f"Of {len(ratios)} rows, the GPU does worst against the CPU on “{work}”. "
        f"{_MAX_AGAINST_CPU:g}× the CPU's time: {ratio:.2f}×, {verdict(ratio <= _MAX_AGAINST_CPU)}."
    ]


def table(title: str, header: Cells, rows: Iterable[Cells]) -> str:
    """Return a table under a heading."""
    return "\n".join([f"### {title}\n", *map(line, [header, ["---"] * len(header), *rows])])


def print_table(title: str, header: Cells, rows: Iterable[Cells]) -> None:
    print(f"\n{table(title, header, rows)}")


def line(cells: Cells) -> str:
    """Return one line of a table."""
    return f"| {' | '.join(cells)} |"


def cells(row: Row) -> Cells:
    """Return a row's cells, as its table shows them."""
    targets = "; ".join(f"{t.goal}: {t.measured}, {verdict(t.met)}" for t in row.targets)
    return [row.work, row.device, *_TABLES[row.table][2](row), targets]


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _comparison(row: Row) -> Cells:
    peer, floor = row.peer, row.floor
    return [
        amount(row.size) if row.size else "",
        duration(row.seconds),
        *([_named(peer), _times(peer.seconds / row.seconds)] if peer else ["none", ""]),
        *([_named(floor), _times(row.seconds / floor.seconds)] if floor else ["", ""]),
    ]


def _growth(row: Row) -> Cells:
    figures = row.figures
    return [
        f"{amount(figures['small size'])}, {duration(figures['small'])}",
        f"{amount(row.size or 0)}, {duration(row.seconds)}",
    ]


def _strategies(row: Row) -> Cells:
    return [duration(row.figures[strategy]) for strategy in STRATEGIES]


def _named(time: Time) -> str:
    return f"{time.name}, {'over ' * time.stopped}{duration(time.seconds)}"


def _times(ratio: float) -> str:
    return f"{figure(ratio)}×"


_COMPARED = ["Input", "gpmr", "Fastest peer", "Peer ÷ gpmr", "Floor", "gpmr ÷ floor"]
_TABLES = {
    "main": ("Speed", ["Work", "Device", *_COMPARED, "Target"], _comparison),
    "growth": ("Ten times the input", ["App", "Device", "Once", "Ten times", "Target"], _growth),
    "strategies": ("Strategies", ["Integer counts", "Device", *STRATEGIES, "Target"], _strategies),
}
