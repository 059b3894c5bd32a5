"""Random functions that log their effects, so that their result shows what ran and in what order.

They share iterators and leave them half used, change what an iterator has yet to read, fail
part-way under `try`, and assign from closures to variables whose types were just tested.
`lazy_programs.txt` has their grammar.
"""

import random
import re
from contextlib import suppress
from itertools import count
from textwrap import indent

from tests.helpers.paths import DATA

PRELUDE = """\
import operator
import re
from bisect import bisect_left
from collections import Counter
from contextlib import suppress
from functools import reduce
from heapq import nlargest, nsmallest
from itertools import accumulate, chain, combinations, groupby, islice, pairwise
from itertools import permutations, product
from math import dist, prod
from statistics import median

SIDE_LIST, SIDE_DICT = [2, 2, 0, 1], {3: 1, 1: 0}
"""

_HOLE = re.compile(r"<(\w+)(?: ((?:<\w+>|[^<>])+))?>")
_NAME = re.compile(r"(?<![$<\w])(?!def )\w+")


def _read_grammar():
    """Return each sort's forms, each repeated as often as its weight says."""
    text = (DATA / "lazy_programs.txt").read_text()
    _, *sections = re.split(r"^== (.*)", text, flags=re.MULTILINE)
    return {
        sort: [
            form
            for weight, forms in re.findall(r"^(\d+) (.*(?:\n  .*)*)", section, re.MULTILINE)
            for form in forms.replace("\n  ", "\n").split("; ") * int(weight)
        ]
        for sort, section in zip(sections[::2], sections[1::2], strict=True)
    }


_GRAMMAR = _read_grammar()
_DEFINITIONS = {_NAME.findall(form)[0]: form for form in _GRAMMAR["definition"]}
_ASSIGNED = ("xs", "it", "k", "x", "v", "u", "chosen")
_REMAINS = {
    **{name: f"log.append({name})" for name in ("k", "x", "v", "u")},
    **{name: f"for a in {name}: log.append(a)" for name in ("xs", "it", "unread")},
    **{name: f"log.extend({name}.items())" for name in ("table", "tally")},
    "members": "log.extend(a in members for a in range(6))",
}


class _Expansion:
    """The random choices for one function, and the definitions that it has named so far."""

    def __init__(self, rng):
        self._rng = rng
        self._numbers = count()
        self._named = set()

    def expand(self, form, depth=0):
        """Return the form with its holes filled and its new variables numbered."""
        self._named |= _DEFINITIONS.keys() & _NAME.findall(form)
        form = re.sub(r"\$(\w+)", rf"\g<1>{next(self._numbers)}", form)
        return "\n".join(self._line(line, depth) for line in form.split("\n"))

    def _line(self, line, depth):
        text = line.lstrip()
        filled = _HOLE.sub(lambda hole: self._fill(*hole.groups(""), depth), text)
        return indent(filled, line.removesuffix(text))

    def _fill(self, sort, argument, depth):
        argument = self.expand(argument, depth)
        leaves = _GRAMMAR.get(f"{sort} leaf")
        ends = leaves and depth and self._rng.random() < 0.15 + 0.3 * depth
        forms = leaves if ends else _GRAMMAR[sort]
        # A fault shows only where two parts of a function touch the same thing.
        weights = [1 if self._named.isdisjoint(_NAME.findall(form)) else 2 for form in forms]
        (form,) = self._rng.choices(forms, weights)
        return self.expand(form, depth + bool(leaves)).replace("@", argument)


def _completed(body):
    """Return the body after the definitions that it needs, and before the log of their remains."""
    for name, definition in reversed(_DEFINITIONS.items()):
        if name in _NAME.findall(body):
            body = f"{definition}\n{body}"
    named = _NAME.findall(body)
    assigned = ", ".join(name for name in _ASSIGNED if name in named)
    body = body.replace("nonlocal ...", f"nonlocal {assigned}" if assigned else "pass")
    return "\n".join([body, *(line for name, line in _REMAINS.items() if name in named)])


def function(seed):
    """Return the source of `function_SEED`, which takes a list for its log and one of `calls`."""
    rng = random.Random(seed)
    while True:
        body = _completed(_Expansion(rng).expand("<body>"))
        source = f"def function_{seed}(log, numbers, line, n, limit):\n{indent(body, '    ')}\n"
        with suppress(SyntaxError):  # Python forbids `:=` in the iterable of a comprehension
            compile(source, "", "exec")
            return source


def calls(seed):
    """Return arguments for a function, whose zeros and letters make it fail part-way."""
    rng = random.Random(seed)

    def call():
        numbers = rng.choices([0, 1, 1, 1, 2, 2, 3, 5], k=rng.randint(0, 6))
        line = " ".join(rng.choices("11223x", k=rng.randint(0, 5)))
        return numbers, line, rng.choice([-1, 0, 0, 1, 1, 2, 2, 3]), rng.choice([None, 0, 2])

    return [call() for _ in range(24)]
