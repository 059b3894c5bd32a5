import gpmr


def once(number: int) -> tuple[int, int]:
    return number, 1


def count(numbers: gpmr.Dataset) -> gpmr.Pairs:
    """How often each number occurs."""
    return numbers.map(once).reduce(gpmr.Count())
