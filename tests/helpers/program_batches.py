"""Compares the functions of `lazy_programs` with CPython, many of them in one build.

`python -m tests.helpers.program_batches SEED [DEVICE]` prints one function and compares it alone.
"""

import runpy
import sys
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import gpmr
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.program import compile_emitting
from gpmr.io.memory.items import ItemSource
from gpmr.model.plan import Udf
from tests.helpers import lazy_programs
from tests.helpers.exact import outcome

# The functions share the log, and the code that prints it, which would take longest to build.
_MAPPER = """
def mapper(record):
    key, seed, (numbers, line, n, limit) = record
    log = []
{branches}
    return key, repr(log)
"""
_BRANCH = "    if seed == {0}: function_{0}(log, numbers, line, n, limit)"


class Batch:
    """One mapper that calls the function of each seed, and the records that choose among them."""

    def __init__(self, seeds, folder):
        self._seeds, self._folder = seeds, folder
        path = folder / f"functions_{seeds[0]}_to_{seeds[-1]}.py"
        mapper = _MAPPER.format(branches="\n".join(map(_BRANCH.format, seeds)))
        path.write_text(
            "\n".join([lazy_programs.PRELUDE, *map(lazy_programs.function, seeds), mapper])
        )
        self._mapper = runpy.run_path(str(path))["mapper"]
        self._records = [
            (f"{seed} {row}", seed, call)
            for seed in seeds
            for row, call in enumerate(lazy_programs.calls(seed))
        ]

    def compiles(self):
        """Return whether the compiler accepts the mapper. Nothing is built."""
        with self._blamed():
            try:
                compile_emitting(Udf(self._mapper), ItemSource(self._records).layout())
            except Unsupported:
                return False
        return True

    def check(self, engine):
        """Assert that each record gives CPython's log or fails as there, and return the reports."""
        with self._blamed():
            try:
                result = self._run(engine)
            except gpmr.Error as error:
                if len(self._seeds) == 1:
                    raise
                reports = [report for half in self._halves() for report in half.check(engine)]
                if not isinstance(error, gpmr.CompileError):  # only together are they too much
                    raise
                return reports
        found = result.to_dict()
        for record in self._records:
            key, seed, call = record
            expected = outcome(self._mapper, record)
            given = repr((key, found[key])) if key in found else None
            assert given == expected, (
                f"{describe(seed)}\nnumbers, line, n, limit = {call}\n"
                f"CPython:  {expected or 'an error'}\ncompiled: {given or 'an error'}"
            )
        return [result.report]

    def _run(self, engine):
        job = gpmr.from_items(self._records).map(self._mapper)
        with warnings.catch_warnings(action="ignore", category=gpmr.PerformanceWarning):
            return job.run(engine, strict=True, on_error="skip")

    def _halves(self):
        middle = len(self._seeds) // 2
        return [Batch(part, self._folder) for part in (self._seeds[:middle], self._seeds[middle:])]

    @contextmanager
    def _blamed(self):
        """Add the function's source to a crash, if the batch has only one."""
        try:
            yield
        except Exception as error:
            if len(self._seeds) == 1:
                error.add_note(describe(self._seeds[0]))
            raise


def describe(seed):
    """Return the function of a seed, and the command that compares it alone."""
    command = f"python -m tests.helpers.program_batches {seed} [DEVICE]"
    return f"{command} replays\n\n{lazy_programs.function(seed)}"


def replay(seed, device="cpu"):
    """Compare one function, and print it with the number of its records that were handed back."""
    with tempfile.TemporaryDirectory() as folder, gpmr.Engine(device) as engine:
        (report,) = Batch([int(seed)], Path(folder)).check(engine)
    print(lazy_programs.function(int(seed)))
    print(f"It agrees with CPython, which ran {report.interpreted} of {report.records} records.")


if __name__ == "__main__":
    replay(*sys.argv[1:])
