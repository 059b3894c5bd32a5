"""The report's HTML page."""

from html.parser import HTMLParser

import pytest

import gpmr
from tests.helpers.commands import invoke

HOSTILE = '<script>alert("x")</script><img src=x onerror=alert(1)>&amp;\x1b\ud800'
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\ud800", r"\ud800")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def is_inert(self):
        names = {name for _, attributes in self.tags for name in attributes}
        tags = {tag for tag, _ in self.tags}
        return not (names & {"src", "href", "onerror"} or tags & {"script", "img", "link"})


def hostile(n):
    gpmr.counter(HOSTILE)
    return n % 7, n**9


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
@pytest.mark.parametrize("workers", [1, 2])
def test_the_page_has_every_part_and_keeps_text_as_text(tmp_path, workers):
    with gpmr.Engine(["cpu"] * workers, chunk_size=800, max_workers=1) as engine:
        report = gpmr.from_items(range(2000)).map(hostile).reduce(gpmr.Sum()).run(engine).report
    report.save(tmp_path / "run.html")
    page = Page((tmp_path / "run.html").read_text("utf-8"))
    assert page.is_inert() and SHOWN in page.texts
    titles = {"Timeline", "Time per stage", "Skew", "Bytes", "Retries", "Handed back to CPython"}
    assert titles <= set(page.texts)
    classes = [attributes.get("class") for _, attributes in page.tags]
    assert classes.count("lane") == workers and "map done" in classes


def test_hand_backs_are_listed_by_reason(tmp_path):
    with gpmr.Engine("cpu") as engine:
        report = gpmr.from_items(range(200)).map(lambda n: (0, n**9)).run(engine).report
    report.save(tmp_path / "run.html")
    texts = Page((tmp_path / "run.html").read_text("utf-8")).texts
    ((reason, count),) = report._trace.hand_backs.items()
    assert texts[texts.index(reason) + 1] == str(count) == str(report.interpreted)


def test_it_replaces_only_a_report_unasked(write, tmp_path):
    with gpmr.Engine("cpu") as engine:
        report = gpmr.from_items([]).map(lambda n: (n, n)).run(engine).report
    precious = write("<html>mine", "mine.html")
    with pytest.raises(gpmr.OutputError, match="exists"):
        report.save(precious)
    assert precious.read_text() == "<html>mine"
    report.save(precious, overwrite=True)
    report.save(precious)
    assert "No task ran." in precious.read_text("utf-8")
    with pytest.raises(gpmr.OutputError, match="no folder"):
        report.save(tmp_path / "missing" / "run.html")


def test_a_notebook_shows_the_first_rows():
    def mapper(n):
        return f"{n:02}<b>&", (n, "<script>")

    with gpmr.Engine("cpu") as engine:
        for job in (
            gpmr.from_items(range(30)).map(mapper),
            gpmr.from_items(range(30)).map(mapper).reduce(gpmr.Count()),
        ):
            page = Page(job.run(engine)._repr_html_())
            assert page.is_inert() and "09<b>&" in page.texts and "10<b>&" not in page.texts
            assert page.texts[-1] == "The first 10 of 30 pairs"
        assert "0 of 0" in gpmr.from_items([]).map(mapper).run(engine)._repr_html_()


def test_a_command_with_two_devices_a_checkpoint_and_a_report(write, tmp_path):
    points, page = write("0 0\n0 1\n9 9\n9 8\n"), tmp_path / "run.html"
    command = ["kmeans", str(points), "-k", "2", "--device", "cpu,cpu", "--report", str(page)]
    command += ["--checkpoint", str(tmp_path / "checkpoint")]
    first = invoke(*command).stdout
    assert "8.5" in first and "from the checkpoint" not in page.read_text("utf-8")
    assert invoke(*command).stdout == first
    assert "from the checkpoint" in page.read_text("utf-8")
