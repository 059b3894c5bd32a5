"""Delimited text: CSV and its relatives.

`schema.py` decides the dialect (`sniffer.py`) and the column types (`infer_types.py`) from the
start of the input. `splits.py` cuts each file into `chunks.py` of whole rows, with `quotes.py` to
find the newlines within cells. Compiled code parses the rows; `rows.py` and `cells.py` do the same
in CPython, and `arrow.py` for whole columns.
"""
