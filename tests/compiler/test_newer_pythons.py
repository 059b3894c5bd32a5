"""What Python 3.14 has added or changed gives that Python's answer."""

import functools
import operator
import re
import subprocess
import sys

import pytest

from tests.helpers.exact import stays_compiled
from tests.helpers.plain import check

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="it needs Python 3.14")

ANNOTATED = """
import dataclasses, functools, sys, typing, gpmr

if typing.TYPE_CHECKING:
    from collections.abc import Iterator
    from decimal import Decimal

class Pair(typing.NamedTuple):
    first: int
    second: Decimal | None = None

@dataclasses.dataclass
class Scale:
    factor: Decimal
    def of(self, n: Decimal) -> Decimal:
        return self.factor * n

scale = Scale(10)

def mapper(n: int, *, more: Decimal = 1) -> Iterator[tuple[int, int]]:
    def inner(x: Decimal) -> Decimal:
        return x + more
    yield inner(n), scale.of(Pair(n).first)

def reducer(key, values: Iterator[int]):
    yield key, sorted(values)[-1]

job = gpmr.from_items([1, 2]).map(mapper).reduce(reducer)
print(job.run(gpmr.Engine(sys.argv[1]), strict=True, checkpoint=sys.argv[2]).to_dict())
"""


def test_annotations_may_name_what_is_not_imported(device, write, tmp_path):
    command = [sys.executable, write(ANNOTATED, "job.py"), device, tmp_path / "checkpoint"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.stderr, done.stdout) == ("", "{2: 10, 3: 20}\n")


def test_the_new_anchors_and_sums_compile(compiled):
    def function(text):
        total = sum([1e100, len(text), -1e100])
        return bool(re.search(r"a\z", text)), len(re.findall(r"\B", text)), total

    stays_compiled(compiled, function, ["", "a", "ba\n", "ab a"])


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
@pytest.mark.parametrize(
    "mapper",
    [
        lambda n: (f"{n / 7:.9_f}", 1),
        lambda n: (sum(map(operator.add, range(n), range(2), strict=True)), 1),
        lambda n: (functools.partial(divmod, functools.Placeholder, 2)(n), 1),
    ],
)
def test_new_arguments_are_not_taken_for_old_ones(compiled, mapper):
    check(compiled, [1, 2, 3], mapper, skip=True, strict=False)
