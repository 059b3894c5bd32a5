"""A process that is ended while it writes leaves no part of its output."""

import os
import signal
import subprocess
import sys

import pytest

from gpmr.io.write import atomic_output

# The signal comes when the first rows have been written.
WRITER = """
import os, signal, sys, threading, time, gpmr
from gpmr.io.write import formats

def write_and_wait(*arguments, write=formats.write):
    write(*arguments)
    os.kill(os.getpid(), {number})
    time.sleep(60)

formats.write = write_and_wait
job = gpmr.from_items([1, 2]).map(lambda n: (n, n))
def file():
    job.run(gpmr.Engine("cpu")).write("old.csv", overwrite=True)
def shards(*devices):
    job.run(gpmr.Engine(list(devices)), output="shards")
{action}
"""
NO_NAMELESS_FILES = "del os.O_TMPFILE; "


def ended(folder, number, action):
    (folder / "old.csv").write_text("old")
    program = WRITER.format(number=int(number), action=action)
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, check=False)
    return done.returncode, {
        path.name: path.is_file() and path.read_text() for path in folder.iterdir()
    }


@pytest.mark.parametrize(
    ("number", "action"),
    [
        (signal.SIGTERM, "file()"),
        (signal.SIGTERM, NO_NAMELESS_FILES + "file()"),
        (signal.SIGHUP, "shards('cpu')"),
        (signal.SIGTERM, "shards('cpu', 'cpu')"),
    ],
)
def test_the_process_dies_of_the_signal_and_leaves_nothing(tmp_path, number, action):
    assert ended(tmp_path, number, action) == (-number, {"old.csv": "old"})


def test_a_file_without_a_name_needs_no_handler(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no such files")
    action = "(thread := threading.Thread(target=file)).start(); thread.join()"
    assert ended(tmp_path, signal.SIGKILL, action) == (-signal.SIGKILL, {"old.csv": "old"})


def test_a_program_s_own_handler_is_called(tmp_path):
    action = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); shards('cpu')"
    assert ended(tmp_path, signal.SIGTERM, action) == (7, {"old.csv": "old"})


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_write_leaves_the_handlers_as_they_were(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    try:
        with atomic_output.draft_folder(str(tmp_path / "shards")):
            assert handler is signal.SIG_DFL or signal.getsignal(signal.SIGTERM) is handler
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)


def test_a_forked_child_that_is_ended_leaves_its_parent_s_draft(tmp_path):
    action = """
from gpmr.io.write import atomic_output
with atomic_output.draft_folder("shards"):
    if not os.fork():
        signal.raise_signal(signal.SIGTERM)
    os.wait()
"""
    assert ended(tmp_path, 0, action) == (0, {"old.csv": "old", "shards": False})
