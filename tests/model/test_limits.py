"""The limits on keys and values. Those on lines are tested with reading."""

import pytest

import gpmr
from gpmr.model.data import limits


def nested(depth, kind):
    thing = kind()
    for _ in range(depth - 1):
        thing = kind([thing])
    return thing


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_the_limit_on_nesting(compiled):
    def deep(depths):
        return nested(depths[0], tuple), nested(depths[1], list)

    def run(*depths):
        return list(gpmr.from_items([depths]).map(deep).sort().run(compiled))

    assert run(400, 400) == [(nested(400, tuple), nested(400, list))]
    for depth in (401, 100_000):
        for what, depths in {"key": (depth, 1), "value": (1, depth)}.items():
            with pytest.raises(gpmr.RecordError, match=f"{what} is nested deeper .* 400 levels"):
                run(*depths)


def test_the_limit_on_a_key(compiled, write, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_KEY", 1 << 20)

    def halves(text):
        return (text, len(text), text), 1

    paths = [write("é" * (1 << 18), "longest"), write("é" * (1 << 18) + "!", "too long")]
    job = gpmr.read_text(paths, whole=True).map(halves).reduce(gpmr.Sum())
    with pytest.raises(gpmr.RecordError, match=r"(?s)too long: .*longer than the limit of 1 MiB"):
        job.run(compiled, strict=True)
