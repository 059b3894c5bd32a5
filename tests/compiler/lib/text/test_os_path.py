"""The text functions of `os.path`, against CPython's."""

import os
from itertools import product
from os.path import basename, splitext

from tests.helpers.exact import agree, stays_compiled

PATHS = ["".join(parts) for parts in product(["", "/", ".", "..", "é", "/a.b"], repeat=4)]


def taken_apart(path):
    parts = basename(path), os.path.dirname(path), os.path.split(path), splitext(path)
    joined = os.path.join(path, "x", path[1:]), os.path.join(*path.split("."))
    same = os.path.normcase(path), os.path.splitdrive(path)
    return parts, joined, same, os.path.normpath(path), os.path.isabs(path)


def test_paths(compiled):
    stays_compiled(compiled, taken_apart, PATHS)


def test_what_is_no_str_is_left_to_cpython(compiled):
    report = agree(compiled, lambda path: splitext(path), ["a.b", b"a.b", None, 1])
    assert (report.interpreted, report.skipped) == (3, 2)
