import gpmr


def reading(line: str) -> tuple[str, float] | None:
    if not line.strip():
        return None
    name, number = line.split(";")
    return name, float(number)


def stats(lines: gpmr.Dataset) -> gpmr.Pairs:
    """The `(min, mean, max, count)` of each name, from `name;number` lines."""
    return lines.map(reading).reduce((gpmr.Min(), gpmr.Mean(), gpmr.Max(), gpmr.Count()))
