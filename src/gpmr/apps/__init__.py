"""Ready jobs, written on the public API alone.

`count`, `sort`, `stats` and `wordcount` take a dataset and give pairs to run. The others run as
many jobs as they need, and give their answer.
"""

from gpmr.apps._count import count
from gpmr.apps._kmeans import Clustering, kmeans
from gpmr.apps._linreg import Regression, linreg
from gpmr.apps._matmul import matmul
from gpmr.apps._sort import sort
from gpmr.apps._stats import stats
from gpmr.apps._wordcount import wordcount

__all__ = [
    "Clustering",
    "Regression",
    "count",
    "kmeans",
    "linreg",
    "matmul",
    "sort",
    "stats",
    "wordcount",
]
