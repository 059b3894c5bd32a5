"""Removing exact and near duplicates from a corpus.

The first pass keeps only each document's band keys, under its position. Documents that share a key
are linked, and the second pass leaves out all but the first of each connected component.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpmr
from gpmr.apps._components import components, swapped
from gpmr.apps._minhash import MinHash

Getter = Callable[[Any], Any]

_MAX_HASHES = 1 << 16


@dataclass(frozen=True)
class Duplicates:
    """The answer of `dedup`.

    Attributes:
        kept: A dataset of the first document of each group, whole and in input order. A job on it
            reads the documents again.
        removed: A pair for each of the others, in input order: its label, and that of the first
            of its group.
        kept_count: The number of documents in `kept`.
        removed_count: The number of pairs in `removed`.
        reports: The `Report` on each job that has run.
    """

    kept: gpmr.Dataset
    removed: gpmr.Pairs
    kept_count: int
    removed_count: int
    reports: list[gpmr.Report]
    _firsts: gpmr.Result


class NotADocument(ValueError):
    """The error for a record that lacks its text or its label."""


def field(name: str, document: Any) -> Any:
    """Return a field of a dict or a row."""
    try:
        return document[name]
    except (LookupError, TypeError):
        raise NotADocument(f"the document has no field {name!r}") from None


def unlabelled(document: Any) -> None:
    return None


def signature(minhash: MinHash, text_of: Getter, label_of: Getter, document: Any) -> Any:
    """Return a document's band keys and its label."""
    text, label = text_of(document), label_of(document)
    if not isinstance(text, str):
        raise NotADocument(f"the document's text must be a string, not {text!r:.40}")
    if isinstance(label, (list, dict)):
        raise NotADocument(f"the document's id must be a string or a number, not {label!r:.40}")
    return minhash.keys(text), label


def itself(position: int, record: Any) -> Any:
    return record


def memberships(signed: tuple[int, tuple[list[int], Any]]) -> Iterator[tuple[int, int]]:
    """Yield each band key of a document with the document's position."""
    position, (keys, _) = signed
    for key in keys:
        yield key, position


def labelled(signed: tuple[int, tuple[list[int], Any]]) -> tuple[int, Any]:
    position, (_, label) = signed
    return position, label


def matched(match: tuple[int, tuple[Any, Any]]) -> tuple[Any, Any]:
    return match[1]


def dedup(
    documents: gpmr.Dataset,
    *,
    text: str | Getter = "text",
    label: str | Getter | None = None,
    shingle: int = 5,
    bands: int = 14,
    rows: int = 8,
    seed: int = 0,
    engine: gpmr.Engine | None = None,
    progress: bool | Callable[[int, int | None], object] | None = None,
) -> Duplicates:
    """Group the documents whose texts are the same or similar, and keep the first of each group.

    A text is its set of shingles: the runs of `shingle` words in `text.lower().split()`. Two texts
    with a Jaccard similarity of `s` are linked with a chance of `1 - (1 - s**rows)**bands`, and a
    group is a connected component. A text with fewer words, or none, is linked only to those with
    the same words. Nothing needs to fit in memory.

    Args:
        documents: Records of any kind. They are read now and again for `kept`, so they must not
            change. If they are costly to compute or come from a pipe, pass a result or a cache.
        text: The key or column that has a document's text, or a function that returns it.
        label: The same for what stands for a document in `removed`, such as its id. It
            must be something that can be a key. By default it is its position, from 0.
        shingle: The words in a shingle.
        bands: The bands in a signature. More of them link texts that are less alike.
        rows: The hashes in a band. More of them link only texts that are more alike.
        seed: What the hash functions are drawn from.
        engine: The engine to run on, or None for the default one.
        progress: As for `Pairs.run`, while the documents are read.

    Returns:
        The documents that are kept, and which were removed for which.

    Raises:
        UsageError: An argument has a wrong type or value.
        RecordError: A document lacks its text or its label, or its text is not a string.

    Example:
        >>> texts = ["To be or not to be", "That is the question", "to be  or not to BE"]
        >>> found = apps.dedup(gpmr.from_items(texts), text=str)
        >>> found.kept.collect(), found.removed.collect()
        (['To be or not to be', 'That is the question'], [(2, 0)])
    """
    _check_numbers(shingle, bands, rows, seed)
    minhash = MinHash.seeded(int(shingle), int(bands), int(rows), seed)
    getters = _getter("text", text), unlabelled if label is None else _getter("label", label)
    reports = []

    def run(job: gpmr.Pairs, **options: Any) -> gpmr.Result:
        result = job.run(engine, **options)
        reports.append(result.report)
        return result

    signatures = documents.transform(partial(signature, minhash, *getters))
    signed = run(_numbered(signatures), progress=progress)
    firsts = components(signed.map(memberships), run, engine)
    removed: gpmr.Pairs = firsts
    if label is not None:
        labels = signed.map(labelled)
        removed = labels.join(firsts.map(swapped).join(labels).map(matched)).map(matched)
    kept = without(documents, firsts)
    return Duplicates(kept, removed, len(signed) - len(firsts), len(firsts), reports, firsts)


def without(records: gpmr.Dataset, positions: gpmr.Pairs) -> gpmr.Dataset:
    """Return the records whose positions are not among some keys."""
    return _numbered(records).join(positions, how="anti").values()


def _numbered(records: gpmr.Dataset) -> gpmr.Pairs:
    return records.scan(gpmr.Count(), itself)


def _getter(argument: str, given: object) -> Getter:
    if isinstance(given, str):
        return partial(field, given)
    if not callable(given):
        raise gpmr.UsageError(f"{argument} must be a field's name or a function, not {given!r}")
    return given


def _check_numbers(shingle: Any, bands: Any, rows: Any, seed: Any) -> None:
    for name, number in {"shingle": shingle, "bands": bands, "rows": rows}.items():
        if not isinstance(number, int | np.integer) or number < 1:
            raise gpmr.UsageError(f"{name} must be a positive integer, not {number!r}")
    if bands * rows > _MAX_HASHES:
        raise gpmr.UsageError(f"bands × rows can be up to {_MAX_HASHES:,}, not {bands * rows:,}")
    if not isinstance(seed, int | np.integer):
        raise gpmr.UsageError(f"seed must be an integer, not {seed!r}")
