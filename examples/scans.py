"""Two parallel scans, with their work, span and parallelism in fold operations."""

import numpy as np

import gpmr

DIGITS = np.arange(10)


def partial_sums(numbers: np.ndarray) -> gpmr.Pairs:
    return gpmr.from_array(numbers).scan(gpmr.Sum())


def last_occurrences(digits: np.ndarray) -> gpmr.Pairs:
    """Return the job that finds the index at which each digit last occurred before, or -1.

    The state has the latest index of every digit. Later indices are larger, so states merge by
    their maximum.
    """

    def remember(latest, record):
        index, digit = record
        return np.where(digit == DIGITS, index, latest)

    def look_up(latest, record):
        return latest[record[1]]

    records = gpmr.from_array(np.column_stack([np.arange(len(digits)), digits]))
    return records.scan(gpmr.Fold(np.full(len(DIGITS), -1), remember, np.maximum), look_up)


if __name__ == "__main__":
    print(f"{'scan':18}{'length':>8}{'work':>8}{'span':>8}{'parallelism':>13}  first values")
    for job in (partial_sums, last_occurrences):
        for length in (10, 100, 1000):
            result = job(np.random.default_rng(0).integers(0, 10, length)).run(strict=True)
            report, values = result.report, result.to_numpy()[1]
            figures = f"{length:8}{report.work:8}{report.span:8}{report.parallelism:13.1f}"
            print(f"{job.__name__:18}{figures}  {values[:10].tolist()}")
