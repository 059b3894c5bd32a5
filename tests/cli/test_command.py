"""The `gpmr` command, run as users run it."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers.commands import invoke

GPMR = [sys.executable, "-m", "gpmr"]


def gpmr(*arguments, **options):
    command = [*GPMR, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def test_wordcount_prints_plain_rows_to_a_pipe(device, write):
    done = gpmr("wordcount", write("b a\u00a0c b\né [b] é\n"), "--device", device, "--top", 4)
    assert (done.stdout, done.stderr, done.returncode) == ("b\t2\né\t2\n[b]\t1\na\t1\n", "", 0)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("b;1\n\na;-0.1\na;0.0\r\nb;2", [], "a\t-0.1\t0.0\t0.0\nb\t1.0\t1.5\t2.0\n"),
        ("a;0.1\n" * 7 + "a;0.2\n" * 7, [], "a\t0.1\t0.2\t0.2\n"),
        ("a;0.001\na;0.004\n", [], "a\t0.001\t0.003\t0.004\n"),
        ("a;1\na;2\na;2\n", ["--decimals", 3], "a\t1.000\t1.667\t2.000\n"),
        ("a;1e-30\nb;inf\n", [], "a\t1e-30\t1e-30\t1e-30\nb\tinf\tinf\tinf\n"),
    ],
)
def test_stats_prints_a_row_for_each_name(write, content, options, expected):
    assert invoke("stats", write(content), *options).stdout == expected


def test_stats_warns_of_spaces_around_names(write):
    done = invoke("stats", write("Oslo ;1\nOslo;3\n"))
    assert done.stdout == "Oslo\t3.0\t3.0\t3.0\nOslo \t1.0\t1.0\t1.0\n"
    assert "'Oslo ' is counted apart from 'Oslo'" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wordcont", "a"], "'wordcount'"),
        (["wordcount"], "Missing argument"),
        (["wordcount", "a", "--top", "-1"], "--top"),
        (["kmeans", "a"], "give -k or --centres"),
        (["run", "job.py", "a", "--format", "xml"], "'parquet'"),
    ],
)
def test_a_bad_command_line_exits_with_2(arguments, message):
    done = invoke(*arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_output_file(write, tmp_path):
    arguments = ["wordcount", write("a a =A1"), "-o", tmp_path / "out.tsv"]
    assert (gpmr(*arguments).stdout, gpmr(*arguments).returncode) == ("", 1)
    assert gpmr(*arguments, "--overwrite").returncode == 0
    assert (tmp_path / "out.tsv").read_text() == "a\t2\n\\=A1\t1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wordcount", "missing.txt"], "missing.txt: no such file"),
        (["wordcount", "input.txt", "*.log"], "*.log matches no files"),
        (["wordcount", "input.txt", "--device", "cuda"], "cannot use cuda"),
        (["wordcount", "input.txt", "-o", "no/out.tsv"], "there is no folder no"),
        (["stats", "input.txt", "-o", "out.tsv"], "input.txt, line 2: cannot read 'b;x1'"),
    ],
)
def test_bad_input_gets_one_message_and_no_answer(write, tmp_path, arguments, message):
    path = write("a;1\nb;x1\nc;2\n")
    done = gpmr(*arguments, cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_doctor_reports_a_missing_compiler():
    done = gpmr("doctor", env=os.environ | {"CXX": "no-such-compiler"})
    assert done.returncode == 0
    assert "python  ok" in done.stdout
    assert "cpu     missing  no C++ compiler was found; install" in done.stdout


@pytest.mark.parametrize("arguments", [["wordcount"], ["grep", "-i", "^kö|^="]])
def test_a_terminal_gets_progress_and_no_control_codes(write, arguments):
    ours, theirs = pty.openpty()
    command = [*GPMR, *arguments, write("= count \x1b]0;title\x07 [bold]")]
    shown = b""
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert all(part in shown for part in (b"left", b"count", b"[bold]", rb"\x1b]0;title\x07"))
    assert b"\x1b]0" not in shown


def test_a_closed_pipe_is_not_an_error(write):
    command = [*GPMR, "wordcount", write(" ".join(map(str, range(100_000))))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0\t1\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "gpmr", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "wordcount" in done.stdout
    assert not any(name in done.stderr for name in ("cupy", "pyarrow", "loky"))


ENDLESS = """
import sys, gpmr

def endless(n):
    while n >= 0:
        n = (n * 5 + 1) % 1024
    return n, 1

def started(done, total):
    print("running", flush=True)

with gpmr.Engine(sys.argv[1], max_workers=2) as engine:
    try:
        gpmr.from_items([1, 2, 3]).map(endless).reduce(gpmr.Sum()).run(engine, progress=started)
    except KeyboardInterrupt:
        print("stopped", flush=True)
    print(gpmr.from_items([-1]).map(endless).reduce(gpmr.Sum()).run(engine).to_dict())
"""


def test_ctrl_c_ends_a_loop_that_never_would_and_the_engine_still_works(device, write):
    command = [sys.executable, write(ENDLESS, "job.py"), device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for _ in range(10):
                assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0].endswith("stopped\n{-1: 1}\n")
        finally:
            process.kill()
    assert process.returncode == 0


def test_ctrl_c_stops_the_command_while_it_waits_for_input(device, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    command = [*GPMR, "wordcount", pipe, "--device", device]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process,
        pipe.open("w"),
    ):
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == b""
    assert process.returncode == 130
