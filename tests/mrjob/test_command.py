"""`gpmr run` on a file that defines an `MRJob`."""

import gzip
import subprocess
import sys

import pytest

import gpmr
from tests.helpers.commands import invoke

pytest.importorskip("mrjob.job")

JOB = """
from mrjob.job import MRJob

class Base(MRJob):
    FILES = ["stop.txt"]

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--limit", type=int, default=1)
        self.add_passthru_arg("-f", "--filler", default="")

    def mapper_init(self):
        with open("stop.txt") as file:
            self.stop = set(file.read().split())

class Words(Base):
    def mapper(self, _, line):
        for word in line.split():
            if word not in self.stop:
                yield word + self.options.filler, 1

    def reducer(self, word, counts):
        if (total := sum(counts)) >= self.options.limit:
            self.increment_counter("words", "kept")
            yield word, total

if __name__ == "__main__":
    Words.run()
"""
PICKLING = """
from dataclasses import dataclass
from mrjob.job import MRJob
from mrjob.protocol import PickleProtocol

@dataclass(frozen=True)
class Word:
    text: str

class Job(MRJob):
    INTERNAL_PROTOCOL = PickleProtocol

    def mapper(self, _, line):
        return [(Word(word), Word(word.upper())) for word in line.split()]

    def reducer(self, word, others):
        yield word.text, [other.text for other in others]
"""
LINES = '"be"\t2\n"not"\t1\n"é"\t1\n'.replace("é", r"\u00e9")


@pytest.fixture
def job(write):
    write("to or\n", "job/stop.txt")
    return write(JOB, "job/words.py")


@pytest.fixture
def text(write):
    return write("to be or\nnot to be é\n")


def test_it_prints_mrjobs_lines_and_the_counters(job, text, device):
    done = invoke("run", job, text, "--device", device, "--strict")
    assert (done.stdout, done.stderr) == (LINES, "gpmr: counter: words,kept: 3\n")


def test_an_option_after_the_file_is_the_jobs_if_it_has_one(job, text):
    assert invoke("run", job, "--limit", 2, text, "-foo").stdout == '"beoo"\t2\n'
    assert invoke("run", "--limit=1", job, text, "--filler", "s").stdout == '"bes"\t1\n'


def test_it_reads_standard_input_as_a_script_would(job, text):
    done = subprocess.run(
        [sys.executable, "-m", "gpmr", "run", job], input=text.read_bytes(), capture_output=True
    )
    assert done.stdout.decode() == LINES


def test_it_writes_a_file_or_a_folder(job, text, tmp_path):
    invoke("run", job, text, "-o", tmp_path / "words.gz")
    assert gzip.decompress((tmp_path / "words.gz").read_bytes()).decode() == LINES
    invoke("run", job, "--output-dir", tmp_path / "words", text)
    assert gpmr.read_text(tmp_path / "words").collect() == LINES.splitlines()
    assert (tmp_path / "words" / "_SUCCESS").exists()


def test_explain_names_the_methods(job, text):
    assert "map     Words.mapper: compiles" in invoke("run", job, text, "--explain").stdout


def test_the_files_own_classes_can_be_pickled(write):
    done = invoke("run", write(PICKLING, "job.py"), write("a b a\n"), "--device", "python")
    assert sorted(done.stdout.splitlines()) == ['"a"\t["A", "A"]', '"b"\t["B"]']


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (JOB, ["--lines", "2"], "has its own protocols"),
        (JOB, ["--unknown"], "Words: unrecognized arguments: --unknown"),
        (JOB.replace("Words.run()", "pass") + "class Other(Base): pass", [], "several jobs"),
        (JOB.replace("super().configure_args()", "1 / 0"), [], "line 8: ZeroDivisionError"),
    ],
)
def test_a_mistake_gets_a_message(job, text, source, options, message):
    job.write_text(source)
    with pytest.raises(gpmr.UsageError, match=message):
        invoke("run", job, text, *options)


def test_without_mrjob_it_says_what_to_install(job, text, monkeypatch):
    for name in ("mrjob", "mrjob.job"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(gpmr.UsageError, match=r"gpmr\[mrjob\]"):
        invoke("run", job, text)
    with pytest.raises(gpmr.UsageError, match=r"gpmr\[mrjob\]"):
        gpmr.from_mrjob(dict, text)
