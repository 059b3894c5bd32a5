"""`apps.dedup`, its connected components, and the example that cleans a corpus."""

import json
import random

import numpy as np
import pytest

import gpmr
from benchmarks.baselines.corpus_peers import documents_in
from benchmarks.harness import documents
from examples import clean_corpus
from gpmr import apps
from gpmr.apps._components import components
from gpmr.apps._minhash import MinHash
from tests.helpers.strictness import strictly

MINHASH = MinHash.seeded(shingle=5, bands=14, rows=8, seed=0)
ODD_TEXTS = [
    "",
    "a b",
    " \n",
    "b a",
    "A\u00a0 B",
    "a",
    "Köln 😀",
    "KÖLN 😀",
    "a b c d e",
    "a b c d",
]


def firsts_of(groups_of_each):
    """Return each position that is not the first of its component, with that first."""

    def root(node):
        while parents[node] != node:
            node = parents[node]
        return node

    parents, owners = {}, {}
    for position, groups in enumerate(groups_of_each):
        parents[position] = position
        for group in groups:
            first, later = sorted([root(owners.setdefault(group, position)), root(position)])
            parents[later] = first
    return [(node, root(node)) for node in parents if parents[node] != node]


def survivors(records, firsts):
    return [record for at, record in enumerate(records) if at not in dict(firsts)]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Provide a file of documents with chains of similar ones, its records and their firsts."""
    chance, texts = random.Random(1), list(ODD_TEXTS)
    for _ in range(40):
        words = [f"w{chance.randrange(10**6)}" for _ in range(80)]
        texts += [" ".join(words[at : at + 50]) for at in range(0, chance.randrange(1, 30), 3)]
    texts += [texts[-1]] * 300
    chance.shuffle(texts)
    records = [{"id": f"d{at}", "text": text, "more": [at]} for at, text in enumerate(texts)]
    (path := tmp_path_factory.mktemp("dedup") / "corpus.jsonl").write_text(as_lines(records))
    return path, records, firsts_of(map(MINHASH.keys, texts))


def check(corpus, engine):
    path, records, firsts = corpus
    with strictly():
        found = apps.dedup(gpmr.read_jsonl(path), label="id", engine=engine)
        assert found.kept.collect(engine) == survivors(records, firsts)
        assert found.removed.collect(engine) == [(f"d{a}", f"d{b}") for a, b in firsts]
    assert (found.kept_count, found.removed_count) == (len(records) - len(firsts), len(firsts))
    return found


def test_the_survivors_are_the_plain_loops_though_nothing_fits_in_memory(cramped, corpus):
    assert any(report.spilled_bytes for report in check(corpus, cramped).reports)


def test_two_workers_share_the_work(corpus):
    with gpmr.Engine(["cpu", "cpu"], max_workers=1, chunk_size="20kB") as engine:
        check(corpus, engine)


@pytest.mark.parametrize("memory", [None, "64kB"])  # in which the parents are too many to look up
def test_a_chain_takes_few_rounds_in_any_order(compiled_device, memory):
    chain = np.random.default_rng(1).permutation(1000).tolist()
    members = [(at, node) for at in range(999) for node in chain[at : at + 2]]
    jobs = []

    def run(job):
        jobs.append(job)
        return job.run(engine, strict=True)

    with gpmr.Engine(compiled_device, memory=memory) as engine:
        found = components(gpmr.from_items(members).map(lambda pair: pair), run, engine)
    assert list(found) == [(node, 0) for node in range(1, 1000)]
    assert len(jobs) < 58  # two, and then four for each of under 14 rounds


def test_short_texts_match_only_those_with_the_same_words():
    assert firsts_of(map(MINHASH.keys, ODD_TEXTS)) == [(2, 0), (4, 1), (7, 6)]
    assert not firsts_of(MINHASH.keys(text) for text in ("\ud83d", "\ud83e", "?"))


@pytest.mark.parametrize(("bands", "rows", "seed"), [(14, 8, 0), (5, 3, 1)])
def test_planted_pairs_are_found_at_the_rate_of_the_bands(bands, rows, seed):
    minhash, count = MinHash.seeded(5, bands, rows, seed), 400
    for shared in (20, 50, 70, 80, 95):  # of 100 shingles in all
        own, found = (100 - shared) // 2, 0
        for pair in range(count):
            words = [f"{shared}.{pair}.{at}" for at in range(104)]
            left, right = " ".join(words[:-own]), " ".join(words[100 - shared - own :])
            found += not set(minhash.keys(left)).isdisjoint(minhash.keys(right))
        chance = 1 - (1 - (shared / 100) ** rows) ** bands
        assert abs(found - count * chance) <= 1 + 4 * (count * chance * (1 - chance)) ** 0.5


@pytest.mark.parametrize("lines", ["", '{"id": "a", "text": "alone"}\n'])
def test_a_corpus_may_have_no_duplicates(compiled, write, lines):
    found = apps.dedup(gpmr.read_jsonl(write(lines)), label="id", engine=compiled)
    assert found.kept.collect(compiled) == list(map(json.loads, lines.splitlines()))
    assert (found.removed.collect(compiled), found.removed_count) == ([], 0)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"id": "b"}, "has no field 'text'"),
        (["text"], "has no field 'text'"),
        ({"text": "b"}, "has no field 'id'"),
        ({"id": [1], "text": "b"}, "id must be a string or a number"),
        ({"id": "b", "text": None}, "must be a string, not None"),
        ({"id": "b", "text": ["b"]}, r"must be a string, not \['b'\]"),
    ],
)
def test_a_bad_field_is_reported_with_its_place(engine, write, record, message):
    path = write(as_lines([{"id": "a", "text": "a"}] * 2 + [record]))
    with pytest.raises(gpmr.RecordError, match=message) as raised:
        apps.dedup(gpmr.read_jsonl(path), label="id", engine=engine)
    assert (raised.value.file, raised.value.line) == (str(path), 3)


@pytest.mark.parametrize(
    "wrong", [{"shingle": 0}, {"bands": 1.5}, {"rows": 10**6}, {"seed": "a"}, {"text": 1}]
)
def test_a_bad_argument_is_named(wrong):
    with pytest.raises(gpmr.UsageError, match=next(iter(wrong))):
        apps.dedup(gpmr.from_items([]), **wrong)


def test_the_example_cleans_as_cpython_does_and_then_removes_duplicates(compiled, tmp_path):
    path = documents.corpus(tmp_path / "corpus.jsonl", 500_000).path
    records = documents_in(path)
    cleaned = [document for record in records for document in clean_corpus.clean(record)]
    firsts = firsts_of(MINHASH.keys(document["text"]) for document in cleaned)
    with strictly():
        cleaning, *_ = clean_corpus.clean_corpus(path, tmp_path / "out", compiled)
    assert len(cleaning.counters) > 5
    assert firsts
    written = map(documents_in, sorted((tmp_path / "out").glob("*.jsonl.zst")))
    assert [document for file in written for document in file] == survivors(cleaned, firsts)


def prose(words, ending=" "):
    return "the and " + "".join(f"{word}{at}{ending}" for at, word in enumerate(words))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (prose(["word"] * 48), None),
        (prose(["word"] * 47), "word count"),
        (prose(["extraordinary"] * 60), "word length"),
        (prose(["word"] * 50 + ["#tag"] * 6), "symbols"),
        (prose(["word"] * 60, "\n• "), "bullets"),
        (prose(["word"] * 60) + "…\nmore\nlines", "ellipses"),
        (prose(["word"] * 40 + ["12"] * 11), "few letters"),
        (prose(["word"] * 60).replace("and", "the"), "stop words"),
        (prose(["word"] * 60) + "\n\nagain" * 2, "repeated paragraphs"),
        (prose(["word"] * 60) + "\nagain" * 2, "repeated lines"),
        (prose(["word"] * 45 + ["cheap watches x"] * 8), "top n-gram"),
        (prose(["word"] * 50) + prose(["word"] * 10), "repeated n-grams"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_each_rule_of_the_example_rejects_its_own_fault(text, fault):
    assert (clean_corpus.quality_fault(text) or clean_corpus.repetition_fault(text)) == fault


def test_the_example_normalizes_and_masks():
    text = clean_corpus.normalize(" ﬁne&nbsp; cafe\u0301 &amp;\r\n\r\n to\ta.b+c@d-e.org. Or @me ")
    assert clean_corpus.mask_emails(text) == "fine café &\n\nto <EMAIL>. Or @me"
