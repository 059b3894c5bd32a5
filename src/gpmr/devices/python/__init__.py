"""The Python device: worker processes that run the plain loop in CPython."""
