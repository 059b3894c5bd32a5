"""Compiles the `re` module. Each pattern becomes a C++ function that matches UTF-8 bytes.

CPython's own parser reads the pattern (`tree`), and its own engine says which characters each class
holds (`characters`). `matcher` writes the function from the statements of `backtracking`, which
leaves out the backtracking that `analysis` proves useless. `prefilter` lets a search skip the
places where no match can start.

The other modules compile the API around a matcher: `patterns` has the functions and `re.Pattern`,
`matches` has `re.Match`, and `searches` and `findall_split_sub` loop over the matches. The C++
support is in `kernels/str/regex.h`.
"""
