"""The rows that read_csv gives, from a job or from this process."""

import pickle

import gpmr
from gpmr.io.csv import quotes, splits
from gpmr.model import sources


def whole(row):
    return None, row


def rows_of(dataset, engine, **options):
    result = dataset.map(whole).run(engine, strict=True, **options)
    rows = [tuple(row) for _, row in result.items()]
    assert result.report.records == len(rows) + result.report.skipped
    return rows, result.report


def chunks(path, size=1 << 20, **options):
    splits, _ = gpmr.read_csv(path, **options)._source.splits(sources.Sizing(size, size, 1))
    return [pickle.loads(pickle.dumps(split)).load(sources.allocate) for split in splits]


def read(path, size=1 << 20, **options):
    """Return a file's rows as CPython parses them in this process, and check that Arrow agrees."""
    found = []
    for chunk in chunks(path, size, **options):
        rows = [tuple(row) for _, row in chunk.rows()]
        if not any(type(cell) is int and abs(cell) >= 2**63 for row in rows for cell in row):
            in_arrow = zip(*chunk.table().to_pydict().values(), strict=True)
            assert list(map(_comparable, in_arrow)) == list(map(_comparable, rows))
        found += rows
    return found


def _comparable(row):
    return [repr(cell) if isinstance(cell, float) else cell for cell in row]


def same(found, expected):
    assert repr(found) == repr(expected)


def shrink_limits(monkeypatch):
    """Lower the readers' limits, so that small files take the code paths of large ones."""
    monkeypatch.setattr(splits, "HEAD_BYTES", 32)
    monkeypatch.setattr(splits, "_LOOKAROUND_BYTES", 8)
    monkeypatch.setattr(quotes, "_MAX_REGEX_BYTES", 24)
