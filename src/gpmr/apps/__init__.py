"""Ready jobs, written on the public API alone.

`kmeans`, `linreg`, `matmul` and `pagerank` run as many jobs as they need, and give their answer.
The others take a dataset and give pairs to run.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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

_ANSWERS = {"Clustering": "kmeans", "Ranking": "pagerank", "Regression": "linreg"}

if not TYPE_CHECKING:  # or a type checker would take any name

    def __getattr__(name):
        """Each app is imported at its first use."""
        if name not in __all__:
            raise AttributeError(f"module 'gpmr.apps' has no attribute {name!r}")
        return getattr(import_module(f"gpmr.apps._{_ANSWERS.get(name, name)}"), name)


def __dir__() -> list[str]:
    return __all__
