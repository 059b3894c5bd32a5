"""What the tests of text input share."""

from dataclasses import replace

import pytest

import gpmr


def whole_line(line):
    return line, 1


def count_lines(engine, paths, **options):
    return gpmr.read_text(paths, **options).map(whole_line).reduce(gpmr.Sum()).run(engine).to_dict()


def placed(row):
    return (row.file, row.line, row.offset, row.text), 1


def places(engine, paths, **options):
    """Return the located rows of some files, in the order of the files' names."""
    job = gpmr.read_text(paths, located=True, **options).map(placed).reduce(gpmr.Sum())
    return [row for row, count in job.run(engine, strict=True).items() for _ in range(count)]


def resized(engine, sizes):
    """Yield the same engine at each chunk size, since a new one would start new Python workers."""
    with pytest.MonkeyPatch.context() as patch:
        for size in sizes:
            patch.setattr(engine, "_resources", replace(engine._resources, chunk_size=size))
            yield size


def any_split(engine, size):
    return resized(engine, range(1, size + 3))
