"""Connects a compiled function to its job: the pairs it emits, its fold and its side data."""
