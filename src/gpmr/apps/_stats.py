from functools import partial
from typing import Any

import gpmr


def reading(line: str) -> tuple[str, float] | None:
    name, _, number = line.partition(";")
    if number or line.strip():
        return name, float(number)
    return None


def stats(lines: gpmr.Dataset) -> gpmr.Pairs:
    """The `(min, mean, max, count)` of each name, from `name;number` lines."""
    return _summarised(lines.map(reading))


def stats_of_rows(rows: gpmr.Dataset, columns: list[int] | None) -> gpmr.Pairs:
    """Return the job of `stats` for a table. `columns` are the name's and the number's, from 0."""
    return _summarised(rows.map(partial(_chosen, *columns) if columns else _both))


def _both(row: Any) -> tuple[str, float]:
    return row[0] or "", float(row[1])


def _chosen(name: int, number: int, row: Any) -> tuple[str, float]:
    return row[name] or "", float(row[number])


def _summarised(readings: gpmr.Pairs) -> gpmr.Pairs:
    return readings.reduce((gpmr.Min(), gpmr.Mean(), gpmr.Max(), gpmr.Count()))
