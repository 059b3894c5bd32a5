"""JSON Lines. What compiled code does with a document is tested with `json.loads`."""

import gzip
import json

import pytest

import gpmr
from tests.helpers.plain import check, expect, mapped
from tests.helpers.reading import resized

TEXT = '\ufeff{"k": "é", "n": 1}\r\n\n \t\r\n {"n": 1e2, "k": null} \n'
TEXT += json.dumps({"k": "a", "n": 10**19})
DOCUMENTS = [{"k": "é", "n": 1}, {"n": 100.0, "k": None}, {"k": "a", "n": 10**19}]


def entry(document):
    return document["k"], document["n"]


def test_blank_lines_are_no_records(engine, write):
    dataset = gpmr.read_jsonl([write(TEXT, "a"), write(gzip.compress(TEXT.encode()), "b")])
    for _ in resized(engine, [1, 2, 3, 20, 21, 22, None]):
        check(engine, DOCUMENTS * 2, entry, gpmr.Count(), dataset=dataset)
        assert expect(dataset.map(entry), engine, mapped(DOCUMENTS * 2, entry)).report.records == 6


@pytest.mark.parametrize(
    ("line", "cause"),
    [('{"k": 1, "n": 1', json.JSONDecodeError), ("[" * 100_000, RecursionError)],
    ids=["cut short", "too deep"],
)
def test_a_bad_line_is_that_records_error(engine, write, line, cause):
    path = write(f'{{"k": 1, "n": 1}}\n\n{line}\n{{"k": 1, "n": 1}}')
    job = gpmr.read_jsonl(path).map(entry).reduce(gpmr.Count())
    with pytest.raises(gpmr.RecordError, match="the line is not JSON") as caught:
        job.run(engine, strict=True)
    assert (caught.value.file, caught.value.line) == (str(path), 3)
    assert isinstance(caught.value.__cause__, cause)
    result = job.run(engine, on_error="skip")
    assert (result.to_dict(), result.report.skipped) == ({1: 2}, 1)
