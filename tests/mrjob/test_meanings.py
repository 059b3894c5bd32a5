"""Jobs that depend on what mrjob does between their methods, against mrjob's own runners."""

import gzip
import json
import os
import shutil
from functools import cache
from pathlib import Path

import pytest

import gpmr

pytest.importorskip("mrjob.job")

from mrjob.job import MRJob
from mrjob.step import MRStep

from gpmr.api.steps import summaries
from gpmr.model.summarising import mappers
from tests.helpers import web_server
from tests.mrjob import jobs
from tests.mrjob.runners import Output, as_lines, of_gpmr, of_mrjob

TEXT = """the cat sat on the mat
a dog, a cat and "the" bird
über den Wolken muss die Freiheit wohl grenzenlos sein.
the end
one
the cat sat on the mat
"""
COMPILING = [
    *(jobs.OneIterator, jobs.Returning, jobs.Mean, jobs.SummedThenListed, jobs.CombinerWithState),
    *(jobs.SortedValues, jobs.InMapperCounts, jobs.Scratch, jobs.Inheriting, jobs.Longest),
    *(jobs.ByFile, jobs.OwnProtocol, jobs.Shapes, jobs.ShapesByRepr, jobs.Extremes),
    *(jobs.TableOnTheClass, jobs.Counting, jobs.CountingTwice, jobs.PickledOutput),
]
OTHERS = [
    *(jobs.OddKeys, jobs.OddKeysByPickle, jobs.ChangedAfterYield, jobs.ThroughAlias, jobs.Lambdas),
    *(jobs.WithDatabase, jobs.SharedTables),
]
quietly = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    (folder / "a.txt").write_text(TEXT)
    (folder / "b.txt.gz").write_bytes(gzip.compress(b"the other file\n"))
    return folder / "a.txt", folder / "b.txt.gz"


@cache
def expected(class_, paths, *args):
    return of_mrjob(class_, paths, args)


@cache
def from_local_runner(class_, paths):
    return of_mrjob(class_, paths, ["--cmdenv", f"JOB={class_.__name__}"], "local")


def named(class_):
    return class_.__name__


@pytest.mark.parametrize("class_", COMPILING, ids=named)
def test_compiled_jobs_give_mrjobs_output(engine, text, class_):
    assert of_gpmr(engine, class_, text, strict=True) == expected(class_, text)


@quietly
@pytest.mark.parametrize("class_", OTHERS, ids=named)
def test_other_jobs_give_mrjobs_output(engine, text, class_):
    assert of_gpmr(engine, class_, text) == expected(class_, text)


@pytest.mark.parametrize("class_", [*COMPILING, *OTHERS], ids=named)
def test_inline_gives_mrjobs_output(text, class_):
    assert of_gpmr(gpmr.Engine("inline"), class_, text) == expected(class_, text)


@quietly
@pytest.mark.parametrize(
    "class_", [jobs.Commands, jobs.EndsInCommand, jobs.CountsOnTheClass], ids=named
)
def test_jobs_give_the_local_runners_output(engine, text, class_):
    assert of_gpmr(engine, class_, text[:1]) == from_local_runner(class_, text[:1])
    assert not jobs.CountsOnTheClass.counts


@pytest.mark.parametrize("class_", [jobs.OneIterator, jobs.Mean, jobs.SortedValues], ids=named)
def test_a_job_that_spills_gives_mrjobs_output(cramped, tmp_path_factory, class_):
    path = tmp_path_factory.getbasetemp() / "many.txt"
    path.write_text("".join(f"w{n % 997} x{n % 13} {'y' * (n % 5 + 1)}\n" for n in range(5000)))
    found, wanted = of_gpmr(cramped, class_, [path]), expected(class_, (path,))
    if class_ is jobs.OneIterator:  # whose first value depends on the order of mrjob's files
        found, wanted = ([line.split(b"\t")[0] for line in one.lines] for one in (found, wanted))
    assert found == wanted


@pytest.mark.parametrize("class_", [jobs.InMapperCounts, jobs.Scratch, jobs.Inheriting], ids=named)
def test_sums_and_scratch_on_self_run_as_a_plain_mapper(compiled, text, class_):
    first = as_lines(class_, text).run(compiled).report.steps[0]
    assert (first.strategy, first.records, first.interpreted) == ("accumulate", 7, 0)


def test_simplejsons_protocols_compile(compiled, write):
    paths = [write('{"user": "ann", "tags": ["tea", 1.5]}\n')]
    result = as_lines(jobs.BySimplejson, paths).run(compiled, strict=True)
    assert [line.encode() for _, line in result] == of_mrjob(jobs.BySimplejson, paths).lines
    assert result.report.interpreted == 0


@pytest.mark.parametrize(
    "class_",
    [
        jobs.Counting,
        jobs.CountingByList,
        jobs.SummingParts,
        jobs.FirstTwo,
        jobs.GreatestPair,
        jobs.SummingAgain,
    ],
    ids=named,
)
def test_a_large_inputs_summaries_are_folded(engine, tmp_path_factory, monkeypatch, class_):
    (path := tmp_path_factory.getbasetemp() / "hot.txt").write_text(TEXT * 10)
    monkeypatch.setattr(summaries, "_MIN_INPUT_BYTES", 0)
    reducers, step = [], summaries.Run.step

    def listed(run, inputs, last):
        reducers.append(getattr(last, "reducer", None))
        return step(run, inputs, last)

    monkeypatch.setattr(summaries.Run, "step", listed)
    assert of_gpmr(engine, class_, [path]) == expected(class_, (path,))
    is_folded = getattr(reducers[-1], "func", None) is mappers.reduced
    assert is_folded == (class_ is not jobs.SummingAgain)


def test_a_greatest_number_is_folded(compiled, text):
    assert as_lines(jobs.Extremes, text).run(compiled).report.steps[0].strategy == "accumulate"


def test_a_reducer_with_state_is_one_task_with_the_keys_in_mrjobs_order(engine, write):
    job = gpmr.from_mrjob(jobs.Ranks, write("a bbb cc\nbbb\n"))
    ranks = [("start", 0), (12, (1, 2)), (4, (2, 1)), (8, (3, 1)), ("end", 3)]
    assert job.collect(engine, strict=True) == ranks
    empty = [write("")]
    assert of_gpmr(engine, jobs.Ranks, empty) == of_mrjob(jobs.Ranks, empty)


@quietly
def test_options_files_and_settings_reach_the_tasks(engine, text, write):
    names = write("the article\ncat animal\n", "side/names.txt")
    cases = {
        jobs.WithOptions: ["--top", "2", "--upper", "--names", str(names)],
        jobs.ByFile: ["-D", "my.more=10"],
        jobs.FromEnviron: ["--cmdenv", "WEIGHT=5"],
    }
    before = os.getcwd(), dict(os.environ)
    for class_, args in cases.items():
        assert of_gpmr(engine, class_, text, args) == of_mrjob(class_, text, args)
    assert (os.getcwd(), dict(os.environ)) == before


@quietly
def test_input_protocols(engine, write):
    documents = [
        {"user": user, "tags": ["é", n]} for n, user in enumerate(["a", 1, None, "a", [2]])
    ]
    inputs = {
        jobs.Documents: "\n".join(map(json.dumps, documents)),
        jobs.BySimplejson: "\n".join(map(json.dumps, documents)),
        jobs.KeyedInput: '"a"\t1\r\n["b", 1]\t2.5\n"a"\t3\n',
        jobs.Lines: b"caf\xe9\ncaf\xc3\xa9\r\r\n\n\x80\tx",
        jobs.Bytes: b"caf\xe9\ncaf\xc3\xa9\r\n\xff\n",
    }
    for class_, content in inputs.items():
        paths = [write(content)]
        assert of_gpmr(engine, class_, paths) == of_mrjob(class_, paths), class_


@quietly
def test_from_mrjob_gives_pairs_that_go_on(engine, text):
    counts = gpmr.from_mrjob(jobs.SummedThenListed, text)
    assert counts.filter(lambda pair: pair[1] > 3).collect(engine) == [("the", 6)]
    assert gpmr.from_mrjob(jobs.Lambdas, text).reduce(gpmr.Max()).collect(engine) == [
        (("lines", 7), 1),
        (("words", 34), 0),
    ]
    assert gpmr.from_mrjob(jobs.EndsInCommand, text[1]).take(1, engine) == [
        (None, '      1 "file"\tnull')
    ]


def test_a_checkpoint_resumes_only_the_same_job(engine, text, write, tmp_path):
    def run(*args):
        job = gpmr.from_mrjob(jobs.WithOptions, text, ["--names", str(names), *args])
        return job.run(engine, checkpoint=tmp_path / "checkpoint")

    names = write("the article\n", "names.txt")
    first, again = run(), run()
    assert list(first) == list(again)
    assert again.report.resumed
    with pytest.raises(gpmr.UsageError, match="another job"):
        run("--upper")


@quietly
def test_folders_and_archives_are_shipped(engine, write, tmp_path):
    class Reading(MRJob):
        def mapper(self, _, line):
            yield line, [Path(folder, "deep/note.txt").read_text() for folder in ("side", "packed")]

    write("kept", "side/deep/note.txt")
    archive = shutil.make_archive(tmp_path / "side", "gztar", tmp_path / "side")
    args = ["--dirs", str(tmp_path / "side"), "--archives", f"{archive}#packed"]
    job = gpmr.from_mrjob(Reading, write("a\n"), args)
    assert job.collect(engine) == [("a", ["kept", "kept"])]


def test_a_raw_mapper_gets_a_copy_of_a_url_whose_secret_no_error_shows(engine):
    class Raw(MRJob):
        def mapper_raw(self, path, uri):
            yield uri, int(Path(path).read_text())

    with web_server.served() as site:
        url = f"{site.url}/number.txt?X-Amz-Signature=secret"
        site.answer = lambda request: web_server.whole(b"12")
        assert gpmr.from_mrjob(Raw, url).collect(engine) == [(url, 12)]
        site.answer = lambda request: web_server.whole(b"no")
        with pytest.raises(gpmr.RecordError, match=r"failed on http.*/number\.txt") as caught:
            gpmr.from_mrjob(Raw, url).run(engine)
    assert "secret" not in str(caught.value)


@quietly
def test_writing_to_the_jobs_own_stream_is_an_error(engine, write):
    class Writing(MRJob):
        def mapper(self, _, line):
            self.stdout.write(line.encode())

    with pytest.raises(gpmr.Error, match="yield what it gives"):
        gpmr.from_mrjob(Writing, write("a\n")).run(engine)


class Failing(MRJob):
    def mapper(self, _, line):
        yield "total", int(line)

    def reducer(self, key, numbers):
        yield key, sum(numbers)


def test_a_failure_names_its_line_and_can_be_skipped(engine, write):
    job = gpmr.from_mrjob(Failing, write("1\ntwo\n3\n"))
    with pytest.raises(
        gpmr.RecordError, match=r"line 2: Failing\.mapper failed on 'two'"
    ) as caught:
        job.run(engine)
    assert "gpmr/mrjob" not in str(caught.value)
    assert job.collect(engine, on_error="skip") == [("total", 4)]


def test_a_reducer_with_state_skips_nothing_since_it_would_lose_all_later_keys(engine, write):
    class Dividing(jobs.Ranks):
        def reducer(self, size, counts):
            self.rank += 1
            yield size, self.rank // (size - 4)

    with pytest.raises(gpmr.RecordError, match="ZeroDivisionError"):
        gpmr.from_mrjob(Dividing, write("a bb\n")).run(engine, on_error="skip")


def test_a_checkpoint_notices_that_a_raw_mappers_file_has_changed(engine, write, tmp_path):
    class Sizes(MRJob):
        def mapper_raw(self, path, uri):
            yield os.path.basename(uri), os.path.getsize(path)

    def run(content):
        return gpmr.from_mrjob(Sizes, write(content)).collect(engine, checkpoint=tmp_path / "kept")

    assert run("tea") == [("input.txt", 3)]
    with pytest.raises(gpmr.UsageError, match="another job"):
        run("coffee")
    with pytest.raises(gpmr.UsageError, match="takes files"):
        gpmr.from_mrjob(Sizes, "-")


@quietly
@pytest.mark.parametrize("value", [None, (1, 2), "3"])
def test_what_sum_cannot_add_is_an_error(engine, write, value):
    class Summing(Failing):
        def mapper(self, _, line):
            yield line, value

    with pytest.raises(gpmr.RecordError, match="unsupported operand"):
        gpmr.from_mrjob(Summing, write("a\n")).run(engine)


def test_a_failing_command_gives_its_status_and_its_messages(engine, write):
    class Broken(MRJob):
        def mapper_cmd(self):
            return "sh -c 'echo no luck >&2; exit 3'"

    class Unmatched(MRJob):
        def mapper_pre_filter(self):
            return "grep nowhere"

    with pytest.raises(gpmr.Error, match=r"mapper_cmd .* exited with status 3\nno luck"):
        gpmr.from_mrjob(Broken, write("a\n")).run(engine)
    assert of_gpmr(engine, Unmatched, [write("a\n")]) == Output([], {})


def job_with(**members):
    return type("Job", (Failing,), members)


def asks_its_number(self, _, line):
    yield os.environ["mapreduce_task_partition"], line  # noqa: SIM112


@pytest.mark.parametrize(
    ("class_", "args", "message"),
    [
        (dict, [], "takes a subclass of MRJob"),
        (Failing, "--size 3", "args must be a list of strings"),
        (Failing, ["--size"], "Failing: unrecognized arguments: --size"),
        (Failing, ["more.txt"], "'more.txt' is no option"),
        (Failing, ["-r", "emr"], "-r emr: it is the runner itself"),
        (Failing, ["--setup", "true"], "--setup"),
        (Failing, ["-D", "stream.num.map.output.key.fields=2"], "setting stream.num.map"),
        (Failing, ["--files", "missing.txt"], "cannot ship missing.txt.*no such file"),
        (MRJob, [], "no mapper and no reducer"),
        (job_with(PARTITIONER="org.Some"), [], "partitioner org.Some, which needs Java"),
        (job_with(map_pairs=print), [], r"map_pairs\(\) of its own"),
        (job_with(mapper=asks_its_number), [], "reads the setting mapreduce_task_partition"),
        (job_with(steps=lambda _: [MRStep(mapper_raw=print)] * 2), [], "after its first step"),
    ],
)
def test_what_cannot_be_run_is_refused(class_, args, message):
    with pytest.raises(gpmr.Error, match=message):
        gpmr.from_mrjob(class_, "input.txt", args)
