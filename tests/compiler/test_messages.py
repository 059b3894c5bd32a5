"""`print`, `logging` and the like, which hand back only the records that reach them."""

import logging
import os
import subprocess
import sys
import warnings
from collections import Counter
from functools import partial

import pytest

import gpmr

LOG = logging.getLogger("gpmr_test.messages")
ADAPTER = logging.LoggerAdapter(LOG, {})
NUMBERS = range(300)
RARE = [7, 107, 207]
TOTALS = {key: sum(NUMBERS[key::3]) for key in range(3)}
complain = partial(print, end="\n")


@pytest.fixture(autouse=True)
def level():
    """Keep the level at which warnings are the least that is logged, whatever a test sets."""
    LOG.setLevel(logging.WARNING)


def totals(mapper, engine, **options):
    return gpmr.from_items(NUMBERS).map(mapper).reduce(gpmr.Sum()).run(engine, **options)


@pytest.mark.one_worker
@pytest.mark.parametrize("reducer", [gpmr.Sum(), gpmr.Collect()])
def test_a_rare_print_hands_back_its_records_and_doubles_nothing(compiled, capfd, reducer):
    def mapper(n):
        gpmr.counter("before")
        yield "first", n
        if n % 100 == 7:
            print("odd", eval("n"))
        gpmr.counter("after")
        yield "second", 1

    result = gpmr.from_items(NUMBERS).map(mapper).reduce(reducer).run(compiled, strict=True)
    whole = sum if isinstance(reducer, gpmr.Sum) else list
    assert result.to_dict() == {"first": whole(NUMBERS), "second": whole([1] * 300)}
    assert result.report.counters == {"before": 300, "after": 300}
    assert result.report.interpreted == len(RARE)
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(f"odd {n}" for n in RARE)


@pytest.mark.one_worker
def test_each_way_to_give_a_message_compiles(compiled, capfd, caplog):
    def note(n):
        logging.getLogger(__name__).error("helper %d", n)

    def mapper(n):
        if n == 1:
            sys.stderr.write("write\n")
        elif n == 2:
            complain("partial", file=sys.stderr)
        elif n == 3:
            logging.warning("root")
        elif n == 4:
            LOG.log(logging.ERROR, "log")
        elif n == 5:
            LOG.log(n * 10, "computed")
        elif n == 6:
            ADAPTER.warning("adapter")
        elif n == 7:
            note(n)
        elif n == 8:
            warnings.warn("warned", UserWarning, stacklevel=1)
        try:
            _ = 1 // (n - 9)
        except ZeroDivisionError:
            LOG.exception("caught")
        return n % 3, n

    with pytest.warns(UserWarning, match="warned"):
        result = totals(mapper, compiled, strict=True)
    assert (result.to_dict(), result.report.interpreted) == (TOTALS, 9)
    assert sorted(capfd.readouterr().err.split()) == ["partial", "write"]
    assert sorted(caplog.messages) == ["adapter", "caught", "computed", "helper 7", "log", "root"]


def test_a_rare_message_in_a_reducer(compiled, caplog):
    def reducer(key, values):
        yield key, values[0]
        if key == 7:
            LOG.warning("%s", values)
        yield key, values[-1]

    job = gpmr.from_items(NUMBERS).map(lambda n: (n % 100, n)).reduce(reducer)
    result = job.run(compiled, strict=True)
    assert list(result) == [(key, key + more) for key in range(100) for more in (0, 200)]
    assert (result.report.interpreted, caplog.messages) == (1, [str(RARE)])


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_a_level_that_is_off_hands_nothing_back_until_it_is_on(compiled, caplog):
    def mapper(n):
        LOG.debug(f"record {n!r}")
        if LOG.isEnabledFor(logging.DEBUG):
            gpmr.counter("verbose")
        try:
            _ = 1 // (n % 100 - 7)
        except ZeroDivisionError as error:
            LOG.info("%d: %s", n, error)
        return n % 3, n

    off, info, debug = (logging.WARNING, 0, 0), (logging.INFO, 3, 3), (logging.DEBUG, 300, 303)
    for level, interpreted, messages in (off, info, off, debug, off):
        LOG.setLevel(level), caplog.clear()
        result = totals(mapper, compiled)
        assert (result.to_dict(), result.report.interpreted) == (TOTALS, interpreted)
        assert len(caplog.messages) == messages
        assert result.report.counters == ({"verbose": 300} if level == logging.DEBUG else {})


class Parser:
    def __init__(self, log):
        self.log = log

    def __call__(self, n):
        if n % 100 == 7:
            self.log.info("%d", n)
        return n % 3, n


def test_a_translation_is_not_reused_for_a_logger_with_another_level(compiled, caplog):
    (verbose := LOG.getChild("verbose")).setLevel(logging.INFO)
    found = [totals(Parser(log), compiled, strict=True) for log in (LOG, verbose, LOG)]
    assert [(r.to_dict(), r.report.interpreted) for r in found] == [(TOTALS, n) for n in (0, 3, 0)]
    assert sorted(map(int, caplog.messages)) == RARE


def test_a_message_before_every_pair_gives_a_warning_that_names_it(compiled, caplog):
    def mapper(n):
        for key in range(n % 3, n % 3 + 1):
            LOG.warning("%d", n)
            yield key, n

    with pytest.warns(gpmr.PerformanceWarning, match=r"300 of 300 .* LOG.warning\(\) is called"):
        assert totals(mapper, compiled, strict=True).to_dict() == TOTALS
    assert sorted(map(int, caplog.messages)) == list(NUMBERS)


@pytest.mark.parametrize("reducer", [gpmr.Sum(), gpmr.Collect()])
def test_workers_take_whole_splits_while_most_records_give_messages(capfd, write, reducer):
    def mapper(line):
        yield None, int(line)
        if int(line) < 30_000:
            print(line)

    numbers = range(200_000)
    job = gpmr.read_text(write("".join(f"{n}\n" for n in numbers))).map(mapper).reduce(reducer)
    engine = gpmr.Engine("cpu", chunk_size="64kB", max_workers=1)
    with engine, pytest.warns(gpmr.PerformanceWarning) as warned:
        result = job.run(engine)
    assert result.to_dict() == {None: (sum if isinstance(reducer, gpmr.Sum) else list)(numbers)}
    assert list(map(int, capfd.readouterr().out.split())) == list(range(30_000))
    assert any("without trying compiled code" in str(one.message) for one in warned)
    assert sum(result.report.tier_reasons["python"].values()) < 30_000 <= result.report.interpreted
    assert result.report.tiers["cpu"] > 50_000


def test_the_arguments_of_a_call_that_is_off_still_raise_and_have_effects(compiled):
    def mapper(n):
        items = [n, 0]
        LOG.debug(f"{items.pop()} %s", 1 // (n - 5))
        if n == 9:
            LOG.debug(eval("items.append(1000)"))
        return None, items[-1]

    result = totals(mapper, compiled, strict=True, on_error="skip")
    assert result.to_dict() == {None: sum(NUMBERS) - 5 - 9 + 1000}
    assert (result.report.skipped, result.report.interpreted) == (1, 2)


def test_explain_and_strict_tell_a_rare_message_from_one_for_every_record(compiled):
    def rare(n):
        if n == 7:
            print(n)
        yield n, n

    def every(n):
        if n == 7:
            print(n)
        yield n, n
        LOG.warning("done")

    def unbuilt(n):
        LOG.debug(eval("n"))
        yield n, n

    line, records = rare.__code__.co_firstlineno + 2, gpmr.from_items(NUMBERS)
    text = records.map(rare).explain()
    assert "rare: compiles" in text and f"line {line}: print() is called" in text
    text = records.map(every).explain()
    assert "every: runs in CPython" in text and text.count("cannot compile") == 1
    with pytest.raises(gpmr.CompileError, match=r"LOG\.warning that every record reaches"):
        records.map(every).run(compiled, strict=True)
    with pytest.raises(gpmr.CompileError, match="a call to eval"):
        records.map(unbuilt).run(compiled, strict=True)


def test_a_value_after_a_message_does_not_make_the_step_begin_again(compiled, caplog):
    def mapper(n):
        if n % 100 == 7:
            LOG.warning("%d", n)
            return None, 0.5
        return None, 1

    job = gpmr.from_items(NUMBERS).map(mapper).reduce(lambda key, values: (key, sum(values)))
    assert job.run(compiled, strict=True).to_dict() == {None: 298.5}
    assert sorted(map(int, caplog.messages)) == RARE


def test_take_gives_no_message_twice(compiled, caplog):
    def is_late(n):
        if n == 7:
            LOG.warning("early")
        return n > 90_000

    assert gpmr.from_items(range(100_000)).filter(is_late).take(1, compiled) == [90_001]
    assert caplog.messages == ["early"]


SCRIPT = """
import sys
import gpmr

def mapper(line):
    yield "lines", 1
    for word in line.split():
        print(word)
        yield "words", 1

with gpmr.Engine(sys.argv[1]) as engine:
    print(gpmr.read_text(sys.argv[2]).map(mapper).reduce(gpmr.Sum()).run(engine).to_dict())
"""


def test_every_print_reaches_a_pipe_once(device, write):
    words = [f"w{n}" for n in range(500)]
    text = write("".join(f"{word} {word}\n\n" for word in words))
    done = subprocess.run(
        [sys.executable, write(SCRIPT, "job.py"), device, text],
        env=os.environ | {"PYTHONUNBUFFERED": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    *printed, result = done.stdout.splitlines()
    assert (Counter(printed), result) == (Counter(words * 2), "{'lines': 1000, 'words': 1000}")
