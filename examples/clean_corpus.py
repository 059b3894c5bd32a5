"""Clean and deduplicate a corpus of JSON Lines documents for training a language model.

python examples/clean_corpus.py PATH... FOLDER

The rules and their thresholds are those of Rae et al., "Scaling Language Models: Methods, Analysis
& Insights from Training Gopher" (2021).
"""

import html
import re
import sys
import unicodedata
from collections import Counter

import gpmr
from gpmr import apps

STOP_WORDS = {"the", "be", "to", "of", "and", "that", "have", "with"}
BULLETS = ("•", "‣", "◦", "-", "*")
ELLIPSES = ("...", "…")
# The greatest share of a text's characters that its commonest n-gram, or all its repeated
# n-grams, may cover.
TOP_NGRAM_LIMITS = {2: 0.20, 3: 0.18, 4: 0.16}
REPEATED_NGRAM_LIMITS = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.10}
EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


def normalize(text):
    """Decode HTML's entities, unify Unicode's variants and tidy the white space in each line."""
    text = unicodedata.normalize("NFKC", html.unescape(text))
    return "\n".join(" ".join(line.split()) for line in text.splitlines()).strip()


def quality_fault(text):
    """Return the name of the first quality rule that a text breaks, or None."""
    words = text.split()
    if not 50 <= len(words) <= 100_000:
        return "word count"
    if not 3 <= sum(len(word) for word in words) / len(words) <= 10:
        return "word length"
    if max(text.count("#"), text.count("...") + text.count("…")) > 0.1 * len(words):
        return "symbols"
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if sum(line.startswith(BULLETS) for line in lines) > 0.9 * len(lines):
        return "bullets"
    if sum(line.endswith(ELLIPSES) for line in lines) > 0.3 * len(lines):
        return "ellipses"
    if sum(any(c.isalpha() for c in word) for word in words) < 0.8 * len(words):
        return "few letters"
    if len({word for word in words if word in STOP_WORDS}) < 2:
        return "stop words"
    return None


def is_repetitive(parts):
    """Tell whether too many lines or paragraphs, or too much of their text, repeat earlier ones."""
    seen = set()
    repeats = characters = 0
    for part in parts:
        if part in seen:
            repeats += 1
            characters += len(part)
        seen.add(part)
    return repeats > 0.3 * len(parts) or characters > 0.2 * sum(len(part) for part in parts)


def ngrams(words, n):
    return [" ".join(words[i : i + n]) for i in range(len(words) - n + 1)]


def top_ngram_characters(words, n):
    """Count the characters in all occurrences of the commonest n-gram, if it repeats."""
    for ngram, count in Counter(ngrams(words, n)).most_common(1):
        if count > 1:
            return count * (len(ngram) - (n - 1))
    return 0


def repeated_ngram_characters(words, n):
    """Count the characters of the words in n-grams that repeat earlier ones, each word once."""
    seen = set()
    characters = counted = 0
    for i, ngram in enumerate(ngrams(words, n)):
        if ngram in seen:
            characters += sum(len(word) for word in words[max(i, counted) : i + n])
            counted = i + n
        seen.add(ngram)
    return characters


def repetition_fault(text):
    """Return the name of the first repetition rule that a text breaks, or None."""
    if is_repetitive([paragraph for paragraph in text.split("\n\n") if paragraph]):
        return "repeated paragraphs"
    if is_repetitive([line for line in text.splitlines() if line]):
        return "repeated lines"
    words = text.split()
    characters = sum(len(word) for word in words)
    for n, limit in TOP_NGRAM_LIMITS.items():
        if top_ngram_characters(words, n) > limit * characters:
            return "top n-gram"
    for n, limit in REPEATED_NGRAM_LIMITS.items():
        if repeated_ngram_characters(words, n) > limit * characters:
            return "repeated n-grams"
    return None


def mask_emails(text):
    return EMAIL.sub("<EMAIL>", text) if "@" in text else text


def clean(document):
    """Yield a document with its text cleaned, or count the rule that it breaks."""
    text = normalize(document["text"])
    if fault := quality_fault(text) or repetition_fault(text):
        gpmr.counter(fault)
    else:
        document["text"] = mask_emails(text)
        yield document


def clean_corpus(paths, folder, engine=None):
    """Write the clean, unique documents. Return the reports on cleaning, dedup and writing."""
    # dedup reads its input twice, so it gets a result, and each document is cleaned once.
    job = gpmr.read_jsonl(paths).flat_map(clean).key_by(lambda document: None)
    cleaned = job.run(engine, strict=True)
    found = apps.dedup(cleaned.values(), engine=engine)
    written = found.kept.write_jsonl(folder, engine, compression="zstd")
    return cleaned.report, *found.reports, written


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    cleaning, *_, writing = clean_corpus(sys.argv[1:-1], sys.argv[-1])
    for rule, count in cleaning.counters.items():
        print(f"{rule}: {count}")
    print(f"duplicates: {cleaning.pairs - writing.pairs}")
    print(f"kept: {writing.pairs}")
