"""`gpmr streaming`: its flags, what it prints, and how it fails or is interrupted."""

import gzip
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import gpmr
from gpmr.builds import host
from gpmr.streaming import inputs, lines, native
from gpmr.streaming.job import job_of, words_of
from tests.helpers.commands import invoke
from tests.streaming.running import COMPARATOR, SPLIT_SIZE, parts_in
from tests.streaming.test_commands import has_ended

JOB = "streaming", "-input", "input", "-output", "out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("input").write_bytes(b"b\t1\na\t2\n")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("  python3  map.py -x ", ["python3", "map.py", "-x"]),
        (r"""awk -F'\t' '{ print "a  b" }'""", ["awk", "-F", r"\t", '{ print "a  b" }']),
        (r"""grep "it's" '' a\ $B * | 'open""", ["grep", "it's", "a\\", "$B", "*", "|", "open"]),
    ],
)
def test_a_command_is_split_as_hadoop_splits_it(command, words):
    assert list(words_of(command)) == words


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("-maper cat", "no flag -maper"),
        ("-mapper python map.py", "'map.py' follows no flag"),
        ("-mapper cat -mapper cat", "twice"),
        ("-mapper -reducer cat", "-mapper needs a value"),
        ("-reducer cat", "say -mapper cat"),
        ("-mapper ' '", "must be a command"),
        ("-mapper org.apache.hadoop.mapred.lib.FieldSelectionMapReduce", "no Java"),
        ("-mapper cat -combiner aggregate", "needs -reducer aggregate"),
        ("-mapper cat -numReduceTasks -1", "whole number"),
        ("-mapper cat -D mapred.reduce.tasks=1000000", "mapred.reduce.tasks='1000000' must be at"),
        ("-mapper cat -D oops", "NAME=VALUE"),
        ("-mapper cat -io typedbytes", "not supported"),
        ("-mapper cat -fs hdfs://namenode", "not supported"),
        ("-mapper cat -conf a.xml", "with -D"),
        ("-mapper cat -inputreader StreamXmlRecord", "not supported"),
        ("-mapper cat -inputformat SequenceFileAsTextInputFormat", "not supported"),
        ("-mapper cat -outputformat a.MultipleOutputs", "not supported"),
        ("-mapper cat -partitioner TotalOrderPartitioner", "not supported"),
        ("-mapper cat -D mapred.output.key.comparator.class=a.Mine", "not supported"),
        ("-mapper cat -D stream.map.output=rawbytes", "not supported"),
        ("-mapper cat -D stream.map.input.ignoreKey=false", "not supported"),
        ("-mapper cat -D textinputformat.record.delimiter=.", "not supported"),
        ("-mapper cat -D mapreduce.map.failures.maxpercent=5", "not supported"),
        ("-mapper cat -D mapred.output.compress=yes", "true or false"),
        ("-mapper cat -Dmapred.output.compress=true -Dmapred.output.compression.codec=L", "Gzip"),
        ("-mapper cat -D stream.map.output.field.separator=", "some text"),
        (f"-mapper cat {COMPARATOR} -Dmapred.text.key.comparator.options=-k0", "-k2,2nr"),
        ("-mapper cat -files missing", "no such file"),
        ("-mapper cat -files input#../a", "working folder"),
        ("-mapper cat -files input#a,/dev/null#a", "both be a"),
    ],
)
def test_a_wrong_or_unsupported_flag_is_an_error(flags, complaint):
    with pytest.raises(gpmr.Error, match=complaint):
        job_of([*JOB[1:], *shlex.split(flags)])


def test_flags_that_only_tune_hadoop_are_accepted():
    tuning = (
        "-D mapreduce.map.memory.mb=4096 -Dmapreduce.map.output.compress=true -verbose -fs local"
    )
    done = invoke(*JOB, *tuning.split(), "--mapper", "cat", "-reducer", "NONE", "--cores", 1)
    assert (done.output, parts_in(Path("out"))) == ("", [b"b\t1\na\t2\n"])


def test_counters_notes_and_the_report(monkeypatch):
    monkeypatch.setattr(inputs, "_MIN_SPLIT_BYTES", 4)
    mapper = "sh -c 'cat; echo >&2 @counter:Rows,good ones,2; echo >&2 @counter:Rows,bad,-1'"
    unused = "-D", "mapreduce.partition.keycomparator.options=-r"
    flags = "-mapper", mapper, *unused, "-Dstream.stderr.reporter.prefix=@", "--report", "run.html"
    warning, note, *counters = invoke(*JOB, *flags).stderr.splitlines()
    assert "does nothing without" in warning and "input was shared among 2 mappers" in note
    assert counters == ["Counters: 2", "\tRows", "\t\tbad=-2", "\t\tgood ones=4"]
    assert "good ones" in Path("run.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-mapper", "grep a"), "input, line 1: the mapper `grep a` exited with status 1"),
        (("-mapper", "grep b"), "input, line 2: the mapper `grep b` exited with status 1"),
        (("-combiner", "false"), "input, line 1: the combiner `false` exited with status 1"),
        (
            ("-reducer", "sh -c 'tail -n 1 >&2; exit 7'"),
            "the input of part-00000, keys 'a' to 'b': the reducer .* status 7\nb\t1",
        ),
        (("-reducer", "no-such-program"), "cannot start the reducer `no-such-program`: No such"),
        (("-mapper", "cat | sort"), "(?s)exited with status 1.*sh -c"),
    ],
)
def test_a_failure_names_its_place_and_leaves_nothing(run, flags, message):
    with pytest.raises(gpmr.Error, match=message):
        run("input", *flags, f"-D{SPLIT_SIZE}=4")
    assert os.listdir() == ["input"]


def test_a_note_says_when_cores_were_idle(monkeypatch):
    monkeypatch.setattr(inputs, "_MIN_SPLIT_BYTES", 4)
    Path("input").write_bytes(gzip.compress(b"a\n"))
    assert "gpmr.split.compressed=true" in invoke(*JOB, "-mapper", "cat", "--cores", 2).stderr


def test_a_pipe_is_not_read_a_second_time(run, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr(lines, "sorted_run", fail)
    with pytest.raises(gpmr.InputError, match="/dev/null cannot be read twice"):
        run("input,/dev/null")


def test_a_status_need_not_be_a_failure(run):
    flags = "-mapper", "grep a", f"-D{SPLIT_SIZE}=4", "-Dstream.non.zero.exit.is.failure=false"
    assert run("input", *flags) == [b"a\t2\n"]


def test_without_a_compiler_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(native, "library", native.library.__wrapped__)
    assert host.library("cpu/streaming/library.h") is None
    with pytest.raises(gpmr.DeviceError, match="install g"):
        run("input")


def test_standard_input():
    command = [sys.executable, "-m", "gpmr", *JOB, "-input", "-", "-mapper", "cat"]
    subprocess.run(command, input=b"c\n", check=True)
    assert parts_in(Path("out")) == [b"a\t2\nb\t1\nc\n"]


@pytest.mark.parametrize(
    ("role", "number"), [("mapper", signal.SIGINT), ("reducer", signal.SIGTERM)]
)
def test_a_signal_ends_every_child_and_leaves_nothing(tmp_path, role, number):
    os.mkdir("spill")
    Path("slow").write_text(
        f"trap '' INT TERM; sleep 600 & echo $$ $! > x; mv x {tmp_path}/pids; wait"
    )
    flags = [f"-{role}", "slow", "-file", "slow", "--spill-dir", "spill"]
    flags += ["-mapper", "cat"] * (role != "mapper")
    with subprocess.Popen([sys.executable, "-m", "gpmr", *JOB, *flags]) as process:
        while not os.path.exists("pids"):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert all(has_ended(int(pid)) for pid in Path("pids").read_text().split())
    assert (sorted(os.listdir()), os.listdir("spill")) == (["input", "pids", "slow", "spill"], [])
