"""Emits the code that reads a record, for each layout that a chunk can have.

`arguments.py` is the entry point. Each other module handles some layouts, and lists them in its
`RECORDS`.
"""
