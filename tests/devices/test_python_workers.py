"""Python workers see the caller's world, work after a fork, and end with their driver."""

import subprocess
import sys

import psutil
import pytest

import gpmr
from tests.helpers import process_state

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")


@pytest.fixture(scope="module", params=[1, 2], ids=["one device", "two devices"])
def workers(request):
    with gpmr.Engine(["cpu"] * request.param, max_workers=2, chunk_size="64kB") as engine:
        yield engine


@pytest.mark.parametrize("world", process_state.ALL)
def test_workers_see_what_the_caller_sees(workers, world, tmp_path, monkeypatch):
    world(workers, process_state.Project(tmp_path, monkeypatch), monkeypatch)


SCRIPT = """
import dataclasses, functools, gpmr

@functools.lru_cache(maxsize=100)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

@dataclasses.dataclass
class Term:
    n: int
    @functools.cached_property
    def value(self):
        return fibonacci(self.n) + OFFSET

def mapper(term):
    return isinstance(term, Term), Term(term.n + 1)

job = gpmr.from_items([Term(59)]).map(mapper).reduce(lambda key, terms: (key, terms[0].value))
for OFFSET in (0, 1):
    print(job.run(gpmr.Engine("python")).to_dict())
"""


def run(write, text, *arguments):
    command = [sys.executable, "-W", "ignore", write(text, "script.py"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=50, check=False)


def test_a_script_may_have_memoised_helpers(write):
    done = run(write, SCRIPT)
    assert (done.stderr, done.stdout) == ("", "{True: 1548008755920}\n{True: 1548008755921}\n")


FORKS = """
import multiprocessing, os, sys, gpmr

def work(text="a"):
    return gpmr.from_items([text]).map(lambda text: (text.expandtabs(), 1)).run().to_dict()

def show():
    print(work("b"), flush=True)

print(work(), flush=True)
forking = multiprocessing.get_context("fork")
if sys.argv[1] == "process":
    (child := forking.Process(target=show)).start()
    child.join()
elif sys.argv[1] == "pool":
    with forking.Pool(1) as pool:
        print(pool.apply(work, "b"), flush=True)
elif child := os.fork():
    os.waitpid(child, 0)
else:
    sys.exit(show())
print(work("c"))
"""


@pytest.mark.parametrize("how", ["process", "pool", "fork"])
def test_workers_work_after_a_fork(write, how):
    done = run(write, FORKS, how)
    assert (done.returncode, done.stdout) == (0, "{'a': 1}\n{'b': 1}\n{'c': 1}\n"), done.stderr


BUSY = """
import time, gpmr

def mapper(n):
    print("at work", flush=True)
    time.sleep(600)

gpmr.from_items([1]).map(mapper).run(gpmr.Engine("python", max_workers=2))
"""


def test_workers_end_with_their_driver(write):
    command = [sys.executable, write(BUSY, "script.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        assert driver.stdout.readline() == b"at work\n"
        children = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
        try:
            driver.communicate(timeout=50)  # the pipe is open until the last of them has ended
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            raise
    assert len(children) >= 2
