"""A report as one HTML page. It has no script, and loads nothing."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import resources
from itertools import groupby, islice, starmap

from gpmr.io.write import atomic_output
from gpmr.model.outcomes.skips import MAX_SKIPS
from gpmr.results.figures import Figures
from gpmr.results.markup import escaped, table
from gpmr.results.trace import DRIVER, Bar, Trace

_HEAD = """<!doctype html>
<meta name="generator" content="gpmr report">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gpmr report</title>
"""
# How every page starts. A file that starts so may be replaced without `overwrite`.
_SIGNATURE = "".join(_HEAD.splitlines(True)[:2]).encode()
_TIERS = {"gpu": "the GPU", "cpu": "the cores, compiled", "python": "the cores, in CPython"}
_MAX_BARS = 20_000  # past this, neighbours are joined: less detail, but the page still opens
_PIXEL = 1 / 1000  # of the timeline's width
_STEP_COLUMNS = "Step", "Functions", "Strategy", "Records", "Pairs", "In CPython", "Skipped", "Time"
_STAGES = ("read", "compile", "count", "map", "shuffle", "reduce", "write", "checkpoint")
_LEGEND = {
    "read": "read",
    "map": "map",
    "shuffle": "shuffle",
    "reduce": "reduce",
    "write": "write",
    "other": "other work",
    "other backup": "backup",
    "other cancelled": "cancelled",
    "failed": "failed or lost",
}


def check_path(path: str, *, overwrite: bool) -> None:
    """Raise `OutputError` unless a page can be written at `path`. It may replace another page."""
    atomic_output.check_room(path, overwrite=overwrite or _is_report(path))


def save(report: Figures, path: str, *, overwrite: bool) -> None:
    """Write the page, whole or not at all. It may replace another page without `overwrite`."""
    text = "\n".join(_page(report)).encode()
    with atomic_output.opened(path, overwrite=overwrite or _is_report(path)) as file:
        file.write(text)


def _is_report(path: str) -> bool:
    return atomic_output.start_of(path, len(_SIGNATURE)) == _SIGNATURE


def _page(report: Figures) -> Iterator[str]:
    trace, steps = report._trace, report.steps
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    yield f"{_HEAD}<style>\n{style}</style>\n<h1>gpmr report</h1>"
    how = f"in {len(steps):,} steps" if steps[1:] else f"with the strategy {report.strategy}"
    yield f"<p>On {escaped(', '.join(report.devices))}, {how}.</p>"
    scope = ", all steps" if steps[1:] else ""
    headline = {
        "Time": _format_seconds(report.seconds),
        f"Records{scope}": f"{sum(step.records for step in steps):,}",
        f"Pairs{scope}": f"{sum(step.pairs for step in steps):,}",
        "Ran in CPython": f"{report.interpreted:,}",
        "Skipped": f"{report.skipped:,}",
        "Retries": f"{report.retries:,}",
        "Backups": f"{report.backups:,}",
    } | ({"Tasks from the checkpoint": f"{report.resumed:,}"} if report.resumed else {})
    yield "<dl>" + "".join(f"<div><dt>{k}<dd>{v}</div>" for k, v in headline.items()) + "</dl>"
    yield "<h2>Timeline</h2>"
    yield from _timeline(report)
    yield "<h2>Steps</h2>"
    yield from _steps(steps)
    sizes = {
        "Pairs shuffled": report.shuffled_bytes,
        "Moved between workers": trace.moved_bytes,
        "Spilled to disk": report.spilled_bytes,
    }
    failures = Counter(f"{bar.worker}: {bar.why}" for bar in trace.bars if bar.why)
    ranges = _describe_ranges(trace.ranges)
    panels = {
        "Time per stage": table(("Stage", "Elapsed", "Workers' time"), _stage_rows(report)),
        "Skew": table(("Stage", "Tasks", "Median", "Longest", "Busiest worker"), _skew_rows(trace))
        + f"<p>The last column is its time over the workers' mean. {ranges}</p>",
        "Bytes": table(
            ("What", "Size"), [(name, _format_bytes(size)) for name, size in sizes.items()]
        ),
        "Counters": _count_table("Counter", report.counters.items()),
        "Retries": _count_table("Reason", trace.retries.most_common())
        + (_count_table("What went wrong", failures.most_common()) if failures else ""),
        "Tiers": _count_table("Ran on", [(_TIERS[tier], n) for tier, n in report.tiers.items()]),
        "Passed to the cores": _count_table("Reason", trace.to_cores.most_common()),
        "Handed back to CPython": _count_table("Reason", trace.hand_backs.most_common()),
    }
    yield '<div class="panels">'
    yield from (f"<section><h2>{title}</h2>{body}</section>" for title, body in panels.items())
    yield "</div>"
    if report.skipped:
        yield "<h2>Skipped records</h2>"
        yield from _skipped(report)
    yield ""


def _timeline(report: Figures) -> Iterator[str]:
    """Yield the HTML of the timeline: a row for each worker, with a bar for each attempt."""
    trace = report._trace
    if not trace.bars:
        yield "<p>No task ran.</p>"
        return
    length = max(trace.ended, *(bar.ended for bar in trace.bars)) - trace.began
    rows = defaultdict[str, list[Bar]](list)
    # Hundreds of instants, each drawn a pixel wide, would make the driver look busy.
    driver_bars = [
        s for s in trace.spells if s.stage == "write" or s.ended - s.began > length * _PIXEL
    ]
    for bar in sorted([*driver_bars, *trace.bars], key=lambda bar: bar.began):
        rows[bar.worker].append(bar)
    is_crowded = len(trace.bars) > _MAX_BARS
    finest = length * max(_PIXEL, len(rows) / _MAX_BARS)

    def box(classes: str, began: float, seconds: float, title: str, text: str = "") -> str:
        place = f"left:{(began - trace.began) / length:.3%};width:{seconds / length:.3%}"
        return f'<i class="{classes}" style="{place}" title="{escaped(title)}">{escaped(text)}</i>'

    yield '<div class="timeline">'
    if report.steps[1:]:
        yield '<div class="name">steps</div><div class="lane chain">'
        for numbers, alike in _group_steps(report.steps):
            first, last = alike[0]._trace, alike[-1]._trace
            label = f"{numbers}: {first.title}"
            yield box("step", first.began, last.ended - first.began, label, label)
        yield "</div>"
    for worker in sorted(rows, key=lambda name: (name != DRIVER, len(name), name)):
        name, classes = escaped(worker), "lane driver" if worker == DRIVER else "lane"
        yield f'<div class="name" title="{name}">{name}</div><div class="{classes}">'
        for bar in _join_close_bars(rows[worker], finest) if is_crowded else rows[worker]:
            seconds, backup = bar.ended - bar.began, " backup" * bar.is_backup
            title = f"{bar.stage}{backup}: {bar.outcome} after {_format_seconds(seconds)}"
            title += f", {bar.why}" if bar.why else ""
            yield box(f"{bar.stage} {bar.outcome}{backup}", bar.began, seconds, title)
            if taken := bar.parts.get("shuffle"):
                yield box(
                    f"shuffle{backup}", bar.began, taken, f"shuffle: {_format_seconds(taken)}"
                )
        yield "</div>"
    unit = 10 ** math.floor(math.log10(length / 8))
    step = next(n * unit for n in (1, 2, 5, 10, 20) if 8 * n * unit >= length)
    ticks = (n * step for n in range(8) if n * step < 0.93 * length)
    marks = (f'<span style="left:{at / length:.3%}">{_format_seconds(at)}</span>' for at in ticks)
    yield f'<div></div><div class="axis">{"".join(marks)}</div></div>'
    keys = (f'<span><i class="{classes}"></i>{name}</span>' for classes, name in _LEGEND.items())
    yield f'<p class="legend">{" ".join(keys)}</p>'


def _join_close_bars(bars: list[Bar], finest: float) -> Iterator[Bar]:
    """Join neighbours that start too close to tell apart into one bar of their main stage."""
    for _, found in groupby(bars, lambda bar: (bar.began // finest, bar.outcome, bar.is_backup)):
        close, times = list(found), defaultdict[str, float](float)
        for bar in close:
            times[bar.stage] += bar.ended - bar.began
        stage = max(times, key=times.__getitem__)
        yield replace(close[0], stage=stage, ended=close[-1].ended, parts={})


def _group_steps(steps: Sequence[Figures]) -> Iterator[tuple[str, list[Figures]]]:
    """Group neighbouring steps with the same functions, as in a loop, under their numbers."""
    first = 1
    for _, found in groupby(steps, lambda step: step._trace.title):
        last = first + len(alike := list(found)) - 1
        yield f"{first}–{last}" if first < last else str(first), alike
        first = last + 1


def _steps(steps: Sequence[Figures]) -> Iterator[str]:
    def listed(groups: Iterable[tuple[str, list[Figures]]]) -> str:
        return _scrolling_table("steps", _STEP_COLUMNS, starmap(_step_row, groups))

    yield listed(groups := list(_group_steps(steps)))
    if len(groups) < len(steps):
        each = listed((str(number), [step]) for number, step in enumerate(steps, 1))
        yield f"<details><summary>Each of the {len(steps):,} steps</summary>{each}</details>"


def _step_row(numbers: str, alike: list[Figures]) -> list[str]:
    counts = [(step.records, step.pairs, step.interpreted, step.skipped) for step in alike]
    return [
        numbers,
        alike[0]._trace.title,
        ", ".join(dict.fromkeys(step.strategy for step in alike)),
        *(f"{sum(column):,}" for column in zip(*counts, strict=True)),
        _format_seconds(sum(step.seconds for step in alike)),
    ]


def _skipped(report: Figures) -> Iterator[str]:
    found = (
        (str(number), record._place, record.function, record.text, record.error)
        for number, step in enumerate(report.steps, 1)
        for record in step.skipped_records
    )
    rows = list(islice(found, MAX_SKIPS))
    if len(rows) < report.skipped:
        yield f"<p>The first {len(rows):,} of {report.skipped:,}.</p>"
    yield _scrolling_table("skipped", ("Step", "Where", "Function", "Record", "Error"), rows)


def _scrolling_table(class_: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f'<div class="scrolling {class_}" tabindex="0">{table(header, rows)}</div>'


def _stage_rows(report: Figures) -> Iterator[tuple[str, ...]]:
    """Yield each stage's elapsed time, and the time that all workers together spent on it."""
    busy = defaultdict[str, float](float)
    for bar in report._trace.bars:
        for name, seconds in (bar.parts or {bar.stage: bar.ended - bar.began}).items():
            busy[name] += seconds
    for name in _STAGES:
        if any(times := (report.stages.get(name), busy[name])):
            yield name, *(_format_seconds(seconds) if seconds else "" for seconds in times)
    yield "other", _format_seconds(max(0.0, report.seconds - sum(report.stages.values()))), ""


def _skew_rows(trace: Trace) -> Iterator[tuple[str, ...]]:
    """Yield, for each stage, how unevenly its time fell on tasks and on workers."""
    for name in _STAGES:
        times, workers = [], defaultdict[str, float](float)
        for bar in trace.bars:
            if bar.stage == name and bar.outcome == "done":
                times.append(bar.ended - bar.began)
                workers[bar.worker] += times[-1]
        if any(times):
            busiest = max(workers.values()) / statistics.mean(workers.values())
            middle, longest = _format_seconds(statistics.median(times)), _format_seconds(max(times))
            yield name, f"{len(times):,}", middle, longest, f"{busiest:.2f}×"


def _describe_ranges(sizes: list[int]) -> str:
    if len(sizes) < 2:
        return ""
    largest, mean = _format_bytes(max(sizes)), _format_bytes(sum(sizes) // len(sizes))
    return f"The largest of {len(sizes):,} ranges of keys has {largest}, and the mean is {mean}."


def _count_table(title: str, counts: Iterable[tuple[str, int]]) -> str:
    rows: Sequence[tuple[str, str]] = [(name, f"{count:,}") for name, count in counts]
    return table((title, "Count"), rows) if rows else "<p>None.</p>"


def _format_seconds(seconds: float) -> str:
    if 0 < seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def _format_bytes(size: int) -> str:
    power = min(4, (len(str(size)) - 1) // 3)
    return f"{size / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{size} B"
