"""Lists, tuples, sets and dicts in compiled code."""
