"""Every example in the mrjob package that needs no Spark or Java, against mrjob's own runners."""

import io
import json
import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import gpmr

examples = pytest.importorskip("mrjob.examples")

from mrjob.job import MRJob  # noqa: E402

from tests.mrjob.runners import as_lines, of_gpmr, of_mrjob  # noqa: E402

DOCUMENTS = Path(examples.__file__).parent / "docs-to-classify"
ONE_DOCUMENT = DOCUMENTS / "happiness-milne.txt"
NEED_SPARK_OR_JAVA = {
    *("mr_jar_step_example", "mr_nick_nack", "mr_nick_nack_input_format", "mr_sparkaboom"),
    *("mr_spark_most_used_word", "mr_spark_wordcount", "mr_spark_wordcount_script"),
}
# Each example's options, and the runner that can run it.
EXACT = {
    "mr_count_lines_by_file": ([], "inline"),
    "mr_count_lines_right": ([], "inline"),
    "mr_grep": (["-e", "the [a-m]"], "local"),
    "mr_log_sampler": (["--sample-size", "100000"], "inline"),
    "mr_most_used_word": ([], "inline"),
    "mr_next_word_stats": ([], "inline"),
    "mr_wc": ([], "inline"),
    "mr_word_freq_count": ([], "inline"),
    "mr_words_containing_u_freq_count": ([], "local"),
}
CLASSIFYING = "--max-df", "4", "--max-ngram-size", "2"
WITH_OWN_TESTS = {"mr_boom", "mr_count_lines_wrong", "mr_phone_to_url", "mr_text_classifier"}

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")


def job_in(name):
    found = vars(import_module(f"mrjob.examples.{name}")).values()
    return next(
        one for one in found if getattr(one, "__module__", "").endswith(name) and is_job(one)
    )


def is_job(found):
    return isinstance(found, type) and issubclass(found, MRJob)


@cache
def expected(name, path, *args):
    return of_mrjob(job_in(name), sorted(path.iterdir()), args, EXACT.get(name, ((), "inline"))[1])


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Provide the documents as two files, since the local runner starts Python for each."""
    folder, documents = tmp_path_factory.mktemp("text"), sorted(DOCUMENTS.iterdir())
    for name, some in ("a.txt", documents[::2]), ("b.txt", documents[1::2]):
        (folder / name).write_bytes(b"\n".join(path.read_bytes() for path in some))
    return folder


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    """Provide two files of extracted text, in Common Crawl's format."""
    from warcio.warcwriter import WARCWriter

    folder = tmp_path_factory.mktemp("crawl")
    for number in range(2):
        with open(folder / f"{number}.wet.gz", "wb") as file:
            writer = WARCWriter(file, gzip=True)
            for page in range(20):
                words = f"Call (612) 555-01{page % 7:02} or 1-800-555-01{number}{page % 10} now"
                record = writer.create_warc_record(
                    f"https://site{page % (3 + number)}.example/{'x' * page}",
                    "conversion",
                    io.BytesIO(words.encode()),
                    warc_content_type="text/plain",
                )
                writer.write_record(record)
    return folder


def test_every_example_is_accounted_for():
    names = {found.name for found in pkgutil.iter_modules(examples.__path__)}
    assert {n for n in names if n.startswith("mr_")} == {
        *EXACT,
        *WITH_OWN_TESTS,
        *NEED_SPARK_OR_JAVA,
    }


@pytest.mark.parametrize("name", EXACT)
def test_lines_and_counters_are_mrjobs(engine, text, name):
    args = EXACT[name][0]
    assert (found := of_gpmr(engine, job_in(name), [text], args)) == expected(name, text, *args)
    assert found.lines


@pytest.mark.parametrize("name", ["mr_count_lines_right", "mr_wc", "mr_most_used_word"])
def test_empty_input_gives_mrjobs_lines(engine, write, name):
    assert of_gpmr(engine, job_in(name), [write("")]) == of_mrjob(job_in(name), [write("")])


def test_a_sample_has_its_size_and_comes_from_the_input(engine, text):
    args = ["--sample-size", "5", "--expected-length", "50"]
    lines = of_gpmr(engine, job_in("mr_log_sampler"), [text], args).lines
    assert len(lines) == 5
    assert set(lines) <= set(expected("mr_log_sampler", text, *EXACT["mr_log_sampler"][0]).lines)


def test_a_line_for_each_task_is_mrjobs_if_the_tasks_are(engine, write):
    job = job_in("mr_count_lines_wrong")  # mrjob cuts its input into two tasks for each core
    files = [write("a\nb\nc\n", name) for name in ("first.txt", "second.txt")]
    assert of_gpmr(engine, job, files) == of_mrjob(job, files) == ([b"null\t3"] * 2, {})


def test_a_failing_job_fails(engine, write):
    for path in ONE_DOCUMENT, write(""):
        with pytest.raises(Exception, match="BOOM"):
            of_mrjob(job_in("mr_boom"), [path])
        with pytest.raises(gpmr.RecordError, match=r"in mapper_init\n.*\nException: BOOM"):
            of_gpmr(engine, job_in("mr_boom"), [path])


def test_phone_numbers_come_from_whole_files(engine, crawl):
    found = of_gpmr(engine, job_in("mr_phone_to_url"), [crawl])
    assert found == expected("mr_phone_to_url", crawl)
    assert len(found.lines) == 27


def values_in(lines, **options):
    return {key: json.loads(value, **options) for key, value in (one.split("\t") for one in lines)}


@cache
def classified(engine):
    """Return the classifier's result, whose reducers take long to build."""
    return as_lines(job_in("mr_text_classifier"), [DOCUMENTS], CLASSIFYING).run(engine)


@pytest.mark.large
@pytest.mark.xdist_group("classifier")
def test_documents_are_classified_alike(engine):
    """Its lines vary between mrjob's own runs, in the order of members and in floats' last bits."""
    found, wanted = classified(engine), expected("mr_text_classifier", DOCUMENTS, *CLASSIFYING)
    nearly = values_in(
        map(bytes.decode, wanted.lines), parse_float=lambda x: pytest.approx(float(x), 1e-9)
    )
    assert values_in(line for _, line in found) == nearly
    assert len(found) == len(wanted.lines)
    assert found.report.counters == wanted.counters != {}


@pytest.mark.parametrize("name", sorted(NEED_SPARK_OR_JAVA))
def test_what_needs_spark_or_java_is_refused(name):
    with pytest.raises(gpmr.UsageError, match=r"gpmr cannot run a job with .*(Spark|Java)"):
        gpmr.from_mrjob(job_in(name), ONE_DOCUMENT)


@pytest.mark.large
@pytest.mark.xdist_group("classifier")
def test_four_in_five_of_their_functions_compile(engine, device, text, crawl):
    """A function counts unless it opens a file, or CPython runs any record or key of its step."""
    if device == "python":
        pytest.skip("it compiles nothing")
    total, in_python = 1, {"mr_boom.mapper_init"}
    for name in sorted({*EXACT, *WITH_OWN_TESTS} - {"mr_boom"}):
        class_, args = job_in(name), EXACT.get(name, [[]])[0]
        job = as_lines(class_, [crawl if name == "mr_phone_to_url" else text], args)
        result = classified(engine) if name == "mr_text_classifier" else job.run(engine)
        slow = [step._trace.title for step in result.report.steps if step.interpreted]
        for step in class_(args).steps():
            for function in filter(callable, step._steps.values()):
                total += 1
                is_slow = re.search(rf"\.{function.__name__}\b", " ".join(slow))
                if is_slow or "open" in function.__code__.co_names:
                    in_python.add(f"{name}.{function.__name__}")
    print(total, in_python)
    assert len(in_python) <= total / 5, in_python
