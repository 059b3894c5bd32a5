import gpmr


def reading(line: str) -> tuple[str, float] | None:
    name, _, number = line.partition(";")
    if number or line.strip():
        return name, float(number)
    return None


def stats(lines: gpmr.Dataset) -> gpmr.Pairs:
    """The `(min, mean, max, count)` of each name, from `name;number` lines."""
    return summarised(lines.map(reading))


def summarised(readings: gpmr.Pairs) -> gpmr.Pairs:
    return readings.reduce((gpmr.Min(), gpmr.Mean(), gpmr.Max(), gpmr.Count()))
