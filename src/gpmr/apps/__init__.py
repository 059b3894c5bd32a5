"""Ready jobs, written on the public API alone.

`kmeans`, `linreg`, `matmul` and `pagerank` run as many jobs as they need, and give their answer.
The others take a dataset and give pairs to run.
"""

from gpmr.apps._backlinks import backlinks
from gpmr.apps._count import count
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
    "Ranking",
    "Regression",
    "backlinks",
    "count",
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
