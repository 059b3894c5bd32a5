"""A folder or a glob gives each of its files once."""

import glob
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr.io.fs import paths


@pytest.fixture
def tree(write, tmp_path, monkeypatch):
    """Make files, and links that are written as `name -> target`, in the current folder."""

    def make(*entries):
        for name, arrow, target in (entry.partition(" -> ") for entry in entries):
            (tmp_path / name).symlink_to(target) if arrow else write("x", name)

    monkeypatch.chdir(tmp_path)
    return make


@pytest.mark.parametrize("name", ["t", "t/*", "t/**", "t/**/*.txt", "t/*/*/p.txt"])
def test_a_partition_whose_column_starts_with_an_underscore_is_no_marker(tree, name):
    wanted = ["t/_k=1/_j=a/p.txt", "t/k=2/_j=b/p.txt"]
    tree(*wanted, "t/_k=1/_temporary/p.txt", "t/_k=1/_a=b.txt", "t/.k=3/j/p.txt")
    assert paths.expand([name]) == wanted


def test_such_a_partition_gives_its_rows_and_its_column(engine, tmp_path):
    pq.write_to_dataset(pa.table({"_origin": ["a", "b"], "n": [1, 2]}), tmp_path, ["_origin"])
    job = gpmr.read_parquet(tmp_path).map(lambda row: (row["_origin"], row.n))
    assert job.run(engine).to_dict() == {"a": 1, "b": 2}


@pytest.mark.parametrize("name", ["t", "t/*", "t/**", "t/**/*.txt", "**/*.txt", "t/**/**/*.txt"])
@pytest.mark.parametrize(
    "links",
    [
        ["t/x/up -> .."],
        ["t/x/up -> ..", "t/x/again -> ..", "t/y/here -> ."],
        ["t/current -> y", "t/x/beside -> ../y"],
        ["t/latest.txt -> y/b.txt"],
    ],
)
def test_a_link_does_not_repeat_a_file(tree, name, links):
    tree("t/x/a.txt", "t/y/b.txt", *links)
    assert paths.expand([name]) == ["t/x/a.txt", "t/y/b.txt"]


@pytest.mark.parametrize("name", ["t", "t/**/*.txt"])
def test_links_to_other_places_are_followed(tree, name):
    tree("t/a.txt", "other/b.txt", "blob", "t/disk -> ../other", "t/twice -> ../other")
    tree("t/c.txt -> ../blob", "t/d.txt -> ../blob")
    assert paths.expand([name]) == ["t/a.txt", "t/c.txt", "t/d.txt", "t/disk/b.txt"]


def test_two_dots_after_a_link_go_up_from_its_target(tree):
    tree("a.txt", "far/a.txt", "far/inner/b", "link -> far/inner")
    assert list(map(os.path.realpath, paths.expand(["link/../*.txt"]))) == [
        os.path.realpath("far/a.txt")
    ]


@pytest.mark.parametrize("pattern", ["**/*.txt", "./*/**/?.txt", "**/b/**/*.txt", "a**/*.txt"])
def test_without_links_a_glob_matches_what_the_library_s_does(tree, tmp_path, pattern):
    tree("1.txt", "a/2.txt", "a/b/3.txt", "a/b/b/44.txt", "a-b/5.txt", "[c]/b/6.txt", "a/7.csv")
    for whole in (pattern, f"{tmp_path}/{pattern}"):
        matches = {os.path.normpath(match) for match in glob.glob(whole, recursive=True)}
        assert paths.expand([whole]) == sorted(matches)


def test_a_file_that_is_listed_twice_is_read_twice(tree):
    tree("t/a")
    assert paths.expand(["t", "t/a"]) == ["t/a", "t/a"]
