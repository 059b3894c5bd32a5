"""A histogram of numbers."""

import gpmr


def once(number: int) -> tuple[int, int]:
    """Return the pair that counts a number once."""
    return number, 1


def count(numbers: gpmr.Dataset) -> gpmr.Pairs:
    """Count how often each number occurs.

    Args:
        numbers: A dataset of numbers, such as `gpmr.from_array(array)`.

    Returns:
        A job whose pairs are `(number, count)`, in ascending order of numbers.

    Example:
        >>> apps.count(gpmr.from_items([7, 3, 7])).run().to_dict()
        {3: 1, 7: 2}
    """
    return numbers.map(once).reduce(gpmr.Count())
