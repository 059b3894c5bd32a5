"""Functions compile where Python keeps no source for them."""

import os
import pty
import re
import select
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


def at_the_prompt(lines, prompt, home, **settings):
    """Type each line when `prompt` has matched once more, and return what the terminal got."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    settings |= {"HOME": str(home)}
    with subprocess.Popen([sys.executable], env=os.environ | settings, **streams) as python:
        os.close(theirs)
        output = b""
        try:
            for count, line in enumerate([*lines, "exit()"]):
                while len(re.findall(prompt, output)) <= count:
                    assert select.select([ours], [], [], 60)[0], output
                    output += os.read(ours, 1 << 16)
                os.write(ours, f"{line}\n".encode())
        finally:
            python.kill()
            os.close(ours)
    return output.decode()


def test_at_the_basic_prompt(tmp_path):
    pytest.importorskip("readline")
    settings = {"PYTHON_BASIC_REPL": "1", "TERM": "dumb"}
    output = at_the_prompt(TYPED.splitlines(), rb">>> |\.\.\. ", tmp_path, **settings)
    assert verdicts(output) == VERDICTS


@pytest.mark.skipif(sys.version_info < (3, 13), reason="Python 3.13 brought this prompt")
def test_at_the_new_prompt(tmp_path):
    lines = [
        "import gpmr",
        "def verdict(fn): print(gpmr.from_items([1]).map(fn).explain())\n",
        "def mapper(n): yield n, 1\n",
        "first = mapper",
        "def mapper(n): yield str(n), 1\n",
        "verdict(first); verdict(mapper); verdict(lambda n: (n / 2, 1))",
    ]
    welcomes_pastes = rb"\x1b\[\?2004h"  # the prompt itself is drawn again at each key
    output = at_the_prompt(lines, welcomes_pastes, tmp_path, TERM="xterm", PYTHON_BASIC_REPL="")
    assert re.findall(r"compiles, with keys of type (\w+)", output) == ["int", "str", "float"]


def test_in_a_timed_cell(tmp_path):
    pytest.importorskip("IPython")
    command = [sys.executable, "-c", TIMED.format(typed=TYPED)]
    settings = os.environ | {"IPYTHONDIR": str(tmp_path)}
    assert verdicts(subprocess.check_output(command, env=settings, text=True)) == VERDICTS
