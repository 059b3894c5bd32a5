"""Turns one regular expression into a C++ function that matches it in UTF-8 bytes.

CPython's own parser reads the pattern (`tree`), and its own engine says which characters each class
holds (`characters`). `matcher` writes the function, leaving out the backtracking that `analysis`
proves useless, and `probes` lets a search pass over the places where no match can start.
"""
