"""A report covers every step of a chain, and every job of a command."""

import time
import warnings

import pytest

import gpmr
from gpmr.io.fs import paths
from gpmr.io.write import formats
from gpmr.results import page
from tests.helpers.commands import invoke
from tests.results.test_report_page import HOSTILE, SHOWN, Page


@pytest.fixture(scope="module", params=[1, 2], ids=["one worker", "two workers"])
def workers(compiled_device, request):
    with gpmr.Engine([compiled_device] * request.param, max_workers=1) as made:
        yield made


def length(word):
    gpmr.counter("words")
    gpmr.counter("debt", -1)
    return len(word), int(word)


def ratio(pair):
    gpmr.counter("words", 10)
    return None, 60 // pair[1]


def chain():
    words = gpmr.from_items(["1", "2", "?", "00", "030"])
    return words.map(length).reduce(gpmr.Sum(), strategy="none").map(ratio).reduce(gpmr.Sum())


def saved(report, folder):
    report.save(folder / "run.html")
    return Page((folder / "run.html").read_text("utf-8"))


def test_a_chain_adds_up_its_steps(workers):
    report = chain().run(workers, on_error="skip").report
    first, last = report.steps
    assert (first.records, first.pairs, first.strategy) == (5, 4, "none")
    assert (report.records, report.pairs, report.strategy) == (3, 2, last.strategy)
    assert (first.skipped, last.skipped, report.skipped, report.interpreted) == (1, 1, 2, 2)
    assert (last.counters, report.counters) == ({"words": 30}, {"debt": -5, "words": 35})
    assert report.shuffled_bytes == first.shuffled_bytes + last.shuffled_bytes > 0
    for name in ("seconds", "work", "span"):
        assert getattr(report, name) == pytest.approx(getattr(first, name) + getattr(last, name))
    assert report.stages["map"] == first.stages["map"] + last.stages["map"]
    assert sum(report.stages.values()) <= report.seconds
    assert first.steps == (first,) and len(last.skipped_records) == 1


def test_a_scan_at_the_end_still_counts_operations(workers):
    report = chain().map(lambda pair: pair).scan(gpmr.Count()).run(workers, on_error="skip").report
    assert (report.work, report.span) == (report.steps[-1].work, report.steps[-1].span)
    assert isinstance(report.work, int)


def test_finding_and_writing_have_their_stages(workers, write, tmp_path, monkeypatch):
    """The clock leaps an hour in each, which no real delay could be mistaken for."""
    leaps, clock = [], time.perf_counter

    def leaping(function):
        def slow(*arguments, **options):
            if function not in leaps:
                leaps.append(function)
            return function(*arguments, **options)

        return slow

    job = gpmr.read_text(write("1\n22\n")).map(length)
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 3600 * len(leaps))
    monkeypatch.setattr(paths, "inspect_all", leaping(paths.inspect_all))
    monkeypatch.setattr(formats, "write", leaping(formats.write))
    report = job.run(workers, output=tmp_path / "out").report
    hours = {name: round(seconds / 3600) for name, seconds in report.stages.items()}
    assert hours == {"read": 1, "compile": 0, "map": 0, "reduce": 0, "write": 1}
    assert round(report.seconds / 3600) == 2
    assert job.run(workers).report.stages["write"] == 0


def test_the_page_has_the_steps_and_shows_skipped_records_as_text(workers, tmp_path):
    job = gpmr.from_items(["5", HOSTILE]).map(length).reduce(gpmr.Sum()).map(ratio)
    shown = saved(job.run(workers, on_error="skip").report, tmp_path)
    assert shown.is_inert() and {"length → Sum()", "ratio", "record 1", f"'{SHOWN}'"} <= {
        *shown.texts
    }


def test_a_command_draws_all_its_jobs_and_its_writing(write, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_MAX_BARS", 50)
    edges, path = write("1 2\n2 3\n3 1\n1 3\n"), tmp_path / "run.html"
    invoke("pagerank", str(edges), "--rounds", "100", "--device", "cpu", "--report", str(path))
    shown = Page(path.read_text("utf-8"))
    assert {"ends → Sum()", "9–108: vote → Sum()", "Each of the 108 steps"} <= set(shown.texts)
    assert {"read", "write"} <= set(shown.texts[shown.texts.index("Time per stage") :])
    assert sum("done" in attributes.get("class", "") for _, attributes in shown.tags) < 60


def test_the_run_command_counts_the_skips_of_every_step(write):
    job = write(
        "import gpmr\n"
        "def reader(paths):\n"
        "    return gpmr.read_text(paths).map(lambda line: (int(line), 1)).reduce(gpmr.Sum())\n"
        "def mapper(pair):\n"
        "    return 6 // pair[0], pair[1]\n",
        "job.py",
    )
    done = invoke("run", str(job), str(write("2\n?\n0\n")), "--skip-errors", "--device", "cpu")
    assert done.stdout == "3\t1\n" and "skipped: 2" in done.stderr


def test_a_small_job_warns_if_most_of_it_is_interpreted(compiled, write):
    documents = gpmr.read_jsonl(write('{"id": 2}\n{"id": 3}\n'))
    with pytest.warns(gpmr.PerformanceWarning, match="2 of 2 records were handed back .* line"):
        documents.map(lambda document: (0, document["id"] ** 200 % 7)).run(compiled)


def test_failures_and_a_minority_of_hand_backs_give_no_warning(compiled):
    words = gpmr.from_items(["?", "?", "?", "1", "9" * 30])
    with warnings.catch_warnings(action="error"):
        report = words.map(length).run(compiled, on_error="skip").report
    assert report.interpreted == 4
