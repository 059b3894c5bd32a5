"""Paths, splits, and one reader or writer per format."""
