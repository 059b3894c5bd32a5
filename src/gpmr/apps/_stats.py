"""Statistics for each name, as in the One Billion Row Challenge."""

from functools import partial
from typing import Any

import gpmr


def reading(line: str) -> tuple[str, float] | None:
    """Parse a `name;number` line, or return None if it is blank."""
    name, _, number = line.partition(";")
    if number or line.strip():
        return name, float(number)
    return None


def stats(lines: gpmr.Dataset) -> gpmr.Pairs:
    """Summarise the numbers of each name in `name;number` lines.

    Args:
        lines: A dataset of strings. The name is the text before the first semicolon, and the
            number is anything that `float` accepts. Blank lines are ignored. Any other line
            makes `run()` raise `RecordError`.

    Returns:
        A job whose pairs are `(name, (min, mean, max, count))`, in order of names.

    Example:
        >>> apps.stats(gpmr.from_items(["Oslo;-3.5", "Oslo;1.5"])).run().to_dict()
        {'Oslo': (-3.5, -1.0, 1.5, 2)}
    """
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
