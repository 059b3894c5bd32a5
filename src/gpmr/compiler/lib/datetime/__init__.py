"""The `datetime` module in compiled code."""
