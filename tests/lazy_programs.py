"""Random functions that log their effects, so that their result shows what ran and in what order.

They share iterators and leave them half used, change what an iterator has yet to read, fail
part-way under `try`, and assign from closures to variables whose types were just tested.

A function is expanded from the grammar below, in which `<sort>` is a hole for a form of that sort
and `$name` is a variable that is new in each use of a form. Every function ends: `xs` and the
other containers grow only up to a limit.
"""

import random
import re
from contextlib import suppress
from itertools import count
from textwrap import indent

IMPORTS = """\
import operator
import re
from collections import Counter
from contextlib import suppress
from functools import reduce
from heapq import nlargest, nsmallest
from itertools import accumulate, chain, combinations, groupby, islice, pairwise
from itertools import permutations, product
from statistics import median
"""

# A function starts with those of these definitions that it names. Each may name earlier ones.
_DEFINITIONS = {
    "xs": "xs = list(numbers)",
    "rows": "rows = [xs, [n, 1]]",
    "words": "words = line.split()",
    "table": "table = {1: n, 2: 0, 3: 1}",
    "members": "members = {1, 2, 3}",
    "tally": "tally = Counter(numbers)",
    "it": "it = iter(xs)",
    "unread": "unread = iter(words)",
    "k": "k = 1",
    "x": "x = 0",
    "v": "v = limit if n else line",
    "u": "u = n",
    "seen": "def seen(item):\n    log.append(item)\n    return item",
    "parsed": "def parsed(word):\n    log.append(word)\n    return int(word)",
    "inverse": "def inverse(item):\n    log.append(item)\n    return 2 // item",
    "counted": "def counted(item):\n    nonlocal k\n    k += 1\n    return item + k",
    "retyped": "def retyped():\n    nonlocal v\n    v = 'new' if n > 1 else n\n    return n != 1",
    "traced": (
        "def traced(items):\n    log.append('start')\n    for item in items:\n"
        "        log.append(item)\n        yield item\n        log.append('resumed')\n"
        "    log.append('end')"
    ),
    "varied": "def varied():\n    yield 1\n    if n:\n        yield 'a'\n    if n > 1:\n        yield",
}

# It ends by logging what is left in each of them.
_REMAINS = {
    **{name: f"log.append({name})" for name in ("k", "x", "v", "u")},
    **{name: f"log.extend({name})" for name in ("xs", "it", "unread")},
    **{name: f"log.extend({name}.items())" for name in ("table", "tally")},
    "members": "log.extend(a in members for a in range(6))",
}

# The forms that end the expansion of a sort. A sort without an entry always uses `_FORMS`.
_LEAVES = {
    "int": ["n", "n", "k", "x", "0", "1", "2", "len(xs)", "seen(n)"],
    "sequence": ["xs", "xs", "xs", "numbers", "(n, 1, 1)", "range(n)"],
    "iterator": [
        *("it", "it", "it", "map(parsed, words)", "map(int, unread)", "map(inverse, xs)"),
        *("map(seen, it)", "traced(xs)", "traced(it)", "iter(xs)"),
    ],
    "pairs": ["zip(it, it)", "enumerate(<ints>)", "table.items()", "pairwise(<ints>)"],
    "function": ["seen", "seen", "inverse", "counted", "abs"],
    "test": ["n", "n > 1", "x % 2", "k > 1", "<type_test>", "retyped()"],
    "mixed": ["v", "u", "n", "line", "limit", "None", "0.5", "True"],
    "statement": ["<change>", "<change>", "<rebinding>", "log.append(<int>)", "log.append(v)"],
}

_FORMS = {
    "int": [
        *("<function>(<int>)", "(<int> + <int>)", "(<int> if <test> else <int>)", "(k := <int>)"),
        *("next(<iterator>, -1)", "next(it, <int>)", "sum(<ints>)", "xs.pop()", "xs[<int>]"),
        *("table[<int>]", "table.pop(<int>, <int>)", "table.setdefault(<int> % 5, <int>)"),
    ],
    "count": ["0", "1", "2", "2", "n", "n", "limit", "<int>"],
    "sequence": [
        *("[<int>, <int>]", "(<int>, <int>)", "list(<ints>)", "xs[1:]", "range(<int> % 4)"),
        *("[<function>(a) for a in <ints>]", "(xs if <test> else [n])", "[*<ints>, <int>]"),
    ],
    "ints": [
        *["<iterator>"] * 9,
        *("<sequence>", "<sequence>", "<collection>"),
    ],
    "collection": ["table", "table.keys()", "table.values()", "members", "tally"],
    "iterator": [
        *("iter(<ints>)", "traced(<ints>)", "map(<function>, <ints>)", "reversed(<sequence>)"),
        *("map(<operator>, <ints>, <ints>)", "filter(<function>, <ints>)", "filter(None, <ints>)"),
        *("(<function>(a) + <int> for a in <ints>)", "(a for a in <ints> if <test>)"),
        *("(a + b for a in <ints> for b in <ints>)", "(a - b for a, b in <pairs>)"),
        *("chain(<ints>, <ints>)", "chain.from_iterable(<nested>)", "islice(<ints>, <count>)"),
        *("accumulate(<ints>)", "accumulate(<ints>, <operator>)", "(a for a, _ in <groups>)"),
        *("tally.elements()", "reversed(table)", "iter(<collection>)", "map(sum, <nested>)"),
        "(parsed(m[0]) for m in re.finditer(r'\\w', line))",
    ],
    "pairs": [
        *("zip(<ints>, <ints>)", "zip(<ints>, <ints>)", "zip(<ints>, <ints>, strict=True)"),
        *("zip(*[iter(<sequence>)] * 2)", "zip(*[<iterator>] * 2)", "zip(*(<ints>, <ints>))"),
        *("zip(*rows)", "enumerate(<ints>)", "enumerate(<ints>, <int>)", "pairwise(<ints>)"),
        *("product(<ints>, <ints>)", "combinations(<ints>, 2)", "permutations(<ints>, 2)"),
        *("((a, sum(b)) for a, b in <groups>)", "((a, next(b, -1)) for a, b in <groups>)"),
    ],
    "groups": ["groupby(<ints>)", "groupby(<ints>, <function>)"],
    "nested": [
        *("rows", "<pairs>", "(b for _, b in <groups>)", "(range(a % 3) for a in <ints>)"),
        *("[it, it]", "(xs, <sequence>)", "zip(*<pairs>)", "combinations(<ints>, 3)"),
    ],
    "function": ["(lambda a: a % 2)", "(lambda a: a + <int>)", "(lambda a: next(it, a))"],
    "operator": ["operator.add", "max", "(lambda a, b: <function>(a) - b)"],
    "test": [
        *("(<test> and <test>)", "(<test> or <test>)", "(not <test>)", "<int> < <int>"),
        *("(<type_test> and <test>)", "(<type_test> or <test>)", "<int> in <ints>"),
        *("(<type_test> and <retyping>)", "(<type_test> or <retyping>)"),
    ],
    "type_test": [
        *("isinstance(v, int)", "isinstance(v, str)", "isinstance(v, (str, float))", "v"),
        *("v is None", "v is not None", "not v", "type(v) is int", "isinstance(u, int)"),
    ],
    "retyping": [
        *("retyped()", "not retyped()", "(v := <mixed>)", "[v := <mixed> for _ in numbers]"),
        "any(retyped() for _ in <ints>)",
    ],
    "mixed": [
        *("(<mixed> if <test> else <mixed>)", "(<mixed> or <mixed>)", "(<mixed> and <mixed>)"),
        *("next(varied())", "next(unread, None)", "(1 if <type_test> else 'b')", "<int>"),
    ],
    "set": ["members", "frozenset(xs)", "table.keys()", "{1, n}"],
    "error": [
        *("ValueError", "ZeroDivisionError", "(ValueError, ArithmeticError)", "LookupError"),
        *("Exception", "Exception", "Exception", "BaseException"),
    ],
    "handler": ["except <error>:", "except <error>:", "except:"],
    "leave": ["break", "break", "continue", "raise ValueError"],
    "change": [
        *("if len(xs) < 8: xs.append(<int>)", "if len(xs) < 8: xs.insert(0, <int>)", "xs.clear()"),
        *("if xs: xs.pop()", "if xs: del xs[0]", "if xs: xs[-1] = <int>", "xs.reverse()"),
        *("xs.sort()", "xs = [<int>, 5]", "if words: words.pop()", "rows[-1] = [<int>]"),
        *("rows.reverse()", "next(it, None)", "next(unread, None)", "it = iter(<sequence>)"),
        *("table[2] = <int>", "table[n] = 4", "table.pop(n, None)", "members.add(n)"),
        *("members.discard(n)", "tally[1] += 1", "k += <int>", "x = <int>"),
    ],
    "rebinding": ["v = <mixed>", "u = <mixed>", "u, v = v, u", "retyped()", "k = <int>"],
    "statement": [
        *["<use>"] * 5,
        *["$held = <ints>\n<change>\n<use $held>"] * 3,
        *["$held = <pairs>\n<change>\n<use_pairs $held>"] * 2,
        "$held = <iterator>\n<statement>\n<use $held>",
        "$held = <iterator>\n<use $held>\n<use $held>",
        "$held = <iterator>\nif <test>:\n    <use $held>",
        "$held = <iterator>\n$outer = <wrapper $held>\n<change>\n<use $outer>",
        "$held = <iterator>\ntry:\n    <use $held>\n<handler>\n    log.append('caught')",
        *["try:\n    <use>\n<handler>\n    log.append('caught')"] * 2,
        "try:\n    <block>\n<handler>\n    <statement>\nelse:\n    <statement>",
        "with suppress(<error>):\n    <block>",
        *["<use_pairs>"] * 2,
        *["<use_groups>"] * 2,
        *["<generator $make>\n<use $make(<ints>)>"] * 3,
        "<generator $make>\n$held = $make(<ints>)\n<change>\n<use $held>",
        "def $take(items):\n    nonlocal ...\n    <change>\n    <use items>\n$take(<ints>)",
        "def $make(items):\n    return <wrapper items>\n<use $make(<ints>)>",
        "def $call(a):\n    nonlocal ...\n    <block>\n    return a\n<use map($call, <ints>)>",
        *["<closure>"] * 4,
        *["<narrowing>"] * 4,
        "while len(log) < 40 and (u := next(it, None)) is not None:\n    <block>\n    seen(u)",
        "log.append(isinstance(<set> <set_operator> <set>, set))",
    ],
    "set_operator": ["|", "&", "-", "^"],
    "narrowing": [
        "if <test>:\n    log.append(v)\n    <statement>\nelse:\n    log.append('no')\n    log.append(v)",
        "if <type_test> and <retyping>:\n    log.append(v)",
        "if <type_test> or <retyping>:\n    pass\nelse:\n    log.append(v)",
        "if <type_test>:\n    <rebinding>\n    log.append(v)",
        "log.append(v if <test> else 'no')",
        "log.append(<test> and v)",
        "assert <test>\nlog.append(v)",
        "for _ in numbers:\n    if <test>: continue\n    log.append(v)\n    <rebinding>",
        "$held = (v for _ in numbers)\nif <type_test>:\n    <rebinding>\n    log.extend($held)",
        "while len(log) < 9 and <test>:\n    log.append(v)\n    <rebinding>",
    ],
    "closure": [
        "for $item in <assorted>:\n    $kept = <constant $item>\n"
        "    def $read():\n        return $kept\nlog.append($read())",
        "for $item in <assorted>:\n    $kept = <constant $item>\n    $read = lambda: $kept\n"
        "    if <test>: break\nlog.append($read())",
        "$kept = <mixed>\ndef $write():\n    nonlocal $kept\n    $kept = <mixed>\n"
        "if <test>: $write()\nlog.append($kept)",
        "def $read():\n    return <mixed>\n<statement>\nlog.append($read())",
        "def $make(a):\n    return lambda: a\n$one = $make(<mixed>)\n$two = $make(<mixed>)\n"
        "log.extend(($one(), $two()))",
        "def $bump():\n    nonlocal ...\n    <statement>\n    return k\n"
        "log.extend((k, v, $bump(), k, v))",
        "def $bump():\n    nonlocal ...\n    <change>\n    return 1\nk += $bump()",
        "def $bump():\n    nonlocal ...\n    <change>\n    return 1\nlog.extend(xs + [$bump()])",
    ],
    "assorted": ["varied()", "varied()", "(1, 'a')", "chain((n,), words)", "[v, <mixed>]"],
}

# These forms have an argument, `@`. A hole gives it after a space, or leaves it to `_ARGUMENTS`.
_ARGUMENTS = {"use": "<ints>", "use_pairs": "<pairs>", "use_groups": "<groups>"}
_FORMS |= {
    "constant": ["1 if isinstance(@, int) else 2", "isinstance(@, str)", "@ is None", "@"],
    "wrapper": [
        *("map(<function>, @)", "filter(<function>, @)", "iter(@)", "islice(@, <count>)"),
        *("(a + k for a in @)", "chain(<ints>, @)", "accumulate(@)", "traced(@)"),
    ],
    "use": [
        *["log.append(<summary @>)"] * 4,
        *["log.extend(<listing @>)"] * 4,
        *["<update @>"] * 3,
        "for x in @:\n    log.append(x)\n    <statement>",
        "for x in @:\n    <change>\n    log.append(x)",
        "for x in @:\n    log.append(x)\n    if <test>: <leave>\nelse:\n    log.append('else')",
        "for x in @:\n    break",
        "for x in @:\n    try:\n        inverse(x)\n    <handler>\n        <leave>",
        "for x in @:\n    <use>\n    if <test>: <leave>",
        "log.append(next(iter(@), None))",
        "<targets> = @",
    ],
    "targets": ["x, k", "x, *_", "x, *_, k", "(x,)"],
    "summary": [
        *("sum(@)", "sum(@, <int>)", "any(@)", "all(@)", "<int> in @", "next(iter(@))", "min(@)"),
        *("max(@, default=<int>)", "max(@, key=<function>)", "median(@)", "len(set(@))"),
        *("reduce(<operator>, @)", "reduce(<operator>, @, <int>)", "'-'.join(map(str, @))"),
        *("<own_set>.<set_test>(@)", "<own_set>.<set_test>(@)", "len(<own_set>.<set_method>(@))"),
        "sum(<own_set>.intersection(@))",
    ],
    "listing": [
        *("list(@)", "list(@)", "tuple(@)", "[*@, <int>]", "sorted(@, key=<function>)"),
        *("nlargest(<count>, @)", "nsmallest(<count>, @)", "nsmallest(n, @, key=<function>)"),
        *("islice(@, <count>)", "dict.fromkeys(@)", "Counter(@).most_common(<count>)"),
        "{seen(a): <int> for a in @}.items()",
    ],
    "own_set": ["members", "{1}", "{1, n}"],
    "set_method": ["union", "intersection", "difference", "symmetric_difference"],
    "set_test": ["isdisjoint", "issubset", "issuperset"],
    "update": [
        *("members.update(@)", "members.difference_update(@)", "members.intersection_update(@)"),
        *("tally.update(@)", "tally.subtract(@)", "xs.extend(islice(@, max(8 - len(xs), 0)))"),
        *("log.extend(@)", "log.extend(@)"),
    ],
    "use_pairs": [
        *("log.extend(@)", "log.extend(dict(@).items())", "table.update(@)"),
        "log.append(next(iter(@), None))",
        "for x, k in @:\n    log.append((x, k))\n    <statement>",
        "for x, k in @:\n    log.append((x, k))\n    if <test>: <leave>",
    ],
    "use_groups": [
        "for x, $group in @:\n    log.append(x)\n    <use $group>",
        "for x, $group in @:\n    log.append(next($group))\n    <statement>",
        "for x, _ in @:\n    log.append(x)\n    if <test>: <leave>",
        "log.extend([(a, len(list(b))) for a, b in @])",
        "log.extend(a for _, b in list(@) for a in b)",
    ],
    "generator": ["def @(items):\n    nonlocal ...\n    <yielding>"],
    "yielding": [
        "<statement>\nyield <int>\n<statement>\nyield from items",
        "yield from <wrapper items>\n<statement>",
        "for a in items:\n    if <test>: return\n    yield a\n    <statement>",
        "for a in items:\n    try:\n        yield inverse(a)\n    <handler>\n        seen('inner')",
        "try:\n    yield <int>\n    yield from items\n<handler>\n    <statement>",
        "with suppress(<error>):\n    yield from items\nlog.append('after')",
    ],
    "body": [*["try:\n    <block>\nexcept Exception:\n    log.append('failed')"] * 4, "<block>"],
    "block": ["<statement>", "<statement>\n<statement>"],
}

_HOLE = re.compile(r"<(\w+)(?: ((?:<\w+>|[^<>])+))?>")
_NAME = re.compile(r"(?<![$<\w])\w+")
_ASSIGNED = ("xs", "it", "k", "x", "v", "u")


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
        filled = _HOLE.sub(lambda hole: self._fill(*hole.groups(), depth), text)
        return indent(filled, line.removesuffix(text))

    def _fill(self, sort, argument, depth):
        argument = self.expand(argument or _ARGUMENTS.get(sort, ""), depth)
        ends = depth > 0 and sort in _LEAVES and self._rng.random() < 0.2 + 0.3 * depth
        forms = (_LEAVES if ends else _FORMS)[sort]
        # A fault shows only where two parts of a function touch the same thing.
        weights = [1 if self._named.isdisjoint(_NAME.findall(form)) else 2 for form in forms]
        (form,) = self._rng.choices(forms, weights)
        return self.expand(form, depth + (sort in _LEAVES)).replace("@", argument)


def _completed(body):
    """Return the body after the definitions that it needs, and before the log of their remains."""
    for name, definition in reversed(_DEFINITIONS.items()):
        if name in _NAME.findall(body):
            body = f"{definition}\n{body}"
    named = _NAME.findall(body)
    assigned = ", ".join(name for name in _ASSIGNED if name in named)
    body = body.replace("nonlocal ...", f"nonlocal {assigned}" if assigned else "pass")
    remains = [line for name, line in _REMAINS.items() if name in named]
    return "\n".join([body, *remains])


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
    """Return arguments for a function. Zeros and words that are no numbers make it fail part-way."""
    rng = random.Random(seed)

    def call():
        numbers = rng.choices([0, 1, 1, 1, 2, 2, 3, 5], k=rng.randint(0, 6))
        line = " ".join(rng.choices("11223x", k=rng.randint(0, 5)))
        return numbers, line, rng.choice([-1, 0, 0, 1, 1, 2, 2, 3]), rng.choice([None, 0, 2])

    return [call() for _ in range(24)]
