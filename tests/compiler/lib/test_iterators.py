"""Lazy built-ins take their items, and fail, at the same moments as in CPython."""

import contextlib
import heapq
import math
import re
from collections import Counter, namedtuple
from itertools import (
    accumulate,
    chain,
    combinations,
    groupby,
    islice,
    pairwise,
    permutations,
    product,
)
from types import GeneratorType

import pytest

import gpmr
from tests.helpers.exact import agree, stays_compiled
from tests.helpers.plain import check

LINES = ["", "1", "1 1 2", "2 1 1 3 3", "1 1 x 2", "x 0 3 3"]
Pair = namedtuple("Pair", "a b")


def shared_by_zip(line):
    words = iter(line.split())
    pairs = list(zip(*[words] * 2))  # noqa: B905
    matches, rest = re.finditer(r"\w", line), iter(line.split())
    spans = [(a.start(), b.start()) for a, b in zip(*[matches] * 2)]  # noqa: B905
    short = list(zip(*[rest, "ab"[: len(line) % 3], rest] * 1))  # noqa: B905
    rows, grown = [[1], [2]], []
    for column in zip(*rows):  # noqa: B905
        if len(grown) < 2:
            rows[0].append(5)
            rows[1].append(6)
        grown.append(column)
    return pairs, list(words), spans, short, list(rest), grown


def read_at_the_call(line):
    items = line.split()
    pairs = product(items, items)
    orders = permutations(items, 2)
    choices = combinations(items, 2)
    backwards = reversed(items)
    numbered = enumerate(items)
    kept = filter(None, items)
    items.append("new")
    rest = iter(items)
    unused = product(rest, "")
    left = list(rest)
    return (
        (list(pairs), list(orders), list(choices), list(backwards)),
        (list(numbered), list(kept), left, list(unused)),
    )


def none_fails_at_the_call(line):
    items, failed = line.split() or None, []
    for which in range(9):
        try:
            if which == 0:
                isinstance(map(len, items), list)
            elif which == 1:
                isinstance((item for item in items), list)
            elif which == 2:
                isinstance(zip("a", enumerate(items), strict=False), list)
            elif which == 3:
                isinstance(filter(None, items), list)
            elif which == 4:
                isinstance(islice(items, 0), list)
            elif which == 5:
                isinstance(chain(pairwise(items), accumulate(items)), list)
            elif which == 6:
                isinstance(chain.from_iterable(items), list)
            elif which == 7:
                isinstance(groupby(items), list)
            else:
                isinstance(chain(items), list)  # which alone waits
        except TypeError:
            failed.append(which)
    return failed


def without_a_limit(line):
    words = iter(line.split())
    try:
        taken = list(islice(words, None if "x" in line else 2))
    except Exception:
        taken = ["failed"]
    return taken, list(words), list(accumulate(line.split(), None))


def taken_whole(line):
    numbers, words = iter([1, 2, len(line), 9]), iter(line.split())
    with contextlib.suppress(ValueError):
        dict([words])
    return math.dist(islice(numbers, 2), numbers), list(words)


def left_by_set_methods(line):
    a, b, c, d = iter(line.split()), iter(line.split()), iter(line.split()), iter(line.split())
    members, numbers = {"1", "2"}, {1, 2, 3}
    members.intersection_update(a)
    found = len({"1"}.intersection(b)), {"1"}.issubset(c), {"1"}.issuperset(d)
    with contextlib.suppress(ValueError):
        numbers.difference_update(map(int, line.split()))
    rest = numbers.difference(numbers.add(9) for _ in line)
    return found, list(a), list(b), list(c), list(d), sorted(numbers), sorted(rest)


def sets_with_keys(line):
    frozen, keys = frozenset([1, len(line)]), dict.fromkeys([1.0, 7.0, 8.0][: len(line)]).keys()
    are_sets = [isinstance(s, set) for s in (frozen | keys, frozen - keys, frozen & keys)]
    return (
        are_sets,
        sorted({1, 7} & keys),
        sorted(keys & frozen),
        sorted(keys & {1: 0, 7: 0}.keys()),
    )


def ranked_as_they_come(line):
    def noted(word):
        log.append(word)
        return word

    log, words = [], iter(line.split())
    none = heapq.nlargest(0, words) + heapq.nsmallest(-1, line.split(), key=noted)
    stack = line.split()
    popping = heapq.nlargest(2, stack, key=lambda _: stack.pop() if stack else "")
    longest = heapq.nlargest(9, zip(map(len, line), line, strict=False))
    return none, heapq.nsmallest(2, map(noted, words), key=noted), log, popping, longest


def fields(line):
    for word in line.split():
        row = []
        row.append(word)
        yield row


def groups(line):
    words, sizes = iter(line.split()), {}
    for key, group in groupby(words, key=sorted):
        sizes[key[0]] = len(list(group))
    first, run = next(groupby(line.split() or ["none"]))
    rows = [(key, len(list(group))) for key, group in groupby(fields(line))]
    steps = [key for key, _ in groupby(zip(line, line[2:], strict=False))]
    passed = [list(group) for _, group in list(groupby(line))]
    return list(sizes.items()), first, list(run), rows, steps, passed


def method_before_arguments(line):
    words, text = line.split() or ["0"], line or None
    try:
        return text.count(words.pop(0)), words
    except AttributeError:
        return -1, words


@pytest.mark.parametrize(
    "function",
    [
        shared_by_zip,
        read_at_the_call,
        none_fails_at_the_call,
        without_a_limit,
        taken_whole,
        left_by_set_methods,
        sets_with_keys,
        ranked_as_they_come,
        groups,
        method_before_arguments,
    ],
)
def test_items_are_consumed_when_cpython_consumes_them(compiled, function):
    stays_compiled(compiled, function, LINES)


def groups_fail_part_way(line):
    keys = []
    with contextlib.suppress(ValueError):
        for key, _ in groupby(map(int, line.split())):
            keys.append(key)
    return keys


def groups_are_left(line):
    words = iter(line.split())
    for _ in groupby(words):
        break
    return list(words)


def group_outlives_a_change(line):
    items = ["a", line[:1] or "a"]
    _, group = next(groupby(items))
    items.append("a")
    return list(group)


def closed_early(line):
    def numbers():
        try:
            yield from range(2)
        except BaseException:
            log.append("closed")

    log = []
    for number in numbers():
        if number == len(line):
            break
    return log


def dict_changes_before_the_loop(line):
    counts = Counter(line.split())
    doubled = (2 * key for key in counts)
    backwards = reversed(counts)
    repeated = counts.elements()
    counts["1"] += 1
    if len(line) == 7:
        return list(doubled)
    return list(backwards) if len(line) % 2 else list(repeated)


def ranking_fails_first(line):
    try:
        return heapq.nlargest(1, (int(word) if word != "0" else None for word in ("0", "1", line)))
    except ValueError:
        return []


def asked_again_at_the_end(line):
    words = iter(line.split())
    if "x" in line:
        heapq.nlargest(2, map(max, words, ["0"]))
    else:
        for _, group in groupby(zip(words, "a", strict=False)):
            list(group)
    return list(words)


def effects_before_a_certain_error(line):
    words = ["kept", line]
    try:
        try:
            words.append(str(int(line)))
        except ValueError:
            words.pop() + None
    except TypeError:
        pass
    return words


def test_what_compiled_code_cannot_time_is_handed_back(compiled):
    def each(call):
        which, line = call
        if which < 3:
            return (groups_fail_part_way, groups_are_left, group_outlives_a_change)[which](line)
        if which < 5:
            return closed_early(line) if which == 3 else dict_changes_before_the_loop(line)
        return (ranking_fails_first, asked_again_at_the_end, effects_before_a_certain_error)[
            which - 5
        ](line)

    calls = [(which, line) for which in range(8) for line in LINES]
    report = agree(compiled, each, calls)
    assert report.skipped < report.interpreted < len(calls)


def test_too_few_fields_are_no_value_error(compiled):
    def parse(line):
        try:
            return Pair._make(map(int, line.split()[-2:]))
        except ValueError:
            return None

    assert agree(compiled, parse, LINES).skipped == 2


def test_a_returned_generator_runs_outside_the_try(compiled):
    def mapper(line):
        try:
            return ((word, int(word)) for word in line.split())
        except ValueError:
            return [("caught", 1)]

    assert check(compiled, LINES, mapper, skip=True).skipped == 2


def test_counts_in_the_input_of_groupby_are_not_repeated(compiled):
    def counted(line):
        for word in line.split():
            gpmr.counter("words")
            yield word

    def mapper(line):
        for key, _ in groupby(counted(line)):
            yield key, int(key == "2") * 2**62 * 4 // 2**62  # which a "2" hands back

    job = gpmr.from_items(LINES).map(mapper).reduce(gpmr.Count())
    result = job.run(compiled, strict=True)
    assert result.to_dict() == Counter(k for line in LINES for k, _ in groupby(line.split()))
    assert result.report.counters == {"words": len(" ".join(LINES).split())}


def grows_its_input(line):
    words = line.split()
    for key, _ in groupby(words):
        if key == "1":
            words.append("2")
    return 0, words


def changes_its_key(line):
    width = 1
    for key, _ in groupby(line.split(), key=lambda word: word[:width]):
        width = len(key) - 1
    return 0, width


def formats_a_changing_list(line):
    items = [line]
    return 0, "%s %s" % (items, items.pop())  # noqa: UP031


def changes_a_transposed_dict(line):
    tables = [dict.fromkeys(line, 0) for _ in range(2)]
    for first, _ in zip(*[table.values() for table in tables]):  # noqa: B905
        tables[0][line[-1]] = first + 1
    return 0, tables[0].get("2")


@pytest.mark.parametrize(
    ("mapper", "reason"),
    [
        (grows_its_input, "shares changing state with its input or key"),
        (changes_its_key, "shares changing state with its input or key"),
        (changes_a_transposed_dict, "sets or dicts that change while it is used"),
        (lambda line: (0, isinstance(filter(None, line), GeneratorType)), "isinstance()"),
        (lambda line: (0, type(reversed(line)) is type(iter(line))), "cannot compile"),
        (formats_a_changing_list, "use an f-string"),
        (lambda line: (0, sum(line.split(), "")), "use join()"),
    ],
)
def test_what_would_differ_is_refused(mapper, reason):
    assert reason in gpmr.from_items(LINES).map(mapper).explain()
