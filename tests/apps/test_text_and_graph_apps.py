"""The apps for text, logs and graphs, and the examples: compiled, and against plain Python."""

import dataclasses
import math
import pickle
import re
import runpy
import sys
from collections import Counter, defaultdict
from datetime import timedelta
from urllib.parse import urldefrag, urljoin

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import gpmr
from gpmr import apps
from gpmr.apps import _pagerank
from gpmr.builds import toolchains
from tests.helpers.strictness import strictly

LOG = r"""::1 - - [01/Jan/2026:10:00:00 +0000] "GET /a?q=\"é\" HTTP/1.1" 200 5
ann - Ann Lee [01/Jan/2026:10:40:00 +0000] "POST /b HTTP/2.0" 404 - "-" "GET /c HTTP/1.1"
ann - - [01/Jan/2026:12:00:00 +0200] "GET /b" 200 5

ann - - [01/Jan/2026:10:30:00 +0000] "-" 408 0
ann - - [01/Jan/2026:11:00:01 +0000] "GET /b HT
not a request
"""


@pytest.fixture(autouse=True)
def all_compiled():
    with strictly():
        yield


def test_grep_finds_the_matching_lines(compiled, write):
    path = write("Köln\nbonn\n\nKÖLN 2")
    found = apps.grep(gpmr.read_text(path), r"^kö\w+", ignore_case=True).run(compiled)
    assert list(found) == [(None, "Köln"), (None, "KÖLN 2")]
    lines = gpmr.read_text(path, located=True)
    others = apps.grep(lines, r"^kö\w+", ignore_case=True, invert=True, numbered=True)
    assert list(others.run(compiled)) == [(str(path), (2, "bonn")), (str(path), (3, ""))]


def test_urls_counts_odd_requests_too(compiled, write):
    odd = "GET /b   HTTP/1.0", "GET  /b HTTP/V1.0 ", "GET  HTTP/1.0"
    log = LOG + "".join(f'ann - - [01/Jan/2026:12:00:01 +0200] "{one}" 200 5\n' for one in odd)
    result = apps.urls(gpmr.read_text(write(log))).run(compiled)
    assert result.to_dict() == {r"/a?q=\"é\"": 1, "/b": 4}
    assert result.report.counters == {"malformed": 4}


def test_urls_of_a_real_log_keep_the_line_whose_last_quote_is_not_closed(compiled, real_data):
    result = apps.urls(gpmr.read_text(real_data / "logs/access.log")).run(compiled)
    assert (sum(result.to_dict().values()), len(result)) == (10_000, 1498)
    assert (result.top(1), result.report.counters) == ([("/favicon.ico", 807)], {})


def test_index_folds_case_and_names_the_files(compiled, write):
    b, a = str(write("Été, été\nthe हिन्दी", "b.txt")), str(write("THE\r\nİ x_1", "a.txt"))
    assert apps.index(gpmr.read_text([b, a], located=True)).run(compiled).to_dict() == {
        "हिन्दी": [(b, 1)],
        "İ".lower(): [(a, 1)],
        "the": [(a, 1), (b, 1)],
        "x_1": [(a, 1)],
        "été": [(b, 2)],
    }


LINKS = {
    '<a href="b.html#top">': "site/docs/b.html",
    "<A class='x > y' HREF = '../index.html?v=2'>": "site/index.html",
    '<a data-href="no" title="href=no"\nhref=/about/>': "site/about/index.html",
    '<area href=" ./my%20caf%C3%A9.html ">': "site/docs/my café.html",
    '<a href="100%.html%E9">': "site/docs/100%.html%E9",
    '<a href="sub/..">': "site/docs/index.html",
    '<a href="../../../up.html">': "../up.html",
    '<a href="https://example.org/?a=1&amp;b=&#50;&#x33;&c;#d">': "https://example.org/?a=1&b=23&c;",
    '<a href="//example.org/x">': "//example.org/x",
    '<a href="#top"><a name="x"><abbr href="no"><a href="mailto:a@example.org">': None,
    '<!-- <a href="no"> --><script>"<a href=\'no\'>"</script><link href="no.css">': None,
}
RELATIVE = "g ./g g/ /g / //g ?y g?y/../x ;x . .. ../g ../.. ../../../g /./g g. ..g g/../h".split()


def test_backlinks_of_pages(compiled, write, tmp_path, monkeypatch):
    base = "http://a/b/c/d;p?q"
    write("\n".join([*LINKS, *LINKS]), "site/docs/a.html")
    write("".join([f"<base href={base}>", *map('<a href="{}">'.format, RELATIVE)]), "site/b.html")
    monkeypatch.chdir(tmp_path)
    pages = gpmr.read_text("./site", whole=True, located=True)
    assert apps.backlinks(pages, html=True, root="site").run(compiled).to_dict() == {
        **{target: ["site/docs/a.html"] for target in LINKS.values() if target},
        **{urldefrag(urljoin(base, link)).url: ["site/b.html"] for link in RELATIVE},
    }


def test_backlinks_of_edges(compiled):
    edges = gpmr.from_items([(30, 2), (4, 2), (30, 2), (2, 4)])
    assert apps.backlinks(edges).run(compiled).to_dict() == {2: [4, 30], 4: [2]}


def test_pagerank_keeps_the_rank_of_a_sink(compiled):
    found = apps.pagerank(gpmr.from_items([(0, 1)]), engine=compiled)
    assert (found.nodes, found.converged) == ([0, 1], True)
    assert found.ranks.tolist() == pytest.approx([0.350877193, 0.649122807], abs=1e-9)


@pytest.mark.one_worker
def test_pagerank_solves_its_equations_and_later_rounds_compile_nothing(compiled, monkeypatch):
    edges = np.random.default_rng(0).integers(0, [40, 50], (300, 2))
    nodes, numbers = np.unique(edges, return_inverse=True)
    follows = np.zeros((len(nodes), len(nodes)))
    np.add.at(follows, tuple(numbers.T), 1)
    follows[follows.sum(axis=1) == 0] = 1
    moves = 0.5 * (follows / follows.sum(axis=1, keepdims=True)).T
    exact = np.linalg.solve(np.eye(len(nodes)) - moves, np.full(len(nodes), 0.5 / len(nodes)))
    graph = gpmr.from_items(map(tuple, (edges * 1000).tolist()))
    assert not apps.pagerank(graph, rounds=1, engine=compiled).converged
    for name in ("build_for_cpu", "build_for_cuda"):
        monkeypatch.delattr(toolchains, name)
    found = apps.pagerank(graph, damping=0.5, engine=compiled)
    assert found.nodes == (nodes * 1000).tolist()
    np.testing.assert_allclose(found.ranks, exact, atol=1e-10)


def test_pagerank_is_the_same_if_the_nodes_do_not_fit_in_memory(
    compiled, compiled_device, monkeypatch
):
    monkeypatch.setattr(_pagerank, "_MIN_NODES_FOR_CUPY", 0)
    edges = np.random.default_rng(1).integers(0, [1500, 2000], (6000, 2))
    graph = gpmr.from_items((f"n{source}", f"n{target}") for source, target in edges.tolist())
    expected = apps.pagerank(graph, rounds=3, engine=compiled)
    monkeypatch.delattr(_pagerank, "_rounds_on_arrays")
    with gpmr.Engine(compiled_device, memory="200kB", device_memory="200kB") as engine:
        found = pickle.loads(pickle.dumps(apps.pagerank(graph, rounds=3, engine=engine)))
    assert found.nodes == expected.nodes == sorted({f"n{node}" for node in edges.flat})
    np.testing.assert_allclose(found.ranks, expected.ranks, rtol=1e-12)
    assert dataclasses.asdict(found)["nodes"] == found.nodes and not found.converged


@pytest.mark.parametrize("options", [{"damping": 85}, {"rounds": 0}, {"tolerance": math.nan}])
def test_pagerank_refuses_a_bad_argument(options):
    with pytest.raises(gpmr.UsageError, match=next(iter(options))):
        apps.pagerank(gpmr.from_items([(0, 1)]), **options)


@pytest.fixture
def example(pytestconfig, monkeypatch, capsys, compiled):
    """Return a function that runs an example as a script, and returns its globals and output."""

    def run(name, *arguments):
        monkeypatch.setattr("gpmr.api.running.default_engine", lambda: compiled)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(pytestconfig.rootpath / "examples" / name), run_name="__main__")
        return names, capsys.readouterr().out.splitlines()

    return run


def test_the_example_of_sessions(example, write):
    names, lines = example("sessions.py", write(LOG.replace("Ann Lee", "ann")))
    assert lines == [
        "::1\t2026-01-01T10:00:00+00:00\t0:00:00\t1",
        "ann\t2026-01-01T12:00:00+02:00\t1:00:01\t4",
    ]
    late = write(LOG.replace("10:30:00", "10:30:01").replace("Ann Lee", "ann"), "late.log")
    found = [(s.length, s.requests) for _, s in names["sessions"](late).run()]
    assert found[1:] == [(timedelta(0), 1), (timedelta(minutes=30), 3)]


def test_the_example_of_tf_idf(example, pytestconfig):
    pages = sorted((pytestconfig.rootpath / "docs").glob("*.md"))
    words = {page: Counter(re.findall(r"\w+", page.read_text("utf-8").lower())) for page in pages}
    spread = Counter(word for counts in words.values() for word in counts)
    expected = defaultdict(dict)
    for page, counts in words.items():
        for word, count in counts.items():
            expected[page][word] = count / counts.total() * math.log(len(pages) / spread[word])
    for page, line in zip(pages, example("tf_idf.py", *pages)[1], strict=True):
        weights = [expected[page][word] for word in line.removeprefix(f"{page}: ").split(", ")]
        assert weights == pytest.approx(sorted(expected[page].values(), reverse=True)[:5])


def test_the_example_of_a_join(example, write, tmp_path):
    customers = pa.table({"id": [1, 2, 3, 4], "country": ["NO", "PE", "NO", "FJ"]})
    parquet.write_table(customers, tmp_path / "customers.parquet")
    orders = write("amount,customer\n1.5,3\n2,1\n,1\n4.25,2\n8,9\n", "orders.csv")
    _, lines = example("join.py", orders, tmp_path / "customers.parquet")
    assert lines == ["None\t8.00", "NO\t3.50", "PE\t4.25"]


def test_the_example_of_scans(example):
    assert len(example("scans.py")[1]) == 7


def test_the_example_of_bigrams(example, write):
    _, lines = example("bigrams.py", write("The Mock Turtle sighed.\nSaid the mock turtle\nsaid"))
    assert lines == ["2 mock turtle", "1 turtle sighed"]
