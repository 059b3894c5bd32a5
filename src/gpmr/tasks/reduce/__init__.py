"""The reduce phase: folds, reducer functions, scans and partitioning of sorted pairs."""
