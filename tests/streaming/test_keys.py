"""The order and the partitions of lines against a plain statement of the rules, and `aggregate`."""

import random
import re
from fractions import Fraction
from functools import cmp_to_key

import pytest

import gpmr
from gpmr.streaming import merging
from tests.streaming.running import COMPARATOR, PARTITIONER, SPLIT_SIZE

ALPHABETS = {
    "text": [b"a", b"b", b"\t", b"ab\t", b" ", b"\xff", b"a long and common prefix"],
    "controls": [b"a", b"\t", b"\0", b"\1", b"\2", b"\r.", b"."],
    "numbers": [b"0", b"1", b"9", b"-", b".", b"\t", b"\t", b"x", b"7" * 300],
}


@pytest.fixture(scope="module")
def little_memory():
    with gpmr.Engine("cpu", memory=200_000) as engine:
        yield engine


def random_lines(alphabet, count=4000):
    chance = random.Random(alphabet)
    return [
        b"".join(chance.choices(ALPHABETS[alphabet], k=chance.randrange(9))) for _ in range(count)
    ]


def joined(lines):
    return b"".join(line + b"\n" for line in lines)


def key_of(line, separator=b"\t", fields=1):
    return separator.join(line.split(separator)[:fields])


def number_in(text):
    sign, whole, fraction = re.match(rb"(-?)(\d*)(?:\.(\d*))?", text).groups(b"")
    return Fraction(int(sign + b"0" + whole + fraction), 10 ** len(fraction))


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize(("separator", "fields"), [("\t", 1), ("\t", 2), (".", 2), ("ab", 1)])
def test_lines_sort_by_their_keys_and_then_by_the_rest(
    run, little_memory, alphabet, separator, fields
):
    lines, mark = random_lines(alphabet), separator.encode()
    parts = run(
        joined(lines),
        *(f"-Dstream.map.output.field.separator={separator}", f"-D{SPLIT_SIZE}=9000"),
        f"-Dstream.num.map.output.key.fields={fields}",
        f"-Dmapreduce.output.textoutputformat.separator={separator}",
        engine=little_memory,
    )
    assert parts == [joined(sorted(lines, key=lambda line: (key_of(line, mark, fields), line)))]


@pytest.mark.parametrize("alphabet", ["controls", "numbers"])
@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ("-k2,2nr", [(2, 2, "nr")]),
        ("-k 2,2r -k1,1n", [(2, 2, "r"), (1, 1, "n")]),
        ("-n -k3 -k1r,2", [(3, 9, "n"), (1, 2, "r")]),
        ("-r", [(1, 9, "r")]),
    ],
)
def test_the_key_field_comparator(run, little_memory, alphabet, options, parts):
    def compare(*both):
        keys = [key_of(line, fields=3) for line in both]
        for first, last, letters in parts:
            found = []
            for fields in (key.split(b"\t") for key in keys):
                text = b"\t".join(fields[first - 1 : last])
                is_there = bool(b"\t".join(fields[first - 1 :]))
                found.append((is_there, number_in(text) if "n" in letters else text))
            if found[0] != found[1]:
                return -1 if (found[0] < found[1]) != ("r" in letters) else 1
        a, b = zip(keys, both, strict=True)
        return (a > b) - (a < b)

    lines = random_lines(alphabet, 1200)
    flags = COMPARATOR, f"-Dmapred.text.key.comparator.options={options}", f"-D{SPLIT_SIZE}=9000"
    found = run(joined(lines), *flags, "-Dstream.num.map.output.key.fields=3", engine=little_memory)
    assert found == [joined(sorted(lines, key=cmp_to_key(compare)))]


def test_a_part_of_a_field(run):
    flags = COMPARATOR, "-Dmapreduce.partition.keycomparator.options=-k1.2,1.3nr"
    assert run(b"a109\nb25\nc\nd9\n", *flags) == [b"b25\na109\nd9\nc\n"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), [31, 84, 5, 2]),
        (PARTITIONER, [0, 95, 43, 43]),
        ((*PARTITIONER, "-Dmapreduce.partition.keypartitioner.options=-k1,2"), [0, 95, 77, 86]),
        ((*PARTITIONER, "-Dnum.key.fields.for.partition=2"), [0, 95, 77, 86]),
        ((*PARTITIONER, "-Dmapred.text.key.partitioner.options=-k1.2,1.3 -k4"), [0, 38, 59, 65]),
    ],
)
def test_keys_go_to_the_part_files_that_hadoop_chooses(run, flags, expected):
    """The numbers are those of Hadoop 3.3.4's own partitioners."""
    lines = [f"{key}\tvalue".encode() for key in ("a", "hello", "é漢😀", "11.12.1.2")]
    parts = run(joined(lines), "-numReduceTasks", 97, "-Dmap.output.key.field.separator=.", *flags)
    places = {line: at for at, part in enumerate(parts) for line in part.splitlines()}
    assert (len(parts), [places[line] for line in lines]) == (97, expected)


@pytest.mark.parametrize("memory", ["100kB", "1GB"])
@pytest.mark.parametrize("shape", ["ascending", "descending", "identical", "long"])
def test_a_merge_in_many_batches(run, monkeypatch, memory, shape):
    monkeypatch.setattr(merging, "_BATCH_BYTES", 1)
    monkeypatch.setattr(merging, "_PREFERRED_WINDOW_BYTES", 1)
    lines = {
        "ascending": [b"%06d" % n for n in range(40_000)],
        "descending": [b"key\t%06d" % -n for n in range(-40_000, 0)],
        "identical": [b""] * 50_000 + [b"same\t1"] * 30_000,
        "long": [b"x" * (n**5 % 90_001 if n % 9 == 0 else n % 7) + b"%d" % n for n in range(300)],
    }[shape]
    with gpmr.Engine("cpu", memory=memory) as engine:
        parts = run(joined(lines), "-reducer", "cat", "-Dmapreduce.job.maps=9", engine=engine)
    assert parts == [joined(sorted(lines))]
    assert bool(run.report.spilled_bytes) == (memory == "100kB")


def test_each_command_has_its_own_separators(run):
    parts = run(
        b"b.2.x.y\na.1.z\nshort.\n",
        *("-Dstream.map.output.field.separator=.", "-Dstream.num.map.output.key.fields=2"),
        *("-Dstream.reduce.input.field.separator=<>", "-reducer", "sed s/^/1;2;/"),
        *("-Dstream.reduce.output.field.separator=;", "-Dstream.num.reduce.output.key.fields=2"),
        "-Dmapred.textoutputformat.separator=",
    )
    assert parts == [b"1;2a.1<>z\n1;2b.2<>x.y\n1;2short.\n"]


def test_a_combiner_reads_and_writes_as_the_reducer_does(run):
    add = r"""awk -F '\t' '{ n[$1] += $2 } END { for (k in n) print k "\t" n[k] }'"""
    flags = "-Dstream.map.output.field.separator=,", f"-D{SPLIT_SIZE}=12", "-combiner", add
    assert run(b"b,1\na,2\nb,3\nb,5\na,1\na,1\n", *flags) == [b"a\t2\na\t2\nb\t4\nb\t5\n"]


@pytest.mark.parametrize("maps", [1, 7])
def test_aggregate(run, maps):
    values = {
        "LongValueSum:a:b": ([2**63 - 1, 2**63 - 1, "+2", -1], str(2**64 - 1)),
        "LongValueMax:max": ([-7, -30, "-9\r"], "-7"),
        "longvaluemin:min": ([10, 9, 100], "9"),
        "DoubleValueSum:plain": ([0.1, 0.2], "0.30000000000000004"),
        "DoubleValueSum:whole": ([1e6, "2"], "1000002.0"),
        "DoubleValueSum:large": ([1e7, 2.5e6], "1.25E7"),
        "DoubleValueSum:small": ([-0.0001], "-1.0E-4"),
        "DoubleValueSum:milli": ([0.001], "0.001"),
        "DoubleValueSum:zero": ([1, -1], "0.0"),
        "DoubleValueSum:endless": (["Infinity", 1], "Infinity"),
        "StringValueMax:last": (["b", "c\td", "", "c"], "c\td"),
        "StringValueMin:first": (["b", "ab", "b"], "ab"),
        "UniqValueCount:kinds": (["b", "", "a", "b", "a", ""], "3"),
        "ValueHistogram:counts": (
            ["a", "b", "a\t1\t4", "a\t2", "c\t8"],
            f"4\t1\t4\t8\t4.0\t{6.5**0.5}",
        ),
    }
    lines = [f"{key}\t{value}".encode() for key, (own, _) in values.items() for value in own]
    random.Random(0).shuffle(lines)
    parts = run(joined(lines), "-reducer", "aggregate", f"-Dmapred.map.tasks={maps}")
    expected = [f"{key.partition(':')[2]}\t{values[key][1]}".encode() for key in sorted(values)]
    assert parts == [joined(expected)]


def test_aggregate_keeps_a_key_over_many_batches(run, little_memory):
    text = b"".join(b"UniqValueCount:%d\t%d\n" % (n % 2, n % 9001) for n in range(20_000))
    assert run(text, "-reducer", "aggregate", engine=little_memory) == [b"0\t9001\n1\t9001\n"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"word\t1", "start with LongValueSum:"),
        (b"LongValueSum:a\t1.5", "an integer"),
        (b"LongValueSum:a", "an integer"),
        (b"LongValueSum:a\t" + b"9" * 40, "too large"),
        (b"DoubleValueSum:a\t1,5", "a number"),
        (b"ValueHistogram:a\tb\tc", "an integer"),
    ],
)
def test_aggregate_names_a_line_that_it_cannot_take(run, line, complaint):
    with pytest.raises(gpmr.RecordError, match=f"input, line 1: .*{complaint}") as caught:
        run(line, "-reducer", "aggregate")
    assert caught.value.text == repr(line.decode())
