"""The shuffle: sorting pairs into runs, and reading them back by ranges of keys."""
