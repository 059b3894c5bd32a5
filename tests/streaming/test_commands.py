"""One command over pipes: any order of reading and writing, failures, and its standard error."""

import os
import pickle
import time
from itertools import repeat

import psutil
import pytest

import gpmr
from gpmr.streaming import pipes
from gpmr.streaming.commands import CommandError, CommandRun


@pytest.fixture(params=["native", "python"], autouse=True)
def exchange(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(pipes, "_native", lambda: None)


def shell(script, **options):
    return CommandRun(["sh", "-c", script], **options)


def output_of(run, buffers=(), **options):
    return b"".join(map(bytes, run.output(buffers, **options)))


def has_ended(pid):
    for _ in range(1000):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def test_the_output_comes_in_whole_lines_however_long_they_are():
    text = b"".join(b"\xff" * (n * n % 5000) + b"\r\n" for n in range(700)) + b"last"
    pieces = [text[at : at + 70_001] for at in range(0, len(text), 70_001)]
    found = list(map(bytes, CommandRun(["cat"]).output([b"", *pieces], size=1000)))
    assert all(piece.endswith(b"\n") for piece in found)
    assert b"".join(found) == text + b"\n"


def test_a_command_may_write_much_before_it_reads(capsys):
    script = "yes out | head -n 500000; yes err | head -n 100000 >&2; wc -l"
    found = output_of(shell(script), [b"line\n" * 500_000])
    assert found.split() == [b"out"] * 500_000 + [b"500000"]
    assert capsys.readouterr().err == "err\n" * 100_000


def test_a_command_may_exit_before_an_endless_input_does():
    assert output_of(CommandRun(["head", "-n", "2"]), repeat(b"a\n" * 999)) == b"a\na\n"


def test_a_command_that_closes_its_output_still_gets_all_its_input(tmp_path):
    run = shell('exec >&- 2>&-; cat > "$NAME"', cwd=str(tmp_path), env=os.environ | {"NAME": "a b"})
    assert output_of(run, [b"x" * 1_000_000]) == b""
    assert (tmp_path / "a b").stat().st_size == 1_000_000


def test_reports_are_counted_and_other_lines_are_shown(capsys):
    lines = [
        *["reporter:counter:Words,long ones,2"] * 30_000,
        *("reporter:status:first", "hello", "reporter:counter:Words,long ones,-1\r"),
        *("reporter:counter:no amount", "reporter:status:at: the end", "reporter:counter:a,b,0"),
    ]
    run = shell("cat >&2")
    output_of(run, ["\n".join(lines).encode()])
    assert dict(run.reporter.counters) == {("Words", "long ones"): 59_999, ("a", "b"): 0}
    assert run.reporter.status == "at: the end"
    assert capsys.readouterr().err == "hello\nreporter:counter:no amount\n"


def test_a_failure_gives_the_status_the_place_and_the_last_messages(capsys):
    run = shell("seq 100 >&2; exit 3", role="the mapper", place=lambda: "a.txt, line 7")
    with pytest.raises(gpmr.Error) as caught:
        output_of(run, repeat(b"a\n"))
    error = pickle.loads(pickle.dumps(caught.value))
    first, *rest = str(error).split("\n")
    assert first == "a.txt, line 7: the mapper `sh -c 'seq 100 >&2; exit 3'` exited with status 3"
    assert (error.status, rest) == (3, [str(n) for n in range(81, 101)])
    assert capsys.readouterr().err == ""


def test_a_signal_is_a_failure_even_if_the_command_may_fail():
    with pytest.raises(CommandError, match="ended by signal 11"):
        output_of(shell("kill -SEGV $$", may_fail=True))
    assert output_of(shell("echo a; exit 1", may_fail=True)) == b"a\n"


def test_a_failed_command_is_not_waited_for_because_of_its_children():
    with pytest.raises(CommandError, match="status 2") as caught:
        output_of(shell("sleep 600 & echo $! >&2; exit 2"))
    assert has_ended(int(str(caught.value).split()[-1]))


def test_closing_the_output_kills_the_command_and_its_children():
    output = shell("sleep 600 & echo $!; yes").output([], size=100)
    child = int(bytes(next(output)).split()[0])
    output.close()
    assert has_ended(child)


def test_a_silent_command_can_be_interrupted():
    checks = iter(range(3))
    with pytest.raises(IndexError):
        output_of(CommandRun(["sleep", "600"]), check=lambda: [0, 1][next(checks)])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [(b"#!/no/python\n", "'#!/no/python', names a program"), (b"#!/bin/sh\r\n", "line endings")],
)
def test_a_script_that_cannot_start_says_why(tmp_path, text, complaint):
    (script := tmp_path / "script").write_bytes(text)
    script.chmod(0o755)
    with pytest.raises(CommandError, match=complaint):
        output_of(CommandRun([str(script)]))


def test_a_script_without_a_first_line_is_the_shells(tmp_path):
    (script := tmp_path / "script").write_text('echo "$1"')
    script.chmod(0o755)
    assert output_of(CommandRun([str(script), "$HOME; *"])) == b"$HOME; *\n"
