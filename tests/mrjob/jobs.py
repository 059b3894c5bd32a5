"""Jobs whose output shows one of mrjob's meanings. mrjob's runners import this file to run them."""

import heapq
import json
import os
import sqlite3
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass

from mrjob import protocol
from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.step import MRStep

Point = namedtuple("Point", "x y")


@dataclass
class Basket:
    items: list


class Shapes(MRJob):
    """Shows what the protocol has made of each key and value."""

    def mapper(self, _, line):
        words = line.split()
        yield (len(words), words[0]), (words[-1], (1, 2.5), None)
        yield words[:2], {"size": len(line), "first": (words[0], 1)}
        yield len(words) > 3, {len(words): words}
        yield 7, Point(1, len(words))

    def reducer(self, key, values):
        yield repr(key), sorted(map(repr, values))


class ShapesByRepr(Shapes):
    INTERNAL_PROTOCOL = protocol.ReprProtocol
    OUTPUT_PROTOCOL = protocol.ReprProtocol

    def mapper(self, _, line):
        words = line.split()
        yield (len(words), words[0].encode()), (words[-1], [1, 2.5], None)
        yield len(words) > 3, {len(words): words}
        yield b"t", 1


class OddKeys(MRJob):
    """Has keys that only their protocol can write, and True beside 1."""

    def mapper(self, _, line):
        yield {"size": len(line.split())}, 1
        yield ["in a list", {"a": [1]}], 1
        yield True, 1
        yield 1, 1
        yield None, 1
        yield 2**70, 1

    def reducer(self, key, values):
        yield key, sum(values)


class OddKeysByPickle(MRJob):
    INTERNAL_PROTOCOL = protocol.PickleProtocol

    def mapper(self, _, line):
        yield [len(line.split())], Basket(line.split())
        yield (len(line.split()),), {1, 2}

    def reducer(self, key, values):
        yield repr(key), sorted(map(repr, values))


class PickledOutput(MRJob):
    OUTPUT_PROTOCOL = protocol.PickleProtocol

    def mapper(self, _, line):
        yield [len(line)], (line, 2.5)


class OneIterator(MRJob):
    """Takes its values in turns, and finds them gone after that."""

    def mapper(self, _, line):
        for at, word in enumerate(line.split()):
            yield word, (at, len(line))

    def reducer(self, word, places):
        first = next(places)
        first.append(0)
        rest = sum(at for at, _ in places)
        yield word, (first, rest, list(places))


class ChangedAfterYield(MRJob):
    def mapper(self, _, line):
        seen = []
        for word in line.split():
            seen.append(word)
            yield word, seen

    def reducer(self, word, lists):
        yield word, max(map(len, lists))


class Returning(MRJob):
    """Returns its pairs, as lists, or nothing."""

    def mapper(self, _, line):
        if "the" in line:
            return [[word, 1] for word in line.split()]

    def reducer(self, word, counts):
        return ((word, sum(counts)),)


class Mean(MRJob):
    """Has a combiner that works only if it runs exactly once."""

    def mapper(self, _, line):
        for word in line.split():
            yield word[0], len(word)

    def combiner(self, letter, sizes):
        sizes = list(sizes)
        yield letter.upper(), (sum(sizes), len(sizes))

    def reducer(self, letter, parts):
        totals = [sum(column) for column in zip(*parts)]  # noqa: B905
        yield letter, totals[0] / totals[1]


class Extremes(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.sizes, combiner=self.greatest, reducer=self.greatest),
            MRStep(mapper=self.swap, reducer=self.least),
        ]

    def sizes(self, _, line):
        for word in line.split():
            yield word[0], len(word)

    def greatest(self, letter, sizes):
        yield letter, max(sizes)

    def swap(self, letter, size):
        yield size % 2, (size, letter) if size > 3 else [size, letter]

    def least(self, parity, pairs):
        yield parity, repr(min(pairs))


class Counting(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            yield len(word), (word, 2)

    def reducer(self, size, words):
        yield size, sum(1 for _ in words)


class CountingTwice(Counting):
    """Has a combiner that matters, since each reducer gets a count from it and not the words."""

    def combiner(self, size, words):
        yield size, len(list(words)) * 2

    def reducer(self, size, counts):
        yield size, sum(counts)


class CountingByList(Counting):
    def reducer(self, size, words):
        if size > 1:
            yield [size], len(list(words))


class SummingParts(Counting):
    def reducer(self, size, words):
        self.increment_counter("keys", "all")
        yield size, sum(len(pair + pair) * pair[1] for pair in words if type(pair) is list)


class FirstTwo(Counting):
    def reducer(self, size, words):
        for pair in sorted(words, reverse=True)[:2]:
            yield size, repr(pair)


class GreatestPair(Counting):
    def reducer(self, size, words):
        yield size, repr(max(words))


class SummingAgain(Counting):
    """Finds its values gone the second time."""

    def reducer(self, size, words):
        for _ in range(2):
            yield size, sum(pair[1] for pair in words)


class BySimplejson(MRJob):
    INPUT_PROTOCOL = protocol.SimpleJSONValueProtocol
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = protocol.SimpleJSONProtocol
    SORT_VALUES = True

    def mapper(self, _, document):
        yield ("user", len(document["tags"])), (document["tags"], {1: 2.5e-7, "é/": None})
        if document["user"] is None:
            yield "point", Point(1, 2)

    def reducer(self, key, values):
        yield key, list(values)


class SummedThenListed(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            yield word, True

    def combiner(self, word, counts):
        yield word, sum(counts)

    def reducer(self, word, counts):
        total = 0
        for count in counts:
            total += count
        yield word, total


class CombinerWithState(SummedThenListed):
    def combiner_init(self):
        self.last = ""

    def combiner(self, word, counts):
        assert json.dumps(word) > self.last
        self.last = json.dumps(word)
        yield word, sum(counts)


class SortedValues(MRJob):
    SORT_VALUES = True

    def mapper(self, _, line):
        for word in line.split():
            yield len(word) % 2, len(word) * 3
            yield len(word) % 2, [word, -len(word)]

    def reducer(self, key, values):
        yield key, list(values)


class InMapperCounts(MRJob):
    def mapper_init(self):
        self.counts = defaultdict(int)
        self.lines = 0

    def mapper(self, _, line):
        self.lines += 1
        self.count(line.split())

    def count(self, words):
        for word in words:
            self.counts[word] += 1

    def mapper_final(self):
        yield None, self.lines
        for word, count in self.counts.items():  # noqa: UP028
            yield word, count

    def reducer(self, word, counts):
        yield word, sum(counts)


class CountsOnTheClass(MRJob):
    """Only the local runner can run it, since the inline runner's tasks share the class."""

    counts = Counter()  # noqa: RUF012

    def mapper(self, _, line):
        self.counts.update(line.split())

    def mapper_final(self):
        return self.counts.items()

    def reducer(self, word, counts):
        yield word, max(counts) * 0 + 1


class Scratch(MRJob):
    SHORT = 3

    @property
    def is_short(self):
        return len(self.word) <= self.SHORT

    @staticmethod
    def clean(word):
        return word.strip(".,").lower()

    def mapper(self, _, line):
        self.words = []
        for word in line.split():
            self.word = self.clean(word)
            if not self.is_short:
                self.words.append(self.word)
        yield len(self.words), 1

    def reducer(self, size, counts):
        self.total = sum(counts)
        yield size, self.total


class Inheriting(Scratch):
    def mapper(self, key, line):
        self.set_status("at work")
        self.increment_counter("lines, all", "read")
        self.increment_counter("first", line[0], len(line))
        yield from super().mapper(key, line.upper())


class Longest(MRJob):
    """Keeps a heap in its mapper, and ranks all keys in its reducer."""

    def mapper_init(self):
        self.longest = []

    def mapper(self, _, line):
        heapq.heappush(self.longest, (len(line), line))
        if len(self.longest) > 3:
            heapq.heappop(self.longest)

    def mapper_final(self):
        for size, line in self.longest:
            yield None, (size, line)

    def reducer(self, _, lines):
        yield from heapq.nlargest(3, lines)


class ThroughAlias(MRJob):
    def mapper_init(self):
        self.tables = {"seen": set()}

    def mapper(self, _, line):
        seen = self.tables["seen"]
        for word in line.split():
            if word not in seen:
                seen.add(word)
                yield word, None

    def reducer(self, word, _):
        yield word, None


TABLE = {}


class SharedTables(MRJob):
    """Has two tasks that each fill the same global, and the same attribute of the class."""

    table = {}  # noqa: RUF012

    def mapper_init(self):
        TABLE["task"] = self.table["task"] = "mapper"

    def mapper(self, _, line):
        yield TABLE["task"], self.table["task"]

    def reducer_init(self):
        TABLE["task"] = self.table["task"] = "reducer"

    def reducer(self, key, values):
        yield key, (min(values), TABLE["task"], self.table["task"])


class TableOnTheClass(MRJob):
    table = {}  # noqa: RUF012

    def mapper_init(self):
        self.table["task"] = "mapper"

    def mapper(self, _, line):
        yield self.table["task"], 1

    def reducer_init(self):
        self.table["task"] = "reducer"

    def reducer(self, key, counts):
        yield key, (self.table["task"], sum(counts))


class Ranks(MRJob):
    """Numbers its keys, which under one reducer come in the order of their text."""

    def mapper(self, _, line):
        for word in line.split():
            yield len(word) * 4, 1

    def reducer_init(self):
        self.rank = 0
        yield "start", 0

    def reducer(self, size, counts):
        self.rank += 1
        yield size, (self.rank, sum(counts))

    def reducer_final(self):
        yield "end", self.rank


class Lambdas(MRJob):
    def steps(self):
        def count(_, line):
            self.lines += 1
            yield "words", len(line.split())

        def total():
            yield "lines", self.lines

        self.lines = 0
        return [
            MRStep(mapper=count, mapper_final=total, reducer=lambda key, ns: [(key, sum(ns))]),
            MRStep(mapper=lambda key, n: [(n % 2, (key, n))]),
            MRStep(mapper=self.flip),
        ]

    def flip(self, parity, pair):
        yield pair, parity


class WithDatabase(MRJob):
    def mapper_init(self):
        self.database = sqlite3.connect(":memory:")

    def mapper(self, _, line):
        yield self.database.execute("select length(?)", [line]).fetchone()[0], 1

    reducer_init = mapper_init

    def reducer(self, size, counts):
        yield size, self.database.execute("select ?", [sum(counts)]).fetchone()


class ByFile(MRJob):
    JOBCONF = {"my.factor": 3}  # noqa: RUF012

    def mapper_init(self):
        self.name = os.path.basename(jobconf_from_env("map.input.file"))

    def mapper(self, _, line):
        yield self.name, int(jobconf_from_env("my.factor")) + int(jobconf_from_env("my.more", 0))

    def reducer(self, name, counts):
        yield name, (sum(counts), jobconf_from_env("mapreduce.map.input.file"))


class FromEnviron(MRJob):
    def mapper(self, _, line):
        yield os.environ["mapreduce_map_input_file"], int(os.environ["WEIGHT"])  # noqa: SIM112

    def reducer(self, name, counts):
        yield name, sum(counts)


class WithOptions(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--top", type=int, default=1)
        self.add_passthru_arg("--upper", action="store_true")
        self.add_file_arg("--names")

    def reducer_init(self):
        assert self.is_task()
        with open("names.txt") as names:  # under which name the file is shipped
            self.names = dict(line.split() for line in names)

    def mapper(self, _, line):
        for word in line.split():
            yield word, 1

    def reducer(self, word, counts):
        if (total := sum(counts)) >= self.options.top:
            name = self.names.get(word, word)
            yield name.upper() if self.options.upper else name, total


class Commands(MRJob):
    OUTPUT_PROTOCOL = protocol.RawProtocol

    def steps(self):
        counting = "echo reporter:counter:shell,runs,0 >&2; tr -s ' ' '\\n'"
        return [
            MRStep(mapper_cmd=["sh", "-c", counting], combiner_cmd="uniq", reducer_cmd="uniq"),
            MRStep(mapper_pre_filter="grep -v e | cat", mapper=self.by_size),
            MRStep(reducer_pre_filter="grep -v 1", reducer=self.join),
        ]

    def by_size(self, _, word):
        yield len(word), word

    def join(self, size, words):
        yield str(size), " ".join(sorted(words))


class EndsInCommand(MRJob):
    def steps(self):
        return [MRStep(mapper=self.words, reducer_cmd="uniq -c")]

    def words(self, _, line):
        return [(word, None) for word in line.split()]


class CommaProtocol:
    def read(self, line):
        key, value = line.decode().split("\t")
        return key, value.split(",")

    def write(self, key, value):
        return f"{key}\t{','.join(value)}".encode()


class OwnProtocol(MRJob):
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = CommaProtocol
    SORT_VALUES = True

    def mapper(self, _, line):
        yield len(line) % 3, line.split()

    def reducer(self, key, lists):
        yield key * 2, [words[0] for words in lists]


class Documents(MRJob):
    INPUT_PROTOCOL = protocol.JSONValueProtocol
    OUTPUT_PROTOCOL = protocol.JSONValueProtocol

    def mapper(self, _, document):
        yield document["user"], document

    def reducer(self, user, documents):
        yield None, {"user": user, "tags": [tag for one in documents for tag in one["tags"]]}


class KeyedInput(MRJob):
    INPUT_PROTOCOL = protocol.JSONProtocol

    def reducer(self, key, values):
        yield key, sum(values)


class Lines(MRJob):
    def mapper(self, _, line):
        yield line, len(line)


class Bytes(MRJob):
    INPUT_PROTOCOL = protocol.BytesValueProtocol
    INTERNAL_PROTOCOL = protocol.BytesProtocol
    OUTPUT_PROTOCOL = protocol.BytesValueProtocol

    def mapper(self, _, line):
        yield line[:1], line + b"\nmore\tlines"

    def reducer(self, key, lines):
        yield None, key + b"".join(lines)


if __name__ == "__main__":  # for the local runner, which names the job in a variable
    globals()[os.environ["JOB"]].run()
