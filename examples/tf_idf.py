"""The five words that set each file apart from the others, by TF-IDF.

python examples/tf_idf.py PATH...
"""

import math
import re
import sys
from collections import Counter

import gpmr


def frequencies(document):
    words = re.findall(r"\w+", document.text.lower())
    for word, count in Counter(words).items():
        yield word, (document.file, count / len(words))


def keywords(paths, engine=None):
    """Run the first job, which also counts the files, and return the second."""
    documents = gpmr.read_text(paths, whole=True, located=True)
    postings = documents.map(frequencies).run(engine, strict=True)
    total = postings.report.records

    def weights(word, found):
        rarity = math.log(total / len(found))
        for file, frequency in found:
            yield file, (frequency * rarity, word)

    return postings.reduce(weights).reduce(gpmr.Top(5))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for file, best in keywords(sys.argv[1:]).run(strict=True):
        print(f"{file}: {', '.join(word for _, word in best)}")
