"""The commonest pairs of neighbouring words on a line, without stop words.

python examples/bigrams.py PATH...
gpmr run examples/bigrams.py PATH... --top 20
"""

import re
import sys
from itertools import pairwise

import gpmr

STOP_WORDS = set(
    """a an and are as at be but by for from had has have he her his i if in is it its not of on
    or s she so t that the their then there they this to was we were which with you""".split()
)


def mapper(line):
    words = re.findall(r"\w+", line.lower())
    for first, second in pairwise(words):
        if first not in STOP_WORDS and second not in STOP_WORDS:
            yield f"{first} {second}", 1


reducer = gpmr.Sum()

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    counts = gpmr.read_text(sys.argv[1:]).map(mapper).reduce(reducer).run(strict=True)
    for bigram, count in counts.top(20):
        print(count, bigram)
