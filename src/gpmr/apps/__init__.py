"""Ready jobs, written on gpmr's public API alone, so that their source also serves as examples.

These take a dataset and return `Pairs`, on which you call `run()`:

    wordcount   how often each word occurs
    count       how often each number occurs
    stats       the minimum, mean, maximum and count for each name
    grep        the lines that match a pattern
    urls        the requests for each URL in a web server's log
    index       the files that have each word
    backlinks   the sources that link to each target
    sort        the records in order

These run as many jobs as they need, and return the answer:

    dedup       the `Duplicates` in a corpus, and the documents that remain
    pagerank    a `Ranking` of a graph's nodes
    kmeans      a `Clustering` of points
    linreg      a least-squares `Regression`
    matmul      the product of two matrices

Example:
    >>> import gpmr
    >>> from gpmr import apps
    >>> apps.wordcount(gpmr.from_items(["to be or", "not to be"])).run().top(2)
    [('be', 2), ('to', 2)]
"""

# A checkpoint knows a ready job by its mapper's and reducer's names and the values in their
# closures. Renaming one, or a variable that it closes over, stops saved checkpoints from resuming.

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpmr.apps._backlinks import backlinks
    from gpmr.apps._count import count
    from gpmr.apps._dedup import Duplicates, dedup
    from gpmr.apps._grep import grep
    from gpmr.apps._index import index
    from gpmr.apps._kmeans import Clustering, kmeans
    from gpmr.apps._linreg import Regression, linreg
    from gpmr.apps._matmul import matmul
    from gpmr.apps._pagerank import Ranking, pagerank
    from gpmr.apps._sort import sort
    from gpmr.apps._stats import stats
    from gpmr.apps._urls import urls
    from gpmr.apps._wordcount import wordcount

__all__ = [
    "Clustering",
    "Duplicates",
    "Ranking",
    "Regression",
    "backlinks",
    "count",
    "dedup",
    "grep",
    "index",
    "kmeans",
    "linreg",
    "matmul",
    "pagerank",
    "sort",
    "stats",
    "urls",
    "wordcount",
]

# The app whose module defines each class.
_APP_OF_CLASS = {
    "Clustering": "kmeans",
    "Duplicates": "dedup",
    "Ranking": "pagerank",
    "Regression": "linreg",
}

if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any name

    def __getattr__(name):
        """Import an app at its first use."""
        if name not in __all__:
            raise AttributeError(f"module 'gpmr.apps' has no attribute {name!r}")
        return getattr(import_module(f"gpmr.apps._{_APP_OF_CLASS.get(name, name)}"), name)


def __dir__() -> list[str]:
    return __all__
