"""Delimited text that goes from its file to a device unread, against the same read by the host."""

import random
from dataclasses import replace

import pytest

import gpmr
from gpmr.io.csv import splits
from gpmr.io.csv.chunks import UncheckedRows

pytestmark = pytest.mark.one_worker
ROWS = ["a,b", "é,ü", '"a,b","say ""hi"""', '5" nail,x', '"",""', '",",x', '# "remark', ""]
ODD = ['"two\nlines",x', '5" nail,"two\nlines"', '"a\nb,c\n",x', '"a\n""",x', "\udcff,x"]


def cells(row):
    return None, (row[0], row[1])


@pytest.fixture
def outcomes(compiled, monkeypatch, write):
    """Return a function that reads a text both ways, and says which chunks the device took."""
    device, taken, finished = compiled._resources.device, [], UncheckedRows.upload
    usual = device.memory_budget

    def watched(*arguments):
        taken.append((sent := finished(*arguments)) is not None)
        return sent

    def read(path, direct, escape=None, **options):
        room = {"chunk": 100, "direct": direct}
        monkeypatch.setattr(device, "memory_budget", lambda *sizes: replace(usual(*sizes), **room))
        named = {"names": ["a", "b"], "types": {"a": str | None, "b": str | None}, "header": False}
        data = gpmr.read_csv(
            path, delimiter=",", comment="#", longest_cell=40, escape=escape, **named
        )
        try:
            return list(data.map(cells).run(compiled, strict=True, **options))
        except gpmr.Error as error:
            return str(error)

    def both(text, direct, **options):
        taken.clear()
        path = write(text, "t.csv")
        return read(path, direct, **options), read(path, 0, **options), taken

    monkeypatch.setattr(UncheckedRows, "upload", watched)
    monkeypatch.setattr(splits, "HEAD_BYTES", 64)
    monkeypatch.setattr(splits, "_LOOKAROUND_BYTES", 32)
    monkeypatch.setattr("gpmr.io.text.source._MIN_SPLIT_BYTES", 100)
    return both


def text_of(seed, odd, count=900):
    draw = random.Random(seed)
    rows = [draw.choice(odd if odd and at % 170 == 169 else ROWS) for at in range(count)]
    return "\n".join(["é,b", *rows]).encode(errors="surrogateescape")


def test_rows_of_one_line_stay_unread(outcomes):
    for seed, direct in enumerate([301, 2500]):
        found, expected, taken = outcomes(text_of(seed, []), direct)
        assert found == expected and len(found) > 600
        assert len(taken) > 2 and all(taken)


def test_other_chunks_are_read_by_the_host(outcomes):
    for seed, odd in enumerate(ODD):
        found, expected, taken = outcomes(text_of(seed, [odd]), 1100 + seed, on_error="skip")
        assert found == expected and len(found) > 600
        assert any(taken) and not all(taken)


def test_escaped_quotes_neither_open_nor_close_a_cell(outcomes):
    rows = ['"a\\",b",x', '"a\\\\",x', "a\\,x"] * 60
    text = "\n".join(["é,b", *rows, '"a\\",x\nb",y', *rows])
    found, expected, taken = outcomes(text, 400, escape="\\")
    cells = [('a",b', "x"), ("a\\", "x"), ("a\\", "x")] * 60
    assert [row for _, row in found] == [("é", "b"), *cells, ('a",x\nb', "y"), *cells]
    assert found == expected and taken.count(False) == 1 < taken.count(True)


def test_a_chunk_may_start_anywhere_within_a_cell(outcomes):
    for shift in range(12):
        text = "é,b\n" + "a,b\n" * 71 + "a" * shift + ',b\n"x\n1,2\n3,4\n",y\n' + "a,b\n" * 200
        found, expected, _ = outcomes(text, 300)
        assert found == expected and (None, ("x\n1,2\n3,4\n", "y")) in found


def test_errors_name_the_same_line(outcomes):
    for bad in ('"never closed,x', "too,many,cells"):
        found, expected, _ = outcomes("é,b\n" + "a,b\n" * 499 + bad + "\na,b" * 500, 700)
        assert found == expected and "t.csv, line 501" in found


@pytest.mark.filterwarnings("ignore::gpmr.InputWarning")
def test_a_file_that_turns_out_to_be_latin_1(outcomes):
    text = "a,b\n" * 20_000 + "Köln,Straße\n" + "a,b\n" * 5000 + "Zürich,x\n" + "a,b\n" * 5000
    found, expected, taken = outcomes(text.encode("latin-1"), 10_000)
    assert found == expected and (None, ("Köln", "Straße")) in found
    assert taken.count(False) == 2
