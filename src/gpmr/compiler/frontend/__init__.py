"""The walk over a function's syntax tree: statements, expressions and calls."""
