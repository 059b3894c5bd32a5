"""Functions compile where Python keeps no source for them."""

import os
import pty
import subprocess
import sys

import pytest

TYPED = """\
import gpmr
def verdict(fn):
    print("is", gpmr.from_items([1]).map(fn).explain().split(": ")[1].splitlines()[0])

def mapper(n):
    yield n, 1

first = mapper
def mapper(n):
    if n:
        yield str(n), max(
1, 2)
# a comment
    else:
        yield "", 0

verdict(first)
verdict(mapper)
verdict(lambda n: (n / 2, 1))
"""
TIMED = """\
from IPython import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell({typed!r}.partition("def mapper")[0], True)
shell.run_cell("%%time\\ndef mapper(n):\\n    yield n, 1", True)
shell.run_cell("%%time\\nverdict(mapper)\\nverdict(lambda n: (str(n), 1))", True)
shell.run_cell("x = 1\\n%time verdict(lambda n: (n / 2, 1))", True)
"""
VERDICTS = [f"is compiles, with keys of type {name}" for name in ("int", "str", "float")]


def verdicts(output):
    return [line.strip() for line in output.splitlines() if line.startswith("is ")]


def test_at_the_prompt(tmp_path):
    pytest.importorskip("readline")
    ours, theirs = pty.openpty()
    settings = {"PYTHON_BASIC_REPL": "1", "TERM": "dumb", "HOME": str(tmp_path)}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([sys.executable], env=os.environ | settings, **streams) as python:
        os.close(theirs)
        output = b""
        try:
            for count, line in enumerate([*TYPED.splitlines(), "exit()"]):
                while output.count(b">>> ") + output.count(b"... ") <= count:
                    output += os.read(ours, 4096)
                os.write(ours, f"{line}\n".encode())
        finally:
            python.kill()
            os.close(ours)
    assert verdicts(output.decode()) == VERDICTS


def test_in_a_timed_cell(tmp_path):
    pytest.importorskip("IPython")
    command = [sys.executable, "-c", TIMED.format(typed=TYPED)]
    settings = os.environ | {"IPYTHONDIR": str(tmp_path)}
    assert verdicts(subprocess.check_output(command, env=settings, text=True)) == VERDICTS
