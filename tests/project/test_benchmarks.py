"""The benchmark on tiny inputs. No test looks at a time."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pyarrow as pa
import pytest

import gpmr
from benchmarks import __main__ as command
from benchmarks import chart
from benchmarks.baselines import corpus_peers
from benchmarks.harness import checks, data, documents, tables
from benchmarks.harness.rows import Row, Run, Time
from benchmarks.suites import corpus_mappers, growth_cases, interpreted
from gpmr import apps

pytestmark = pytest.mark.benchmarks


def test_a_run_checks_its_answers_and_can_be_shown_again(pytestconfig, tmp_path):
    slow = {"growth", "join", "streaming", "rules", "minhash", "dedup", "cleaning"}  # even if tiny
    saved, parts = tmp_path / "run.json", sorted(command.PARTS.keys() - slow)
    options = ["--scale", "0.0001", "--repeats", "1", "--save", saved, "--only", *parts]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *options],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("All answers agree.\n"), done.stderr
    run = Run.load(saved)
    assert tables.report(run) + "\n" == done.stdout
    assert sorted(run.parts) == parts
    assert all(row.floor for row in run.rows if row.table == "main")


def test_a_failing_part_loses_no_other(monkeypatch, capsys):
    def wrong(bench):
        checks.require(False, "Sums")

    def right(bench):
        bench.add(Row("Products", "cpu", 0.5))

    monkeypatch.setattr(command, "PARTS", {"wrong": wrong, "right": right})
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # which main() removes
    with pytest.raises(SystemExit, match="True"):
        command.main()
    printed = capsys.readouterr().out
    assert "| Products | cpu |" in printed
    assert printed.endswith("Failed: wrong: CheckFailed: Sums: the answer is wrong\n")


def test_the_mappers_that_time_cpython_do_not_compile_and_one_that_does_is_refused(write):
    path = write("to be or\nnot to be\n")
    with gpmr.Engine("cpu") as engine:
        for mapper in interpreted.MAPPERS.values():
            keys = [key for line in ("to be or", "not to be") for key, _ in mapper(line)]
            assert interpreted.in_gpmr(engine, mapper, path) == Counter(keys)
        with pytest.raises(checks.CheckFailed, match="must time CPython"):
            interpreted.in_gpmr(engine, lambda line: (line, 1), path)


def test_the_skewed_join_gets_the_right_answer(tmp_path):
    case = growth_cases.skewed_join(growth_cases.InputMaker(tmp_path, 1, 10), 100_000)
    with gpmr.Engine("cpu", memory=100_000) as engine:
        assert case.is_right(case.run(engine))


def test_every_app_has_an_input_that_grows():
    assert growth_cases.CASES.keys() == {name for name in apps.__all__ if name.islower()}


@pytest.mark.parametrize("app", growth_cases.CASES)
def test_a_growing_input_gets_the_right_answer(app, tmp_path):
    (folder := tmp_path / "input").mkdir()
    case = growth_cases.CASES[app](growth_cases.InputMaker(folder, 0.0001, 10))
    with gpmr.Engine("python" if app == "dedup" else "cpu") as engine:  # which has many programs
        assert case.is_right(case.run(engine))


def test_the_plain_loop_finds_the_planted_copies_and_the_check_can_fail(tmp_path):
    corpus = documents.corpus(tmp_path / "in", 2_000_000, gzip=True)
    with ThreadPoolExecutor(1) as pool:
        corpus_peers.dedup_in_cpython(pool, None, corpus.path, tmp_path / "out")
    kept = list(corpus_peers.documents_in(*data.files_in(tmp_path / "out")))
    ids = set(range(len(corpus.originals)))
    assert corpus.finds_planted_pairs(list(ids - {document["id"] for document in kept}))
    assert not corpus.finds_planted_pairs([])
    assert not corpus.finds_planted_pairs(list(ids))
    assert corpus_mappers.minhash_in_loops(kept[0]) == corpus_mappers.minhash_in_numpy(kept[0])


def test_a_stopped_peer_is_not_the_fastest_and_bounds_its_ratio():
    row = Row("Sums", "cpu", 0.5, 10**9, [Time("DuckDB", 3, stopped=True), Time("Polars", 3)])
    row.floor = Time("read", 0.25)
    row.aim_to_beat(10)
    row.aim_to_beat(1, "DuckDB")
    assert tables.line(tables.cells(row)) == (
        "| Sums | cpu | 1 GB | 0.5 s | Polars, 3 s | 6× | read, 0.25 s | 2× | "
        "10× as fast as the peer: 6.00×, **missed**; level with DuckDB: over 6.00×, met |"
    )


def test_a_digest_ignores_order_and_nothing_else(tmp_path):
    table = data.distinct_words(tmp_path / "words", 1000)
    words, counts = (column.to_pylist() for column in table.columns)
    assert dict(zip(words, counts, strict=True)) == Counter(
        (tmp_path / "words").read_text().split()
    )

    def digest(words, counts):
        return checks.digest(pa.table({"word": words, "count": counts}))

    assert digest(words[::-1], counts[::-1]) == checks.digest(table)
    assert digest(words, counts[::-1]) != checks.digest(table)
    for at in range(len(word := words[0])):
        assert digest([f"{word[:at]}_{word[at + 1 :]}", *words[1:]], counts) != checks.digest(table)


def test_the_chart_keeps_its_text_and_has_no_date(tmp_path):
    pytest.importorskip("matplotlib")
    peers = [Time("Polars", 10), Time("DuckDB", 12)]
    rows = [Row("Statistics", "cuda", 0.4, peers=peers), Row("Statistics", "cpu", 20, peers=peers)]
    chart.draw(Run("a machine", 1, rows), tmp_path / "chart.svg")
    texts = {
        text.strip() for text in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    }
    assert {"against Polars", "25×", "0.50×"} <= texts
    assert "dc:date" not in (tmp_path / "chart.svg").read_text()
