"""Ready jobs, written on the public API alone. Each takes a dataset and gives pairs to run."""

from gpmr.apps._stats import stats
from gpmr.apps._wordcount import wordcount

__all__ = ["stats", "wordcount"]
