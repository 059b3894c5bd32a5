"""A refused function's obstacles are all listed at once, and none that only follows from another.

A line that is an obstacle ends in a comment with a part of each message for it, between bars.
"""

import ast
import hashlib
import inspect
import json
import logging
import random
import re
import runpy
from os.path import abspath as file_name

import pytest

import gpmr
from tests.helpers import lazy_programs

LOG = logging.getLogger(__name__)
IMAGINARY = 2j
LINES = gpmr.from_items(["a b"])


def listed(job):
    """Return the line number and the text of each obstacle that `explain()` lists."""
    text = job.explain()
    found = re.findall(r"(\S+), line (\d+): cannot compile (.*)", text)
    assert not [file for file, _, _ in found if "/gpmr/compiler/" in file]
    return [(int(line), message) for _, line, message in found]


def marked(*functions):
    for function in functions:
        lines, first = inspect.getsourcelines(function)
        for number, line in enumerate(lines, first):
            if comment := line.partition("  # ")[2].strip():
                yield from ((number, part) for part in comment.split(" | "))


def tidied(text):
    LOG.critical(text)  # a call to LOG.critical that every record reaches;
    return text.strip()


def in_a_row(line):
    digest = hashlib.sha3_256(line.encode()).hexdigest()  # a call to hashlib.sha3_256;
    name = tidied(line).expandtabs()  # `tidied(line).expandtabs()`
    if digest.startswith("a") and len(name) > 2:
        yield file_name(digest), IMAGINARY  # a call to file_name; | in `IMAGINARY`
    else:
        yield tidied(line), {"a": hash(name), "b": id(line) or dir(line)}  # hash | id | dir
    yield [word[:1] for word in line.split()], len(digest)  # list in a key, in `([word[:1] for


def in_loops(line):
    previous, words = None, []
    for at, word in enumerate(line.split()):
        if at:
            yield previous + 1, 1
        previous = hash(word)  # hash
        word = word.expandtabs()  # `word.expandtabs()`
        words.append(word)
    yield words[0].upper(), sum(word for word in line.split())  # with int, str, in `sum(
    numbers = [id(word) for word in line.split()]  # id
    yield numbers[0] + 1, sorted(line, key=hash)  # in `sorted(line, key=hash)`


def in_refused_statements(line):
    with open(line) as file:  # `with open(line) as file`
        for row in file:
            yield row.strip(), line.isidentifier()  # `line.isidentifier()`
    first, *others = len(line)  # `first, *others = len(line)`
    for part in len(others[0] + first), len(line):
        del part.real  # `del part.real`
    for digit in len(line):  # `for digit in len(line)`
        yield digit, line + 1  # `line + 1`
    match hash(line):  # hash
        case [one, *_]:
            yield one.lower(), id(one)  # id


def in_a_record(line):
    document = json.loads(line)
    document["id"] = hash(line)  # hash
    totals = {"count": 1}
    totals["name"] = file_name(line)  # file_name
    try:
        size = int(document["size"])
    except ValueError:
        LOG.warning("CPython runs a handler that does not compile")
        size = 0
    return totals["name"].lower(), size.conjugate()  # `size.conjugate()`


@pytest.mark.parametrize(
    "functions", [(in_a_row, tidied), (in_loops,), (in_refused_statements,), (in_a_record,)]
)
@pytest.mark.parametrize("fold", [gpmr.Count(), gpmr.Collect()])
def test_explain_lists_each_obstacle_once(functions, fold):
    found, expected = listed(LINES.map(functions[0]).reduce(fold)), list(marked(*functions[::-1]))
    assert [line for line, _ in found] == [line for line, _ in expected], found
    for (_, message), (_, part) in zip(found, expected, strict=True):
        assert part in message


def test_the_error_and_the_warning_list_them_too(compiled):
    job = LINES.map(lambda line: (line.expandtabs(), callable(line)))
    both = (
        r"line \d+: cannot compile the method `expandtabs`.*\n.*cannot compile a call to callable"
    )
    with pytest.raises(gpmr.CompileError, match=both):
        job.run(compiled, strict=True)
    with pytest.warns(gpmr.PerformanceWarning, match=both):
        assert job.run(compiled).to_dict() == {"a b": False}


class WithObstacles(ast.NodeTransformer):
    """Wraps some of a function's expressions in calls of `id`."""

    def __init__(self, tree, rng):
        kinds = ast.Call | ast.BinOp | ast.Compare | ast.ListComp | ast.IfExp
        expressions = [node for node in ast.walk(tree) if isinstance(node, kinds)]
        self.chosen = rng.sample(expressions, min(3, len(expressions)))

    def visit(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("id"), [node], []) if node in self.chosen else node


@pytest.mark.large
def test_random_programs_have_only_the_obstacles_that_are_put_in(write):
    def obstacles(seed, tree, name):
        mapper = f"def mapper(call):\n    function_{seed}([], *call)\n"
        path = write(f"{lazy_programs.PRELUDE}{ast.unparse(tree)}\n{mapper}", f"{name}{seed}.py")
        calls = gpmr.from_items(lazy_programs.calls(seed))
        return [message for _, message in listed(calls.map(runpy.run_path(str(path))["mapper"]))]

    found = []
    for seed in range(40):
        if not obstacles(seed, tree := ast.parse(lazy_programs.function(seed)), "plain"):
            found += obstacles(seed, WithObstacles(tree, random.Random(seed)).visit(tree), "odd")
    assert len(found) > 60
    assert [message for message in found if not message.startswith("a call to id;")] == []
