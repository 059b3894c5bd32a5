"""Analyses of a function's source that generate no code."""
