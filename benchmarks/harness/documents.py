"""Generates a corpus of documents as JSON Lines, with planted duplicates.

Each word is a hash of its document's number and its position. So no piece repeats, the pieces are
made independently, and a copy can lie anywhere after its original.
"""

from __future__ import annotations

import json
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from benchmarks.harness import data
from gpmr.model.data.encoding import scrambled

SHINGLE = 5
"""The words in a shingle, for the planted similarities."""

_MEDIAN_WORDS, _SIGMA = 415, 1.0  # 2 KB
_HUGE_WORDS, _HUGE_EVERY = 205_000, 50_000  # 1 MB, for one document in so many
_MEAN_BYTES = 3430
_PIECE_DOCUMENTS = 2048
_COPIES = 0.12
_SIMILARITIES = (1.0, 1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5)
_WORD_BITS, _GAP_BITS = 19, 10
_STOP_WORDS = "the of and to a in is that for it with as was on be by have".split()
_GAPS = (" ", ", ", ". ", ".\n", ".\n\n", "...\n", ".\n- ")
_PROSE = (0.87, 0.06, 0.05, 0.008, 0.012, 0, 0)


class Style(NamedTuple):
    """A kind of document: prose, in which a share of the words are of another kind."""

    share: float
    other_words: str = "plain"
    other_share: float = 0
    gaps: tuple[float, ...] = _PROSE
    """How often each of `_GAPS` follows a word."""
    period: int = _HUGE_WORDS
    """The number of words after which the text repeats."""


_STYLES = (
    Style(0.53),
    Style(0.22, "typographic", 0.02),
    Style(0.08, "entities", 0.01),
    Style(0.05, "addresses", 0.003),
    # The rest fail a quality or repetition rule, as do the shortest and the longest documents.
    Style(0.03, "cyrillic", 1),
    Style(0.01, "compounds", 0.7),
    Style(0.01, "hashtags", 0.2),
    Style(0.01, "numbers", 0.4),
    Style(0.01, "spam", 0.6),
    Style(0.01, gaps=(0.85, 0, 0, 0, 0, 0, 0.15)),
    Style(0.01, gaps=(0.9, 0.03, 0.02, 0.01, 0, 0.04, 0)),
    Style(0.01, period=40),
    Style(0.02, period=300),
)


class Corpus(NamedTuple):
    """A generated corpus. A document's `id` is its position, and indexes the arrays."""

    path: Path
    size: int
    """The bytes before compression."""
    originals: Any
    """The document of which each is a copy, or its own id."""
    similarities: Any
    """The Jaccard similarity of each one's shingles to its original's. NaN if they repeat."""

    def finds_planted_pairs(self, removed: Any, bands: int = 14, rows: int = 8) -> bool:
        """Return whether copies are among the `removed` ids as often as the bands predict.

        Each tenth of the range of similarity must be within four standard deviations. Only an
        original's sole copy counts, since others can also be found through each other.
        """
        ids = np.arange(len(self.originals))
        is_sole = (self.originals != ids) & (np.bincount(self.originals)[self.originals] == 2)
        chances, is_found = 1 - (1 - self.similarities**rows) ** bands, np.isin(ids, removed)
        tenths = (is_sole & (np.round(10 * self.similarities) == tenth) for tenth in range(11))
        return all(
            abs(is_found[at].sum() - chances[at].sum())
            <= 1 + 4 * (chances[at] @ (1 - chances[at])) ** 0.5
            for at in tenths
        )


def corpus(path: Path, size: int, *, gzip: bool = False, seed: int = 0) -> Corpus:
    """Write about `size` bytes of documents with an `id`, a `url` and a `text`.

    They go to one file, or with `gzip` to a folder of compressed files. Lengths are log-normal,
    with a median of 2 KB and a few of 1 MB. An eighth of the documents are copies of earlier ones,
    most with some words replaced.
    """
    plan = _plan(math.ceil(size / _MEAN_BYTES), seed)
    firsts = range(0, len(plan.originals), _PIECE_DOCUMENTS)
    _tables()  # once, and not on each thread

    def compressed(first: int) -> int:
        piece = _piece(plan, first)
        name = f"part-{first // _PIECE_DOCUMENTS:05}.jsonl.gz"
        (path / name).write_bytes(igzip.compress(piece, mtime=0))
        return len(piece)

    with ThreadPoolExecutor() as pool:
        if gzip:
            path.mkdir()
            written = sum(pool.map(compressed, firsts))
        else:
            with path.open("wb") as stream:
                written = sum(map(stream.write, pool.map(lambda at: _piece(plan, at), firsts)))
    shingles = np.maximum(plan.lengths - SHINGLE + 1, 1)
    changed = SHINGLE * plan.edits
    repeats = plan.lengths > np.array([style.period for style in _STYLES])[plan.styles]
    repeats |= np.array([style.other_words == "spam" for style in _STYLES])[plan.styles]
    similarities = np.where(repeats, np.nan, (shingles - changed) / (shingles + changed))
    return Corpus(path, written, plan.originals, similarities)


class _Plan(NamedTuple):
    """For each document: its original, its style, its words, and how many of them are replaced."""

    seed: int
    originals: Any
    styles: Any
    lengths: Any
    edits: Any


def _plan(count: int, seed: int) -> _Plan:
    random, ids = np.random.default_rng([11, seed]), np.arange(count)
    lengths = random.lognormal(math.log(_MEDIAN_WORDS), _SIGMA, count).astype(np.int64)
    lengths = lengths.clip(1, _HUGE_WORDS)
    lengths[_HUGE_EVERY // 2 :: _HUGE_EVERY] = _HUGE_WORDS
    styles = random.choice(len(_STYLES), count, p=[style.share for style in _STYLES])
    is_copy = (random.random(count) < _COPIES) & (ids > 0)
    earlier = (random.random(count) * np.cumsum(~is_copy)).astype(np.int64)
    originals = np.where(is_copy, ids[~is_copy][earlier], ids)
    lengths, similarities = lengths[originals], random.choice(_SIMILARITIES, count)
    shingles = np.maximum(lengths - SHINGLE + 1, 0)
    edits = is_copy * np.round(shingles * (1 - similarities) / (1 + similarities) / SHINGLE)
    return _Plan(seed, originals, styles[originals], lengths, edits.astype(np.int64))


def _piece(plan: _Plan, first: int) -> memoryview:
    """Return the lines of the documents of one piece."""
    ids = np.arange(first, min(first + _PIECE_DOCUMENTS, len(plan.originals)))
    lengths, edits = plan.lengths[ids], plan.edits[ids]
    edges = np.append(0, lengths.cumsum())
    styles = plan.styles[ids].astype(np.int32).repeat(lengths)
    positions = np.arange(edges[-1], dtype=np.int32) - edges[:-1].astype(np.int32).repeat(lengths)
    positions %= np.array([style.period for style in _STYLES], np.int32).take(styles)
    keys = ((plan.seed << 52) + (plan.originals[ids] << 20)).repeat(lengths) + positions
    draws = scrambled(keys.view(np.uint64))

    tokens, word_table, gap_table = _tables()
    word_draws, gap_draws = draws.view(np.int32)[::2], draws.view(np.int32)[1::2]
    words = word_table.take((styles << _WORD_BITS) + (word_draws & (1 << _WORD_BITS) - 1))
    gaps = gap_table.take((styles << _GAP_BITS) + (gap_draws & (1 << _GAP_BITS) - 1))
    gaps[edges[1:] - 1] = _GAPS.index(".\n")

    # Replaced words are evenly spaced, so that each changes `SHINGLE` shingles of its own.
    edited = np.arange(len(ids)).repeat(edits)
    turns = np.arange(len(edited)) - (edits.cumsum() - edits)[edited]
    places = edges[edited] + (2 * turns + 1) * lengths[edited] // (2 * edits[edited])
    random = np.random.default_rng([12, plan.seed, first])
    words[places] = random.integers(1000, len(data.vocabulary(data.LATIN)), len(places))

    starts_sentence = np.roll(gaps, 1) >= _GAPS.index(". ")
    _, offsets, letters = tokens.take((2 * words + starts_sentence) * len(_GAPS) + gaps).buffers()
    offsets = pa.py_buffer(np.frombuffer(offsets, np.int32)[edges])
    texts = pa.StringArray.from_buffers(len(ids), offsets, letters)
    numbers = pa.array(ids).cast("string")
    parts = ['{"id": ', numbers, ', "url": "https://example.org/', numbers, '", "text": "']
    return data.joined(pc.binary_join_element_wise(*parts, texts, '"}', ""), "\n", "")


@cache
def _tables() -> tuple[Any, Any, Any]:
    """Return each word in two cases with each gap, as JSON, and each style's words and gaps.

    The last two are tables of indices, from which a uniform draw has the style's distribution.
    """
    plain = _STOP_WORDS + data.vocabulary(data.LATIN)
    some = plain[100:1100]
    kinds = {
        "plain": plain,
        "typographic": [
            form.format(word)
            for word in some
            for form in ("{}’s", "“{}”", "{}é", "{}e\u0301", "ﬁ{}", "{}\u00a0–", "ü{}")
        ],
        "entities": [
            form.format(word)
            for word in some
            for form in ("{}&#39;s", "&quot;{}&quot;", "{} &amp;", "{}&eacute;", "{}&nbsp;")
        ],
        "addresses": [f"{word}.{word[::-1]}@mail.example.com" for word in some],
        "cyrillic": data.vocabulary(data.CYRILLIC)[:10_000],
        "compounds": [word * 5 for word in some],
        "hashtags": [f"#{word}" for word in some],
        "numbers": [str(number) for number in range(1000, 2000)],
        "spam": ["cheap", "watches"],
    }
    starts = dict(zip(kinds, np.cumsum([0, *map(len, kinds.values())]), strict=False))

    def table(weights: Any, bits: int) -> Any:
        return np.cumsum(weights).searchsorted((np.arange(1 << bits) + 0.5) / (1 << bits))

    def words_of(style: Style) -> Any:
        weights = np.zeros(sum(map(len, kinds.values())))
        for kind, share in (
            ("plain", 1 - style.other_share),
            (style.other_words, style.other_share),
        ):
            weights[starts[kind] :][: len(kinds[kind])] += share * data.zipf(len(kinds[kind]))
        return table(weights, _WORD_BITS)

    cased = [form for words in kinds.values() for w in words for form in (w, w.capitalize())]
    gaps = pa.array([json.dumps(gap)[1:-1] for gap in _GAPS])
    word, gap = np.divmod(np.arange(len(cased) * len(gaps)), len(gaps))
    return (
        pc.binary_join_element_wise(pa.array(cased).take(word), gaps.take(gap), ""),
        np.concatenate([words_of(style) for style in _STYLES], dtype=np.int32),
        np.concatenate([table(style.gaps, _GAP_BITS) for style in _STYLES], dtype=np.int8),
    )
